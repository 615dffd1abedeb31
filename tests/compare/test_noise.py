"""Agents that vary: what repeats and reruns must name, and what they must let pass."""

import itertools
from dataclasses import replace
from statistics import fmean

import pytest
from chance_agents import AIRLINE, Chance, confirmed, passes_made, with_dead_cases
from small_graphs import MeteredModel, answering, cases_of

import caseflip as cf
from caseflip._base.wrapping import inner


def with_passes(passes, repeats, steady=47):
    """Of 50 cases, `steady` always pass, and the rest pass just `passes` times."""
    chance, rates = Chance(), [1] * 50
    results = [
        chance.result(rates if case < steady or repeat < passes else [0] * 50, case)
        for case in range(50)
        for repeat in range(repeats)
    ]
    return cf.Run(replace(inner(chance.run(rates)).header, repeats=repeats), results)


@pytest.mark.parametrize(("old", "new"), [((5, 5), (1, 5)), ((4, 5), (0, 5)), ((9, 10), (0, 1))])
def test_three_cases_that_fall_far_fail_by_name(old, new):
    diff = cf.compare(with_passes(*old), with_passes(*new))
    assert diff.newly_broken == ["47", "48", "49"]
    assert diff.verdict().status == "fail"


def test_one_case_that_falls_far_may_be_chance_and_is_named():
    verdict = cf.compare(with_passes(5, 5), with_passes(1, 5, steady=49)).verdict()
    assert verdict.status == "pass"
    assert any(
        reason.startswith('1 case did far worse, though chance could explain it: "49"') for reason in verdict.reasons
    )


def test_three_cases_that_slip_once_are_flaky():
    diff = cf.compare(with_passes(5, 5), with_passes(4, 5))
    assert (diff.flaky, diff.verdict().status) == (["47", "48", "49"], "pass")


@pytest.mark.slow
@pytest.mark.parametrize("rates", [AIRLINE, [0.9] * 50], ids=["airline", "all at 90%"])
def test_an_unchanged_agent_passes_with_five_repeats(rates):
    chance = Chance()
    # 95%, less the sampling error of so few trials. The benchmark runs enough to need none.
    assert fmean(chance.compare(rates, rates, 5).verdict().status == "pass" for _ in range(200)) >= 0.93


@pytest.mark.slow
def test_reruns_let_an_unchanged_agent_pass_and_cost_little():
    chance = Chance()
    found = [chance.investigate(AIRLINE, AIRLINE) for _ in range(200)]
    statuses = [diff.verdict().status for diff in found]
    assert statuses.count("fail") <= 10 and statuses.count("pass") >= 180
    assert fmean(map(passes_made, found)) <= 1.5


@pytest.mark.slow
def test_reruns_name_a_steady_case_that_now_always_fails():
    chance = Chance()
    assert (
        fmean("49" in chance.investigate(AIRLINE, with_dead_cases(AIRLINE, 1)).newly_broken for _ in range(100)) >= 0.95
    )


@pytest.mark.slow
def test_a_drop_that_is_spread_thin_fails():
    chance = Chance()
    assert [chance.investigate([0.9] * 200, [0.75] * 200).verdict().status for _ in range(10)].count("fail") >= 9


def one_flip_each_way(rerun_rates):
    """Case 0 fails only in the new first pass, and case 1 only in the old."""
    chance = Chance()
    old, new = chance.run([1, 0, 1]), chance.run([0, 1, 1])
    return old, new, lambda id: [chance.result(rates, int(id)) for rates in rerun_rates]


def test_the_first_flip_is_no_evidence_and_reruns_bias_no_figure():
    old, new, rerun = one_flip_each_way(([1, 1, 1], [1, 1, 1]))
    diff = confirmed(old, new, rerun)
    assert (diff.newly_broken, diff.newly_fixed, diff.flaky) == ([], [], ["0", "1"])
    assert diff.verdict().status == "pass"
    assert (diff.old_accuracy, diff.new_accuracy, diff.cost) == (2 / 3, 2 / 3, cf.compare(old, new).cost)


def test_flips_that_recur_are_confirmed():
    diff = confirmed(*one_flip_each_way(([1, 0, 1], [0, 1, 1])))
    assert (diff.newly_broken, diff.newly_fixed, diff.verdict().status) == (["0"], ["1"], "fail")


@pytest.mark.parametrize("max_runs", [0, 1, 2])
def test_what_the_budget_leaves_open_is_undecided(max_runs):
    diff = confirmed(*one_flip_each_way(([1, 0, 1], [0, 1, 1])), max_runs)
    assert len(inner(diff.old).reruns) + len(inner(diff.new).reruns) <= max_runs
    assert (diff.newly_broken, diff.newly_fixed, diff.verdict().status) == ([], [], "undecided")
    assert "--max-runs" in diff.verdict().reasons[0]


@pytest.mark.parametrize(("live", "new_passing", "hinted"), [(True, "b", True), (False, "b", False), (True, "", False)])
def test_flips_both_ways_on_a_live_model_point_to_investigate(live, new_passing, hinted):
    def passing(ids):
        def answer(text):
            if live:
                MeteredModel().invoke(text)
            return "yes" if text in ids else "no"

        return cf.evaluate(answering(answer), cases_of("a", "b"))

    verdict = cf.compare(passing("a"), passing(new_passing)).verdict()
    assert (verdict.status, "caseflip investigate" in verdict.reasons[-1]) == ("fail", hinted)


@pytest.mark.parametrize(("dead", "named"), [(0, False), (10, True)])
def test_a_case_that_was_unsteady_needs_less_once_others_are_confirmed(dead, named):
    """Case 0 passed every other time, and now never does. Twenty more flip each way by chance."""
    chance, rounds = Chance(), itertools.count()
    old, new = [1] * 21 + [0] * 20 + [1] * dead, [0] * 21 + [1] * 20 + [0] * dead

    def rerun(id):
        passes = (1 - next(rounds) % 2, 0) if id == "0" else (1, int(id) <= 40)
        return [chance.result([rate] * len(old), int(id)) for rate in passes]

    found = confirmed(chance.run(old), chance.run(new), rerun, max_runs=1000)
    assert ("0" in found.newly_broken, len(found.newly_broken)) == (named, dead + named)
