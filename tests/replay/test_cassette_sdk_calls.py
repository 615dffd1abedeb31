"""A cassette records and replays the calls that go through a vendor's SDK."""

import json
import threading
import time
from contextlib import suppress
from datetime import date
from functools import partial

import httpx
import pytest
from langchain_core.tools import tool
from model_servers import KEY, anything, cases, target
from replaying import answers, stored
from sdk_calls import WAYS, Vendor, asked, chat_stream, count_of

import caseflip as cf

pytestmark = pytest.mark.filterwarnings("error::caseflip.EvalWarning", "ignore:The first . cases")


@pytest.fixture(scope="module")
def running():
    with Vendor() as vendor:
        yield vendor


@pytest.fixture
def server(running):
    return running.reset()


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_a_replay_gives_the_same_run_and_reaches_no_server(server, round_trip, path, way):
    recorded = round_trip(target(partial(WAYS[way], server)))
    assert count_of(recorded) == server.count and len(set(map(str, answers(recorded)))) == 2
    assert KEY not in path.read_text() and server.url not in path.read_text()


def test_a_changed_request_is_a_miss_that_names_the_change_even_if_it_is_caught(server, run):
    def asking(question, **more):
        with suppress(Exception):
            return server.chat(question, **more)

    run(target(partial(asking, user="ann", timeout=9)), "record")
    assert [result.passed for result in run(target(partial(asking, user="bob"))).results] == [True, True]
    changes = {"messages[0].content": lambda question: asking(f"{question}!"), "seed": partial(asking, seed=1)}
    for place, changed in changes.items():
        assert all(place in result.unmeasured for result in run(target(changed)).results)
    run(target(changes["seed"]), "update")
    assert len(server.requests) == 4 and all(result.passed for result in run(target(changes["seed"])).results)


def test_the_current_date_may_differ(server, run, travel):
    graph = target(lambda question: server.chat(f"Today is {date.fromtimestamp(time.time())}. {question}"))
    travel("2027-03-01 10:30")
    recorded = run(graph, "record")
    travel("2027-04-09 11:00")
    assert run(graph).results == recorded.results


def test_only_the_last_attempt_is_recorded(server, round_trip, path):
    server.script = [429, 500]
    round_trip(target(server.chat), cases(1))
    assert [call["output"]["status"] for call in stored(path)["q0"]] == [200]


@pytest.mark.parametrize(("status", "asked_again"), [(401, 1), (400, 0)])
def test_an_error_replays_as_the_sdks_own_without_the_key(server, run, path, status, asked_again):
    def catching(question):
        try:
            return server.chat(question)
        except Exception as error:
            return type(error).__name__, error.status_code

    server.script = [lambda _: (status, {"error": {"message": f"Wrong key: {KEY}"}})]
    recorded = run(target(catching), "record", cases(1))
    assert (
        answers(run(target(catching), evalset=cases(1))) == answers(recorded) and answers(recorded)[0][0][1] == status
    )
    assert KEY not in path.read_text()
    run(target(catching), "update", cases(1))
    assert len(server.requests) == 1 + asked_again


def test_an_outage_while_recording_again_keeps_the_replies(server, run):
    recorded = run(target(server.chat), "record", cases(1))
    server.script = [503] * 3
    assert run(target(server.chat), "record", cases(1)).results[0].unmeasured
    assert run(target(server.chat), evalset=cases(1)).results == recorded.results


def test_a_broken_connection_replays(run):
    def refuse(request):
        raise httpx.ConnectError("Refused.")

    def asking(question):
        try:
            client.post("http://localhost/v1/chat/completions", json={"model": "m", "messages": asked(question)})
        except httpx.ConnectError as error:
            return str(error)

    client = httpx.Client(transport=httpx.MockTransport(refuse))
    run(target(asking), "record")
    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200)))
    assert answers(run(target(asking))) == [["Refused."]] * 2


def test_a_stream_replays_as_far_as_it_was_read(server, run):
    server.go_on.clear()
    first = target(lambda question: next(chat_stream(server.openai, question)).model)
    recorded = run(first, "record", cases(1))
    server.go_on.set()
    assert answers(run(first, evalset=cases(1))) == answers(recorded) == [["gpt-4.1"]]
    (result,) = run(target(partial(WAYS["chat stream"], server)), evalset=cases(1)).results
    assert "only the start of this stream" in result.unmeasured


def test_a_thread_of_the_node_and_a_named_tool_count_the_same_in_a_replay(server, round_trip):
    @tool
    def summarise(text: str) -> str:
        """Shorten a text."""
        return server.chat(text)

    def asking(question):
        thread = threading.Thread(target=server.chat, args=[question])
        thread.start(), thread.join()
        return summarise.invoke(question)

    assert count_of(round_trip(target(asking), tools=["summarise"])) == server.count and server.count[0] == 4


@pytest.mark.slow
def test_langchains_embeddings_count_as_billed_in_a_replay(server, round_trip):
    from langchain_openai import OpenAIEmbeddings

    model = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key=KEY, check_embedding_ctx_length=False)
    recorded = round_trip(target(lambda question: model.embed_documents([question, f"More of {question}"])))
    assert count_of(recorded) == server.count == (2, 203, 0)


def test_an_index_that_the_builder_embeds_is_recorded(server, round_trip):
    def build():
        index = WAYS["embeddings"](server, ["a document"])
        return target(lambda question: index).graph

    round_trip(cf.Target(build, input="question", answer="said"))
    assert len(server.requests) == 1


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The class .OpenAIDecisions")
def test_a_decision_model_replays(server, round_trip):
    from langchain_openai.decisions import OpenAIDecisions, Predicate

    model = OpenAIDecisions(model="gpt-6-luna", api_key=KEY, base_url=server.url)
    reply = {"answers": [{"name": "u", "type": "predicate", "probability": 0.9}], "model": "gpt-6-luna"}
    server.script = [reply | {"usage": {"input_tokens": 500, "output_tokens": 1}}]
    questions = {"u": Predicate(instructions="Urgent?")}
    graph = target(lambda text: model.invoke({"input": text, "questions": questions}).predicates["u"].probability)
    assert count_of(round_trip(graph, cases(1))) == (1, 500, 1)


def test_an_older_cassette_lets_them_go_out_and_says_so(server, run, path):
    run(target(str.upper), "record")
    assert run(target(server.chat)).results[0].unmeasured
    path.write_text(
        json.dumps({key: value for key, value in json.loads(path.read_text()).items() if key != "sdk_calls"})
    )
    for mode in ("replay", "prune", "replay"):
        server.reset()
        with pytest.warns(cf.EvalWarning, match="recorded no call through a vendor's SDK") as warned:
            done = cf.evaluate(target(server.chat), cases(), anything, cassette=cf.Cassette(path, mode))
        assert len(warned) == 1 and count_of(done) == server.count and server.count[0] == 2
    updated = run(target(server.chat), "update")
    assert run(target(server.chat)).results == updated.results


def test_a_replay_names_each_other_host_once(run):
    seen = []
    client = httpx.Client(transport=httpx.MockTransport(lambda sent: seen.append(sent) or httpx.Response(200)))
    graph = target(
        lambda question: [client.get(f"http://{host}/").status_code for host in ("shop.invalid", "localhost")]
    )
    run(graph, "record")
    with pytest.warns(cf.EvalWarning) as warned:
        run(graph)
    assert [str(warning.message).split(". ")[0] for warning in warned] == [
        "This replay let requests go out to shop.invalid"
    ]
    assert len(seen) == 8
