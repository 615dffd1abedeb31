"""The README's commands give the README's table."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

import caseflip as cf
from caseflip._cli import main
from caseflip._usercode.fresh import OwnImports

pytestmark = [pytest.mark.both_versions, pytest.mark.slow]

FOLDER = Path(__file__).parents[2] / "examples" / "order_chat"


def test_the_readme_reports_what_comes_out(tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(FOLDER, tmp_path / "order_chat", ignore=shutil.ignore_patterns("runs")))
    readme = (FOLDER / "README.md").read_text(encoding="utf-8")
    commands = re.findall(r"^caseflip (.*)", readme.replace("\\\n", ""), re.MULTILINE)
    with OwnImports().entered():
        assert [main(shlex.split(command)) for command in commands] == [0, 0, 1, 0]
    old, new = cf.Run.load("runs/v1.jsonl"), cf.Run.load("runs/v2.jsonl")
    flips = {
        (before.id, after.turns[1].input, before.answer, after.answer, "Fixed" if after.passed else "Broken")
        for before, after in zip(old.results, new.results, strict=True)
        if before.passed != after.passed
    }
    assert flips == set(re.findall(r"^\| `(.*)` \| (.*) \| (.*) \| (.*) \| (.*) \|$", readme, re.MULTILINE))
    assert len(flips) == 3
