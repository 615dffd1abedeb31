"""The user's files stay as they were, and nothing of an investigation outlasts it."""

import os
import random
import resource
import signal
import stat
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from command_line import caseflip, wait_for
from pull_requests import Project, agent, culprits
from repositories import git, write

import caseflip as cf
from caseflip._investigate.git import Repository
from caseflip._investigate.versions.snapshot import Snapshot
from caseflip._investigate.versions.tree import Link, Text, Tree, remove
from caseflip._investigate.versions.workspace import Workspace

COMMAND = ["investigate", "agent.py:target", "cases.csv", "--against", "main"]
SET = {"cases.csv": "id,input,expected\ndays,days,30\n"}


def state(folder, prefix=""):
    """Each name below it, with its kind and content. No link is followed."""
    found = {}
    for item in os.scandir(folder):
        name, mode = prefix + item.name, item.stat(follow_symlinks=False).st_mode
        if stat.S_ISDIR(mode):
            found |= state(item.path, f"{name}/")
        elif stat.S_ISLNK(mode):
            found[name] = Link(os.readlink(item.path))
        else:
            found[name] = Text(Path(item.path).read_bytes(), bool(mode & 0o100))
    return found


def scramble(chance, root, steps):
    """Files, folders and links take each other's places. Links lead inside, outside and to what git ignores."""
    targets = ["a", "b/a", "../a", "missing", "data", "../outside", root / "data", root / "a", root.parent / "outside"]
    for _ in range(steps):
        parts = chance.choices("abc", k=chance.randint(1, 3))
        for depth in range(1, len(parts)):
            if (folder := root.joinpath(*parts[:depth])).is_symlink() or not folder.is_dir():
                remove(folder)
                folder.mkdir()
        remove(path := root.joinpath(*parts))
        kind = chance.choice(["file", "file", "program", "link", "link", "nothing"])
        if kind == "link":
            path.symlink_to(chance.choice(targets))
        elif kind != "nothing":
            path.write_text("".join(chance.choices(["one\n", "two\n", "three\n", "\0"], [5, 5, 5, 1], k=4)))
            path.chmod(0o755 if kind == "program" else 0o644)


def shape(files):
    """A link may be rewritten to lead where it did."""
    own = {name: entry for name, entry in files.items() if name[0] in "abc"}
    return {name: Link if isinstance(entry, Link) else entry for name, entry in own.items()}


@pytest.mark.parametrize("seed", range(int(os.environ.get("TREES", 20))))
def test_any_version_of_a_random_tree_can_be_built_and_the_original_stays(tmp_path, monkeypatch, seed):
    monkeypatch.setattr("caseflip._investigate.versions.surroundings._MOST_COPIED_FILES", 2)
    chance, root = random.Random(seed), tmp_path / "user/project"
    write(root.parent, {f"{top}/{name}": name for top in ("outside", "project/data") for name in ("a", "b/a", "c/c/c")})
    scramble(chance, root, 10)
    Project(root).main()
    old = shape(state(root))
    scramble(chance, root, 6)
    if seed % 2:
        git(root, "add", "-A")
    new, before = shape(state(root)), state(root.parent)

    repository = Repository(root)
    kept = Snapshot(repository, repository.commit("main"), tmp_path / "scratch/kept", (), ())
    workspace = Workspace(root, kept, tmp_path / "scratch", (), None, None)
    workspace.build()
    copy = workspace.copies["old"].root
    assert (shape(state(copy)), shape(state(workspace.copies["new"].root))) == (old, new)
    files = workspace.changed_files()
    edits = [edit for file in files for hunk in file.hunks for edit in hunk]
    for _ in range(6):
        workspace.show(files, set(chance.sample(edits, chance.randint(0, len(edits)))))
    for undone, version in ((set(edits), old), (set(), new)):
        workspace.show(files, undone)
        assert shape(state(copy)) == version
    remove(tmp_path / "scratch")
    assert state(root.parent) == before


@pytest.mark.parametrize("name", ["../a", "/a", "a/../../b", ""])
def test_no_name_leads_out_of_a_copy(tmp_path, name):
    write(tmp_path, {"a": "kept"})
    tree = Tree(tmp_path / "copy")
    for change in (lambda: tree.put(name, Text(b"", False)), lambda: tree.remove(name)):
        with pytest.raises(cf.EvalError, match="no path inside"):
            change()
    assert state(tmp_path) == {"a": Text(b"kept", False)}


STUCK = """
def stuck():
    programs = [subprocess.Popen(["sleep", "300"], start_new_session=alone) for alone in (False, True)]
    Path(os.environ["IDS"]).write_text(" ".join(str(id) for id in [os.getpid(), *(one.pid for one in programs)]))
    __import__("re").match("(a+)+$", "a" * 80 + "b")
"""


@pytest.mark.slow
def test_after_a_signal_no_process_and_no_copy_stays(tmp_path):
    project = Project(tmp_path / "project")
    project.main({"agent.py": agent("stuck()", STUCK), ".env": "KEY=made-up\n", **SET})
    (temporary := tmp_path / "tmp").mkdir()
    start = "import signal; signal.signal(2, signal.default_int_handler); signal.signal(1, signal.SIG_DFL); "
    start += "from caseflip._cli import console; console()"
    commands, started = [], []
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        environment = os.environ | {"TMPDIR": str(temporary), "IDS": str(ids := tmp_path / number.name)}
        options = {"cwd": project.root, "env": environment, "start_new_session": True}
        commands.append(command := subprocess.Popen([sys.executable, "-c", start, *COMMAND], **options))
        wait_for(lambda ids=ids: ids.exists() and ids.read_text())
        started += psutil.Process(command.pid).children(recursive=True)
        assert {int(id) for id in ids.read_text().split()} <= {one.pid for one in started}
        assert list(temporary.rglob(".env"))
        os.killpg(command.pid, number)
    assert all(command.wait(60) for command in commands)
    wait_for(lambda: not any(map(is_alive, started)) and not os.listdir(temporary))


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


@pytest.mark.slow
@pytest.mark.parametrize("large_in", ["old", "new"])
def test_a_full_disk_is_the_users_to_mend(tmp_path, large_in):
    project = Project(tmp_path)
    project.main({"large": "x" * 200_000, **SET})
    project.edit({"large": None} if large_in == "old" else {})
    done = caseflip(tmp_path, *COMMAND, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000,) * 2))
    assert done.returncode == 2 and "large" in done.stderr and "Traceback" not in done.stderr


@pytest.mark.slow
def test_a_file_of_secrets_that_is_the_edit_has_its_values_hidden(project, tmp_path):
    project.main(
        {"agent.py": agent("'14' if 'after' in (HERE / 'prod.env').read_text() else '30'"), "prod.env": "A=before-1\n"}
    )
    project.edit({"prod.env": "A=after-2\n"})
    assert culprits(project.investigate(out=tmp_path / "out")) == [("prod.env", 1, "-A=<secret>\n+A=<secret>\n")]
    written = "".join(path.read_text() for path in (tmp_path / "out").iterdir())
    assert "before-1" not in written and "after-2" not in written
