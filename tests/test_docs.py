"""The manual's examples run, its links lead somewhere, and its commands and flags exist."""

import os
import re
import shlex
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import reference
from repositories import GIT_ALONE

from caseflip._cli import _parser, main

ROOT = Path(__file__).parents[1]
PAGES = [*sorted(ROOT.glob("*.md")), *sorted(ROOT.glob("docs/*.md")), *sorted(ROOT.glob("examples/*/README.md"))]
WHAT_THE_READER_BRINGS = """
import csv, evalkit
graph_v1, graph_v2 = evalkit.build_graph("v1"), evalkit.build_graph("v2")
with open("cases.csv", "w", encoding="utf-8", newline="") as file:
    csv.writer(file).writerows([("text", "label"), *evalkit.GOLDEN])
"""


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


def each(pages):
    return pytest.mark.parametrize("page", pages, ids=lambda page: page.relative_to(ROOT).as_posix())


@pytest.mark.slow
@each([page for page in PAGES if blocks(page, "python")])
def test_python_examples_run(page, tmp_path, jupyter_env):
    assert main(["init", str(tmp_path)]) == 0
    given = [WHAT_THE_READER_BRINGS] if page == ROOT / "README.md" else []
    (tmp_path / "example.py").write_text("\n".join(given + blocks(page, "python")), encoding="utf-8")
    done = subprocess.run([sys.executable, "example.py"], cwd=tmp_path, env=jupyter_env, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert_shown(page, "python", done.stdout)


def assert_shown(page, language, printed):
    """The output below each example was printed, in that order. A line with only … stands for any lines."""
    text = page.read_text(encoding="utf-8")
    printed, body = re.sub(r" +\n", "\n", printed), r"(?:(?!```).*\n)*"
    for output in re.findall(rf"^```{language}\n{body}```\n\n```text\n({body})", text, re.MULTILINE):
        for piece in output.split("…\n"):
            assert piece in printed
            printed = printed[printed.index(piece) + len(piece) :]


@pytest.mark.slow
def test_the_tutorial_runs_and_prints_what_it_and_the_readme_show(tmp_path):
    tutorial = ROOT / "docs/tutorial.md"
    script = "".join(block for block in blocks(tutorial, "sh") if not block.startswith("pip install"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = os.environ | GIT_ALONE | {"PATH": path, "COLUMNS": "100", "PYTHONUTF8": "1"}
    done = subprocess.run(["sh", "-c", script], cwd=tmp_path, env=environment, capture_output=True, encoding="utf-8")
    assert done.returncode == 0, done.stderr
    for page in (tutorial, ROOT / "README.md"):
        assert_shown(page, "sh", done.stdout)


@pytest.mark.skipif(not shutil.which("actionlint"), reason="there is no actionlint on PATH")
def test_the_ci_recipe_passes_actionlint():
    (workflow,) = blocks(ROOT / "docs/ci.md", "yaml")
    done = subprocess.run(["actionlint", "-"], input=workflow, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout


def commands(page):
    lines = "".join(blocks(page, "sh")).replace("\\\n", " ").splitlines()
    return [shlex.split(line, comments=True)[1:] for line in lines if line.startswith("caseflip ")]


@each([page for page in PAGES if commands(page)])
def test_commands_parse(page):
    for arguments in commands(page):
        assert _parser().parse_args(arguments).main


@each(PAGES)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text(encoding="utf-8")):
        path = page.parent / target if target else page
        assert path.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", path.read_text(encoding="utf-8"), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings]


def test_the_reference_is_that_of_the_code():
    assert reference.PAGE.read_text(encoding="utf-8") == reference.page(), "Run `make reference`."
