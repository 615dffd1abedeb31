"""`pass` needs evidence. Each test pairs a comparison that proves nothing with one that does."""

import pytest
from langchain_core.caches import InMemoryCache
from small_graphs import MeteredModel, answering, cases_of, run_passing

import caseflip as cf

IDS = list("abcd")


def crash(text):
    raise KeyError("API_KEY")


def status(old, new, **limits):
    return cf.compare(old, new).verdict(**limits).status


def test_a_set_that_nothing_passes_is_undecided_and_its_first_fix_passes():
    cases = cases_of(*IDS)
    assert status(run_passing([], cases), run_passing([], cases)) == "undecided"
    assert status(run_passing([], cases), run_passing(["a"], cases)) == "pass"


def test_a_baseline_that_only_crashed_is_undecided():
    cases = cases_of(*IDS)
    assert status(cf.evaluate(answering(crash), cases), run_passing(["a"], cases)) == "undecided"


def test_an_added_case_may_fail_but_not_crash():
    old, cases = run_passing(IDS, cases_of(*IDS)), cases_of(*IDS, "added")
    assert status(old, run_passing(IDS, cases)) == "pass"
    crashing = cf.evaluate(answering(lambda text: "yes" if text in IDS else crash(text)), cases)
    assert status(old, crashing) == "undecided"
    assert status(old, crashing, allow_broken=["added"]) == "pass"


@pytest.mark.parametrize(("sampled", "expected"), [(1, "undecided"), (2, "pass")])
def test_a_baseline_must_hold_half_of_the_cases(sampled, expected):
    assert status(run_passing(IDS, cases_of(*IDS[:sampled])), run_passing(IDS, cases_of(*IDS))) == expected


def test_a_protected_case_is_not_retired_quietly():
    kept = cf.Case("a", "a", "yes")
    old = run_passing(IDS, [kept, cf.Case("b", "b", "yes", tags=["vip"])])
    new = run_passing(IDS, [kept, cf.Case("b", "b", "yes", tags=["vip"], retired="It fails.")])
    assert status(old, new) == "pass"
    assert status(old, new, protect=["vip"]) == "undecided"
    assert status(old, new, protect=["vip"], allow_broken=["b"]) == "pass"


def test_protect_finds_a_label_under_the_key_answer():
    cases = [cf.Case(id, id, {"answer": "yes"}) for id in IDS]
    old, new = run_passing(IDS, cases), run_passing(IDS[1:], cases)
    assert status(old, new, allow_broken=["a"]) == "pass"
    assert status(old, new, allow_broken=["a"], protect=["yes"]) == "fail"


@pytest.mark.parametrize("repeats", [1, 2])
def test_three_equal_cases_do_not_prove_a_small_max_drop(repeats):
    run = run_passing(IDS, cases_of(*IDS[:3]), repeats=repeats)
    assert status(run, run, max_drop=0.01) == "undecided"


def asking(model):
    return answering(lambda text: model.invoke("Which label?") and "yes")


@pytest.mark.parametrize("counter", ["tokens", "model_calls", "money"])
def test_a_limit_on_calls_that_were_never_seen_is_undecided(counter):
    unseen = run_passing(IDS, cases_of(*IDS))
    assert status(unseen, unseen, max_cost_increase={counter: 0.1}) == "undecided"


def test_a_limit_cannot_be_met_from_the_llm_cache():
    live = cf.evaluate(asking(MeteredModel()), cases_of(*IDS))
    cached = cf.evaluate(asking(MeteredModel(cache=InMemoryCache())), cases_of(*IDS))
    assert status(live, live, max_cost_increase={"tokens": 0}) == "pass"
    assert status(live, cached, max_cost_increase={"tokens": 0}) == "undecided"


def test_a_model_that_fails_behind_a_fallback_is_undecided_and_named():
    from model_servers import Provider

    with Provider() as provider:
        target = asking(provider.openai(model="first").with_fallbacks([provider.openai(model="spare")]))
        old = cf.evaluate(target, cases_of(*IDS))
        provider.respond = lambda body, number: (404, "no such model") if body["model"] == "first" else "fine"
        diff = cf.compare(old, cf.evaluate(target, cases_of(*IDS)))
    assert diff.still_passing == IDS
    assert diff.verdict().status == "undecided"
    assert 'Every call to "first" failed' in diff.verdict().reasons[0]
    assert 'Model "first": failed calls 0 → 4' in str(diff)
    assert 'Model "spare": calls 0 → 4' in str(diff)


def test_money_is_limited_where_tokens_stay_level():
    from shown_chats import shop

    def verdict(model):
        return shop(currency="USD", model=model).verdict(max_cost_increase={"money": 0.1, "tokens": 0})

    assert [verdict(model).status for model in ("gpt-4o-mini", "gpt-4", "my-own")] == ["pass", "fail", "undecided"]
    assert 'no price is known for "my-own"' in verdict("my-own").reasons[0]
