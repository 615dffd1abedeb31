"""`cf.investigate` on two versions that the user already has."""

from collections import Counter

import pytest
from small_graphs import answering, cases_of

import caseflip as cf

CASES = cases_of("steady", "slips", "breaks")


def version(calls, broken):
    def answer(text):
        calls[text] += 1
        return "no" if broken and (text == "breaks" or (text == "slips" and calls[text] == 1)) else "yes"

    return answering(answer)


@pytest.mark.slow
def test_only_flipped_cases_run_again_and_only_real_ones_count():
    old, new = Counter(), Counter()
    diff = cf.investigate(version(new, True), CASES, against=version(old, False))
    assert (diff.newly_broken, diff.flaky, diff.culprits) == (["breaks"], ["slips"], [])
    assert old == new and old["steady"] == 1 and min(old["slips"], old["breaks"]) > 1
    assert (diff.old_accuracy, diff.new_accuracy) == (1, 1 / 3)
    assert f"6 runs in the first pass; {2 * old.total() - 6} runs to confirm" in str(diff)


@pytest.mark.slow
def test_the_stored_runs_give_the_same_result(tmp_path):
    diff = cf.investigate(version(Counter(), True), CASES, against=version(Counter(), False), out=tmp_path)
    assert str(cf.compare(*(cf.Run.load(tmp_path / f"{side}.jsonl") for side in ("old", "new")))) == str(diff)
    assert (tmp_path / "explore.html").exists() and not (tmp_path / "investigation.partial").exists()


def test_a_folder_that_holds_the_set_is_refused_before_any_case_runs(tmp_path):
    (tmp_path / "cases.csv").write_text("text,label\na,yes\n")
    calls = Counter()
    with pytest.raises(cf.EvalError, match="is not a report"):
        cf.investigate(version(calls, True), CASES, against=version(calls, False), out=tmp_path)
    assert not calls


@pytest.mark.parametrize("wrong", [{"max_runs": -1}, {"concurrency": 0}, {"timeout": "1"}, {"cassette": "calls.json"}])
def test_a_wrong_option_is_named(wrong):
    with pytest.raises(cf.EvalError, match=next(iter(wrong))):
        cf.investigate(answering(str), CASES, against=answering(str), **wrong)


def test_a_graph_that_no_file_holds_cannot_be_taken_from_git():
    with pytest.raises(cf.EvalError, match="agent.py:graph"):
        cf.investigate(answering(str), CASES, against="main")
