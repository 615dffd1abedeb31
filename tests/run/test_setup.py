import asyncio
import sqlite3
import threading
import warnings
from contextlib import asynccontextmanager, closing, contextmanager
from contextvars import ContextVar

import pytest
from langgraph.store.base import BaseStore
from langgraph.store.memory import InMemoryStore
from langgraph.types import interrupt
from small_graphs import always, cases_of, chain, from_langgraph_1, sync_and_async

import caseflip as cf
from caseflip import users

pytestmark = pytest.mark.both_versions

current = ContextVar("current")


def run_with(setup, node, ids="a", scorers=(always,), *, use_async=None, store=None, **options):
    graph = chain(node=node).compile(store=store)
    target = cf.Target(graph, input="text", answer="out", setup=setup, use_async=use_async)
    return cf.evaluate(target, cases_of(*ids), scorers, **options)


def remember(state, store: BaseStore):
    store.put(("seen",), state["text"], {"n": 1})
    return {"out": sorted(item.key for item in store.search(("seen",)))}


def test_a_case_is_scored_on_what_it_left_in_its_own_database():
    @contextmanager
    def database(case, repeat):
        with closing(sqlite3.connect(":memory:", check_same_thread=False)) as connection:
            connection.execute("create table rows (text)")
            connection.execute("insert into rows values (?)", [f"seed {repeat}"])
            yield {
                "config": {"configurable": {"db": connection}},
                "observe": lambda: [text for (text,) in connection.execute("select * from rows")],
            }

    def insert(state, config):
        config["configurable"]["db"].execute("insert into rows values (?)", [state["text"]])
        return {"out": "done"}

    def left_b(case, result):
        return result.observed[-1] == "b"

    run = run_with(database, insert, "ab", [left_b], repeats=2, concurrency=4)
    assert [result.observed for result in run.results] == [[f"seed {n}", id] for id in "ab" for n in range(2)]
    assert [result.passed for result in run.results] == [False, False, True, True]


def logging_setups(log):
    def world(case):
        current.set(case.id)
        return {"observe": lambda: log.append("observe") or current.get()}

    async def coroutine(case, repeat):
        return world(case)

    @contextmanager
    def manager(case, repeat):
        yield world(case)
        log.append("teardown")

    @asynccontextmanager
    async def async_manager(case, repeat):
        task = asyncio.current_task()
        yield world(case)
        log.append("teardown" if asyncio.current_task() is task else "teardown in another task")

    return {
        "plain": lambda case, repeat: world(case),
        "coroutine": coroutine,
        "manager": manager,
        "async manager": async_manager,
    }


@sync_and_async
@pytest.mark.parametrize("kind", logging_setups([]))
def test_every_kind_of_setup_reaches_the_graph_through_a_context_variable(kind, use_async):
    log = []
    run = run_with(logging_setups(log)[kind], lambda state: {"out": current.get()}, "ab", use_async=use_async)
    assert [(result.answer, result.observed) for result in run.results] == [("a", "a"), ("b", "b")]
    assert log == (["observe", "teardown"] if "manager" in kind else ["observe"]) * 2
    assert current.get(None) is None


@pytest.mark.parametrize("kind", ["manager", "async manager"])
@pytest.mark.parametrize("status", ["error", "timeout", "paused"])
def test_observe_and_teardown_run_however_the_case_ends(kind, status):
    log, hung = [], threading.Event()
    end = {"error": lambda: 1 / 0, "timeout": hung.wait, "paused": lambda: interrupt("?")}[status]
    run = run_with(logging_setups(log)[kind], lambda state: end(), timeout=0.1 if status == "timeout" else None)
    hung.set()
    assert (run.results[0].status, log) == (status, ["observe", "teardown"])


@pytest.mark.parametrize("kind", ["manager", "async manager"])
@pytest.mark.parametrize("concurrency", [1, 2])
def test_teardown_runs_after_ctrl_c(kind, concurrency):
    def interrupted(state):
        raise KeyboardInterrupt

    log = []
    with pytest.raises(KeyboardInterrupt):
        run_with(logging_setups(log)[kind], interrupted, concurrency=concurrency)
    assert log == ["teardown"]


@pytest.mark.parametrize("use_async", [False, True])
@pytest.mark.parametrize("part", ["The setup", 'The setup\'s "observe"', "The setup's teardown"])
def test_a_setup_that_raises_leaves_only_its_case_unmeasured(part, use_async):
    def fail_in(where, case):
        if (where, case.id) == (part, "a"):
            raise OSError("disk full")

    @contextmanager
    def setup(case, repeat):
        fail_in("The setup", case)
        yield {"observe": lambda: fail_in('The setup\'s "observe"', case)}
        fail_in("The setup's teardown", case)

    @asynccontextmanager
    async def async_setup(case, repeat):
        with setup(case, repeat) as world:
            yield world

    run = run_with(async_setup if use_async else setup, lambda state: {"out": 1}, "ab")
    assert [result.unmeasured for result in run.results] == [f"{part} raised OSError: disk full", None]
    assert [result.passed for result in run.results] == [False, True]


@pytest.mark.parametrize(
    ("returned", "message"),
    [
        ({"stores": 1}, 'Did you mean "store"'),
        ({"store": {}}, "must be a LangGraph store"),
        ({"observe": 3}, "must be a function"),
        ({"replies": "yes"}, "must be a list"),
        (iter([]), "needs @contextmanager"),
    ],
)
def test_a_slip_in_what_setup_returns_ends_the_run(returned, message):
    with pytest.raises(cf.EvalError, match=message):
        run_with(lambda case, repeat: returned, lambda state: None)


def test_setup_can_bring_the_user_and_the_replies():
    def setup(case, repeat):
        return {"user": lambda case, turns: users.scripted(cf.Case("x", ["p", "q"]), turns), "replies": ["1", "2"]}

    result = run_with(setup, lambda state: {"out": state["text"] + interrupt("?")}).results[0]
    assert [turn.answer for turn in result.turns] == ["p1", "q2"]


@from_langgraph_1
def test_setup_can_bring_the_context():
    run = run_with(lambda case, _: {"context": {"who": case.id}}, lambda state, runtime: {"out": runtime.context}, "ab")
    assert [result.answer for result in run.results] == [{"who": "a"}, {"who": "b"}]


@pytest.mark.parametrize("own", [None, InMemoryStore()])
def test_a_store_from_setup_is_the_graphs_for_that_case(own):
    with warnings.catch_warnings(action="error", category=cf.EvalWarning):
        run = run_with(lambda case, repeat: {"store": InMemoryStore()}, remember, "ab", store=own)
    assert [result.answer for result in run.results] == [["a"], ["b"]]
    assert own is None or own.search(("seen",)) == []


def test_writing_to_a_shared_store_gets_one_warning_and_reading_none():
    def read(state, store: BaseStore):
        return {"out": [isinstance(store, InMemoryStore), store.get(("seen",), "c").value]}

    store = InMemoryStore()
    with pytest.warns(cf.EvalWarning, match="store that they share.*setup=") as warned:
        assert run_with(None, remember, "abc", store=store).results[-1].answer == ["a", "b", "c"]
    assert len(warned) == 1
    with warnings.catch_warnings(action="error", category=cf.EvalWarning):
        assert run_with(None, read, "abc", store=store).results[-1].answer == [True, {"n": 1}]


def test_a_graph_that_needs_a_store_is_told_so():
    assert "seems to need a store" in run_with(None, remember).results[0].error
