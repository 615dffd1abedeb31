"""The ledger and the path, held against counters inside the nodes."""

import asyncio
import dataclasses
import functools
import operator
import threading
from collections import Counter
from typing import Annotated, Literal, TypedDict

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.func import entrypoint, task
from langgraph.graph import END, START, StateGraph
from langgraph.prebuilt import InjectedState, create_react_agent
from langgraph.types import Command, RetryPolicy, Send, interrupt
from pydantic import BaseModel
from random_graphs import RandomGraph
from small_graphs import (
    LANGGRAPH,
    OLD_LANGGRAPH,
    Entries,
    MeteredModel,
    State,
    always,
    chain,
    from_langgraph,
    run_once,
    sync_and_async,
    tally,
)

import caseflip as cf

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]

RETRY = {"retry" if LANGGRAPH < (0, 5) else "retry_policy": RetryPolicy(initial_interval=0, jitter=False)}


def log(state):
    return {"log": [1]}


def boom(state):
    raise ValueError("boom")


def course(result):
    return [(step.node, step.superstep, step.wrote, step.route) for step in result.steps]


def fan(**arms):
    builder = StateGraph(State)
    for name, arm in arms.items():
        builder.add_node(name, arm)
        builder.add_edge(START, name)
    return builder


@pytest.mark.slow
@sync_and_async
@pytest.mark.parametrize("seed", range(15))
def test_random_graphs_match_their_own_counters(seed, use_async):
    made = RandomGraph(seed, retries=True)
    cases = [cf.Case(f"q{number}", {"text": f"q{number}"}) for number in range(3)]
    run = cf.evaluate(cf.Target(made.graph, use_async=use_async), cases, [always], concurrency=2)
    assert [result.error for result in run.results] == [None] * 3
    assert sum((Counter(tally(result, "attempts")) for result in run.results), Counter()) == made.entries

    steady = RandomGraph(seed)
    for case in cases:
        steady.graph.invoke(case.input, {"recursion_limit": 200})
    assert Counter(node for result in run.results for node in result.path) == steady.entries
    again = cf.evaluate(steady.graph, cases, [always])
    assert list(map(course, again.results)) == list(map(course, run.results))


@pytest.mark.parametrize("first", ["a", "b"])
def test_the_path_is_the_same_whichever_branch_finishes_first(first):
    done = threading.Event()

    def arm(name):
        return lambda state: {"log": [done.set() if name == first else done.wait(30)]}

    result = run_once(fan(b=arm("b"), a=arm("a")).compile())
    assert [(step.node, step.superstep) for step in result.steps] == [("a", 1), ("b", 1)]


def test_sends_keep_their_order_past_ten():
    builder = StateGraph(State)
    builder.add_node("work", lambda state: {"log": [state["n"]]})
    builder.add_conditional_edges(START, lambda state: [Send("work", {"n": n}) for n in range(12)], ["work"])
    result = run_once(builder.compile())
    assert [step.wrote["log"] for step in result.steps[1:]] == [[n] for n in range(12)]
    assert result.path == ["work"] * 12


def test_routers_and_inner_runnables_that_share_the_name_are_not_calls():
    def same(state):
        return "next"

    inner = RunnableLambda(log, name="same")
    builder = StateGraph(State)
    builder.add_node("same", lambda state: inner.invoke(state, {"callbacks": []}) | inner.invoke(state))
    builder.add_node("한글 a/b", inner.with_config(tags=["langsmith:hidden"]))
    builder.add_edge(START, "same")
    builder.add_conditional_edges("same", same, {"next": "한글 a/b"})
    result = run_once(builder.compile())
    assert tally(result, "attempts") == {"same": 1, "한글 a/b": 1}
    assert result.steps[0].route == ("한글 a/b",)


def onward(state):
    return "on"


ROUTERS = {
    "function": onward,
    "lambda": lambda state: "on",
    "partial": functools.partial(onward),
    "runnable": RunnableLambda(onward),
    "renamed": RunnableLambda(onward).with_config(run_name="choose"),
    "retried": RunnableLambda(onward).with_retry(),
    "retried and renamed": RunnableLambda(onward).with_config(run_name="choose").with_retry(),
    "with fallbacks": RunnableLambda(boom).with_fallbacks([RunnableLambda(onward)]),
    "sequence": RunnableLambda(log) | onward,
}


@sync_and_async
@pytest.mark.parametrize("kind", ROUTERS)
def test_every_kind_of_router_has_its_route_recorded(kind, use_async):
    builder = StateGraph(State).add_node("a", log).add_node("b", log)
    builder.add_conditional_edges(START, ROUTERS[kind], {"on": "a"})
    builder.add_conditional_edges("a", ROUTERS[kind], {"on": "b"})
    steps = run_once(builder.compile(), use_async=use_async).steps
    assert [(step.node, step.route) for step in steps] == [(START, ("a",)), ("a", ("b",)), ("b", ())]


def test_written_counts_only_state_keys_whatever_is_returned():
    def command(state) -> Command[Literal["several"]]:
        return Command(update={"n": 1, "out": 2}, goto="several")

    builder = chain(nothing=lambda state: None, unknown=lambda state: {"n": 1, "typo": 2})
    builder.add_node("command", command)
    builder.add_node("several", lambda state: [Command(update={"log": [1]}), Command(update={"log": [2], "n": 5})])
    builder.add_edge("unknown", "command")
    result = run_once(builder.compile())
    assert result.path == ["nothing", "unknown", "command", "several"]
    assert tally(result, "written") == {"unknown": 1, "command": 2, "several": 2}
    assert result.steps[2].route == ("several",)
    assert result.steps[3].wrote == {"log": [1, 2], "n": 5}


class Model(BaseModel):
    text: str = ""
    out: str | None = None


@dataclasses.dataclass
class Data:
    text: str = ""
    out: str | None = None


@pytest.mark.parametrize("schema", [Model, Data])
def test_pydantic_and_dataclass_state(schema):
    graph = chain(schema, fill=lambda state: schema(text=state.text, out=state.text.upper())).compile()
    result = run_once(graph, "hi", input="text", answer="out")
    assert (result.answer, result.steps[0].wrote) == ("HI", {"text": "hi", "out": "HI"})


def test_a_write_is_stored_as_it_was_when_made():
    def spoil(state):
        state["out"].append("later")

    assert run_once(chain(make=lambda state: {"out": ["first"]}, spoil=spoil).compile()).steps[0].wrote == {
        "out": ["first"]
    }


@sync_and_async
def test_subgraphs_follow_their_node(use_async):
    inner = chain(z=log, a=log).compile()
    middle = chain(deep=inner).compile()
    builder = fan(b=middle, a=lambda state: inner.invoke(inner.invoke(state)))
    result = run_once(builder.compile(), use_async=use_async)
    assert result.path == ["a", "a/z", "a/a", "a/z", "a/a", "b", "b/deep", "b/deep/z", "b/deep/a"]


def test_a_subgraph_built_inside_a_node_drops_unknown_keys_too():
    def outer(state):
        return chain(inner=lambda state: {"n": 1, "typo": 2}).compile().invoke(state)

    assert tally(run_once(chain(outer=outer).compile()), "written")["outer/inner"] == 1


class Question(TypedDict):
    text: str


class Notes(Question, total=False):
    note: str


def note_taker():
    """Its `note` is in no output and reaches no later node."""
    builder = StateGraph(Notes, **{"output" if LANGGRAPH < (0, 5) else "output_schema": Question})
    builder.add_node("work", lambda state: {"note": "private", "n": 1}).add_edge(START, "work")
    return builder.add_conditional_edges("work", lambda state: "done", {"done": END}).compile()


@sync_and_async
@pytest.mark.parametrize("own", [{}, {"callbacks": [BaseCallbackHandler()]}], ids=["plain", "own callbacks"])
def test_each_subgraph_of_a_node_is_read_by_its_own_keys_and_routes(own, use_async):
    counter = chain(work=lambda state: {"note": "dropped", "n": 1}).compile()

    def outer(state):
        counter.invoke(state)
        note_taker().invoke(state, own)

    async def aouter(state):
        await counter.ainvoke(state)
        await note_taker().ainvoke(state, own)

    steps = run_once(chain(outer=aouter if use_async else outer).compile(), {"text": "hi"}).steps
    assert [(step.node, step.wrote, step.route) for step in steps[1:]] == [
        ("outer/work", {"n": 1}, ()),
        ("outer/work", {"note": "private"}, ("outer/__end__",)),
    ]


def test_a_subgraph_with_its_own_callbacks_is_still_nested():
    inner = chain(a=log).compile()
    graph = chain(outer=lambda state: inner.invoke(state, {"callbacks": [BaseCallbackHandler()]})).compile()
    assert run_once(graph).path == ["outer", "outer/a"]


def test_subgraphs_run_on_a_pool_are_ordered_by_their_input():
    inner = chain(echo=lambda state: {"out": state["text"]}).compile(checkpointer=False)
    graph = chain(outer=lambda state: {"out": inner.batch([{"text": text} for text in "cab"])}).compile()
    assert [step.wrote["out"] for step in run_once(graph).steps[1:]] == ["a", "b", "c"]


@sync_and_async
def test_a_command_to_the_parent_is_one_call_and_no_error(use_async):
    entries = Entries()
    jump = entries.node("sub/jump", lambda state: Command(graph=Command.PARENT, goto="landing", update={"n": 7}))
    inner = chain(jump=jump).compile()

    def sub(state) -> Command[Literal["landing"]]:
        entries.hit("sub")
        return inner.invoke(state)

    builder = StateGraph(State)
    builder.add_node("sub", sub)
    builder.add_node("landing", entries.node("landing"))
    builder.add_edge(START, "sub")
    result = run_once(builder.compile(), use_async=use_async)
    assert tally(result, "attempts") == entries == {"sub": 1, "sub/jump": 1, "landing": 1}
    assert [step.error for step in result.steps] == [None] * 3
    assert (result.steps[0].wrote, result.steps[0].route) == ({"n": 7}, ("landing",))


def test_retries_add_attempts_and_not_calls():
    entries = Entries()

    def flaky(state):
        if entries.hit("flaky") < 3:
            raise ConnectionError
        return {"n": 1}

    builder = StateGraph(State).add_node("flaky", flaky, **RETRY).add_edge(START, "flaky")
    (step,) = run_once(builder.compile()).steps
    assert (step.attempts, step.error, step.written) == (3, None, 1)


@sync_and_async
def test_an_error_is_charged_once_to_the_innermost_node(use_async):
    inner = chain(fine=log, bad=boom).compile()

    def wrapping(state):
        try:
            return chain(sub=inner).compile().invoke(state)
        except ValueError as error:
            raise RuntimeError("wrapped") from error

    result = run_once(chain(first=lambda state: {"n": 1}, outer=wrapping).compile(), use_async=use_async)
    assert (result.status, result.error, result.state["n"]) == ("error", "RuntimeError: wrapped", 1)
    assert {step.node: step.error for step in result.steps if step.error} == {"outer/sub/bad": "ValueError: boom"}


def test_a_routers_error_goes_to_the_node_that_it_follows():
    builder = chain(a=log).add_conditional_edges("a", boom, [END])
    assert [(step.node, step.error) for step in run_once(builder.compile()).steps] == [("a", "ValueError: boom")]


def test_a_write_conflict_fails_the_case_with_no_failing_node():
    result = run_once(fan(a=lambda state: {"n": 1}, b=lambda state: {"n": 2}).compile())
    assert result.error.startswith("InvalidUpdateError")
    assert [(step.node, step.error) for step in result.steps] == [("a", None), ("b", None)]


@from_langgraph(0, 4)
@pytest.mark.slow
@sync_and_async
@pytest.mark.parametrize("nested", [False, True])
def test_the_node_cache_serves_within_a_case_and_never_across(nested, use_async):
    from langgraph.cache.memory import InMemoryCache as NodeCache
    from langgraph.types import CachePolicy

    entries = Entries()
    builder = StateGraph(State)
    builder.add_node("dear", entries.node("dear"), cache_policy=CachePolicy(key_func=lambda state: "same"))
    # The cache is filled in the background, so give it a node's time.
    builder.add_node("wait", lambda state: {"out": threading.Event().wait(0.1)})
    builder.add_edge(START, "dear").add_edge("dear", "wait")
    builder.add_conditional_edges("wait", lambda state: "dear" if len(state["log"]) < 3 else END, ["dear", END])
    graph = builder.compile(cache=NodeCache())
    prefix = "sub/" if nested else ""
    target = cf.Target(chain(sub=graph).compile() if nested else graph, use_async=use_async)
    run = cf.evaluate(target, [cf.Case(id, {"text": "same"}) for id in "ab"], [always])
    assert entries["dear"] == 2
    for result in run.results:
        assert result.path[nested:] == [f"{prefix}dear", f"{prefix}wait"] * 3
        assert [(s.attempts, s.written) for s in result.steps if s.node.endswith("dear")] == [(1, 1), (0, 1), (0, 1)]

    run_once(builder.compile())
    assert entries["dear"] == 5, "a policy without a cache must stay without effect"


@from_langgraph(0, 4)
def test_cache_hits_that_open_a_subgraph_or_answer_a_task():
    from langgraph.cache.memory import InMemoryCache as NodeCache
    from langgraph.types import CachePolicy

    always_the_same = CachePolicy(key_func=lambda *given: "same")
    inner = StateGraph(State).add_node("dear", lambda state: {"n": 1}, cache_policy=always_the_same)
    inner = inner.add_edge(START, "dear").compile(cache=NodeCache())
    steps = run_once(chain(a=inner, b=inner).compile()).steps
    assert [(s.node, s.attempts, s.wrote) for s in steps[1::2]] == [("a/dear", 1, {"n": 1}), ("b/dear", 0, {"n": 1})]

    @task(cache_policy=always_the_same)
    def dear(number):
        return number

    @entrypoint(cache=NodeCache())
    def flow(given):
        return [(dear(number).result(), threading.Event().wait(0.1))[0] for number in (1, 2)]

    result = run_once(flow)
    assert (result.answer, result.path, tally(result, "attempts")["flow/dear"]) == (
        [1, 1],
        ["flow", *["flow/dear"] * 2],
        1,
    )


@sync_and_async
def test_the_functional_api(use_async):
    entries = Entries()

    @task()
    def double(number):
        entries.hit("double")
        return number * 2

    @entrypoint(checkpointer=MemorySaver())
    def flow(numbers):
        return [future.result() for future in [double(number) for number in numbers]]

    @task()
    async def adouble(number):
        entries.hit("double")
        return number * 2

    @entrypoint(checkpointer=MemorySaver())
    async def aflow(numbers):
        return await asyncio.gather(*map(adouble, numbers))

    result = run_once(aflow if use_async else flow, [1, 2, 3])
    outer, inner = ("aflow", "adouble") if use_async else ("flow", "double")
    assert (result.answer, entries["double"]) == ([2, 4, 6], 3)
    assert Counter(result.path) == {outer: 1, inner if OLD_LANGGRAPH else f"{outer}/{inner}": 3}
    assert [step.wrote["__return__"] for step in result.steps if step.node.endswith(inner)] == [2, 4, 6]
    assert tally(result, "written") == {}


def ask(model):
    return lambda state: {"out": model.invoke("hi").content}


@sync_and_async
def test_usage_is_counted_once_and_charged_to_the_node_that_spent_it(use_async):
    model = MeteredModel()
    builder = StateGraph(State)
    builder.add_node("sub", chain(twice=lambda state: {"out": len(model.batch(["a", "b"]))}).compile())
    builder.add_node("streams", lambda state: {"out": len(list(model.stream("hi")))})
    builder.add_conditional_edges(START, lambda state: model.invoke("hi").content, {"ok": "sub"})
    builder.add_conditional_edges("sub", lambda state: model.invoke("hi").content, {"ok": "streams"})
    result = run_once(builder.compile(), use_async=use_async)
    assert (result.model_calls, result.input_tokens, result.output_tokens) == (5, 50, 15)
    assert {step.node: step.input_tokens for step in result.steps} == {
        "__start__": 10,
        "sub": 10,
        "sub/twice": 20,
        "streams": 10,
    }
    assert result.path == ["sub", "sub/twice", "streams"]


def test_a_model_with_its_own_callbacks_counts_for_its_own_case():
    own = [BaseCallbackHandler()]
    models = [MeteredModel(callbacks=own), MeteredModel().with_config(callbacks=own)]

    def spend(state):
        for _ in range(state["n"]):
            for model in models:
                model.invoke("hi")
            models[0].invoke("hi", {"callbacks": own})

    cases = [cf.Case(n, {"n": n}) for n in range(1, 7)]
    run = cf.evaluate(chain(spend=spend).compile(), cases, [always], concurrency=6)
    assert [tally(result, "model_calls") for result in run.results] == [{"spend": 3 * n} for n in range(1, 7)]


def test_unknown_usage_is_none_and_never_a_partial_sum():
    result = run_once(chain(a=ask(MeteredModel()), b=ask(MeteredModel(reports_usage=False))).compile())
    assert (result.model_calls, result.input_tokens, result.output_tokens) == (2, None, None)


def test_a_refused_call_counts_and_leaves_the_tokens_known():
    model = MeteredModel(replies=[ConnectionError()]).with_fallbacks([MeteredModel()])
    result = run_once(chain(a=ask(model)).compile())
    assert (result.model_calls, result.input_tokens) == (2, 10)


def test_a_hit_in_the_llm_cache_is_not_a_model_call():
    model = MeteredModel(cache=InMemoryCache())
    result = run_once(chain(a=ask(model), b=ask(model)).compile())
    assert (result.model_calls, result.input_tokens, tally(result, "model_calls")) == (1, 10, {"a": 1})


@sync_and_async
def test_a_prebuilt_agent_lists_its_tools_in_the_order_asked_for(use_async):
    @tool
    def look_up(city: str) -> str:
        """Look a city up."""
        return city.upper()

    cities = ["서울", "Oslo", "Bern", "Lima"]
    calls = [{"id": f"c{n}", "name": "look_up", "args": {"city": city}} for n, city in enumerate(cities)]
    agent = create_react_agent(MeteredModel(replies=[AIMessage("", tool_calls=calls)]), [look_up])
    result = run_once(agent, "Weather?", use_async=use_async)
    assert [(call.name, call.arguments) for call in result.tools] == [("look_up", {"city": c}) for c in cities]
    assert (result.answer, result.model_calls, result.estimated_tokens) == ("ok", 2, None)
    assert tally(result, "tool_calls") == {"tools": 4}
    assert result.path == ["agent", *["tools"] * (1 if OLD_LANGGRAPH else 4), "agent"]


def test_a_tool_that_asks_for_approval_is_one_call_with_the_models_arguments():
    @tool
    def refund(amount: int, state: Annotated[dict, InjectedState]) -> str:
        """Pay back."""
        return interrupt("Sure?")

    call = AIMessage("", tool_calls=[{"id": "c", "name": "refund", "args": {"amount": 5}}])
    result = run_once(create_react_agent(MeteredModel(replies=[call]), [refund]), "Refund me", replies=["yes"])
    assert (result.answer, [(call.name, call.arguments) for call in result.tools]) == (
        "ok",
        [("refund", {"amount": 5})],
    )


def test_tokens_are_estimated_only_without_real_usage():
    call = {"id": "c", "name": "find", "args": {"q": "检索"}}

    @tool
    def find(q: str) -> str:
        """Find."""
        return "found it"

    model = MeteredModel(replies=[AIMessage("", tool_calls=[call])], reports_usage=False)
    result = run_once(create_react_agent(model, [find]), "question")
    assert result.estimated_tokens == len('questionfind{"q": "检索"}found itok') // 4
    assert result.input_tokens is None


def test_a_graph_whose_state_is_one_list():
    graph = chain(Annotated[list, operator.add], add=lambda state: ["b"]).compile()
    result = run_once(graph, ["a"])
    assert (result.answer, result.steps[0].written) == (["a", "b"], 1)


@sync_and_async
@pytest.mark.parametrize("nested", [False] if OLD_LANGGRAPH else [False, True])
def test_replies_resume_each_pause_and_add_attempts(nested, use_async):
    entries = Entries()
    prefix = "sub/" if nested else ""
    twice = entries.node(f"{prefix}ask", lambda state: {"out": [interrupt("first?"), interrupt("second?")]})
    once = entries.node(f"{prefix}more", lambda state: {"n": interrupt("third?")})
    graph = chain(ask=twice, more=once).compile()
    result = run_once(chain(sub=graph).compile() if nested else graph, replies=["yes", False, 0], use_async=use_async)
    assert (result.status, result.state["out"], result.state["n"]) == ("ok", ["yes", False], 0)
    assert result.path == ["sub"] * nested + [f"{prefix}ask", f"{prefix}more"]
    assert tally(result, "attempts") == {**entries, **({"sub": 4} if nested else {})}
    assert entries == {f"{prefix}ask": 3, f"{prefix}more": 2}


def test_a_falsy_reply_reaches_a_pause_in_a_subgraph():
    graph = chain(sub=chain(ask=lambda state: {"out": interrupt("Sure?")}).compile()).compile()
    result = run_once(graph, replies=[False], answer="out")
    assert (result.answer, tally(result, "attempts")) == (False, {"sub": 2, "sub/ask": 2})


def test_parallel_pauses_take_their_replies_in_path_order():
    graph = fan(**{name: lambda state, name=name: {"log": [name + interrupt(name)]} for name in "ba"}).compile()
    assert sorted(run_once(graph, replies=["1", "2"]).state["log"]) == ["a1", "b2"]


@pytest.mark.parametrize("checkpointer", [None, MemorySaver()])
def test_a_case_that_stays_paused_fails_with_its_question(checkpointer):
    graph = chain(a=lambda state: {"n": 1}, ask=lambda state: {"out": interrupt("Refund?")}).compile(checkpointer)
    result = run_once(graph)
    assert (result.status, result.passed, result.path) == ("paused", False, ["a", "ask"])
    assert '"ask" asks Refund?' in result.error
    assert (result.state["n"], "__interrupt__" in result.state) == (1, False)


@sync_and_async
@pytest.mark.parametrize("pause", [{"interrupt_before": ["b"]}, {"interrupt_after": ["a"]}])
@pytest.mark.parametrize("nested", [False, True])
def test_none_goes_on_past_a_static_pause(pause, nested, use_async):
    graph = chain(a=log, b=log).compile(**pause)
    graph = chain(sub=graph).compile() if nested else graph
    assert run_once(graph, use_async=use_async).status == "paused"
    result = run_once(graph, replies=[None], use_async=use_async)
    assert (result.status, result.path) == ("ok", ["sub", "sub/a", "sub/b"] if nested else ["a", "b"])
