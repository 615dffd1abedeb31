"""What fires no callback: create_agent's routers, and a node's own timeout."""

import asyncio

import pytest
from langchain_core.tools import tool
from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, Send
from small_graphs import (
    Entries,
    MeteredModel,
    State,
    always,
    asking_for,
    chain,
    from_langgraph,
    from_langgraph_1,
    run_once,
    sync_and_async,
)

import caseflip as cf
from caseflip import users


@tool
def search(words: str) -> str:
    """Search."""
    return "found"


def agent(*replies, **options):
    from langchain.agents import create_agent

    return create_agent(MeteredModel(replies=list(replies)), [search], **options)


def routes(result):
    return [(step.node, step.route) for step in result.steps]


def searches(count):
    return asking_for(*[("search", {"words": str(number)}) for number in range(count)])


@from_langgraph_1
@sync_and_async
def test_create_agent_takes_its_edges(use_async):
    run = cf.evaluate(cf.Target(agent(searches(2)), use_async=use_async), [cf.Case("a", "Go")], [always])
    assert routes(run.results[0]) == [("model", ("tools", "tools")), *[("tools", ("model",))] * 2, ("model", (END,))]
    taken = {(row.source, row.target): row.traffic for row in cf.views.edges(run).itertuples() if row.traffic}
    assert taken == {(START, "model"): 1, ("model", "tools"): 2, ("tools", "model"): 2, ("model", END): 1}


@from_langgraph_1
def test_an_agent_ends_once_in_each_turn_and_each_time_that_a_node_runs_it():
    result = run_once(agent(), ["Hi", "Bye"], user=users.scripted)
    assert routes(result) == [("model", (END,))] * 2
    inner = agent()
    graph = chain(twice=lambda state: {"n": len([inner.invoke({"messages": [text]}) for text in "ab"])}).compile()
    assert routes(run_once(graph))[1:] == [("twice/model", (f"twice/{END}",))] * 2


@from_langgraph_1
def test_an_agent_that_was_stopped_did_not_reach_its_end():
    assert routes(run_once(agent(searches(1), interrupt_before=["tools"]), "Go")) == [("model", ())]
    crashed = run_once(agent(searches(1), ValueError()), "Go")
    assert routes(crashed) == [("model", ("tools",)), ("tools", ("model",)), ("model", ())]


async def hang(state):
    await asyncio.Event().wait()


def boom(state):
    raise ValueError("boom")


def recover(state):
    return {"log": ["recovered"]}


def endings(result):
    return [(step.node, step.superstep, step.error and step.error.partition(":")[0]) for step in result.steps]


@from_langgraph(1, 2)
@pytest.mark.parametrize("nested", [False, True])
def test_a_nodes_own_timeout_is_its_error_and_not_its_neighbours(nested):
    builder = StateGraph(State).add_node("fetch", hang, timeout=0.05).add_node("beside", hang)
    graph = builder.add_edge(START, "fetch").add_edge(START, "beside").compile()
    result = run_once(chain(sub=graph).compile() if nested else graph)
    assert result.status == "error"
    assert [(node, error) for node, _, error in endings(result) if error] == [
        ("sub/fetch" if nested else "fetch", "NodeTimeoutError")
    ]


@from_langgraph(1, 2)
@pytest.mark.parametrize(("node", "error"), [(hang, "NodeTimeoutError"), (boom, "ValueError")])
@pytest.mark.parametrize("by_default", [False, True])
def test_an_error_handler_follows_its_node(node, error, by_default):
    builder = StateGraph(State).set_node_defaults(error_handler=recover) if by_default else StateGraph(State)
    builder.add_node(
        "fetch", node, timeout=0.05 if node is hang else None, error_handler=None if by_default else recover
    )
    result = run_once(builder.add_edge(START, "fetch").compile())
    handler = "__default_error_handler__" if by_default else "__error_handler__fetch"
    assert (result.status, endings(result)) == ("ok", [("fetch", 1, error), (handler, 2, None)])


@from_langgraph(1, 2)
def test_of_several_sends_only_the_one_that_timed_out_has_the_error():
    async def work(state):
        return await hang(state) if state["n"] == 1 else {"log": [state["n"]]}

    builder = StateGraph(State).add_node("work", work, timeout=0.3)
    builder.add_conditional_edges(START, lambda state: [Send("work", {"n": n}) for n in range(3)], ["work"])
    assert [error for *_, error in endings(run_once(builder.compile()))[1:]] == [None, "NodeTimeoutError", None]


@from_langgraph(1, 2)
def test_a_timeout_that_a_retry_overcomes_is_no_error():
    entries = Entries()

    async def fetch(state):
        return await hang(state) if entries.hit("fetch") == 1 else {"n": 1}

    policy = RetryPolicy(initial_interval=0, jitter=False)
    builder = StateGraph(State).add_node("fetch", fetch, timeout=0.3, retry_policy=policy)
    (step,) = run_once(builder.add_edge(START, "fetch").compile()).steps
    assert (step.attempts, step.error, step.wrote) == (entries["fetch"], None, {"n": 1})
