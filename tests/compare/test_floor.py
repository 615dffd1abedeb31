"""`min_accuracy`"""

import pytest
from small_graphs import cases_of, run_passing

import caseflip as cf
from caseflip._cli import main

IDS = [str(number) for number in range(10)]


@pytest.fixture(scope="module")
def seven():
    return run_passing(IDS[:7], cases_of(*IDS))


@pytest.mark.parametrize(("floor", "status"), [(0, "pass"), (0.7, "pass"), (0.7001, "fail"), (1, "fail")])
def test_a_run_below_the_floor_fails_although_nothing_broke(seven, floor, status):
    verdict = cf.compare(seven, seven).verdict(min_accuracy=floor)
    assert verdict.status == status and "passes 7 of 10 (70%)" in " ".join(verdict.reasons)


def test_reaching_the_floor_excuses_no_broken_case(seven):
    diff = cf.compare(run_passing(IDS, cases_of(*IDS)), seven)
    assert diff.verdict(min_accuracy=0.5).status == "fail"
    with pytest.raises(AssertionError, match="below the floor of 80%"):
        diff.check(min_accuracy=0.8, allow_broken=IDS)


def test_added_cases_count(seven):
    assert cf.compare(run_passing(IDS, cases_of(*IDS[:7])), seven).verdict(min_accuracy=0.8).status == "fail"


@pytest.mark.parametrize(("floor", "status"), [(0.9, "undecided"), (0.91, "fail")])
def test_an_unmeasured_result_is_not_held_against_the_agent(floor, status):
    def unsure(case, result):
        return None if case.id in "78" else result.answer == "yes"

    run = run_passing(IDS[:7], cases_of(*IDS), [unsure])
    verdict = cf.compare(run, run).verdict(min_accuracy=floor)
    assert verdict.status == status and "below the floor" in " ".join(verdict.reasons)


def test_an_unfinished_run_is_not_failed_for_how_it_began(tmp_path):
    def interrupted(case, result):
        if case.id == "2":
            raise KeyboardInterrupt
        return case.id != "0"

    with pytest.raises(KeyboardInterrupt):
        run_passing(IDS, cases_of(*IDS), [interrupted], out=tmp_path / "run.jsonl")
    begun = cf.Run.load(tmp_path / "run.jsonl.partial")
    assert cf.compare(begun, begun).verdict(min_accuracy=0.9).status == "undecided"


@pytest.mark.parametrize("floor", [90, -0.1, float("nan"), "0.9", True])
def test_the_floor_is_a_fraction(seven, floor):
    with pytest.raises(cf.EvalError, match="min_accuracy is a fraction"):
        cf.compare(seven, seven).verdict(min_accuracy=floor)


def test_the_flag_sets_the_exit_code(seven, tmp_path):
    seven.save(path := str(tmp_path / "run.jsonl"))
    assert [main(["compare", path, path, "--min-accuracy", floor]) for floor in ("0.7", "0.8", "80")] == [0, 1, 2]
