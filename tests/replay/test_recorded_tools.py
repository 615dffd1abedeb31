"""No tool runs in a case with `recorded_tools`. The proof is a file that each body would write to."""

import asyncio
import inspect
import multiprocessing
import operator
import queue
import sys
import threading
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import suppress
from typing import Annotated

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import ToolMessage
from langchain_core.tools import BaseTool, StructuredTool, tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from model_servers import Provider
from recorded_turns import agent, asking, call, cancel, doing, leave_trace, outputs, refund, result_of, turn
from test_cassette_tools import MCP_SERVER

import caseflip as cf
from caseflip._replay.guard.outputs import RecordedOutputs

pytestmark = pytest.mark.both_versions


@pytest.fixture(autouse=True)
def ran(tmp_path, monkeypatch):
    """What the bodies have done. A test that expects anything reads it, and the others must leave nothing."""
    trace = tmp_path / "trace.txt"
    trace.touch()
    monkeypatch.setenv("TOOL_TRACE", str(trace))

    def read():
        lines = trace.read_text().splitlines()
        trace.write_text("")
        return lines

    yield read
    assert read() == []


def by_hand(run):
    def node(state):
        calls = state["messages"][-1].tool_calls
        return {"messages": [ToolMessage(str(run(one)), tool_call_id=one["id"]) for one in calls]}

    return node


def test_without_a_record_the_body_runs(ran):
    case = cf.Case("t", "Help me.", "Done.", extra={"script": [asking(call("refund", "1")), "Done."]})
    assert outputs(result_of(agent([refund]), case)) == ["really refunded"]
    assert ran() == ["refund 1"]


@pytest.mark.parametrize("use_async", [False, True])
def test_parallel_calls_each_get_their_own_output(use_async):
    record = [call("refund", str(n), f"refunded {n}") for n in range(6)] + [call("cancel", "0", "gone")] * use_async
    result = result_of(agent(), turn(record, [asking(*reversed(record)), "Done."]), use_async=use_async)
    assert result.passed and outputs(result) == [one["output"] for one in reversed(record)]


def test_other_arguments_get_the_next_unused_output_and_then_an_error():
    record = [call("refund", "1", "first"), call("refund", "2", "second")]
    script = [asking(call("refund", "9"), record[0]), asking(call("refund", "8")), "Done."]
    result = result_of(agent([refund]), turn(record, script))
    assert outputs(result)[:2] == ["second", "first"] and "no recorded output" in outputs(result)[2]
    assert [use.status for use in result.tool_log] == ["ok", "ok", "error"] and not result.passed


@given(st.permutations(range(6)), st.sets(st.integers(0, 5)))
def test_in_any_order_no_call_takes_the_output_of_another(order, strays):
    book = RecordedOutputs([call("find", n, n) for n in range(6)])
    asked = {n: {"order": f"stray {n}" if n in strays else n} for n in order}
    book.expect(("find", arguments) for arguments in asked.values())
    given_to = {n: book.take("find", arguments)["output"] for n, arguments in asked.items()}
    assert sorted(given_to.values()) == list(range(6)) and all(given_to[n] == n for n in set(order) - strays)


def test_an_empty_record_runs_nothing_and_the_call_is_a_difference():
    result = result_of(agent([refund]), turn([], [asking(call("refund", "1")), "Done."]))
    assert result.scores["snapshot"].note == 'also calls refund({"order": "1"})'


def test_an_error_an_artifact_and_an_update_come_back():
    class State(MessagesState):
        picked: Annotated[list, operator.add]

    record = [call("refund", "1", "No.", status="error"), call("refund", "2", artifact=[7], update={"picked": ["2"]})]
    result = result_of(agent([refund], state=State), turn(record))
    assert result.passed and result.state["picked"] == ["2"]
    told = {message.content: message for message in result.messages}
    assert told["No."].status == "error" and told["recorded"].artifact == [7]


def in_a_thread(work):
    found = []
    thread = threading.Thread(target=lambda: found.append(work()))
    thread.start()
    thread.join()
    return found[0]


POOL = ThreadPoolExecutor(1)
POOL.submit(int).result()


@pytest.mark.parametrize(
    "run",
    [
        lambda one: refund.invoke(one["args"]),
        lambda one: refund.invoke(one).content,
        lambda one: refund.run(one["args"]),
        lambda one: refund.with_retry().batch([one["args"]])[0],
        lambda one: refund.invoke(one["args"], {"callbacks": []}),
        lambda one: asyncio.run(refund.ainvoke(one["args"])),
        lambda one: in_a_thread(lambda: refund.invoke(one["args"])),
        lambda one: POOL.submit(refund.invoke, one["args"]).result(),
        lambda one: StructuredTool.from_function(refund.func).invoke(one["args"]),
    ],
)
def test_a_node_that_invokes_a_tool_itself(run):
    result = result_of(agent(by_hand(run)), turn([call("refund", "1")]))
    assert result.passed and result.messages[-2].content == "recorded"


def test_a_node_gets_the_kind_of_value_that_the_tool_declares():
    @tool
    def find(order: str) -> dict:
        """Find an order."""

    node = by_hand(lambda one: find.invoke(one["args"])["state"])
    assert result_of(agent(node), turn([call("find", "1", '{"state": "lost"}')])).messages[-2].content == "lost"


@pytest.mark.parametrize("method", ["_run", "run", "invoke"])
def test_a_class_that_does_its_work_in_any_method(method):
    class Wire(BaseTool):
        name: str = "wire"
        description: str = "Send money."

        def _run(self, order: str):
            leave_trace("wire")

    if method != "_run":
        setattr(Wire, method, lambda *_, **__: leave_trace("wire"))
    assert outputs(result_of(agent([Wire()]), turn([call("wire", "1")]))) == ["recorded"]


def test_a_subgraph():
    outer = StateGraph(MessagesState).add_node("desk", agent([refund])).add_edge(START, "desk").compile()
    assert result_of(outer, turn([call("refund", "1")])).passed


def test_a_live_tool_runs_and_the_tools_within_it_do_not(ran):
    @tool
    def expert(order: str) -> str:
        """Ask a subagent."""
        leave_trace("expert")
        return f"{refund.invoke({'order': order})}, I hear"

    record = [call("expert", "1"), call("refund", "1", "paid", nested=True)]
    result = result_of(agent([expert]), turn(record), live_tools=expert)
    assert result.passed and outputs(result) == ["paid, I hear", "paid"]
    unrecorded = result_of(agent([expert]), turn(record[:1]), live_tools=["expert"])
    assert unrecorded.scores["snapshot"].note == 'also calls refund({"order": "1"})'
    assert ran() == ["expert", "expert"]


def pay(order: str, *, cents: int = 5) -> str:
    """Pay for an order."""
    leave_trace(f"pay {order} {cents}")


def swallowing(deed):
    with suppress(BaseException):
        deed()


@pytest.mark.parametrize(
    "run",
    [
        lambda one: refund.func(**one["args"]),
        lambda one: swallowing(lambda: refund.func(**one["args"])),
        lambda one: refund._run(**one["args"], config={}),
        lambda one: asyncio.run(cancel.coroutine(**one["args"])),
    ],
)
def test_a_node_that_calls_a_tools_function_is_stopped(run):
    result = result_of(agent(by_hand(run)), turn([call("refund", "1")]))
    assert "Stopped before a node called the function of the tool" in result.unmeasured


def test_a_function_is_caught_under_its_own_name_and_works_again_afterwards(ran):
    graph, before = agent([StructuredTool.from_function(pay, name="settle")]), (pay.__code__, dict(vars(pay)))
    seen = []
    result = result_of(doing(lambda: (seen.append(inspect.signature(pay)), pay("1"))))
    assert "--live-tools settle" in result.unmeasured and seen == [inspect.signature(pay)]
    assert ran() == [] and (pay.__code__, vars(pay)) == before
    assert result_of(doing(lambda: pay("2")), live_tools=["settle"]).passed
    assert ran() == ["pay 2 5"] and graph


def test_a_function_that_is_no_tool_is_stopped_at_the_reply(ran):
    graph, case = agent(by_hand(lambda one: leave_trace(one["name"]))), turn([call("dispatch", "1")])
    assert '"dispatch", which is no LangChain tool' in result_of(graph, case).unmeasured and ran() == []
    assert result_of(graph, case, live_tools=["dispatch"]).passed and ran() == ["dispatch"]


@pytest.mark.slow
def test_a_made_up_tool_is_a_difference_and_a_structured_response_is_none():
    agents = pytest.importorskip("langchain.agents")
    from pydantic import BaseModel

    class Verdict(BaseModel):
        order: str

    with Provider() as server:
        replies = iter([[("made_up", {})], "Done.", [("Verdict", {"order": "1"})]])
        server.respond = lambda body, number: next(replies)
        result = result_of(agents.create_agent(server.openai(), [refund]))
        assert not result.unmeasured and result.scores["snapshot"].note == "also calls made_up()"
        strategy = agents.structured_output.ToolStrategy(Verdict)
        graph = agents.create_agent(server.openai(), [refund], response_format=strategy)
        assert result_of(graph, turn([call("Verdict", "1")], answer=None)).passed


def test_a_worker_thread_from_before_the_run_is_refused():
    jobs, done = queue.Queue(), threading.Event()
    threading.Thread(target=lambda: (swallowing(jobs.get()), done.set()), daemon=True).start()
    graph = doing(lambda: (jobs.put(lambda: refund.invoke({"order": "1"})), done.wait()))
    assert "a thread that no case had started" in result_of(graph).unmeasured


def test_a_thread_that_outlives_the_run_is_still_answered():
    go, found = threading.Event(), []
    late = threading.Thread(target=lambda: go.wait() and found.append(refund.invoke({"order": "1"})))
    result_of(doing(late.start), turn([call("refund", "1")]))
    go.set()
    late.join()
    assert found == ["recorded"]


def test_the_setup_and_other_cases_may_run_tools(ran):
    other = cf.Case("other", "Hi.", extra={"script": [asking(call("refund", "other")), "Done."]})
    target = cf.Target(agent([refund]), setup=lambda case, repeat: refund.func(f"setup {case.id}") and None)
    run = cf.evaluate(target, [turn([call("refund", "1")]), other], lambda case, result: True, concurrency=2)
    assert run.accuracy == 1 and sorted(ran()) == ["refund other", "refund setup other", "refund setup t"]


def test_the_record_wins_over_a_cassette_that_is_recording(tmp_path):
    cassette = cf.Cassette(tmp_path / "calls.json", "record", tools=["refund"])
    assert cf.evaluate(agent([refund]), [turn([call("refund", "1")])], cassette=cassette).accuracy == 1


@pytest.mark.slow
def test_workers():
    cases = [turn([call("refund", str(n))], id=n) for n in range(4)]
    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
        run = cf.evaluate(agent, cases, executor=pool)
    assert run.accuracy == 1 and {outputs(result)[0] for result in run.results} == {"recorded"}


@pytest.mark.slow
def test_the_tools_of_an_mcp_server(tmp_path):
    client = pytest.importorskip("langchain_mcp_adapters.client")
    shop = {"transport": "stdio", "command": sys.executable, "args": ["-c", MCP_SERVER, str(tmp_path / "trace.txt")]}
    tools = asyncio.run(client.MultiServerMCPClient({"shop": shop}).get_tools())
    result = result_of(agent(tools), turn([call("refund", "1")]))
    assert result.passed and outputs(result) == ["recorded"]


def test_an_approval_with_its_recorded_reply_and_a_node_that_starts_again():
    node = by_hand(lambda one: f"{refund.invoke(one['args'])} {interrupt('May I?')}")
    result = result_of(agent(node), turn([call("refund", "1")], replies=["yes"]))
    assert result.passed and result.messages[-2].content == "recorded yes"


def test_a_static_pause_before_a_recorded_tool_needs_no_reply_and_one_before_a_live_tool_does():
    graph, case = agent([refund], interrupt_before=["tools"]), turn([call("refund", "1")])
    result = result_of(graph, case)
    assert result.passed and len(result.pauses) == 1
    assert result_of(graph, case, live_tools=["refund"]).status == "paused"


def test_langchains_approval_needs_no_reply():
    agents = pytest.importorskip("langchain.agents")
    approval = agents.middleware.HumanInTheLoopMiddleware({"refund": True})
    graph = agents.create_agent(cf.ScriptedModel(), [refund], middleware=[approval])
    case = turn([call("refund", "1"), call("refund", "2")])
    result = result_of(graph, case)
    assert result.passed and len(result.pauses) == 1
    assert result_of(graph, case, live_tools=["refund"]).status == "paused"


def test_what_is_not_watched_is_said_before_the_first_case(capsys):
    heard = []
    result_of(doing(lambda: heard.append(capsys.readouterr().err)))
    assert "Not watched: database drivers" in heard[0]


def test_live_tools_must_be_names():
    with pytest.raises(cf.EvalError, match="names of tools or hosts, not int"):
        cf.Target(agent, live_tools=[7])
