"""The edit behind a failed cost limit, and the patch that takes edits back."""

import json

import pytest
from command_line import caseflip
from repositories import commit, git, write

from caseflip._investigate.bisect.undo_patch import undo_patch
from caseflip._investigate.edits import ChangedFile

AGENT = """from typing import TypedDict
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import StateGraph
VOTES = 1
model = FakeListChatModel(responses=["yes"])
class State(TypedDict):
    text: str
    label: str
def reply(state):
    votes = [model.invoke(state["text"]).content for _ in range(VOTES)]
    return {"label": votes[0]}
graph = StateGraph(State).add_node(reply).set_entry_point("reply").compile()
"""


@pytest.mark.slow
def test_a_rise_and_a_break_each_get_their_edit_and_the_patch_undoes_both(tmp_path):
    project, out = tmp_path / "project", tmp_path / "out"
    commit(project, {"app/agent.py": AGENT, "app/cases.csv": "id,text,label\na,a,yes\nb,b,yes\n"})
    harmless = AGENT + "# The end.\n"
    changed = harmless.replace("VOTES = 1", "VOTES = 9").replace("votes[0]", 'votes[0] * (state["text"] != "b")')
    write(project, {"app/agent.py": changed})
    command = ["investigate", "agent.py:graph", "cases.csv", "--input", "text", "--answer", "label", "--out", out]
    command += ["--against", "main", "--max-cost-increase", "model_calls=0.1"]

    done = caseflip(project / "app", *command)
    culprits = json.loads((out / "eval_report.json").read_text())["culprits"]
    assert [(one["lines"], one.get("counter")) for one in culprits] == [([11, 11], None), ([4, 4], "model_calls")]
    assert done.returncode == 1 and "model_calls rose. Undoing this edit" in done.stdout

    git(project, "apply", out / "undo.patch")
    assert (project / "app/agent.py").read_text() == harmless
    assert caseflip(project / "app", *command).returncode == 0
    assert not (out / "undo.patch").exists()


OLD = {
    "crlf.txt": b"a\r\nb\r\n",
    "no end": b"a\nb",
    "사진.bin": b"\0old",
    "gone/file": b"x\n",
    "was.txt": b"a\n",
    "run": b"",
}
NEW = {
    "crlf.txt": b"a\r\nc\r\n",
    "no end": b"a\nc",
    "사진.bin": b"\0new",
    "added": b"y\n",
    "is.txt": b"b\n",
    "run": b"",
}


def changed_files(tmp_path, old, new, renamed=None):
    commit(tmp_path / "new", new)
    write(tmp_path / "old", old)
    renamed = renamed or {}
    names = sorted({*old, *new} - {*renamed.values()})
    sides = [(tmp_path / "old" / renamed.get(name, name), tmp_path / "new" / name) for name in names]
    return [
        ChangedFile(name, *(path if path.exists() else None for path in paths), renamed.get(name))
        for name, paths in zip(names, sides, strict=True)
    ]


def applied(tmp_path, files):
    patch = undo_patch(files, {edit for file in files for edit in file.edits})
    (tmp_path / "undo.patch").write_bytes(patch)
    git(folder := tmp_path / "new", "apply", tmp_path / "undo.patch")
    paths = [path for path in folder.rglob("*") if path.is_file() and ".git" not in path.parts]
    return patch, {path.relative_to(folder).as_posix(): path.read_bytes() for path in paths}


def test_git_applies_the_patch_for_every_kind_of_edit(tmp_path):
    write(tmp_path / "old", {"run": b""})
    (tmp_path / "old/run").chmod(0o755)
    assert applied(tmp_path, changed_files(tmp_path, OLD, NEW, {"is.txt": "was.txt"}))[1] == OLD
    assert (tmp_path / "new/run").stat().st_mode & 0o100


def test_the_patch_holds_no_secret_and_says_what_it_lacks(tmp_path):
    files = changed_files(tmp_path, {".env": "KEY=before\n", "a": "1\n"}, {".env": "KEY=after\n", "a": "2\n"})
    patch, now = applied(tmp_path, files)
    assert now == {".env": b"KEY=after\n", "a": b"1\n"}
    assert b"KEY" not in patch and b"file of secrets is left out" in patch
