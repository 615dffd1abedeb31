"""What format 2 stores once, how an old file is taken over, and pruning."""

import json
import shutil
import time
from datetime import datetime
from pathlib import Path

import pytest
from langchain_core.messages import HumanMessage
from langchain_core.tools import Tool
from model_servers import anything, cases, target
from replaying import QUIET, agent, answers, asking, stored, text, ways

import caseflip as cf
from caseflip._replay.store import storage

pytestmark = [pytest.mark.both_versions, *QUIET]

FORMAT_1 = Path(__file__).parents[1] / "release/format_1/cassette.json"


def test_each_result_tool_list_and_file_is_stored_once(round_trip, server, path):
    def respond(body, number):
        step = len(body["messages"]) // 2
        return [("read", {"__arg1": str(step)})] if step <= 4 else "Done."

    server.respond = respond
    read = Tool("read", lambda page: f"<page {page}>" + "words " * 200, "A description to count.")
    image = {"type": "image_url", "image_url": {"url": "data:image/png;base64,FILE" + "A" * 999}}
    evalset = [cf.Case(id, {"messages": [{"role": "user", "content": [image]}]}) for id in "ab"]
    round_trip(agent(server.openai(), [read]), evalset, tools=["read"])
    content = path.read_text()
    assert [content.count(once) for once in ("<page 1>", "<page 4>", "base64,FILE")] == [1, 1, 1]
    # In the list that the model is shown, and in the tool's own description.
    assert content.count("A description to count.") == 2


def test_editing_a_prompt_that_tells_the_time_adds_it_once(run, server, path):
    def graph(tone):
        model = server.openai()
        rules = f"You answer questions about orders, and you are {tone}. The time is "
        return target(lambda q: text(model.invoke([("system", f"{rules}{datetime.fromtimestamp(time.time())}"), q])))

    run(graph("brief"), "record", cases(3))
    run(graph("kind"), "update", cases(3))
    assert [path.read_text().count(f"you are {tone}") for tone in ("brief", "kind")] == [1, 1]
    assert run(graph("brief"), evalset=cases(3)).accuracy == 1


def test_a_message_that_is_changed_in_place_is_another_request(run, server):
    def graph(second):
        def ask(question):
            message = HumanMessage([{"type": "text", "text": "first"}])
            model.invoke([message])
            message.content[0]["text"] = second
            return text(model.invoke([message]))

        return target(ask)

    model = server.openai()
    run(graph("second"), "record", cases(1))
    assert '"other"' in run(graph("other"), evalset=cases(1)).results[0].unmeasured


def test_format_1_is_converted_only_when_it_is_recorded_to_and_loses_nothing(run, server, path):
    def held(file):
        calls = storage.read(file).calls["refund", 0]
        return [(call.site, call.request.form(), call.outcome, call.old) for call in calls]

    shutil.copy(FORMAT_1, path)
    run(target(str), "update")
    assert path.read_bytes() == FORMAT_1.read_bytes()
    run(asking(server.openai()), "update")
    assert json.loads(path.read_bytes())["format"] == 2 and held(path) == held(FORMAT_1)


def test_a_journal_of_format_1_is_taken_up(run, path):
    call = json.loads(FORMAT_1.read_bytes())["cases"]["refund"][0]
    lines = [{"format": 1, "kind": "caseflip cassette", "mode": "record"}, {"case": "a", "repeat": 0, "call": call}]
    Path(f"{path}.partial").write_text("\n".join(map(json.dumps, lines)))
    run(target(str), "update")
    assert stored(path)["a"][0]["reply"] == call["reply"]


@pytest.fixture
def versions(run, server, service):
    ask, model = ways(server.openai())["invoke"], service.embeddings()

    def version(name):
        return target(lambda question: [ask(f"{name} {question}"), model.embed_query(f"{name} text")])

    run(version("old"), "record")
    run(version("new"), "update")
    return version


def test_prune_keeps_what_the_run_used_and_nothing_else(run, path, versions):
    replayed = run(versions("new"))
    assert answers(run(versions("new"), "prune")) == answers(run(versions("new"))) == answers(replayed)
    assert "old " not in path.read_text()
    with pytest.warns(cf.EvalWarning, match='1 case that this run left out: "q1"'):
        run(versions("new"), "prune", cases(1))
    assert list(stored(path)) == ["q0"]


def test_prune_drops_nothing_after_a_miss_a_resume_or_a_rescoring(run, path, versions, tmp_path):
    before, out = path.read_bytes(), tmp_path / "run.jsonl"
    with pytest.warns(cf.EvalWarning, match="Nothing was dropped"):
        run(versions("other"), "prune")
    replayed = run(versions("new"), out=out)
    with pytest.raises(cf.EvalError, match="cannot prune"):
        run(versions("new"), "prune", out=out, resume=True)
    with pytest.warns(cf.EvalWarning, match="Nothing was dropped"):
        cf.rescore(replayed, cases(), anything, cassette=cf.Cassette(path, "prune"))
    assert path.read_bytes() == before


@pytest.mark.filterwarnings("ignore:Kept all recordings")
@pytest.mark.parametrize("mode", ["record", "prune"])
def test_a_crash_before_the_model_call_keeps_that_cases_recordings(run, server, mode):
    model = server.openai()
    sound = target(lambda question: model.invoke(question).content)
    recorded = run(sound, "record")
    run(target(lambda question: model.invoke(question).content if question[-1] == "1" else 1 / 0), mode)
    first, second = run(sound).results
    assert first == recorded.results[0] and second.passed
