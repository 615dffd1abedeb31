"""What is not the agent's doing: outages, clients of another event loop, edits to the set, and our own time."""

import asyncio
import json
import time
import warnings

import pytest
from langchain_core.caches import InMemoryCache
from model_servers import KEY, Provider, last_text
from small_graphs import MeteredModel, always, answering, cases_of, chain

import caseflip as cf
from caseflip import scorers
from caseflip._base.wrapping import inner

PASS = '{"reason": "fine", "verdict": "pass"}'


@pytest.fixture
def provider():
    with Provider() as server:
        yield server


def played_by(role, model):
    """A Target and scorers in which only `role` asks the model, and everything passes if it says PASS."""
    if role == "agent":
        return answering(lambda text: model.invoke(text).content), {"s": lambda case, result: result.answer == PASS}
    if role == "judge":
        return answering(str), {"s": scorers.judge(model, "Any answer is good.")}
    if role == "careless scorer":
        forgiving = model.with_fallbacks([MeteredModel()])
        return answering(str), {"s": lambda case, result: forgiving.invoke(f'"{case.id}"').content == PASS}

    def user(case, turns):
        return None if turns else model.invoke(case.input).content

    return cf.Target(answering(str).graph, input="text", answer="out", user=user), [always]


@pytest.mark.slow
@pytest.mark.parametrize("role", ["agent", "judge", "careless scorer", "user"])
def test_an_outage_is_unmeasured_and_only_those_cases_are_retried(provider, role, tmp_path):
    target, given = played_by(role, provider.openai())
    cases = cases_of("up", "down")
    provider.respond = lambda body, number: (503, "busy") if "down" in last_text(body) else PASS
    run = cf.evaluate(target, cases, given, out=tmp_path / "run")
    assert [(result.passed, "busy" in (result.unmeasured or "")) for result in run.results] == [(1, 0), (0, 1)]
    provider.respond = lambda body, number: PASS
    assert cf.evaluate(target, cases, given, out=tmp_path / "run", resume=True).accuracy == 0.5
    assert cf.evaluate(target, cases, given, out=tmp_path / "run", resume="errors").accuracy == 1
    assert len(provider.requests) == 3


def repeats_of(provider, replies):
    """One case. The provider answers each repeat well (+), badly (-) or not at all (x)."""
    said = iter(replies)
    provider.respond = lambda body, number: {"+": PASS, "-": "no", "x": (503, "down")}[next(said)]
    target, given = played_by("agent", provider.openai())
    return cf.evaluate(target, cases_of("a"), given, repeats=len(replies))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("old", "new", "status"),
    [
        ("+++++", "--x--", "fail"),
        ("x++", "---", "fail"),
        ("++", "x-", "fail"),
        ("+++++", "xx-xx", "undecided"),
        ("+++", "+x+", "undecided"),
        ("+++", "+x-", "undecided"),
        ("---", "+x+", "undecided"),
    ],
)
def test_the_repeats_that_an_outage_spared_can_prove_a_break_and_never_a_pass(provider, old, new, status, tmp_path):
    diff = cf.compare(repeats_of(provider, old), repeats_of(provider, new))
    assert diff.verdict().status == status
    assert (diff.newly_broken, diff.unmeasured) == ((["a"], []) if status == "fail" else ([], ["a"]))
    if old == "+++++" and status == "fail":
        diff.write(tmp_path)
        assert "5/5 → 0/4" in (tmp_path / "eval_report.md").read_text()


def test_a_judges_usage_is_kept_apart_and_replaced_by_a_rescore(provider):
    provider.respond = lambda body, number: PASS
    target, given = played_by("judge", provider.openai())
    run = cf.evaluate(target, cases_of("a"), given)
    result = run.results[0]
    assert (result.model_calls, inner(result).side_usage["judge"]["gpt-test"].input_tokens) == (0, 101)
    assert inner(cf.rescore(run, cases_of("a"), given).results[0]).side_usage["judge"]["gpt-test"].input_tokens == 102
    assert inner(cf.rescore(run, cases_of("a"), [always]).results[0]).side_usage == {}


@pytest.mark.slow
@pytest.mark.parametrize("key", [KEY, "0b2d48d6a3c54f9a7c1e"])
@pytest.mark.parametrize("client", ["openai", "anthropic"])
@pytest.mark.parametrize("role", ["agent", "judge", "user", "catching agent"])
def test_a_key_that_a_provider_echoes_is_masked(provider, role, client, key, tmp_path):
    def catching(text):
        try:
            return model.invoke(text)
        except Exception as error:
            return f"Sorry: {error}"

    model = getattr(provider, client)(api_key=key)
    provider.respond = lambda body, number: (401, f"{key} is no key")
    target, given = (answering(catching), None) if role == "catching agent" else played_by(role, model)
    cf.evaluate(target, cases_of("a"), given, out=tmp_path / "run")
    text = (tmp_path / "run").read_text()
    assert key not in text and "<secret> is no key" in text


@pytest.mark.parametrize(
    ("url", "quoted", "stored"),
    [
        ("postgresql://app:MadeUp123@db/shop", "", "postgresql://app:<secret>@db/shop"),
        ("postgresql://postgres:postgres@db/shop", "", "postgresql://postgres:<secret>@db/shop"),
        ("redis://:p@ss@cache:6379/0", "", "redis://:<secret>@cache:6379/0"),
        ("jdbc:mysql://db/shop?user=app&password=shop", "", "jdbc:mysql://db/shop?user=app&password=<secret>"),
        ("amqp://app:Made%2FUp123@queue", "Made/Up123 is wrong", "<secret> is wrong"),
        ("https://shop.example:8080/users/a@b.example", "", "https://shop.example:8080/users/a@b.example"),
    ],
)
def test_the_password_in_a_url_of_the_environment_is_masked(monkeypatch, url, quoted, stored):
    def connect(text):
        raise RuntimeError(quoted or url)

    monkeypatch.setenv("SHOP_URL", url)
    assert cf.evaluate(answering(connect), cases_of("a")).results[0].error == f"RuntimeError: {stored}"


@pytest.mark.slow
def test_a_client_that_was_first_awaited_by_hand_costs_no_case(provider, monkeypatch):
    monkeypatch.setattr(provider.RequestHandlerClass, "protocol_version", "HTTP/1.1")
    provider.respond = lambda body, number: "yes"
    model = provider.openai()

    async def ask(state):
        return {"out": (await model.ainvoke(state["text"])).content}

    async def cells():
        target = cf.Target(chain(ask=ask).compile(), input="text", answer="out")
        await model.ainvoke("by hand")
        return cf.evaluate(target, cases_of(*"ab")), await cf.aevaluate(target, cases_of(*"ab"))

    assert [run.accuracy for run in asyncio.run(cells())] == [1, 1]


def test_a_client_that_stays_tied_to_another_loop_leaves_the_case_unmeasured():
    other = asyncio.new_event_loop()

    async def ask(state):
        await other.create_future()

    result = cf.evaluate(cf.Target(chain(ask=ask).compile(), input="text"), cases_of("a")).results[0]
    other.close()
    assert "await aevaluate" in result.unmeasured


@pytest.mark.parametrize("timeout", [None, 60])
def test_an_async_scorer_runs_on_the_callers_loop(timeout):
    async def main():
        loop = asyncio.get_running_loop()

        async def on_it(case, result):
            return {"score": asyncio.get_running_loop() is loop, "comment": result.case.input}

        return await cf.aevaluate(answering(str), cases_of("a"), [on_it], timeout=timeout)

    assert asyncio.run(main()).results[0].scores == {"on_it": cf.Score(1, passed=True, note="a")}


@pytest.mark.slow
def test_the_time_that_recording_takes_is_not_the_agents():
    class Heavy:
        def __repr__(self):
            time.sleep(0 if seen else 3.2)
            seen.append(1)
            return "heavy"

    seen = []
    graph = chain(load=lambda state: {"n": Heavy()}, reply=lambda state: {"out": "yes"}).compile()
    assert cf.evaluate(cf.Target(graph, input="text", answer="out"), cases_of("a"), timeout=3).accuracy == 1


def test_repeats_that_the_llm_cache_answers_get_a_warning():
    model = MeteredModel(cache=InMemoryCache())
    target = answering(lambda text: model.invoke(text).content)
    with warnings.catch_warnings(action="error", category=cf.EvalWarning):
        cf.evaluate(target, cases_of("a"))
    with pytest.warns(cf.EvalWarning, match='LLM cache answered the repeats of "b"'):
        cf.evaluate(target, cases_of("b"), repeats=2)


READERS = {
    "index": {"input": lambda case: {"text": case.extra["choice"]}},
    "get": {"input": "text", "config": lambda case: {"configurable": {"choice": case.extra.get("choice")}}},
    "setup": {"input": "text", "setup": lambda case, repeat: {"replies": [case.extra["choice"]]}},
}


def with_extra(**extra):
    return cases_of("a", extra={"choice": "yes", "note": "x"} | extra)


@pytest.mark.slow
@pytest.mark.parametrize("reader", READERS)
def test_an_edited_extra_field_matters_only_if_the_target_read_it(reader, tmp_path):
    target = cf.Target(answering(str).graph, answer="out", **READERS[reader])
    old = cf.evaluate(target, with_extra(), out=tmp_path / "run")
    assert cf.compare(old, cf.evaluate(target, with_extra(choice="no"))).changed == ["a"]
    assert cf.compare(old, cf.evaluate(target, with_extra(note="y"))).changed == []
    with pytest.raises(cf.EvalError, match=r'Cannot rescore.*extra field.*"a"'):
        cf.rescore(old, with_extra(choice="no"))
    with pytest.raises(cf.EvalError, match=r'Cannot resume.*extra field.*"a"'):
        cf.evaluate(target, with_extra(choice="no"), out=tmp_path / "run", resume=True)
    assert cf.evaluate(target, with_extra(note="y"), out=tmp_path / "run", resume=True).results == old.results


@pytest.mark.parametrize(
    "whole", [dict, json.dumps, str, lambda extra: extra, lambda extra: extra | {}, "{choice}{note}".format_map]
)
def test_any_use_of_all_extra_fields_counts_as_reading_them(whole):
    target = cf.Target(answering(str).graph, input=lambda case: {"text": whole(case.extra)})
    assert inner(cf.evaluate(target, with_extra(), [always]).results[0]).extra_read == ["choice", "note"]


def test_an_edited_extra_field_that_a_scorer_reads_is_refused_on_resume(tmp_path):
    given = [lambda case, result: case.extra["choice"] == "yes"]
    cf.evaluate(answering(str), with_extra(), given, out=tmp_path / "run")
    with pytest.raises(cf.EvalError, match=r"Cannot resume.*extra field"):
        cf.evaluate(answering(str), with_extra(choice="no"), given, out=tmp_path / "run", resume=True)
