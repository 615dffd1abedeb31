"""A call through a vendor's SDK counts as the server counts it."""

import asyncio
import weakref
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from queue import Queue
from threading import Thread

import pytest
from langchain_openai import ChatOpenAI, OpenAIEmbeddings
from model_servers import KEY, anything, cases, target
from sdk_calls import WAYS, Vendor, chat_stream, count_of

import caseflip as cf
from caseflip._base.memory import collector_paused
from caseflip._base.wrapping import inner


@pytest.fixture(scope="module")
def running():
    with Vendor() as vendor:
        yield vendor


@pytest.fixture
def vendor(running):
    return running.reset()


def run(function, count=1, **options):
    return cf.evaluate(target(function), cases(count), anything, **options)


@pytest.mark.slow
@pytest.mark.parametrize("way", WAYS)
def test_the_count_is_the_servers(vendor, way):
    done = run(partial(WAYS[way], vendor), 2)
    assert [result.error for result in done.results] == [None, None]
    assert count_of(done) == vendor.count and vendor.count[0] == 2
    assert [step.model_calls for step in done.results[0].steps if step.node == "ask"] == [1]


@pytest.mark.slow
def test_what_langchain_reports_counts_once_beside_an_sdks_call(vendor):
    model = ChatOpenAI(model="gpt-4.1", base_url=f"{vendor.url}/v1", api_key=KEY, stream_usage=True)
    embeddings = OpenAIEmbeddings(base_url=f"{vendor.url}/v1", api_key=KEY, check_embedding_ctx_length=False)

    def plainly(question):
        model.invoke(question), vendor.chat(question), model.batch([question] * 2), embeddings.embed_query(question)
        return [vendor.chat(question) for at, _ in enumerate(model.stream(question)) if at == 1]

    async def awaiting(question):
        await asyncio.gather(model.ainvoke(question), asyncio.to_thread(vendor.chat, question), model.abatch(["a"]))
        return [chunk.text async for chunk in model.astream(question)], vendor.chat(question)

    for function, calls in ((plainly, 7), (awaiting, 5)):
        vendor.reset()
        assert count_of(run(function, 3, concurrency=3)) == vendor.count and vendor.count[0] == 3 * calls


def test_a_pool_of_the_nodes_own_counts_for_its_case(vendor):
    with ThreadPoolExecutor(2) as pool:
        done = run(lambda question: list(pool.map(vendor.chat, [question] * 3)), 2)
    assert [result.model_calls for result in done.results] == [3, 3] and count_of(done) == vendor.count


def test_an_sdks_retries_are_one_call(vendor):
    vendor.script = [429, 503]
    done = run(vendor.chat)
    assert len(vendor.requests) == 3 and count_of(done) == vendor.count == (1, 103, 3)
    assert done.results[0].passed


def test_an_outage_that_the_node_catches_is_not_its_fault(vendor):
    def catching(question):
        with suppress(Exception):
            return vendor.chat(question)

    for script, is_outage in (([503] * 3, True), ([400], False)):
        vendor.script = script
        (result,) = cf.evaluate(target(catching), [cf.Case("c", "q", ["an answer"])]).results
        assert (result.passed, bool(result.unmeasured), result.model_calls) == (False, is_outage, 1)


def test_a_stream_reaches_the_node_as_it_arrives(vendor):
    def reading(question):
        stream = chat_stream(vendor.openai, question)
        next(stream)
        vendor.go_on.set()
        return len(list(stream))

    vendor.go_on.clear()
    assert count_of(run(reading)) == vendor.count


def test_a_stream_with_no_usage_leaves_a_limit_undecided(vendor):
    def leaving(question):
        with chat_stream(vendor.openai, question) as stream:
            return next(stream).model

    old = run(vendor.chat)
    vendor.go_on.clear()
    new = run(leaving)
    vendor.go_on.set()
    assert (new.results[0].model_calls, new.results[0].input_tokens) == (1, None)
    assert cf.compare(old, new).verdict(max_cost_increase={"tokens": 0.1}).status == "undecided"


def test_a_scorers_call_is_not_the_agents(vendor):
    done = cf.evaluate(target(str.upper), cases(1), lambda case, result: bool(vendor.chat("Is it right?")))
    (usage,) = inner(done.results[0]).side_usage["judge"].values()
    assert done.results[0].model_calls == 0 and (usage.calls, usage.input_tokens, usage.output_tokens) == vendor.count


def test_an_older_runs_calls_are_unknown_where_the_new_run_makes_some(vendor):
    model = ChatOpenAI(model="gpt-4.1", base_url=f"{vendor.url}/v1", api_key=KEY)

    def status(function):
        return cf.compare(old, run(function)).verdict(max_cost_increase={"model_calls": 0.1}).status

    old = run(lambda question: model.invoke(question).text)
    assert status(lambda question: [model.invoke(question).text, vendor.chat(question)]) == "fail"
    del inner(old.results[0]).stored["watched"]
    assert status(lambda question: [model.invoke(question).text, vendor.chat(question)]) == "undecided"
    assert status(lambda question: [model.invoke(question).text for _ in "ab"]) == "fail"
    assert status(lambda question: model.invoke(question).text) == "pass"


def test_a_worker_that_outlives_its_case_leaves_a_limit_undecided(vendor):
    questions, answers = Queue(), Queue()
    worker = Thread(target=lambda: [answers.put(vendor.chat(question)) for question in iter(questions.get, None)])

    def handing_over(question):
        worker.is_alive() or worker.start()
        questions.put(question)
        return answers.get(timeout=60)

    old, new = run(vendor.chat, 2), run(handing_over, 2)
    questions.put(None)
    verdict = cf.compare(old, new).verdict(max_cost_increase={"tokens": 0.1})
    assert verdict.status == "undecided" and "outlived its case" in verdict.reasons[0]


def test_a_thread_of_a_case_is_freed_without_the_garbage_collector():
    threads = weakref.WeakSet()

    def in_a_thread(question):
        threads.add(thread := Thread(target=len, args=[question]))
        thread.start()
        thread.join()
        return question

    with collector_paused():
        results = run(in_a_thread, 2).results
        assert [result.status for result in results] == ["ok", "ok"] and not threads
