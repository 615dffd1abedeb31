import asyncio
import contextvars
import dataclasses
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage, HumanMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from small_graphs import (
    Entries,
    MeteredModel,
    State,
    always,
    answering,
    cases_of,
    chain,
    from_langgraph_1,
    run_once,
    run_passing,
    sync_and_async,
)

import caseflip as cf
import evalkit

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]

inquiries = st.lists(st.sampled_from(["환불", "배송", "반품", "영수증", " "]), min_size=1, max_size=3).map("".join)
labelled = st.dictionaries(inquiries.filter(str.strip), st.sampled_from(evalkit.LABELS), min_size=1, max_size=8)


@pytest.mark.slow
@settings(max_examples=15)
@given(labelled | st.just(dict(evalkit.GOLDEN)))
def test_caseflip_and_evalkit_agree(labels):
    cases = cf.EvalSet([cf.Case(text, text, label) for text, label in labels.items()])
    old, new = (
        cf.evaluate(cf.Target(evalkit.build_graph(version), input="text", answer="label"), cases)
        for version in ("v1", "v2")
    )
    found = cf.compare(old, new)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(evalkit, "GOLDEN", list(labels.items()))
        assert {key: getattr(found, key) for key in evalkit.compare()} == evalkit.compare()
        assert list(found.cost["calls"].values()) == list(evalkit.cost_delta().values())
        assert [{"text": c.id, "old": c.old, "new": c.new} for c in found.path_changes] == evalkit.path_changes()
        evalkit.hotspots(labels)
    ledger = cf.views.ledger(old).query("calls > 0")[["calls", "written"]].to_dict("index")
    assert ledger == {node: {"calls": n["calls"], "written": n["written"]} for node, n in evalkit.PROFILE.items()}


def test_cases_cannot_affect_each_other():
    leak = contextvars.ContextVar("leak", default=0)

    def meddle(state):
        state["out"].append("changed")
        leak.set(leak.get() + 1)
        return {"log": [len(state["out"])], "n": leak.get()}

    saver, shared = MemorySaver(), {"out": []}
    target = cf.Target(chain(meddle=meddle).compile(saver), config={"configurable": {"thread_id": "same"}})
    run = cf.evaluate(target, [cf.Case(id, shared) for id in "abc"], [always], repeats=2)
    assert [(result.state["log"], result.state["n"]) for result in run.results] == [([1], 1)] * 6
    assert shared == {"out": []}
    assert list(saver.list(None)) == []


def test_a_node_that_can_read_its_thread_id_gets_a_new_one_for_each_case():
    from langchain_core.runnables.config import ensure_config

    def by_argument(state, config):
        return {"out": config["configurable"]["thread_id"]}

    named = {"configurable": {"thread_id": "any"}}
    for node, config in ((by_argument, None), (lambda state: by_argument(state, ensure_config()), named)):
        target = cf.Target(chain(read=node).compile(), input="text", answer="out", config=config)
        assert len({result.answer for result in cf.evaluate(target, cases_of(*"ab")).results} - {None}) == 2


def endless():
    return chain(spin=lambda state: {"log": [1]}).add_edge("spin", "spin").compile()


@pytest.mark.parametrize(
    ("graph", "config", "calls"),
    [
        (endless(), None, 200),
        (endless(), {"recursion_limit": 7}, 7),
        (endless().with_config(recursion_limit=30), None, 30),
    ],
)
def test_an_endless_loop_ends_at_the_users_limit_or_ours(graph, config, calls):
    result = run_once(graph, config=config)
    assert (result.status, len(result.path)) == ("error", calls)
    assert result.error.startswith("GraphRecursionError")


@sync_and_async
@pytest.mark.parametrize("error", [ValueError("no"), SystemExit(1), TimeoutError("slow provider")])
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
def test_a_case_that_raises_fails_alone(error, use_async):
    def reply(text):
        if text == "b":
            raise error
        return "yes"

    run = cf.evaluate(dataclasses.replace(answering(reply), use_async=use_async), cases_of(*"abc"), timeout=60)
    assert [result.status for result in run.results] == ["ok", "error", "ok"]
    assert run.results[1].scores["exact"].value == 0
    assert run.accuracy == 2 / 3


def test_bound_settings_and_callbacks_survive():
    class Listener(BaseCallbackHandler):
        heard = 0

        def on_chain_start(self, *arguments, **named):
            self.heard += 1

    listener = Listener()
    graph = chain(read=lambda state, config: {"out": [config["configurable"][key] for key in "ab"]}).compile()
    graph = graph.with_config(configurable={"a": 1}, callbacks=[listener])
    assert run_once(graph, answer="out", config=lambda case: {"configurable": {"b": case.id}}).answer == [1, "one"]
    assert listener.heard


@from_langgraph_1
def test_config_and_context_reach_the_graph_and_not_the_file(tmp_path):
    graph = chain(read=lambda state, runtime: {"out": len(runtime.context["key"])}).compile()
    target = cf.Target(
        graph, input="text", answer="out", context={"key": "sk-1"}, config={"configurable": {"k": "sk-2"}}
    )
    assert cf.evaluate(target, cases_of("a"), out=tmp_path / "run").results[0].answer == 4
    assert "sk-" not in (tmp_path / "run").read_text() + repr(target)


async def async_reply(state):
    return {"out": "yes"}


async def async_router(state):
    return END


@tool
async def async_tool() -> str:
    """Runs only under ainvoke."""
    return "yes"


def agent_with_an_async_tool():
    call = AIMessage("", tool_calls=[{"id": "c", "name": "async_tool", "args": {}}])
    return create_react_agent(MeteredModel(replies=[call]), [async_tool])


@pytest.mark.parametrize(
    "graph",
    [
        chain(sync=lambda state: {"n": 1}, reply=async_reply).compile(),
        chain(sub=chain(reply=async_reply).compile()).compile(),
        chain(piped=RunnableLambda(lambda state: state) | RunnableLambda(async_reply)).compile(),
        chain(a=lambda state: {"out": "yes"}).add_conditional_edges("a", async_router, [END]).compile(),
        agent_with_an_async_tool,
    ],
)
def test_async_parts_are_found_before_the_first_case(graph):
    result = run_once(graph, {"text": "hi", "messages": ["hi"]})
    assert result.error is None
    assert (result.state.get("out") or result.state["messages"][2]["content"]) == "yes"


@from_langgraph_1
def test_an_agent_with_async_middleware_runs_async():
    from langchain.agents import create_agent
    from langchain.agents.middleware import wrap_model_call

    @wrap_model_call
    async def around(request, handler):
        return await handler(request)

    result = run_once(create_agent(MeteredModel(), middleware=[around]), "hi")
    assert (result.error, result.answer, result.model_calls) == (None, "ok", 1)


def test_both_ways_work_inside_a_running_loop():
    async def which_loop(state):
        return {"out": id(asyncio.get_running_loop())}

    target = cf.Target(chain(reply=which_loop).compile(), input="text", answer="out")

    async def main():
        runs = [cf.evaluate(target, cases_of("a")), cf.evaluate(target, cases_of("a"))]
        runs.append(await cf.aevaluate(target, cases_of("a")))
        return id(asyncio.get_running_loop()), [run.results[0].answer for run in runs]

    mine, (first, second, awaited) = asyncio.run(main())
    assert first == second != mine == awaited


def test_cancelling_aevaluate_leaves_a_run_to_resume(tmp_path):
    async def main():
        reached, open_gate = asyncio.Event(), False

        async def reply(state):
            if state["text"] == "b" and not open_gate:
                reached.set()
                await asyncio.Event().wait()
            return {"out": "yes"}

        target = cf.Target(chain(reply=reply).compile(), input="text", answer="out")
        work = asyncio.create_task(cf.aevaluate(target, cases_of(*"abc"), out=tmp_path / "run"))
        await reached.wait()
        work.cancel()
        with pytest.raises(asyncio.CancelledError):
            await asyncio.wait_for(work, 30)
        assert [result.id for result in cf.Run.load(tmp_path / "run.partial").results] == ["a"]
        open_gate = True
        return await cf.aevaluate(target, cases_of(*"abc"), out=tmp_path / "run", resume=True)

    assert asyncio.run(main()).accuracy == 1


@pytest.mark.slow
@sync_and_async
def test_results_are_the_same_at_any_concurrency(use_async, tmp_path):
    def reply(text):
        time.sleep(int(text) % 3 / 200)
        return "yes" if int(text) % 2 else "no"

    target = dataclasses.replace(answering(reply), use_async=use_async)
    cases = cases_of(*map(str, range(20)))
    alone = cf.evaluate(target, cases, repeats=2)
    together = cf.evaluate(target, cases, repeats=2, concurrency=8, out=tmp_path / "run")
    assert [(result.id, result.repeat) for result in alone.results] == [(c.id, r) for c in cases for r in (0, 1)]
    assert alone == together == cf.Run.load(tmp_path / "run")


@sync_and_async
def test_cases_do_run_at_once(use_async):
    meeting = threading.Barrier(20, timeout=30)
    target = dataclasses.replace(answering(lambda text: meeting.wait() >= 0 and "yes"), use_async=use_async)
    assert cf.evaluate(target, cases_of(*map(str, range(20))), concurrency=20).accuracy == 1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["sync", "sync in an async graph", "async", "async that blocks"])
def test_a_hung_node_times_out_and_goes_no_further(kind):
    release, returned, entries = threading.Event(), threading.Event(), Entries()

    def hang(state):
        if state["text"] == "a":
            release.wait()
            returned.set()
        return {"out": "yes"}

    async def ahang(state):
        return hang(state) if kind == "async that blocks" else await asyncio.to_thread(hang, state)

    graph = chain(hang=ahang if kind.startswith("async") else hang, after=entries.node("after")).compile()
    target = cf.Target(graph, input="text", answer="out", use_async=kind != "sync")
    run = cf.evaluate(target, cases_of("a", "b"), timeout=1.5)
    release.set()
    returned.wait(30)
    time.sleep(0.2)
    assert [(result.status, result.path) for result in run.results] == [
        ("timeout", ["hang"]),
        ("ok", ["hang", "after"]),
    ]
    assert (entries["after"], run.results[0].steps[0].wrote) == (1, {})


@pytest.mark.slow
def test_a_node_that_hangs_the_event_loop_fails_its_own_case_alone():
    release, entries = threading.Event(), Entries()

    async def work(state):
        entries.hit(state["text"])
        if state["text"].startswith("hangs"):
            release.wait()
        await asyncio.sleep(0.2)
        return {"out": "yes"}

    cases = cases_of("a", "hangs", "b", "c", "hangs too", "d")
    try:
        run = cf.evaluate(
            cf.Target(chain(work=work).compile(), input="text"), cases, [always], concurrency=3, timeout=2
        )
    finally:
        release.set()
    assert [result.status for result in run.results] == ["ok", "timeout", "ok", "ok", "timeout", "ok"]
    assert (entries["hangs"], entries["hangs too"]) == (1, 1)


def test_the_same_early_error_is_warned_of_at_once_and_the_run_goes_on(recwarn):
    warned_by_then = []

    def refuse(text):
        warned_by_then.append(any("bad key" in str(warning.message) for warning in recwarn))
        raise PermissionError("bad key")

    cf.evaluate(answering(refuse), cases_of(*"abcde"))
    assert warned_by_then == [False, False, False, True, True]


@pytest.mark.parametrize("given", ["hi", [{"role": "user", "content": "hi"}], [HumanMessage("hi")], [["user", "hi"]]])
def test_a_text_or_a_conversation_goes_to_messages(given):
    def echo(state):
        return {"messages": [AIMessage([{"type": "text", "text": state["messages"][-1].content + "!"}])]}

    assert run_once(chain(MessagesState, echo=echo).compile(), given).answer == "hi!"


def test_an_ai_turn_of_the_input_is_not_the_answer():
    history = [["user", "hi"], ["assistant", "yes"], ["user", "sure?"]]
    assert (
        cf.evaluate(chain(MessagesState, mute=lambda state: None).compile(), [cf.Case("a", history, "yes")]).accuracy
        == 0
    )


def test_a_scorer_cannot_change_the_record_or_the_set():
    def greedy(case, result):
        return result.answer.pop() == case.expected.pop()

    cases = [cf.Case("a", "a", ["x"])]
    run = cf.evaluate(answering(lambda text: ["x"]), cases, [greedy, cf.scorers.exact], repeats=2)
    assert (run.accuracy, run.results[0].answer, cases[0].expected) == (1, ["x"], ["x"])


@pytest.mark.slow
def test_aevaluate_is_not_held_to_the_loops_few_threads():
    meeting = threading.Barrier(40, timeout=30)
    target = dataclasses.replace(answering(lambda text: meeting.wait() >= 0 and "yes"), use_async=True)

    async def main():
        asyncio.get_running_loop().set_default_executor(ThreadPoolExecutor(1, "mine"))
        run = await cf.aevaluate(target, cases_of(*map(str, range(40))), concurrency=40)
        return run.accuracy, (await asyncio.to_thread(threading.current_thread)).name

    assert asyncio.run(main()) == (1, "mine_0")


def test_answers_by_path_by_function_or_the_whole_state():
    graph = chain(reply=lambda state: {"out": {"items": ["a", "b"]}}).compile()
    assert run_once(graph, answer="out.items.-1").answer == "b"
    assert run_once(graph, answer=lambda state: set(state["out"]["items"])).answer == ["a", "b"]
    assert run_once(graph).answer["text"] == "hi"
    assert run_once(graph, answer=lambda state: state["n"]).error == "The answer function raised KeyError: 'n'"


class Verdict(TypedDict):
    label: str


class Typed(State):
    verdict: Verdict | None


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"input": "txt"}, 'no input key "txt".*"text", "out".*Did you mean "text"'),
        ({}, 'case "a" is a str.*"text", "out".*--input'),
        ({"input": lambda case: case.input}, "must return a dict"),
        ({"input": lambda case: case.text}, "input function raised.*AttributeError"),
        ({"input": "text", "answer": "oot"}, 'no answer key "oot"'),
        ({"input": "text", "answer": "verdict.lable"}, 'Did you mean "label"'),
    ],
)
def test_a_wrong_key_is_refused_before_any_case_runs(settings, message, tmp_path):
    entries = Entries()
    with pytest.raises(cf.EvalError, match=message):
        cf.evaluate(
            cf.Target(chain(Typed, a=entries.node("a")).compile(), **settings), cases_of("a"), out=tmp_path / "r"
        )
    assert (entries, list(tmp_path.iterdir())) == ({}, [])


def test_a_wrong_path_into_a_plain_dict_is_an_error_and_not_a_run(tmp_path):
    target = dataclasses.replace(answering(lambda text: {"label": "yes"}), answer="out.lable")
    with pytest.warns(UserWarning, match="out.lable"), pytest.raises(cf.EvalError, match='"out.label"'):
        cf.evaluate(target, cases_of("a", "b"), out=tmp_path / "run")
    assert not (tmp_path / "run").exists()
    mended = dataclasses.replace(answering(lambda text: 1 / 0), answer="out.label")
    assert cf.evaluate(mended, cases_of("a", "b"), out=tmp_path / "run", resume=True).accuracy == 1


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"target": StateGraph(State).add_node("a", always).add_edge(START, "a")}, "not compiled"),
        ({"target": lambda: 1 / 0}, "Cannot build the graph.*ZeroDivisionError"),
        ({"target": "graph.py"}, "got str"),
        ({"evalset": cf.EvalSet([])}, "it is empty"),
        ({"evalset": cases_of("a", retired=True)}, "every case is retired"),
        ({"evalset": "cases.csv"}, "EvalSet.load"),
        ({"evalset": [cf.Case("bare", "x")]}, 'needs an expected value.*"bare"'),
        ({"scorers": []}, "no scorers"),
        ({"scorers": [lambda result: True]}, r"function of \(case, result\)"),
        ({"scorers": [cf.scorers.well_formed]}, "Call it"),
        ({"repeats": 0}, "repeats must be"),
        ({"timeout": -1}, "timeout must be"),
        ({"resume": True}, "resume needs out"),
        ({"cassette": "calls.json"}, r"Cassette\(path\)"),
    ],
)
def test_bad_arguments_say_what_is_wrong(change, message):
    with pytest.raises(cf.EvalError, match=message):
        cf.evaluate(**{"target": answering(str), "evalset": cases_of("a")} | change)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The first")
@pytest.mark.parametrize(
    ("scorer", "why"),
    [
        (lambda case, result: 1 / 0, "raised ZeroDivisionError"),
        (lambda case, result: None, "returned NoneType"),
        (lambda case, result: 0.3, "returned float"),
        (lambda case, result: cf.Score(float("nan"), passed=True), "finite number"),
        (lambda case, result: threading.Event().wait(5), "ran past the timeout"),
    ],
)
def test_a_scorer_that_cannot_tell_leaves_the_case_unmeasured(scorer, why):
    (result,) = run_passing("a", cases_of("a"), {"exact": cf.scorers.exact, "odd": scorer}, timeout=1).results
    assert (result.status, result.passed, list(result.scores)) == ("ok", False, ["exact"])
    assert why in result.unmeasured


def test_scorers_are_named_and_all_must_pass():
    async def slow(case, result):
        return cf.Score(0.5, passed=False, note="half")

    (result,) = run_passing("a", cases_of("a"), [always, always, slow]).results
    passing = cf.Score(1, passed=True)
    assert result.scores == {"always": passing, "always_2": passing, "slow": cf.Score(0.5, passed=False, note="half")}
    assert not result.passed
