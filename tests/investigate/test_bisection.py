"""The search for the edit at fault, in seeded repositories."""

import pytest
from chance_edits import searches
from planted_edits import CASES, KINDS, judge, plant, without_processes
from repositories import commit, write

import caseflip as cf
from caseflip._base.wrapping import inner

pytestmark = pytest.mark.slow


def investigated(folder, **options):
    return cf.investigate(f"{folder}/agent.py:target", CASES, against="main", **options)


@pytest.mark.parametrize("rate", [1.0, 0.8])
@pytest.mark.parametrize("kind", KINDS)
def test_the_planted_line_is_named_and_no_other(kind, rate, tmp_path):
    faults = plant(tmp_path, 0, kind, 20, rate)
    with without_processes():
        assert judge(investigated(tmp_path).culprits, faults) == (True, False)


def test_real_processes_find_the_same(tmp_path):
    plant(tmp_path, 0, "rename", 10)
    with without_processes():
        expected = investigated(tmp_path).culprits
    assert investigated(tmp_path).culprits == expected != []


def test_eight_times_the_hunks_take_under_three_times_the_versions(tmp_path):
    def versions(hunks):
        plant(tmp_path / str(hunks), 1, "one", hunks)
        with without_processes():
            return inner(investigated(tmp_path / str(hunks))).investigation["spend"]["bisecting"]["versions"]

    assert versions(40) < 3 * versions(5)


def test_a_fault_outside_the_tracked_files_has_no_culprit(tmp_path):
    plant(tmp_path, 0, "added file", 5)
    write(tmp_path, {"desk/prompts/new.txt": None})
    commit(tmp_path, {})
    logic = (tmp_path / "desk/logic.py").read_text()
    commit(tmp_path, {"desk/logic.py": logic.replace('"done" if', '"done" if (case or HERE.parts[-3] == "old") and')})
    write(tmp_path, {"NOTES.md": "An innocent edit.\n"})
    with without_processes():
        diff = investigated(tmp_path)
    assert (diff.newly_broken, diff.culprits) == (["c0"], [])
    assert 'No edit was isolated for "c0"' in str(diff)


@pytest.mark.parametrize(("before", "after", "at_least"), [(0.95, 0.2, 90), (0.95, 0.5, 40)])
def test_a_rate_that_only_falls_blames_no_innocent_edit(before, after, at_least, tmp_path):
    ended = searches(tmp_path, before, after, 100)
    assert ended["innocent"] <= 1 and ended["right"] >= at_least
