"""A case that gets worse without being newly broken counts against the change."""

import json
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.types import interrupt
from small_graphs import answering, cases_of, chain

import caseflip as cf

CARD = "4111 1111 1111 1111"


def right(case, result):
    return result.answer.startswith("yes")


def discreet(case, result):
    return CARD not in result.answer


def quality(case, result):
    value = 0.55 if "curt" in result.answer else 0.95
    return cf.Score(value, passed=value >= 0.5)


def run(behaviours, repeats=1, scorers=(right, discreet, quality), tags=()):
    """`behaviours` maps each id to its traits: wrong, leaks, curt, crashes and asks."""

    def reply(state):
        traits = behaviours[state["text"]]
        if "asks" in traits:
            interrupt("May I?")
        if "crashes" in traits:
            raise KeyError("order")
        words = ["no" if "wrong" in traits else "yes", CARD * ("leaks" in traits), "curt" * ("curt" in traits)]
        return {"out": " ".join(words)}

    target = cf.Target(chain(reply=reply).compile(), input="text", answer="out", replies=["go on"])
    return cf.evaluate(target, cases_of(*behaviours, tags=tags), scorers, repeats=repeats)


@pytest.mark.slow
@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize(
    ("before", "now", "how", "outcome"),
    [
        ("wrong", "wrong leaks", '"discreet" now fails', "still_failing"),
        ("wrong", "crashes", "now ends in an error", "still_failing"),
        ("asks", "", "no longer pauses", "still_passing"),
    ],
)
def test_a_worsened_case_is_treated_like_a_broken_one(before, now, how, outcome, repeats, tmp_path):
    diff = cf.compare(*(run({"fine": "", "hit": traits}, repeats, tags=["vip"]) for traits in (before, now)))
    assert [case.id for case in diff.worsened] == ["hit"]
    assert diff.worsened[0].how.startswith(how)
    assert "hit" in getattr(diff, outcome) and diff.newly_broken == []
    assert diff.verdict().status == "fail"
    assert diff.verdict(allow_broken=["hit"]).status == "pass"
    assert diff.verdict(allow_broken=["hit"], protect=["vip"]).status == "fail"

    diff.write(tmp_path)
    assert json.loads((tmp_path / "eval_report.json").read_text())["worsened"][0]["id"] == "hit"
    assert ElementTree.parse(tmp_path / "junit.xml").find(".//testcase[failure]").get("name") == "hit"
    for text in [str(diff), *((tmp_path / name).read_text() for name in ("eval_report.md", "eval_report.html"))]:
        assert "Worsened (1)" in text
    assert how.split()[-1] in (tmp_path / "cases.csv").read_text()


@pytest.mark.parametrize(("before", "now"), [("wrong leaks", "wrong"), ("crashes", "wrong"), ("", "asks")])
def test_the_other_way_round_passes(before, now):
    diff = cf.compare(*(run({"fine": "", "hit": traits}) for traits in (before, now)))
    assert (diff.worsened, diff.verdict().status) == ([], "pass")


def test_a_score_that_falls_above_its_threshold_is_shown_and_can_be_gated(tmp_path):
    diff = cf.compare(*(run(dict.fromkeys(map(str, range(20)), traits)) for traits in ("", "curt")))
    change = diff.scores["quality"]
    assert (change["old"], change["new"], change["delta"]) == pytest.approx((0.95, 0.55, -0.4))
    assert change["interval"][0] < -0.4 < change["interval"][1] < 0
    assert diff.verdict().status == "pass"
    statuses = [diff.verdict(max_score_drop={"quality": limit}).status for limit in (0.05, 0.4, 0.6)]
    assert statuses == ["fail", "undecided", "pass"]
    with pytest.raises(cf.EvalError, match='Did you mean "quality"'):
        diff.verdict(max_score_drop={"qualty": 0.1})
    diff.write(tmp_path)
    for text in [str(diff), *((tmp_path / name).read_text() for name in ("eval_report.md", "eval_report.html"))]:
        assert "0.95 → 0.55" in text


def test_a_run_with_one_scorer_does_not_call_a_broken_case_worsened_too():
    old, new = (cf.evaluate(answering(lambda _, a=a: a), cases_of("a")) for a in ("yes", "no"))
    assert (cf.compare(old, new).newly_broken, cf.compare(old, new).worsened) == (["a"], [])


TRAITS = st.sets(st.sampled_from(["wrong", "leaks", "asks"]))


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(TRAITS, min_size=1, max_size=5), st.integers(1, 2), st.data())
def test_an_agent_made_worse_in_any_way_never_passes_whatever_else_is_fixed(traits, repeats, data):
    old = {str(number): its for number, its in enumerate(traits)}
    victim = data.draw(st.sampled_from(sorted(old)))
    harms = [old[victim] | {harm} for harm in ("wrong", "leaks", "crashes") if harm not in old[victim]]
    harms += [old[victim] - {"asks"}] * ("asks" in old[victim])
    new = {id: its - data.draw(st.sets(st.sampled_from(["wrong", "leaks"]))) for id, its in old.items()}
    new[victim] = data.draw(st.sampled_from(harms))
    diff = cf.compare(run(old, repeats), run(new, repeats))
    assert diff.verdict().status == "fail"
    assert [victim] == diff.newly_broken + [case.id for case in diff.worsened]


def test_a_question_at_another_node_does_not_stand_in_for_a_lost_approval():
    def asking_in(asker, nodes=("refund", "survey")):
        def node(name):
            return lambda state: {"out": interrupt("Go on?") if name == asker else "yes"}

        graph = chain(**{name: node(name) for name in nodes}).compile()
        return cf.evaluate(cf.Target(graph, input="text", answer="out", replies=["yes"]), cases_of("a"))

    moved = cf.compare(asking_in("refund"), asking_in("survey"))
    assert (moved.verdict().status, moved.verdict(allow_broken=["a"]).status) == ("undecided", "pass")
    renamed = cf.compare(asking_in("refund"), asking_in("repay", ("repay", "survey")))
    assert renamed.verdict().status == "pass"
