"""Threads and tasks, inside an evaluation and outside it."""

import asyncio
import os
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_openai import ChatOpenAI
from model_servers import anything, cases, target
from replaying import (
    PATIENCE,
    QUIET,
    TIMEOUTS,
    answers,
    asking,
    ways,
)

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


def test_threads_that_a_node_starts_or_borrows_are_covered(run, server):
    ask = ways(server.openai())["invoke"]

    def in_a_thread(question):
        said = []
        thread = threading.Thread(target=lambda: said.append(ask(question)))
        thread.start()
        thread.join()
        return said

    with ThreadPoolExecutor(3) as pool:
        graph = target(raw=in_a_thread, pooled=lambda question: sorted(pool.map(ask, [question] * 3)))
        # The pool's calls end in any order, so the two runs are not equal to the byte.
        recorded, replayed = (
            [(one.answer, one.model_calls, one.input_tokens) for one in run(graph, mode).results]
            for mode in ("record", "replay")
        )
        assert recorded == replayed and recorded[0][1:] == (4, 101 + 102 + 103 + 104)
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


@pytest.mark.slow
@pytest.mark.parametrize("hung", ["node", "scorer", "thread"])
def test_work_that_outlives_a_replay_reaches_no_provider(run, server, path, hung):
    model = server.openai()
    started, over, tried = threading.Event(), threading.Event(), threading.Event()

    def late(*_):
        started.set()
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
    for timeout in TIMEOUTS:
        cf.evaluate(target(node), cases(1), scorer, cassette=cf.Cassette(path), timeout=timeout)
        if started.is_set():
            break
    over.set()
    assert tried.wait(PATIENCE)
    assert server.requests == []


@pytest.mark.slow
def test_a_reply_that_comes_after_the_timeout_is_kept(run, server):
    ask = ways(server.openai())["invoke"]
    over, arrived = threading.Event(), threading.Event()
    server.respond = lambda body, number: (over.wait(PATIENCE), "Late.")[1]

    def slow(question):
        if question.endswith("0"):
            return ask(question), arrived.set()
        over.set()
        return arrived.wait(PATIENCE)

    for timeout in TIMEOUTS:
        over.clear(), arrived.clear()
        statuses = [result.status for result in run(target(slow), "record", timeout=timeout).results]
        if statuses == ["timeout", "ok"] and arrived.is_set():
            break
    assert statuses == ["timeout", "ok"]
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
