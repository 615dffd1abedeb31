"""`caseflip run`, `compare` and `rescore`, as real processes."""

import json
import os
import pty
import subprocess
import sys
import termios
from contextlib import suppress

import pytest
from command_line import caseflip, write_project

import caseflip as cf
from caseflip._cli import main


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    folder = tmp_path_factory.mktemp("project")
    command = write_project(folder, ["a", "b", "wrong"])
    done = caseflip(folder, *command)
    summary = "run: 2 of 3 passed (66.7%). Saved to run.jsonl"
    fields = 'Fields read: input = "text"; expected = "label".'
    assert (done.returncode, done.stdout.splitlines()) == (0, [summary])
    assert done.stderr == f"{fields}\n" + "chatter\n" * 3, "a pipe gets no progress bar"
    assert caseflip(folder, "run", "agent:worse", *command[2:], "-o", "worse.jsonl").returncode == 0
    return folder


@pytest.fixture
def in_project(project, monkeypatch):
    monkeypatch.chdir(project)
    monkeypatch.setattr(sys, "path", list(sys.path))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flags", "code", "opening"),
    [
        ([], 1, 'FAIL: run → worse\n  1 case newly broken: "b".'),
        (["--allow-broken", "b", "--same-paths", "--max-cost-increase", "calls=0"], 0, "PASS"),
        (["--max-drop", "0.1"], 3, "UNDECIDED"),
        (["--allow-broken", "b", "--protect", "yes"], 1, "FAIL"),
    ],
)
def test_compare_opens_with_the_verdict_and_exits_by_it(flags, code, opening, in_project, capsys):
    assert main(["compare", "run.jsonl", "worse.jsonl", *flags]) == code
    assert capsys.readouterr().out.startswith(opening)


@pytest.mark.slow
def test_the_headline_tells_unmeasured_cases_from_failed_ones(tmp_path):
    command = write_project(tmp_path, ["a", "b"])
    (tmp_path / "checks.py").write_text("def unsure(case, result):\n    return case.id == 'a' or None\n")
    done = caseflip(tmp_path, *command, "--scorers", "checks.py:unsure")
    assert done.returncode == 3 and done.stdout.startswith("run: 1 of 2 passed (50.0%), 1 unmeasured. Saved")


@pytest.mark.slow
def test_json_and_the_written_report_agree(project, tmp_path):
    done = caseflip(project, "compare", "run.jsonl", "worse.jsonl", "--json", "--out", tmp_path)
    assert (done.returncode, json.loads(done.stdout)["newly_broken"]) == (1, ["b"])
    assert (tmp_path / "eval_report.json").read_text(encoding="utf-8") == done.stdout


def test_rescore_uses_other_scorers(in_project, tmp_path):
    assert main(["rescore", "run.jsonl", "set.csv", "-o", str(tmp_path / "new"), "--scorers", "agent.py:lenient"]) == 0
    assert main(["rescore", str(tmp_path / "new"), "set.csv", "-o", str(tmp_path / "new")]) == 2
    assert cf.Run.load(tmp_path / "new").accuracy == 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("run agent.py set.csv -o x", "must be FILE.py:NAME"),
        ("run agnet.py:build set.csv -o x", "no such file"),
        ("run no.such:build set.csv -o x", "ModuleNotFoundError"),
        ("run agent.py:bulid set.csv -o x", 'Did you mean "build"'),
        ("run broken.py:graph set.csv -o x", "broken.py, line 2: KeyError: 'NO_SUCH_KEY'"),
        ("run agent.py:build set.csv -o x --input txt", 'no input key "txt"'),
        ("run agent.py:build set.csv -o set.csv --input text", "not a caseflip run"),
        ("run agent.py:build set.csv -o x --retry-errors", "needs --resume"),
        ("run agent.py:build set.csv -o x --record", "needs --cassette"),
        ("run agent.py:build set.csv -o x --workers 0", "1 or more"),
        ("compare run.jsonl set.csv", "not a caseflip run"),
        ("compare run.jsonl absent.jsonl", "No such file"),
        ("compare run.jsonl run.jsonl --max-cost-increase 10%", "COUNTER=FRACTION"),
    ],
)
def test_a_mistake_exits_2_with_one_message(arguments, message, in_project, project, capsys):
    (project / "broken.py").write_text("import os\nos.environ['NO_SUCH_KEY']\n")
    assert main(arguments.split()) == 2
    out, err = capsys.readouterr()
    (line,) = [line for line in err.splitlines() if not line.startswith("Fields read")]
    assert out == "" and message in line
    assert not list(project.glob("x*"))


@pytest.mark.slow
def test_a_hung_parallel_branch_does_not_hold_up_the_exit(tmp_path):
    done = caseflip(tmp_path, *write_project(tmp_path, ["hang", "b"]), "--timeout", "2")
    assert done.returncode == 0 and 'timeout (1): "hang"' in done.stdout


@pytest.mark.slow
def test_a_terminal_gets_a_progress_bar(tmp_path):
    screen, terminal = pty.openpty()
    termios.tcsetwinsize(terminal, (24, 80))
    subprocess.run([sys.executable, "-m", "caseflip", *write_project(tmp_path, "ab")], cwd=tmp_path, stderr=terminal)
    os.close(terminal)
    shown = b""
    with suppress(OSError), open(screen, "rb", buffering=0) as reader:
        while more := reader.read(4096):
            shown += more
    assert b"100%" in shown and b"2/2" in shown


def test_help_imports_nothing_heavy():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "caseflip", "--help"], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()}
    assert "compare" in done.stdout and "caseflip" in imported
    assert not imported & {"langgraph", "langchain_core", "pandas", "matplotlib", "scipy", "numpy"}
