"""Record and replay with the real clients. The server's own count of requests is the witness."""

import asyncio
import difflib
import gc
import importlib.util
import json
import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import httpx
import openai
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.caches import InMemoryCache
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, trim_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.rate_limiters import BaseRateLimiter
from langchain_core.tools import tool
from langchain_openai import ChatOpenAI
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Send
from model_servers import KEY, Provider, State, anything, cases, last_text, saying, target
from pydantic import BaseModel, Field, ValidationError, create_model, field_validator

import caseflip as cf

pytestmark = [
    pytest.mark.both_versions,
    pytest.mark.filterwarnings("ignore:The first . cases", "ignore:Pydantic serializer"),
]

VENDORS = ["openai", *(["anthropic"] if importlib.util.find_spec("langchain_anthropic") else [])]
PATIENCE = 60
needs_new_versions = pytest.mark.skipif(
    not hasattr(BaseChatModel, "_iter_v2_events"), reason="these ways of streaming came with later versions"
)


@pytest.fixture
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture(params=VENDORS)
def make(request, server):
    return getattr(server, request.param)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.json"


@pytest.fixture
def run(server, path):
    """`run(graph, mode)`. A replay that reaches the server fails the test."""

    def run(graph, mode="replay", evalset=None, **options):
        before = len(server.requests)
        done = cf.evaluate(graph, evalset or cases(), anything, cassette=cf.Cassette(path, mode), **options)
        assert mode != "replay" or len(server.requests) == before
        return done

    return run


@pytest.fixture
def round_trip(run):
    def round_trip(graph, evalset=None, **options):
        recorded = run(graph, "record", evalset, **options)
        assert [(result.error, result.unmeasured) for result in recorded.results if not result.passed] == []
        assert run(graph, "replay", evalset, **options).results == recorded.results
        return recorded

    return round_trip


def text(message):
    content = message.content
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def ways(model):
    async def ainvoke(question):
        return text(await model.ainvoke(question))

    async def astream(question):
        return "".join([text(chunk) async for chunk in model.astream(question)])

    return {
        "invoke": lambda question: text(model.invoke(question)),
        "stream": lambda question: "".join(map(text, model.stream(question))),
        "ainvoke": ainvoke,
        "astream": astream,
    }


def asking(model):
    return target(ways(model)["invoke"])


def answers(run):
    return [result.answer for result in run.results]


def stored(path):
    return json.loads(path.read_bytes())["cases"]


# What a replay reproduces


@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_a_recording_replays_in_every_way_of_calling(make, run, server, way):
    graphs = {name: target(function) for name, function in ways(make()).items()}
    recorded = run(graphs[way], "record")
    assert answers(recorded) == [["reply number 1 to question 0"], ["reply number 2 to question 1"]]
    assert [(one.input_tokens, one.output_tokens) for one in recorded.results] == [(101, 1), (102, 2)]
    for graph in graphs.values():
        assert run(graph).results == recorded.results


def test_a_stream_comes_back_in_the_same_pieces(make, round_trip):
    model = make()
    recorded = round_trip(target(lambda question: [text(chunk) for chunk in model.stream(question)]))
    assert list(filter(None, recorded.results[0].answer[0]))[:3] == ["reply", " numb", "er 1 "]


@pytest.mark.parametrize(("recorded_as", "replayed_as"), [(False, False), (False, True), (True, False)])
def test_an_agent_replays_and_its_tools_really_run(make, run, server, recorded_as, replayed_as):
    looked_up = []

    @tool
    def weather(city: str) -> str:
        """Tell the weather."""
        looked_up.append(city)
        return f"rain in {city}"

    def agent(streaming):
        model = make(streaming=streaming).bind_tools([weather])
        graph = StateGraph(MessagesState)
        graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"], stream=streaming)]})
        graph.add_node("tools", ToolNode([weather]))
        graph.add_edge(START, "agent").add_edge("tools", "agent")
        return graph.add_conditional_edges("agent", tools_condition).compile()

    calls = [("weather", {"city": "Zürich"}), ("weather", {"city": "東京"})]
    server.respond = lambda body, number: calls if len(body["messages"]) == 1 else f"Wet, {number}."
    recorded, replayed = run(agent(recorded_as), "record"), run(agent(replayed_as))
    assert answers(recorded) == answers(replayed) == ["Wet, 2.", "Wet, 4."]
    for old, new in zip(recorded.results, replayed.results, strict=True):
        assert (new.path, new.tools, new.input_tokens) == (old.path, old.tools, old.input_tokens)
    assert sorted(looked_up) == ["Zürich"] * 4 + ["東京"] * 4


def test_openais_responses_api(round_trip, server):
    server.respond = lambda body, number: json.dumps({"url": "here", "key": number})
    model = server.openai(use_responses_api=True).with_structured_output(Link)
    assert answers(round_trip(target(lambda question: model.invoke(question).size))) == [[2], [4]]
    assert "input" in server.requests[0]


@needs_new_versions
def test_a_graph_that_streams_an_inner_graphs_tokens(make, round_trip):
    inner = asking(make()).graph

    def tokens(question):
        return "".join(text(chunk) for chunk, _ in inner.stream({"question": question}, stream_mode="messages"))

    assert answers(round_trip(target(tokens), cases(1))) == [["reply number 1 to question 0"]]


@needs_new_versions
@pytest.mark.filterwarnings("ignore:.*beta")
def test_standard_content_blocks_and_event_streams(make, round_trip):
    model = make(output_version="v1")
    graph = target(
        blocks=lambda question: model.invoke([question, model.invoke(question), "More."]).content,
        events=lambda question: "".join(model.stream_events(question, version="v3").text),
    )
    assert round_trip(graph, cases(1)).results[0].answer == [
        [{"type": "text", "text": "reply number 2 to More."}],
        "reply number 3 to question 0",
    ]


class Link(BaseModel):
    url: str
    size: int = Field(alias="key")

    @field_validator("size")
    @classmethod
    def doubled(cls, size):
        return 2 * size


@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
@pytest.mark.parametrize("streamed", [False, True])
def test_structured_output_is_an_instance_again(make, round_trip, server, method, streamed):
    link = {"url": "here", "key": 21}
    server.respond = lambda body, number: [("Link", link)] if body.get("tools") else json.dumps(link)
    model = make().with_structured_output(Link, method=method)
    ask = (lambda question: list(model.stream(question))[-1]) if streamed else model.invoke
    assert answers(round_trip(target(lambda question: ask(question).size))) == [[42], [42]]


def test_each_repeat_and_each_asking_has_its_own_reply(round_trip, server):
    ask = ways(server.openai())["invoke"]
    recorded = round_trip(target(lambda question: [ask(question), ask(question)]), repeats=3, concurrency=4)
    assert len({reply for (replies,) in answers(recorded) for reply in replies}) == 12


def in_turn(order, function):
    """Functions that may run side by side, and call `function` one after the other."""
    done = {name: threading.Event() for name in order}

    def waiting(name):
        def call(question):
            for earlier in order[: order.index(name)]:
                assert done[earlier].wait(PATIENCE)
            try:
                return function(question)
            finally:
                done[name].set()

        return call

    return {name: waiting(name) for name in sorted(order)}


def test_equal_prompts_in_parallel_branches_keep_their_replies(run, server):
    ask = ways(server.openai())["invoke"]
    recorded = run(target(parallel=True, **in_turn("abc", ask)), "record", cases(1))
    assert answers(run(target(parallel=True, **in_turn("cba", ask)), evalset=cases(1))) == answers(recorded)
    # "c" is now "d", and asks first.
    assert answers(run(target(parallel=True, **in_turn("dba", ask)), evalset=cases(1))) == answers(recorded)


def test_equal_sends_keep_their_replies(run, server):
    def fan(order):
        turns = in_turn(order, ways(server.openai())["invoke"])
        graph = StateGraph(State).add_node("ask", saying(lambda name: turns[name]("same")))
        graph.add_conditional_edges(START, lambda _: [Send("ask", {"question": name}) for name in "abc"])
        return cf.Target(graph.compile(), input="question", answer="said")

    recorded = run(fan("bca"), "record", cases(1))
    assert [reply.split()[2] for reply in recorded.results[0].answer] == ["3", "1", "2"]
    assert answers(run(fan("cab"), evalset=cases(1))) == answers(recorded)


def test_equal_prompts_in_a_batch_keep_their_places(run, server):
    from langchain_core.runnables import RunnableLambda

    model = server.openai()

    def batch(order):
        turns = in_turn(order, ways(model)["invoke"])
        return target(lambda question: RunnableLambda(lambda name: turns[name](question)).batch(list("abc")))

    async def abatch(question):
        return [text(reply) for reply in await model.abatch([question] * 3)]

    recorded = answers(run(batch("bca"), "record", cases(1)))
    plain = target(lambda question: [text(reply) for reply in model.batch([question] * 3)])
    for graph in (batch("cab"), plain, target(abatch)):
        assert answers(run(graph, evalset=cases(1))) == recorded


async def nothing():
    pass


def gathering(ask, order, before_all=nothing, before_each=nothing):
    """Three tasks that send one prompt, in `order`."""

    async def node(question):
        turns = [asyncio.Event() for _ in range(len(order) + 1)]
        turns[0].set()

        async def branch(name):
            await ask(name)
            await turns[order.index(name)].wait()
            await before_each()
            reply = await ask("same")
            turns[order.index(name) + 1].set()
            return reply

        await before_all()
        return await asyncio.gather(*map(branch, "abc"))

    return target(node)


@pytest.mark.parametrize("way", ["ainvoke", "astream", "chain", "thread"])
def test_equal_prompts_in_async_tasks_keep_their_replies(run, server, way):
    model = server.openai()
    chain = model | text
    in_thread = partial(asyncio.to_thread, ways(model)["invoke"])
    ask = (ways(model) | {"chain": chain.ainvoke, "thread": in_thread})[way]
    recorded = answers(run(gathering(ask, "bca"), "record"))
    assert len(set(recorded[0][0])) == 3
    assert answers(run(gathering(ask, "cab"), concurrency=2)) == recorded


async def collect_a_client():
    openai.AsyncOpenAI(api_key=KEY, base_url="http://127.0.0.1:9")
    gc.collect()


async def leave_a_stream():
    async def stream():
        yield

    await anext(stream())
    await asyncio.sleep(0)


@pytest.mark.parametrize(
    "disturbance",
    [
        {"before_all": collect_a_client},
        {"before_all": leave_a_stream},
        {"before_each": partial(asyncio.to_thread, int)},
    ],
)
def test_work_that_only_one_run_starts_swaps_no_replies(run, server, disturbance):
    ask = ways(server.openai())["ainvoke"]
    recorded = answers(run(gathering(ask, "bca"), "record", cases(1)))
    assert answers(run(gathering(ask, "cab", **disturbance), evalset=cases(1))) == recorded


def test_renaming_and_adding_nodes_changes_no_match(run, server):
    ask = ways(server.openai())["invoke"]
    recorded = run(target(draft=ask, again=ask), "record")
    replayed = run(target(clean=str.upper, write=ask, again=ask))
    assert [answer[1:] for answer in answers(replayed)] == answers(recorded)


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_stream_left_early_replays_only_that_far(run, round_trip, server, way):
    model = server.openai()

    async def astream(question):
        async for chunk in model.astream(question):
            if chunk.content:
                return chunk.content
        return None

    def stream(question):
        return next(chunk.content for chunk in model.stream(question) if chunk.content)

    graph = target({"stream": stream, "astream": astream}[way])
    assert answers(run(graph, "record")) == answers(run(graph)) == [["reply"], ["reply"]]
    assert "only the start of this stream" in run(target(ways(model)[way])).results[0].unmeasured
    assert "not read to the end" in run(asking(model)).results[0].unmeasured


def test_a_call_between_two_chunks_is_recorded(round_trip, server):
    model = server.openai()
    round_trip(target(lambda question: [text(model.invoke(c.content)) for c in model.stream(question)]), cases(1))
    assert len(server.requests) > 5


class Parrot(BaseChatModel):
    reply: AIMessage
    calls: int = 0
    _llm_type = "parrot"

    def _generate(self, messages, stop=None):
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=self.reply.model_copy(deep=True))])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@settings(max_examples=30)
@given(st.text(st.characters()), st.text(st.characters()), st.dictionaries(st.text(), JSON, max_size=3))
def test_any_text_and_arguments_survive_the_file(tmp_path_factory, prompt, content, arguments):
    model = Parrot(reply=AIMessage(content, tool_calls=[{"name": "f", "args": arguments, "id": "1"}]))
    graph = target(lambda _: ascii([(reply := model.invoke(prompt)).content, reply.tool_calls[0]["args"]]))
    path = tmp_path_factory.mktemp("any") / "calls.json"
    for mode in ("record", "replay"):
        done = cf.evaluate(graph, cases(1), anything, cassette=cf.Cassette(path, mode))
        assert (answers(done), model.calls) == ([[ascii([content, arguments])]], 1)


# Errors


@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_an_error_replays_as_the_same_failure(make, run, server, way):
    server.respond = lambda body, number: (429, "Slow down.")
    graph = target(ways(make())[way])
    recorded = run(graph, "record")
    assert "RateLimitError" in recorded.results[0].error and "Slow down." in recorded.results[0].error
    assert run(graph).results == recorded.results


def test_a_handler_sees_the_class_and_the_status(round_trip, server):
    server.respond = lambda body, number: (429, "Slow down.")
    model = server.openai()

    def careful(question):
        try:
            return model.invoke(question)
        except openai.RateLimitError as error:
            return [
                error.status_code,
                error.code,
                error.response.json()["error"]["message"],
                repr(type(error)),
            ]

    assert round_trip(target(careful)).results[0].answer[0][:3] == [429, "refused", "Slow down."]


def test_a_reply_against_the_schema_raises_pydantics_error_again(round_trip, server):
    server.respond = lambda body, number: '{"url": 3}'
    model = server.openai().with_structured_output(Link)

    def careful(question):
        try:
            return model.invoke(question)
        except ValidationError as error:
            return [str(error), [fault["loc"] for fault in error.errors()]]

    assert round_trip(target(careful)).results[0].answer[0][1] == [["url"], ["key"]]


def test_a_failure_and_its_retry_both_replay(round_trip, run, server):
    server.respond = lambda body, number: (500, "Oops.") if number % 2 else "Fine."
    graph = asking(server.openai().with_retry(wait_exponential_jitter=False))
    assert [result.model_calls for result in round_trip(graph).results] == [2, 2]
    run(graph, "update")
    assert len(server.requests) == 4


@pytest.mark.parametrize(("status", "asked_again"), [(401, True), (503, True), (400, False)])
def test_update_asks_again_after_an_outage(run, server, status, asked_again):
    graph = asking(server.openai())
    server.respond = lambda body, number: (status, "No.") if number <= 2 else "Back."
    run(graph, "record")
    assert (answers(run(graph, "update")) == [["Back."]] * 2) == asked_again
    assert (answers(run(graph)) == [["Back."]] * 2) == asked_again


@pytest.mark.parametrize("status", [400, 401, 429, 503])
@pytest.mark.parametrize("answered", [0, 1])
def test_recording_through_an_outage_costs_no_reply(run, server, status, answered):
    ask = ways(server.openai())["invoke"]
    graph = target(lambda question: ask(ask(question)))
    recorded = run(graph, "record", cases(1))
    server.respond = lambda body, number: "New." if number <= 2 + answered else (status, "No.")
    assert run(graph, "record", cases(1)).results[0].error
    assert run(target(lambda question: ask(f"Reworded {question}")), "record", cases(1)).results[0].error
    assert run(graph, evalset=cases(1)).results == recorded.results


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_an_outage_in_the_middle_of_a_stream_costs_no_reply_and_is_asked_again(make, run, server, way):
    graph = target(ways(make())[way])
    server.respond = lambda body, number: (200, "Overloaded.") if number in (2, 3) else f"Reply {number}."
    run(graph, "record", cases(1))
    assert all("Overloaded." in result.error for result in run(graph, "record").results)
    assert answers(run(graph, "update")) == [["Reply 1."], ["Reply 4."]]


def test_a_provider_that_hangs_costs_no_reply(run, server):
    graph, over = asking(server.openai()), threading.Event()
    recorded = run(graph, "record", cases(1))
    server.respond = lambda body, number: (over.wait(PATIENCE), "Late.")[1]
    assert run(graph, "record", cases(1), timeout=1).results[0].status == "timeout"
    over.set()
    assert run(graph, evalset=cases(1)).results == recorded.results


def test_an_error_that_a_retry_got_past_lets_the_recording_be_replaced(run, server):
    graph = asking(server.openai().with_retry(wait_exponential_jitter=False))
    run(graph, "record", cases(1))
    server.respond = lambda body, number: (500, "Oops.") if number == 2 else "New."
    run(graph, "record", cases(1))
    assert answers(run(graph, evalset=cases(1))) == [["New."]]


def handling(model, read):
    def careful(question):
        try:
            return model.invoke(question)
        except openai.OpenAIError as error:
            return read(error)

    return target(careful)


def test_a_handler_sees_the_reason(round_trip, server):
    server.respond = lambda body, number: (429, "Slow down.")
    graph = handling(server.openai(), lambda e: [e.response.reason_phrase])
    assert round_trip(graph).results[0].answer == [["Too Many Requests"]]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("request", lambda error: error.request.method),
        ("request", lambda error: bool(getattr(error, "request", None))),
        ("response.is_error", lambda error: getattr(error.response, "is_error", False)),
        ("response.headers['Retry-After']", lambda error: error.response.headers.get("Retry-After")),
    ],
)
def test_reading_what_was_not_kept_of_an_error_is_unmeasured(run, server, name, read):
    server.respond = lambda body, number: (400, "No.")
    graph = handling(server.openai(), read)
    old, new = run(graph, "record"), run(graph)
    assert old.accuracy == 1 and f"does not keep `{name}`" in new.results[0].unmeasured
    assert cf.compare(old, new).newly_broken == []


@pytest.mark.parametrize("streamed", [False, True])
def test_reading_a_replys_header_is_unmeasured(round_trip, run, server, streamed):
    model = server.openai(include_response_headers=True, streaming=streamed)
    round_trip(target(model.invoke))
    graph = target(lambda question: model.invoke(question).response_metadata.get("headers", {}).get("content-type"))
    assert all(answer[0] for answer in answers(run(graph, "record")))
    assert "does not keep `headers['content-type']`" in run(graph).results[0].unmeasured


def test_an_error_keeps_its_arguments_and_tells_of_an_object_that_it_lost(round_trip, run):
    class Failing(BaseChatModel):
        _llm_type = "failing"

        def _generate(self, messages, stop=None):
            error = openai.OpenAIError("cut off", 3)
            error.completion = AIMessage("So far")
            raise error

    assert answers(round_trip(handling(Failing(), lambda error: error.args[1]))) == [[3], [3]]
    assert "`completion`" in run(handling(Failing(), lambda error: error.completion.content)).results[0].unmeasured


def test_a_cassette_imports_and_runs_nothing(run, server, path, tmp_path, monkeypatch):
    graph = asking(server.openai())
    server.respond = lambda body, number: (500, "Oops.")
    run(graph, "record")
    (tmp_path / "not_loaded.py").write_text("class Trouble(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PRIVATE", "from the environment")
    document = json.loads(path.read_bytes())
    document["cases"]["q0"][0]["error"] = {"classes": ["not_loaded.Trouble", "os.system"], "text": "gone"}
    reference = {"lc": 1, "type": "secret", "id": ["PRIVATE"]}
    document["cases"]["q1"] = [{"request": document["cases"]["q1"][0]["request"], "reply": [{"content": [reference]}]}]
    path.write_text(json.dumps(document))
    model = server.openai()
    first, second = run(target(lambda question: model.invoke(question).content)).results
    assert (first.error, second.answer) == ("Trouble: gone", [[reference]])
    assert "not_loaded" not in sys.modules


# What counts for a match


def test_delivery_settings_and_fresh_ids_do_not_count(make, run):
    def history(question):
        id = os.urandom(8).hex()
        asked = AIMessage("", id=id, tool_calls=[{"name": "look", "args": {}, "id": id}])
        return [HumanMessage(question, id=id[1:]), asked, ToolMessage("found", tool_call_id=id, artifact=id)]

    def graph(model):
        return target(lambda question: text(model.invoke(history(question))))

    recorded = run(graph(make()), "record")
    with Provider() as other:
        moved = make(base_url=other.url, api_key="unused", max_retries=5, timeout=9, default_headers={"A": "b"})
        assert run(graph(moved)).results == recorded.results
        assert other.requests == []


def lookup(**fields):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in fields.items()}}
    return {"type": "function", "function": {"name": "lookup", "description": "Look.", "parameters": schema}}


@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda make: make(model="larger"), "model"),
        (lambda make: make(temperature=0.5), "settings.temperature"),
        (lambda make: make(max_tokens=7), "settings.max_tokens"),
        (lambda make: make(stop_sequences=["."]), "settings.stop"),
        (lambda make: make().bind(top_p=0.5), "settings.top_p"),
        (lambda make: make().bind_tools([lookup(url="string")]), "tools"),
    ],
)
def test_a_changed_setting_is_a_miss_that_names_it(make, run, change, place):
    run(asking(make()), "record")
    assert f"\n  {place}" in run(asking(change(make))).results[0].unmeasured


def with_tool(**tool):
    return {"tools": [tool]}


def with_variables(**variables):
    return {"prompt": {"id": "pmpt_1", "variables": variables}}


def with_fields(names):
    return {"response_format": create_model("Reply", **dict.fromkeys(names, (int, 0)))}


@pytest.mark.parametrize(
    "options",
    [
        lambda text: with_variables(region=text),
        lambda text: with_variables(user=text),
        lambda text: with_variables(password=text),
        lambda text: with_variables(page=f"https://example.com/{text}"),
        lambda text: with_tool(type="file_search", filters={"type": "eq", "key": text, "value": "x"}),
        lambda text: with_tool(type="web_search", user_location={"region": text}),
        lambda text: with_tool(type="mcp", server_url=f"https://example.com/{text}"),
        lambda text: {"extra_body": {"eos_token": text}},
        lambda text: {"extra_body": {"region": text}},
        lambda text: {"extra_query": {"variant": text}},
        lambda text: {"tools": [lookup(**dict.fromkeys(text, "string"))]},
        with_fields,
    ],
)
def test_whatever_is_sent_counts_at_any_depth(round_trip, run, server, options):
    server.respond = lambda body, number: "{}"
    model = server.openai(use_responses_api="prompt" in options("") or None)
    round_trip(asking(model.bind(**options("ab"))), cases(1))
    assert "differs from" in run(asking(model.bind(**options("ba")))).results[0].unmeasured


def called_with(**arguments):
    return AIMessage("", tool_calls=[{"name": "f", "args": arguments, "id": "1"}])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        [(role, "Be brief.") for role in ("system", "developer")],
        [HumanMessage([{"type": "file", "source_type": "id", "id": id}]) for id in "ab"],
        [HumanMessage("Hi.", additional_kwargs={"name": name}) for name in "ab"],
        [called_with(id=id, role="user", content="Hi.") for id in "ab"],
    ],
)
def test_whatever_is_sent_of_a_message_counts(round_trip, run, server, old, new):
    model = server.openai()
    round_trip(target(lambda question: text(model.invoke([old, question]))), cases(1))
    assert "messages[0]" in run(target(lambda question: model.invoke([new, question]))).results[0].unmeasured


def test_asking_for_the_old_shape_of_a_reply_counts(run, server):
    run(asking(server.openai(use_responses_api=True)), "record")
    old_shape = server.openai(use_responses_api=True, output_version="v0")
    assert "output_version" in run(asking(old_shape)).results[0].unmeasured


def test_the_choice_of_api_counts(run, server):
    run(asking(server.openai()), "record")
    assert "use_responses_api" in run(asking(server.openai(use_responses_api=True))).results[0].unmeasured


@pytest.mark.skipif("anthropic" not in VENDORS, reason="needs langchain-anthropic")
def test_counting_tokens_replays(round_trip, run, server):
    model = server.anthropic()

    def trimming(counter):
        return target(lambda q: len(trim_messages([q, AIMessage(q)] * 2, max_tokens=25, token_counter=counter)))

    assert answers(round_trip(trimming(model))) == [[2], [2]]
    assert "\n  model" in run(trimming(server.anthropic(model="larger"))).results[0].unmeasured
    assert "looked up before the run" in run(trimming(model.get_num_tokens_from_messages)).results[0].unmeasured


def test_which_call_a_tool_answers_counts(run, server):
    def graph(ids):
        calls = [{"name": "look", "args": {"for": id}, "id": id} for id in "ab"]
        results = [ToolMessage(said, tool_call_id=id) for said, id in zip(["yes", "no"], ids, strict=True)]
        return target(lambda q: text(server.openai().invoke([q, AIMessage("", tool_calls=calls), *results])))

    run(graph("ab"), "record")
    assert "answers_call" in run(graph("ba")).results[0].unmeasured


@pytest.mark.parametrize("field", ["url", "key", "timeout", "user"])
def test_a_schemas_fields_count_whatever_their_names(make, run, field):
    run(asking(make().bind_tools([lookup(**{field: "string"})])), "record")
    missed = run(asking(make().bind_tools([lookup(**{field: "integer"})]))).results[0].unmeasured
    assert f"properties.{field}.type" in missed


def test_a_field_called_key_holds_no_secret(make, run):
    def graph(description):
        shown = lookup(key="string")
        shown["function"]["parameters"]["properties"]["key"]["description"] = description
        return asking(make().bind_tools([shown]))

    run(graph("The name of the row to look up."), "record")
    assert "row to delete" in run(graph("The name of the row to delete.")).results[0].unmeasured


def test_a_changed_output_schema_is_a_miss(run, server):
    class Link(BaseModel):
        url: int

    server.respond = lambda body, number: '{"url": "here", "key": 1}'
    run(target(server.openai().with_structured_output(globals()["Link"]).invoke), "record")
    assert "response_format" in run(target(server.openai().with_structured_output(Link).invoke)).results[0].unmeasured


def test_a_swallowed_miss_is_unmeasured_and_shows_the_difference(run, server, path):
    def graph(tone):
        model = server.openai().with_fallbacks([cf.ScriptedModel()])
        prompt = "Some rules. " * 40 + f"Be {tone}."
        return target(reply=lambda question: text(model.invoke([SystemMessage(prompt), question])))

    scripted = [cf.Case("q", "hello", extra={"script": ["Sorry."]})]
    old, new = run(graph("brief"), "record", scripted), run(graph("kind"), evalset=scripted)
    assert new.results[0].answer == ["Sorry."]
    assert new.results[0].unmeasured.splitlines() == [
        f'Case "q", node "reply": {path} has no recording of this request.',
        "It differs from the nearest recorded request in:",
        "  messages[0].content",
        '    recorded: …s. Some rules. Some rules. Be brief."',
        '    now:      …s. Some rules. Some rules. Be kind."',
        'Record it with mode="update", or --update.',
    ]
    comparison = cf.compare(old, new)
    assert (comparison.unmeasured, comparison.verdict().status) == (["q"], "undecided")


def test_one_call_too_many_and_an_unknown_case_are_misses(run, server):
    ask = ways(server.openai())["invoke"]
    run(target(ask), "record", cases(1))
    first, second = run(target(one=ask, two=ask)).results
    assert 'node "two"' in first.unmeasured and "recorded 1 time" in first.unmeasured
    assert "holds no call" in second.unmeasured


def test_update_pays_only_for_what_changed_and_keeps_the_old_version(run, server):
    ask = ways(server.openai())["invoke"]
    old = target(first=ask, second=lambda question: ask(f"Check {question}"))
    new = target(first=ask, second=lambda question: ask(f"Check {question}".replace("1", "one")))
    recorded, updated = run(old, "update"), run(new, "update")
    assert list(map(last_text, server.requests[4:])) == ["Check question one"]
    assert run(new).results == updated.results
    assert run(old).results == recorded.results
    run(new, "record")
    assert run(old).results[1].unmeasured


# Kinds of model


def test_a_class_defined_inside_a_node_that_calls_super(round_trip, run, server, path):
    def graph(manner):
        def ask(question):
            class Mannered(ChatOpenAI):
                def _generate(self, messages, *rest, **options):
                    return super()._generate([SystemMessage(manner), *messages], *rest, **options)

            return text(server.openai(kind=Mannered).invoke(question))

        return target(ask)

    round_trip(graph("Be polite."))
    assert [len(calls) for calls in stored(path).values()] == [1, 1]
    assert "\n  code" in run(graph("Be rude.")).results[0].unmeasured


class Wrapper(BaseChatModel):
    inner: BaseChatModel
    preface: str = "Think first."
    _llm_type = "wrapper"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        draft = self.inner.invoke([SystemMessage(self.preface), *messages])
        return ChatResult(generations=[ChatGeneration(message=self.inner.invoke(draft.content))])


@pytest.mark.parametrize("way", ["invoke", "ainvoke"])
def test_a_model_that_wraps_a_model(round_trip, run, server, way):
    def graph(inner=None, **fields):
        return target(ways(Wrapper(inner=inner or server.openai(), **fields))[way])

    plain = cf.evaluate(graph(), cases(), anything)
    server.requests.clear()
    assert round_trip(graph()).results == plain.results
    assert "settings.preface" in run(graph(preface="Guess.")).results[0].unmeasured
    assert "settings.inner.model" in run(graph(server.openai(model="larger"))).results[0].unmeasured


@pytest.mark.parametrize("edit", [("brief", "kind"), ("-3", "-5"), ("Rules.", "Laws."), ("Hi.", "Yo.")])
def test_an_edit_to_the_prompt_inside_a_model_class_is_a_miss(round_trip, run, server, edit):
    source = """
import typing

GREETING = "Hi."

class Trimming(Wrapper):
    RULES: typing.ClassVar[str] = "Rules."

    def _generate(self, messages, stop=None):
        reply = self.inner.invoke([("system", "Be brief."), self.RULES, GREETING, *messages[-3:]])
        return ChatResult(generations=[ChatGeneration(message=reply)])
"""

    def graph(source):
        exec(source, namespace := dict(globals()))
        return asking(namespace["Trimming"](inner=server.openai()))

    round_trip(graph(source))
    assert run(graph(source.replace("reply", "answer"))).accuracy == 1
    assert "\n  code" in run(graph(source.replace(*edit))).results[0].unmeasured


def test_the_llm_cache_is_neither_read_nor_written(round_trip, server):
    model = server.openai(cache=InMemoryCache())
    cached = model.invoke("question 0").content
    assert round_trip(asking(model)).results[0].answer == ["reply number 2 to question 0"]
    assert model.invoke("question 0").content == cached
    assert model.invoke("question 1").content == "reply number 4 to question 1"


class Turnstile(BaseRateLimiter):
    passed = 0

    def acquire(self, *, blocking=True):
        self.passed += 1

    async def aacquire(self, *, blocking=True):
        self.passed += 1


@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_only_calls_that_go_out_wait_for_the_rate_limiter(round_trip, run, server, way):
    limiter = Turnstile()
    graph = target(ways(server.openai(rate_limiter=limiter))[way])
    round_trip(graph)
    run(graph, "update", cases(3))
    assert limiter.passed == len(server.requests) == 3


def test_a_scripted_model_plays_todays_script(run, path):
    for mode, reply in (("record", "old"), ("replay", "new")):
        scripted = [cf.Case("q", "hello", extra={"script": [reply]})]
        assert answers(run(asking(cf.ScriptedModel()), mode, scripted)) == [[reply]]
    assert stored(path) == {}


# Threads


def test_threads_that_a_node_starts_or_borrows_are_covered(round_trip, server):
    ask = ways(server.openai())["invoke"]

    def in_a_thread(question):
        said = []
        thread = threading.Thread(target=lambda: said.append(ask(question)))
        thread.start()
        thread.join()
        return said

    with ThreadPoolExecutor(3) as pool:
        round_trip(target(raw=in_a_thread, pooled=lambda question: list(pool.map(ask, [question] * 3))))
        assert pool.submit(ask, "later").result() == "reply number 9 to later"


def test_calls_from_outside_the_evaluation_are_untouched(server, path):
    ask = ways(server.openai())["invoke"]
    started, asked, heard = threading.Event(), threading.Event(), []

    def bystander():
        started.wait(PATIENCE)
        heard.append(ask("outside"))
        asked.set()

    cf.evaluate(target(ask), cases(1), anything, cassette=cf.Cassette(path, "record"))
    threading.Thread(target=bystander).start()
    graph = target(wait=lambda _: (started.set(), asked.wait(PATIENCE)), ask=ask)
    assert cf.evaluate(graph, cases(1), anything, cassette=cf.Cassette(path)).results[0].passed
    assert heard == ["reply number 2 to outside"]


@pytest.mark.parametrize("hung", ["node", "scorer", "thread"])
def test_work_that_outlives_a_replay_reaches_no_provider(run, server, path, hung):
    model = server.openai()
    over, tried = threading.Event(), threading.Event()

    def late(*_):
        over.wait(PATIENCE)
        try:
            model.invoke("too late")
        except LookupError:
            pass
        finally:
            tried.set()

    run(target(str), "record")
    node = {"node": late, "scorer": str, "thread": lambda _: threading.Thread(target=late).start()}[hung]
    scorer = late if hung == "scorer" else anything
    cf.evaluate(target(node), cases(1), scorer, cassette=cf.Cassette(path), timeout=0.5)
    over.set()
    assert tried.wait(PATIENCE)
    assert server.requests == []


def test_a_reply_that_comes_after_the_timeout_is_kept(run, server):
    ask = ways(server.openai())["invoke"]
    over, arrived = threading.Event(), threading.Event()
    server.respond = lambda body, number: (over.wait(PATIENCE), "Late.")[1]

    def slow(question):
        if question.endswith("0"):
            return ask(question), arrived.set()
        over.set()
        return arrived.wait(PATIENCE)

    assert run(target(slow), "record", timeout=2).results[0].status == "timeout"
    assert answers(run(target(ask), evalset=cases(1))) == [["Late."]]


def test_an_interrupt_restores_everything_and_keeps_every_reply(run, server, path):
    def patched():
        return (
            dict(vars(BaseChatModel)),
            threading.Thread.start,
            ThreadPoolExecutor.submit,
            asyncio.BaseEventLoop.create_task,
        )

    def interrupted(question):
        if question.endswith("1"):
            raise KeyboardInterrupt

    ask, before = ways(server.openai())["invoke"], patched()
    with pytest.raises(KeyboardInterrupt):
        run(target(ask=ask, then=interrupted), "record")
    assert "__getattribute__" not in before[0] and patched() == before
    assert os.listdir(path.parent) == [path.name]
    assert run(target(ask)).accuracy == 1


def test_aevaluate_and_a_thread_executor(run, server, path):
    model = server.openai()
    graph = target(ways(model)["ainvoke"])
    recorded = asyncio.run(cf.aevaluate(graph, cases(6), anything, cassette=cf.Cassette(path, "record")))
    built = cf.Target(
        lambda: asking(ChatOpenAI(model="gpt-test", api_key="x", base_url=url)).graph,
        input="question",
        answer="said",
    )
    url = server.url
    with ThreadPoolExecutor(2) as pool:
        assert run(built, evalset=cases(6), executor=pool, concurrency=2).results == recorded.results


# Other processes

AGENT = """
import os, signal
from langchain_openai import ChatOpenAI
from model_servers import anything, target

def build():
    model = ChatOpenAI(model="gpt-test", api_key="unused", base_url=os.environ["URL"])

    def check(question):
        if question == os.environ.get("DIE_ON"):
            os.kill(os.getpid(), signal.SIGKILL)
        return model.invoke(f"Check {question}").content

    return target(ask=lambda question: model.invoke(question).content, check=check).graph
"""


@pytest.fixture
def command(server, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    cf.EvalSet(cases(3), version="1").save(tmp_path / "set.json")

    def command(*options, **variables):
        line = "run agent.py:build set.json --input question --answer said --scorers agent.py:anything"
        folders = [str(Path(__file__).parents[1] / "helpers"), os.environ.get("PYTHONPATH", "")]
        return subprocess.run(
            [sys.executable, "-m", "caseflip", *line.split(), "--cassette", "calls.json", *options],
            cwd=tmp_path,
            env=os.environ | {"URL": server.url, "PYTHONPATH": os.pathsep.join(folders)} | variables,
            capture_output=True,
        ).returncode

    return command


def test_kill_9_loses_no_reply_and_workers_record_the_rest(command, run, server, path):
    assert command("-o", "run.jsonl", "--record", DIE_ON="question 1") == -signal.SIGKILL
    assert len(server.requests) == 3
    with open(f"{path}.partial", "ab") as journal:
        journal.write(b'\n{"case": "torn')
    ask = ways(server.openai())["invoke"]
    assert run(target(ask)).accuracy == 1
    assert command("-o", "run.jsonl", "--update", "--resume", "--workers", "2") == 0
    assert len(server.requests) == 6
    assert not Path(f"{path}.partial").exists()
    replayed = run(target(ask=ask, check=lambda question: ask(f"Check {question}")), evalset=cases(3))
    assert answers(replayed) == answers(cf.Run.load(path.with_name("run.jsonl")))


# The file


def test_recording_one_case_again_changes_only_its_lines(run, server, path):
    graph = asking(server.openai())
    run(graph, "record", cases(5)[::-1], concurrency=3)
    before, calls = path.read_text(), stored(path)
    assert list(calls) == ["q0", "q1", "q2", "q3", "q4"]
    run(graph, "update", cases(5))
    assert path.read_text() == before
    run(graph, "record", cases(5)[2:3])
    assert [id for id, now in stored(path).items() if now != calls[id]] == ["q2"]
    matcher = difflib.SequenceMatcher(None, before.splitlines(), path.read_text().splitlines(), autojunk=False)
    same = sum(block.size for block in matcher.get_matching_blocks())
    # The text, two ids, and three counts of tokens twice over.
    assert len(before.splitlines()) - same <= 9


def test_the_file_is_readable_and_holds_no_key_header_or_endpoint(run, server, path):
    hidden = ["header-secret-1", "query-secret-2", "body-secret-3", "mcp-secret-4"]
    model = server.openai(
        default_headers={"X-Api-Key": hidden[0]},
        default_query={"token": hidden[1]},
        extra_body={"apiKey": hidden[2], "top_k": 3},
        include_response_headers=True,
    ).bind(extra_headers={"Authorization": f"Bearer {hidden[3]}"})
    echo = f"東京 {KEY} {' '.join(hidden)}"
    server.respond = lambda body, number: (401, f"{echo} sk-li****a3c5") if number == 1 else echo
    recorded = run(asking(model), "record")
    content = path.read_text(encoding="utf-8")
    assert "東京 <secret>" in content and '"top_k": 3' in content
    for secret in [KEY, *hidden, "a3c5", "cookie", "127.0.0.1", "headers"]:
        assert secret not in content.lower()
    assert KEY not in recorded.results[0].error
    assert run(asking(model)).results[0] == recorded.results[0]


@pytest.mark.parametrize(
    "holding",
    [
        lambda make, key: make().bind(extra_query={"code": key}),
        lambda make, key: make(extra_body={"api_keys": [key]}),
        lambda make, key: make(extra_body={"sources": [{"parameters": {"authentication": {"key": key}}}]}),
        lambda make, key: make(default_query={"pass": key}),
        lambda make, key: make(default_headers={"X-Virtual": key, "X-Provider": "openai"}),
        lambda make, key: make(http_client=httpx.Client(headers={"X-Virtual": key})),
    ],
)
@pytest.mark.parametrize("refused", [False, True])
def test_a_key_is_neither_stored_nor_matched_wherever_it_is_held(run, server, path, holding, refused):
    server.respond = lambda body, number: (401, f"{server.envelope} {body}") if refused else "Fine."
    recorded = run(asking(holding(server.openai, "private/0123456789==")), "record", cases(1))
    assert "private" in f"{server.envelope} {server.requests}" and "private" not in path.read_text()
    assert not refused or "openai.AuthenticationError" in path.read_text()
    assert run(asking(holding(server.openai, "unused")), evalset=cases(1)).results == recorded.results


def test_what_may_be_a_key_counts_through_a_digest(round_trip, server, path):
    server.respond = lambda body, number: "Fine."
    tool = with_tool(type="mcp", server_url="https://example.com/private", headers={"A": "private"})
    round_trip(asking(server.openai(extra_body={"gateway_key": "private"}).bind(**tool, extra_query={"a": "private"})))
    assert "private" not in path.read_text()


def test_a_placeholder_key_that_is_a_word_changes_no_prompt(run, server):
    recorded = run(asking(server.openai()), "record")
    assert run(asking(server.openai(api_key="question"))).results == recorded.results


@pytest.mark.parametrize("mode", ["replay", "record", "update"])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("id,input\n1,a\n", "is not a caseflip cassette"),
        ('{"format": 1, "cases": []}', "is not a caseflip cassette"),
        ('{"format": 1, "kind": "caseflip cassette",\n<<<<<<< HEAD', "is damaged: .* line 2"),
        ('{"format": 2, "kind": "caseflip cassette"}', "is in format 2"),
        ('{"format": 1, "kind": "caseflip cassette", "cases": {"a": [{"request": {}}]}}', "at cases.a.0"),
    ],
)
def test_a_wrong_file_is_refused_and_left_alone(run, server, path, mode, content, complaint):
    path.write_text(content)
    with pytest.raises(cf.EvalError, match=complaint):
        run(asking(server.openai()), mode)
    assert (path.read_text(), os.listdir(path.parent), server.requests) == (content, [path.name], [])


def test_a_file_saved_on_windows_replays_and_a_spoilt_reply_is_unmeasured(run, server, path):
    graph = asking(server.openai())
    recorded = run(graph, "record")
    spoilt = path.read_text().replace('"reply number 2 to question 1"', "null")
    path.write_text(spoilt, encoding="utf-8-sig", newline="\r\n")
    first, second = run(graph).results
    assert first == recorded.results[0] and "cannot be played" in second.unmeasured


def test_mistakes_are_told_before_any_call(run, server, path):
    graph = asking(server.openai())
    with pytest.raises(cf.EvalError, match="There is no cassette .* --record"):
        run(graph)
    with pytest.raises(cf.EvalError, match="must be .*, not 'once'"):
        cf.Cassette(path, "once")
    with cf.Cassette(path, "record")._open(), pytest.raises(cf.EvalError, match="Another evaluation"):
        run(graph, "update")
    for unwritable in (path / "below.json", path.parent):
        with pytest.raises(cf.EvalError, match="Cannot (write|read)"):
            cf.evaluate(graph, cases(), anything, cassette=cf.Cassette(unwritable, "record"))
    assert server.requests == []
