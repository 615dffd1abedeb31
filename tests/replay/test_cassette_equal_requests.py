"""Equal requests each get their own reply back."""

import asyncio
import gc
import threading
from functools import partial

import openai
import pytest
from langgraph.graph import START, StateGraph
from langgraph.types import Send
from model_servers import KEY, State, cases, saying, target
from replaying import (
    PATIENCE,
    QUIET,
    answers,
    text,
    ways,
)

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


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


@pytest.mark.slow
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


@pytest.mark.slow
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
