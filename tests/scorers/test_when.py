"""One set with several kinds of case."""

import json

import pytest
from small_graphs import answering

import caseflip as cf
from caseflip import scorers, views
from caseflip._cli import main
from caseflip.scorers import when

CASES = [
    cf.Case("sum", "4", 4, tags=["maths"]),
    cf.Case("product", "6", 6, tags=["maths"]),
    cf.Case("hello", "Hello.", tags=["chat"]),
]


async def brief(case, result):
    return cf.Score(len(result.answer), passed=len(result.answer) < 10)


MIXED = [when("maths", scorers.number()), when("chat", brief)]


def run(cases=CASES, reply=str, scorers=MIXED, **options):
    return cf.evaluate(answering(reply), cases, scorers, **options)


def test_other_cases_need_nothing_for_it_and_stay_out_of_its_mean():
    old, new = run(), run(reply=lambda text: text.replace("6", "7"))
    assert [list(result.scores) for result in new.results] == [["number"], ["number"], ["brief"]]
    diff = cf.compare(old, new)
    assert {name: (mean["old"], mean["new"]) for name, mean in diff.scores.items()} == {
        "number": (1, 0.5),
        "brief": (6, 6),
    }
    assert diff.newly_broken == ["product"]


def test_a_crash_counts_only_against_the_scorers_of_its_case():
    diff = cf.compare(run(), run(reply=lambda text: str(int(text))))
    assert {name: mean["new"] for name, mean in diff.scores.items()} == {"number": 1, "brief": 0}


def test_a_case_that_no_scorer_covers_stops_the_run_before_it_starts():
    asked = []
    with pytest.raises(cf.EvalError, match=r'No scorer covers 1 case: "hello".*Did you mean "chat"'):
        run(reply=asked.append, scorers=[MIXED[0], when("caht", brief)])
    with pytest.raises(cf.EvalError, match='No scorer covers 1 case: "hello"'):
        cf.rescore(run(), CASES, MIXED[:1])
    with pytest.raises(cf.EvalError, match='needs one number.*"hello"'):
        run(reply=asked.append, scorers=[MIXED[0], when("chat", scorers.number())])
    assert asked == []


def test_a_scorer_that_scored_nothing_cannot_pass_its_limit():
    with pytest.warns(UserWarning, match='No case has the tag "legal"'):
        both = run(scorers={"brief": brief, "legal": when("legal", brief)})
    assert cf.compare(both, both).verdict(max_score_drop={"legal": 0.1}).status == "undecided"


def test_an_edit_to_the_tags_is_not_the_agents_doing():
    retagged = [*CASES[:2], cf.Case("hello", "Hello.", tags=["chat", "maths"])]
    checks = [when("maths", scorers.matches(r"\d")), when("chat", brief)]
    diff = cf.compare(run(scorers=checks), run(retagged, scorers=checks))
    assert (diff.newly_broken, diff.changed, diff.verdict().status) == ([], ["hello"], "undecided")


def test_the_tag_and_the_scorer_are_its_identity():
    def under(tag, scorer):
        return run(scorers={"all": brief, "some": when(tag, scorer)})

    for other in (under("chat", scorers.well_formed()), under("maths", brief)):
        with pytest.raises(cf.EvalError, match="some"):
            cf.compare(under("maths", scorers.well_formed()), other)


@pytest.mark.parametrize(("tag", "scorer"), [("", brief), (["a", "b"], brief), ("a", scorers.number), ("a", None)])
def test_wrong_arguments_are_told(tag, scorer):
    with pytest.raises(cf.EvalError):
        when(tag, scorer)


@pytest.mark.slow
def test_reports_views_and_review_take_cases_with_different_scorers(tmp_path):
    new = run(reply=lambda text: text.replace("6", "7"), repeats=2, out=tmp_path / "new.jsonl")
    diff = cf.compare(run(repeats=2), new)
    diff.write(tmp_path)
    assert json.loads((tmp_path / "eval_report.json").read_bytes())["scores"]["number"]["new"] == 0.5
    assert len(views.cases(diff)) == 3 and "brief" in new._repr_html_() and "number" not in str(diff.case("hello"))
    assert main(["review", str(tmp_path / "new.jsonl"), "--sample", "3", "-o", str(tmp_path / "sheet.csv")]) == 0
