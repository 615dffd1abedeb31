from pathlib import Path

import pytest
from small_graphs import always, answering, cases_of, run_passing

import caseflip as cf


def test_rescoring_equals_running_again_and_runs_nothing():
    asked = []
    target = answering(lambda text: asked.append(text) or text)
    old = cf.evaluate(target, cases_of(*"abc"), [lambda case, result: 1 / 0 if case.id == "a" else True], repeats=2)
    today = cf.EvalSet([cf.Case("b", "b", "b"), cf.Case("a", "a", "z"), cf.Case("c", "c", retired="old")], version="2")
    with pytest.warns(UserWarning, match='scored by "lambda"'):
        rescored = cf.rescore(old, today)
    assert len(asked) == 6
    assert rescored == cf.evaluate(target, today, repeats=2)
    assert old.results[0].unmeasured and list(old.results[2].scores) == ["lambda"]


def test_a_relaxed_expectation_counts_only_once_both_runs_have_it():
    relaxed = cf.EvalSet([cf.Case("a", "a", ["yes", "no"]), cf.Case("b", "b", "yes")])
    old, new = run_passing("ab", cases_of("a", "b")), run_passing("b", relaxed)
    assert cf.compare(old, new).verdict().status == "undecided"
    assert cf.compare(cf.rescore(old, relaxed), new).still_passing == ["a", "b"]


@pytest.mark.parametrize(
    ("first", "message"),
    [
        ([cf.Case("a", "other", "yes")], 'the input changed in "a"'),
        ([cf.Case("a", "a", "yes", extra={"script": [{"text": "hi"}]})], 'the script changed in "a"'),
        ([], 'no longer has "a"'),
    ],
)
def test_what_needs_the_graph_or_would_lose_a_case_is_refused(first, message):
    with pytest.raises(cf.EvalError, match=message):
        cf.rescore(run_passing("", cases_of("a", "b")), [*first, cf.Case("b", "b", "yes")], [always])


def test_a_case_that_never_ran_is_named():
    with pytest.warns(UserWarning, match='no result for 1 case of the set: "b"'):
        assert len(cf.rescore(run_passing("a", cases_of("a")), cases_of("a", "b")).results) == 1


def test_an_investigation_keeps_its_reruns_and_its_verdict():
    old, new = (cf.Run.load(Path(__file__).parents[1] / f"release/format_2/{side}.jsonl") for side in ("old", "new"))
    cases = [result.case for result in new.results]

    def rescored(scorer):
        return cf.compare(*(cf.rescore(run, cases, {"again": scorer}) for run in (old, new)))

    found = rescored(lambda case, result: "EUR" not in str(result.tools) or "EUR" in str(case.expected))
    assert (found.newly_broken, found.verdict().status) == (["refund-dollars", "refund-pounds"], "fail")
    assert [(culprit.file, culprit.ids) for culprit in found.culprits] == [("prompt.txt", found.newly_broken)]
    assert rescored(lambda case, result: True).culprits == []
