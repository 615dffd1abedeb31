"""When LangGraph changes under the recorder, or the recorder has a bug, no agent is blamed."""

import threading
import time

import langsmith
import pytest
import recorded_turns
from langchain_core.tools import tool
from langgraph.prebuilt import create_react_agent
from langgraph.types import Command
from langsmith.utils import tracing_is_enabled
from small_graphs import MeteredModel, answering, asking_for, cases_of, chain, run_once, sync_and_async

import caseflip as cf
from caseflip._graph import recorder, returns, subgraphs, versions
from caseflip._graph.canary import flaw_in_record

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


@pytest.fixture
def newer_than_tested(monkeypatch):
    monkeypatch.setitem(versions.TESTED, "langgraph", "0.2.9")
    versions._checked.cache_clear()
    yield
    versions._checked.cache_clear()


def test_a_recorded_turn_runs_on_a_newer_langgraph(newer_than_tested):
    result = recorded_turns.result_of(recorded_turns.agent(), recorded_turns.turn([recorded_turns.call("refund", "1")]))
    assert (result.unmeasured, result.passed) == (None, True)


@pytest.mark.slow
@sync_and_async
@pytest.mark.parametrize(
    "broken",
    [
        "recorder.Recorder._attempt",
        "recorder.Recorder._note_return",
        "recorder.Recorder._note_raise",
        "recorder.messages_in",
        "returns.destinations",
        "meter._tools_in",
        "meter.ModelCall.read",
        "meter.was_answered",
        "node_work._own_arguments",
        "tool_log.ToolRun.end",
        "tool_log.ToolRun.fail",
        "steps.StepWriter._add",
    ],
)
def test_a_fault_in_recording_leaves_the_graph_alone_and_the_case_unmeasured(broken, use_async, monkeypatch):
    @tool
    def divide(by: int) -> float:
        """Divide one."""
        return 1 / by

    def careful(state):
        with pytest.raises(ZeroDivisionError):
            chain(fail=lambda state: divide.invoke({"by": 0})).compile().invoke(state)

    def fault(*given):
        raise KeyError("renamed")

    ended = threading.Event()
    model = MeteredModel(replies=[ValueError()]).with_fallbacks([MeteredModel()])
    agent = create_react_agent(MeteredModel(replies=[asking_for(("divide", {"by": 2}))]), [divide])
    graph = chain(
        act=lambda state: {"out": agent.invoke({"messages": [model.invoke("Hi").content]})["messages"][2].content},
        careful=careful,
        jump=lambda state: Command(goto=[], update={"log": [ended.set()]}),
    ).compile()
    monkeypatch.setattr(f"caseflip._graph.{broken}", fault)
    result = run_once(graph, use_async=use_async)
    assert (ended.is_set(), result.status, result.state["out"], result.passed) == (True, "ok", "0.5", False)
    assert "KeyError: 'renamed'). The fault is caseflip's" in result.unmeasured


def test_a_commands_update_is_read_without_langgraphs_private_method(monkeypatch):
    from pydantic import BaseModel

    class Update(BaseModel):
        n: int = 1
        out: str | None = None

    monkeypatch.delattr(Command, "_update_as_tuples")
    for update in ({"n": 1}, [("n", 1)], Update()):
        assert returns.updates(Command(update=update)) == {"n": 1}


def test_tracing_is_restored_without_langsmiths_private_module(monkeypatch):
    from caseflip._graph import tracing

    monkeypatch.setattr(tracing, "sys", type("Moved", (), {"modules": {}}))
    tracing._set_default(True)
    try:
        with tracing.tracing_allowed(False):
            during = tracing_is_enabled()
        assert (during, tracing_is_enabled()) == (False, True)
    finally:
        langsmith.configure(enabled=None)


def test_the_known_graph_is_recorded_rightly_here():
    assert flaw_in_record() is None


@pytest.mark.filterwarnings("error::caseflip.EvalWarning")
def test_a_newer_version_that_records_rightly_changes_nothing(newer_than_tested):
    result = run_once(chain(count=lambda state: {"n": 1}).compile())
    assert (result.passed, result.path, result.model_calls) == (True, ["count"], 0)


@pytest.mark.parametrize(
    ("module", "name", "value"),
    [(subgraphs, "_FRAMES_TO_THE_GRAPH", 1), (recorder, "NAMESPACE", "moved"), (recorder, "GraphInterrupt", EOFError)],
    ids=["the stack", "the metadata", "the pause"],
)
def test_no_verdict_passes_on_a_newer_version_that_records_wrongly(module, name, value, request, monkeypatch):
    target, cases = answering(lambda text: "yes"), cases_of("a", "b")
    old = cf.evaluate(target, cases)
    request.getfixturevalue("newer_than_tested")
    monkeypatch.setattr(module, name, value)
    with pytest.warns(cf.EvalWarning, match="records a known graph wrongly on langgraph") as warned:
        new = cf.evaluate(target, cases)
    assert sum(str(warning.message).startswith("caseflip records") for warning in warned) == 1
    assert cf.compare(old, new).verdict().status == "undecided"


@pytest.mark.slow
@sync_and_async
def test_the_time_to_record_a_value_does_not_count_against_the_timeout(use_async):
    class SlowToRecord:
        delays = [1.5]

        def tolist(self):
            time.sleep(self.delays.pop() if self.delays else 0)
            return []

    graph = chain(load=lambda state: {"out": SlowToRecord()}, count=lambda state: {"n": 1}).compile()
    assert run_once(graph, timeout=1, use_async=use_async).status == "ok"
