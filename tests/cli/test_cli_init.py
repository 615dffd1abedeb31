"""`caseflip init`, from the checkout and from an installed copy."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from caseflip._cli import main

CHECKOUT = Path(__file__).parents[2]
NOTEBOOK = "notebooks/01_same_score.ipynb"
LEFTOVERS = [
    "examples/demo/__pycache__/graph.cpython-311.pyc",
    "examples/demo/runs/v1.jsonl",
    "examples/demo/v1.jsonl.partial",
    "notebooks/.ipynb_checkpoints/01_same_score-checkpoint.ipynb",
    "notebooks/01_same_score.nbconvert.ipynb",
    "notebooks/01_same_score.html",
]


def contents(folder):
    return {path.relative_to(folder).as_posix(): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_the_notebooks_arrive_unrun(tmp_path):
    assert main(["init", str(tmp_path / "new/project")]) == 0
    copied, original = (json.loads((root / NOTEBOOK).read_bytes()) for root in (tmp_path / "new/project", CHECKOUT))
    assert [cell["source"] for cell in copied["cells"]] == [cell["source"] for cell in original["cells"]]
    assert not any(cell.get("outputs") or cell.get("execution_count") for cell in copied["cells"])


def test_it_overwrites_nothing(tmp_path, capsys):
    main(["init", str(tmp_path)])
    (tmp_path / NOTEBOOK).write_text("mine")
    before = contents(tmp_path)
    assert main(["init", str(tmp_path)]) == 0
    assert contents(tmp_path) == before
    assert f"kept your {tmp_path / NOTEBOOK}" in capsys.readouterr().err


def test_a_file_in_the_folders_place(tmp_path, capsys):
    (tmp_path / "notebooks").write_text("mine")
    assert main(["init", str(tmp_path)]) == 2
    assert "notebooks is not a folder" in capsys.readouterr().err
    assert contents(tmp_path) == {"notebooks": b"mine"}


@pytest.fixture
def source(tmp_path):
    """A copy of the project that has been worked in."""
    source = tmp_path / "source"
    for name in ("caseflip", "notebooks", "examples"):
        if (CHECKOUT / name).exists():
            shutil.copytree(CHECKOUT / name, source / name)
    for name in ("evalkit.py", "pyproject.toml", "README.md", "LICENSE"):
        shutil.copy(CHECKOUT / name, source)
    for name in [*LEFTOVERS, "examples/demo/graph.py", "examples/demo/data/cases.csv"]:
        (source / name).parent.mkdir(parents=True, exist_ok=True)
        (source / name).write_text("0")
    return source


def run(*command, **options):
    done = subprocess.run(command, capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


def as_wheel(source):
    # By way of the source archive, which must therefore be complete too.
    run(sys.executable, "-m", "build", "--no-isolation", source)
    return next((source / "dist").glob("*.whl"))


def as_git_url(source):
    git = ["git", "-C", source, "-c", "user.name=test", "-c", "user.email=test@example.com"]
    for command in (["init"], ["add", "."], ["commit", "--no-gpg-sign", "-m", "test"]):
        run(*git, *command)
    return f"git+{source.as_uri()}"


@pytest.mark.slow
@pytest.mark.parametrize("package", [as_wheel, as_git_url])
def test_an_installed_copy_starts_a_project_that_runs(tmp_path, source, package, run_notebook):
    site, project = tmp_path / "site", tmp_path / "project"
    offline = ["--no-index", "--no-deps", "--no-build-isolation", "--no-cache-dir"]
    run(sys.executable, "-m", "pip", "install", *offline, "--target", site, package(source))
    outside = {"cwd": tmp_path, "env": os.environ | {"PYTHONPATH": str(site)}}
    homes = run(sys.executable, "-c", "import evalkit, caseflip; print(evalkit, caseflip)", **outside)
    assert homes.count(str(site)) == 2
    run(site / "bin/caseflip", "init", project, **outside)
    run(sys.executable, "-m", "caseflip", "init", tmp_path / "from_source", cwd=source)
    copied = contents(project)
    assert copied == contents(tmp_path / "from_source")
    assert {NOTEBOOK, "evalkit.py", "examples/demo/graph.py", "examples/demo/data/cases.csv"} <= copied.keys()
    assert copied.keys().isdisjoint(LEFTOVERS)
    if package is as_wheel:  # Both hold the same files, and a kernel is slow to start.
        run_notebook(NOTEBOOK, project, env={"PYTHONPATH": site})
        assert "Keep v1" in (project / "reports/eval_report.html").read_text("utf-8")


def test_it_points_to_the_idea_and_to_the_template(tmp_path, capsys):
    main(["init", str(tmp_path)])
    said = capsys.readouterr().out
    assert "notebooks/01_same_score.ipynb" in said and "your own, open notebooks/02_your_graph.ipynb" in said
