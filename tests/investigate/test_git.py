"""Revisions, copies and stored runs, from real repositories."""

from pathlib import Path

import pytest
from repositories import commit, git, snapshot, write

import caseflip as cf
from caseflip._investigate.git import Repository
from caseflip._investigate.revisions import load_run
from caseflip._investigate.versions.snapshot import Snapshot

BASELINES = Path(__file__).parents[1] / "release" / "baseline"


@pytest.fixture
def forked(tmp_path):
    """HEAD is a branch off main, and main has gone on since."""
    folder = tmp_path / "project"
    fork = commit(folder, {"a.txt": "fork"})
    tip = commit(folder, {"a.txt": "tip"})
    git(folder, "tag", "v2")
    git(folder, "checkout", "-q", "-b", "feature", fork)
    commit(folder, {"a.txt": "feature"})
    return folder, fork, tip


def test_a_branch_means_its_merge_base_and_a_tag_or_commit_means_itself(forked):
    folder, fork, tip = forked
    start = Repository(folder).starting_point
    assert [start(name) for name in ("main", "HEAD~1", "v2", tip)] == [fork, fork, tip, tip]


def test_a_branch_that_was_only_fetched_is_found(forked, tmp_path):
    folder, fork, _ = forked
    git(tmp_path, "clone", "-q", folder, "clone")
    assert Repository(tmp_path / "clone").starting_point("main") == fork


@pytest.mark.parametrize("branches", ["--single-branch", "--no-single-branch"])
def test_a_shallow_clone_gets_the_remedy(forked, tmp_path, branches):
    git(tmp_path, "clone", "-q", "--depth=1", branches, forked[0].as_uri(), "clone")
    with pytest.raises(cf.EvalError, match="shallow.*fetch-depth: 0"):
        Repository(tmp_path / "clone").starting_point("main")


@pytest.mark.parametrize(
    ("revision", "told"), [("mian", 'Did you mean "main"'), ("--all", "no revision"), ("", "no rev")]
)
def test_a_missing_revision_is_named(forked, revision, told):
    with pytest.raises(cf.EvalError, match=told):
        Repository(forked[0]).starting_point(revision)


def test_a_folder_outside_any_repository_is_refused(tmp_path, monkeypatch):
    monkeypatch.setenv("GIT_CEILING_DIRECTORIES", str(tmp_path.parent))
    with pytest.raises(cf.EvalError, match="needs a git repository"):
        Repository.around(tmp_path)


def test_a_copy_is_whole_and_leaves_the_repository_as_it_was(tmp_path):
    library, folder = tmp_path / "library", tmp_path / "project"
    commit(library, {"lib.py": "old"})
    commit(folder, {".gitattributes": "*.txt export-ignore\n", "질문 1.txt": "old", ".gitignore": ".env\n"})
    git(folder, "-c", "protocol.file.allow=always", "submodule", "add", "-q", library, "vendor")
    old = commit(folder, {})
    commit(folder / "vendor", {"lib.py": "new"})
    write(folder, {"질문 1.txt": "staged", "added.py": "", ".env": "KEY=1"})
    git(folder, "add", "질문 1.txt")
    git(folder, "config", "core.splitIndex", "true")
    before, repository = snapshot(folder), Repository(folder)

    kept = Snapshot(repository, old, tmp_path / "copy", set(), ())

    assert [kept.old[name].read_text() for name in ("질문 1.txt", "vendor/lib.py")] == ["old", "old"]
    assert set(kept.new) == {*kept.old, "added.py"}
    assert list(kept.ignored) == [".env"]
    assert snapshot(folder) == before


def test_a_run_is_read_from_the_revision_whatever_the_working_tree_holds(tmp_path, monkeypatch):
    old, new = ((BASELINES / name).read_bytes() for name in ("old.jsonl", "new.jsonl"))
    commit(tmp_path, {"evals/baseline.jsonl": old, "notes.txt": "no run"})
    write(tmp_path, {"evals/baseline.jsonl": new, "main:evals/baseline.jsonl": new, "12:30.jsonl": new})
    monkeypatch.chdir(tmp_path)
    assert load_run("main:evals/baseline.jsonl") == cf.Run.load(BASELINES / "old.jsonl")
    assert load_run("12:30.jsonl") == load_run("evals/baseline.jsonl") == cf.Run.load(BASELINES / "new.jsonl")
    monkeypatch.chdir(tmp_path / "evals")
    for path in ("baseline.jsonl", "./baseline.jsonl", "evals/baseline.jsonl"):
        assert load_run(f"main:{path}") == cf.Run.load(BASELINES / "old.jsonl")
    with pytest.raises(cf.EvalError, match='Cannot read gone.jsonl in the revision "main"'):
        load_run("main:gone.jsonl")
    with pytest.raises(cf.EvalError, match="^main:notes.txt is not a caseflip run"):
        load_run("main:notes.txt")
