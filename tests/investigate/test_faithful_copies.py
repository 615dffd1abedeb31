"""Each copy holds what a checkout would, and both versions get the same eval."""

import json
import shutil

import pytest
from pull_requests import CASES, agent, culprits
from repositories import commit, git, write

import caseflip as cf
from caseflip._investigate.versions import from_git, processes

pytestmark = pytest.mark.slow

RUNS_A_TOOL = "subprocess.check_output([HERE / 'tool.sh'], text=True)"
LINE = ("policy.txt", 1, "-30\n+14\n")


def test_a_checkout_during_the_run_changes_neither_version(project):
    top = f"subprocess.run(['git', 'checkout', '-q', 'main'], cwd={str(project.root)!r})"
    project.main({"agent.py": agent(top=top)})
    git(project.root, "checkout", "-q", "-b", "work")
    commit(project.root, {"policy.txt": "14\n"})
    assert culprits(project.investigate()) == [LINE]
    assert (project.root / "policy.txt").read_text() == "30\n"


def test_a_relative_link_still_leaves_the_repository(project, tmp_path):
    write(tmp_path, {"shared/days": "30"})
    (project.root / "shared").symlink_to("../shared")
    project.main({"agent.py": agent(answer := "(HERE / 'shared/days').read_text()")})
    project.edit({"agent.py": agent(f"{answer} + '0'")})
    assert project.investigate(bisect=False).newly_broken == ["days"]


def with_a_tool(project):
    project.edit({"tool.sh": "#!/bin/sh\ncat policy.txt\n"})
    (project.root / "tool.sh").chmod(0o755)
    project.main({"agent.py": agent(RUNS_A_TOOL)})


def test_a_changed_mode_is_an_edit(project):
    with_a_tool(project)
    (project.root / "tool.sh").chmod(0o644)
    assert culprits(project.investigate()) == [("tool.sh", 1, "\\ The file is no longer executable\n")]


def test_line_ends_are_those_of_the_working_tree(project):
    with_a_tool(project)
    git(project.root, "config", "core.autocrlf", "true")
    project.edit({"tool.sh": "#!/bin/sh\necho 14\n"})
    assert culprits(project.investigate()) == [("tool.sh", 2, "-cat policy.txt\n+echo 14\n")]


@pytest.mark.skipif(not shutil.which("git-lfs"), reason="needs git-lfs")
def test_git_lfs_gives_the_old_version_its_content_or_its_pointer(project, tmp_path, monkeypatch):
    git(project.root, "init", "-q", "-b", "main")
    git(project.root, "lfs", "install", "--local")
    git(project.root, "lfs", "track", "policy.txt")
    project.main()
    project.edit({"policy.txt": "14\n"})
    assert culprits(project.investigate()) == [LINE]
    git(tmp_path, "clone", "-q", project.root, "ci")
    monkeypatch.chdir(tmp_path / "ci")
    assert project.investigate().newly_broken == []


def test_a_submodule_is_at_its_old_commit_or_is_refused_by_name(project):
    commit(inner := project.root / "terms", {"policy.txt": "30\n"})
    project.main({"agent.py": agent("(HERE / 'terms/policy.txt').read_text()")})
    commit(inner, {"policy.txt": "14\n"})
    assert culprits(project.investigate()) == [("terms/policy.txt", *LINE[1:])]
    shutil.rmtree(inner)
    commit(inner, {"policy.txt": "30\n", "other": ""})
    with pytest.raises(cf.EvalError, match="Cannot rebuild terms .*--assume-same terms"):
        project.investigate()
    assert project.investigate(assume_same="terms").verdict().status == "pass"


def test_spawned_versions_get_one_hash_seed(project, monkeypatch):
    monkeypatch.delenv("PYTHONHASHSEED", raising=False)
    monkeypatch.setattr(processes, "FORKS", False)
    monkeypatch.setattr(from_git, "Launcher", processes.Launcher)
    project.main({"agent.py": agent("str(hash('days'))")})
    found = project.investigate()
    assert found.old.results[1].answer == found.new.results[1].answer != ""


SEEDED = agent(
    "config['configurable']['days'] + (HERE / 'suffix.txt').read_text()",
    "def world(case, repeat):\n    return {'config': {'configurable': {'days': (HERE / 'seed.txt').read_text()}}}",
    ", setup=world",
)


def test_todays_setup_reads_todays_fixtures(project):
    project.main({"agent.py": SEEDED, "seed.txt": "20", "suffix.txt": ""})
    project.edit({"seed.txt": "30", "suffix.txt": "0"})
    assert [file for file, *_ in culprits(project.investigate())] == ["suffix.txt"]


def test_a_renamed_fixture_serves_the_old_version(project):
    project.main({"agent.py": SEEDED, "seed.txt": "30", "suffix.txt": ""})
    project.edit({"agent.py": SEEDED.replace("seed.txt", "shop.txt"), "seed.txt": None, "shop.txt": "30"})
    found = project.investigate()
    assert (found.old.accuracy, found.verdict().status) == (1, "pass")


def test_a_name_that_the_setup_shares_keeps_its_old_value_for_the_agent(project):
    source = agent(
        "DAYS", "DAYS = '30'\ndef world(case, repeat):\n    return {'observe': lambda: DAYS}", ", setup=world"
    )
    project.main({"agent.py": source})
    project.edit({"agent.py": source.replace("'30'", "'14'")})
    assert [patch for *_, patch in culprits(project.investigate())] == ["-DAYS = '30'\n+DAYS = '14'\n"]


def test_a_prompt_that_the_setup_hands_over_is_no_pass(project):
    project.main({"agent.py": SEEDED, "seed.txt": "30", "suffix.txt": ""})
    project.edit({"seed.txt": "14"})
    verdict = project.investigate().verdict()
    assert verdict.status == "undecided" and "seed.txt" in str(verdict)


HELLO, DAYS = ({"id": case.id, "input": case.input, "expected": case.expected, "tags": ["vip"]} for case in CASES)
SET_EDITS = {
    "removed": [HELLO],
    "retired": [HELLO, DAYS | {"retired": "It fails."}],
    "untagged": [HELLO, DAYS | {"tags": []}],
    "another expectation": [HELLO, DAYS | {"expected": "14"}],
    "another id": [HELLO, DAYS | {"id": "weeks"}],
}


@pytest.mark.parametrize("edit", SET_EDITS)
def test_an_edit_that_takes_a_case_out_of_protection(project, edit):
    project.main({"cases.json": json.dumps([HELLO, DAYS])})
    project.edit({"cases.json": json.dumps(SET_EDITS[edit])})
    cases = cf.EvalSet.load("cases.json")
    found = project.investigate(cases=cases)
    assert found.verdict().status == "pass" and '"days"' in str(found.verdict())
    assert found.verdict(protect=["vip"]).status == "undecided"
    if edit == "removed":
        assert project.investigate(cases=cases, assume_same="cases.json").verdict(protect=["vip"]).status == "pass"


def test_a_set_that_was_converted_or_grew_is_still_compared_with_its_old_form(project):
    project.main({"cases.json": json.dumps([HELLO, DAYS], indent=1)})
    project.edit({"cases.json": json.dumps([HELLO, DAYS, DAYS | {"id": "more", "input": "more"}])})
    assert project.investigate(cases=cf.EvalSet.load("cases.json")).verdict(protect=["vip"]).status == "pass"
    project.edit({"cases.json": None, "cases.jsonl": json.dumps(HELLO)})
    assert project.investigate(cases=cf.EvalSet.load("cases.jsonl")).verdict(protect=["vip"]).status == "undecided"
