"""Outages, billed failures and what models were told, with real clients against a loopback server."""

import socket
import threading
from contextlib import suppress

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, StateGraph
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import RetryPolicy
from model_servers import KEY, Provider
from pydantic import BaseModel
from small_graphs import LANGGRAPH, MeteredModel, State, always, answering, asking_for, cases_of, chain, run_once

import caseflip as cf
from caseflip._base.wrapping import inner

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


def playing(provider, *replies):
    provider.respond = lambda body, number: replies[number - 1]
    return provider.openai()


def outcome(function, **options):
    """One case that passes on the answer "yes"."""
    return cf.evaluate(answering(function), cases_of("q"), **options).results[0]


def asking(model):
    return lambda text: model.invoke(text).content


def catching(model):
    def reply(text):
        with suppress(Exception):
            return model.invoke(text).content
        return "sorry"

    return reply


@pytest.mark.slow
@pytest.mark.parametrize("node", [asking, catching])
@pytest.mark.parametrize("status", [401, 402, 403, 408, 429, 500, 503, 529, 400, 404, 422])
def test_an_outage_leaves_a_case_unmeasured_and_a_refused_request_fails_it(provider, status, node):
    result = outcome(node(playing(provider, (status, "not now"))))
    is_outage = status not in (400, 404, 422)
    assert (result.passed, inner(result).outage, result.unmeasured is not None) == (False, is_outage, is_outage)
    assert not is_outage or ("gpt-test" in result.unmeasured and str(status) in result.unmeasured)


def test_no_connection_the_clients_timeout_and_an_overloaded_stream_are_outages(provider):
    with socket.socket() as bound_and_deaf:
        bound_and_deaf.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{bound_and_deaf.getsockname()[1]}"
        assert inner(outcome(asking(provider.openai(base_url=url)))).outage
    playing(provider, (200, "busy"))
    assert inner(outcome(asking(provider.openai(streaming=True)))).outage
    released = threading.Event()
    provider.respond = lambda body, number: str(released.wait(30))
    assert inner(outcome(asking(provider.openai(timeout=0.05)))).outage
    released.set()


@pytest.mark.parametrize(("code", "is_outage"), [(502, True), (400, False)])
def test_a_gateways_error_under_status_200_goes_by_its_own_code(provider, code, is_outage):
    result = outcome(asking(playing(provider, {"error": {"code": code, "message": "upstream"}})))
    assert (result.status, inner(result).outage) == ("error", is_outage)


@pytest.mark.slow
@pytest.mark.parametrize("is_async", [False, True])
def test_a_timeout_while_a_client_waits_out_a_rate_limit_is_an_outage(provider, is_async):
    # The server asks the client to wait 7 s, so no error is raised in time.
    provider.respond = lambda body, number: (429, "wait")
    model = provider.openai(max_retries=1)

    async def ask(state):
        return {"out": (await model.ainvoke(state["text"])).content}

    target = cf.Target(chain(ask=ask).compile(), input="text", answer="out") if is_async else answering(asking(model))
    [result] = cf.evaluate(target, cases_of("q"), timeout=4).results
    assert (result.status, inner(result).outage) == ("timeout", True)
    assert "no reply" in result.unmeasured


@pytest.mark.slow
def test_a_timeout_after_the_model_has_answered_is_the_agents(provider):
    model, released = playing(provider, "yes"), threading.Event()
    result = outcome(lambda text: model.invoke(text) and released.wait(30), timeout=4)
    released.set()
    assert (result.status, result.unmeasured) == ("timeout", None)


def test_a_wrong_answer_after_a_retry_is_the_agents(provider):
    model = playing(provider, (429, "wait"), "no").with_retry(wait_exponential_jitter=False)
    result = outcome(asking(model))
    assert (result.answer, result.unmeasured, inner(result).models["gpt-test"].failed) == ("no", None, 1)


def test_a_retried_node_overcomes_an_outage_even_with_the_clock_in_its_prompt(provider):
    model = playing(provider, (500, "down"), "no")
    policy = RetryPolicy(initial_interval=0, jitter=False, retry_on=Exception)
    builder = StateGraph(State).add_node(
        "ask",
        lambda state: {"out": model.invoke(f"It is {len(provider.requests)} o'clock").content},
        **{"retry" if LANGGRAPH < (0, 5) else "retry_policy": policy},
    )
    target = cf.Target(builder.add_edge(START, "ask").compile(), input="text", answer="out")
    (result,) = cf.evaluate(target, cases_of("q")).results
    assert (result.answer, result.unmeasured) == ("no", None)


def test_an_answer_to_another_request_or_from_another_model_overcomes_nothing(provider):
    model = playing(provider, (500, "down"), "no", (500, "down"), "no")
    assert inner(outcome(lambda text: [catching(model)(each) for each in ("first", "second")][-1])).outage
    assert inner(outcome(asking(model.with_fallbacks([provider.openai(model="other")])))).outage


def test_a_case_that_passes_despite_an_outage_is_measured_until_a_rescoring_fails_it(provider):
    model = playing(provider, (500, "down"))
    run = cf.evaluate(answering(catching(model)), cases_of("q"), [always])
    assert (run.results[0].passed, run.results[0].unmeasured, inner(run.results[0]).outage) == (True, None, False)
    stricter = cf.rescore(run, cases_of("q"), [cf.scorers.exact])
    assert "had an outage" in stricter.results[0].unmeasured
    assert cf.rescore(stricter, cases_of("q"), [always]).results[0].unmeasured is None


def test_a_vendors_client_meets_outages_too_and_the_agents_own_service_does_not(provider):
    client = playing(provider, (503, "down"), (503, "down")).root_client

    def direct(text):
        return client.chat.completions.create(model="m", messages=[{"role": "user", "content": text}])

    def own_service(text):
        raise ConnectionRefusedError

    assert (inner(outcome(direct)).outage, inner(outcome(own_service)).outage) == (True, False)

    @tool
    def search() -> str:
        """Search by embeddings."""
        return direct("words")

    tools = ToolNode([search], handle_tool_errors=True)
    agent = create_react_agent(MeteredModel(replies=[asking_for(("search", {}))]), tools)
    assert inner(cf.evaluate(agent, cases_of("q")).results[0]).outage


def test_a_replayed_error_is_judged_as_the_live_one(provider, tmp_path):
    model = playing(provider, (400, "too long"))
    for mode in ("record", "replay"):
        result = outcome(catching(model), cassette=cf.Cassette(tmp_path / "calls.jsonl", mode))
        assert (result.answer, result.unmeasured) == ("sorry", None)


class Count(BaseModel):
    number: int


def test_a_reply_that_does_not_parse_is_counted_as_billed_or_as_unknown(provider):
    model = playing(provider, '{"number": "few"}', '{"number": 1}').with_structured_output(Count)
    result = outcome(lambda text: model.with_retry(wait_exponential_jitter=False).invoke(text).number)
    # The server bills 100 + n tokens in and n out for its n-th reply. Older clients drop the reply that they refuse.
    billed = [(2, 203, 3)] if LANGGRAPH >= (1, 0) else [(2, 203, 3), (2, None, None)]
    assert (result.model_calls, result.input_tokens, result.output_tokens) in billed

    refused = pytest.raises(ValueError, Count, number="few").value
    result = outcome(asking(MeteredModel(replies=[refused]).with_fallbacks([MeteredModel()])))
    assert (result.model_calls, result.input_tokens) == (2, None)


def test_hits_in_the_llm_cache_are_counted_apart():
    model = MeteredModel(cache=InMemoryCache())
    run = cf.evaluate(answering(lambda text: asking(model)("same")), cases_of("a", "b"))
    assert [(result.model_calls, inner(result).cache_hits) for result in run.results] == [(1, 0), (0, 1)]
    assert run.results[1].steps[0].models == {}


def test_each_distinct_prompt_and_tool_list_is_kept_once_without_credentials(provider):
    remote = {"type": "mcp", "server_url": f"https://example.invalid/{KEY}", "headers": {"Authorization": KEY}}
    model = provider.openai(use_responses_api=False)
    with_tools = model.bind_tools([Count, remote])

    def talk(state):
        for prompt in ("It is 10:01.", "It is 10:02.", "Be brief."):
            model.invoke([SystemMessage(prompt), "Hi"])
        with_tools.invoke("Hi")

    def ramble(state):
        for prompt in "abcdef":
            model.invoke([SystemMessage(prompt), "Hi"])

    setups = inner(run_once(chain(talk=talk, ramble=ramble).compile())).model_setups
    assert [(setup.node, setup.model, setup.prompt, len(setup.tools)) for setup in setups] == [
        ("talk", "gpt-test", "It is 10:01.", 0),
        ("talk", "gpt-test", "Be brief.", 0),
        ("talk", "gpt-test", None, 2),
        *[("ramble", "gpt-test", prompt, 0) for prompt in "abcd"],
    ]
    assert setups[2].tools[0] == provider.requests[3]["tools"][0]
    assert KEY not in repr(setups)
