"""Pull requests of the usual kinds pass with no flag, beside a lock file, a .env and an index that git ignores."""

import json

import pytest
from pull_requests import IGNORED, agent, lock

import caseflip as cf

pytestmark = pytest.mark.slow

AGENT = agent("lookup(state['text'])", "from desk.search import lookup")
SEARCH = """from pathlib import Path

ROOT = Path(__file__).parents[1]
KEY = (ROOT / ".env").read_text()
PROMPT = (ROOT / "prompts/system.txt").read_text()


def lookup(question):
    found = (ROOT / 'data/index').read_text()
    return found.split()[-1]
"""
SET = [{"id": "hello", "input": "hello", "expected": "hi"}, {"id": "days", "input": "days", "expected": "30"}]
PROJECT = (
    '[project]\nname = "desk"\nversion = "1"\ndependencies = ["langgraph>=1"]\n[dependency-groups]\ndev = ["ruff==1"]\n'
)
LOCKED = {"desk": "1", "langgraph": "1.0.0", "ruff": "1"}
MAIN = {
    "agent.py": AGENT,
    "desk/__init__.py": "",
    "desk/search.py": SEARCH,
    "prompts/system.txt": "Be kind.\n",
    "scripts/report.py": "print( 'done' )\n",
    "docs/guide.md": "Ask away.\n",
    "evals/cases.json": json.dumps(SET),
    "tests/test_search.py": "def test_lookup(): ...\n",
    "README.md": "# Desk\n",
    "pyproject.toml": PROJECT,
    "uv.lock": lock(**LOCKED),
    "requirements-dev.txt": "mypy==1\n",
    ".env": "KEY=made-up\n",
    "data/index": "30\n",
}
HARMLESS = {
    "readme": {"README.md": "# Desk\n\nIt answers.\n"},
    "changelog and licence": {"CHANGELOG.md": "First.\n", "LICENSE": "MIT\n"},
    "contributing": {"CONTRIBUTING.md": "Run the tests.\n", ".github/ISSUE_TEMPLATE/bug.md": "What broke?\n"},
    "a new test": {"tests/test_more.py": "def test_more(): ...\n", "tests/data/sample.txt": "Sample.\n"},
    "a test moved": {"tests/test_search.py": None, "tests/unit/test_search.py": MAIN["tests/test_search.py"]},
    "ci": {".github/workflows/tests.yml": "on: push\n", "Dockerfile": "FROM python\n"},
    "tool settings": {
        ".pre-commit-config.yaml": "repos: []\n",
        "pyproject.toml": PROJECT + "[tool.ruff]\nfix = true\n",
    },
    "ignore rules": {".gitignore": IGNORED + "dist/\n", ".env.example": "KEY=\n"},
    "a comment": {"agent.py": "# The front desk.\n" + AGENT},
    "a docstring": {"desk/search.py": '"""Searching."""\n' + SEARCH},
    "formatting": {"desk/search.py": SEARCH.replace("'", '"'), "scripts/report.py": 'print("done")\n'},
    "line ends": {"desk/search.py": SEARCH.replace("\n", "\r\n")},
    "a function renamed": {
        "agent.py": AGENT.replace("lookup", "find"),
        "desk/search.py": SEARCH.replace("lookup", "find"),
    },
    "a node renamed": {"agent.py": AGENT.replace("reply", "answer")},
    "a module renamed": {
        "agent.py": AGENT.replace(".search", ".finding"),
        "desk/search.py": None,
        "desk/finding.py": SEARCH,
    },
    "a prompt renamed": {
        "desk/search.py": SEARCH.replace("system.txt", "desk.txt"),
        "prompts/system.txt": None,
        "prompts/desk.txt": "Be kind.\n",
    },
    "a formatter bumped": {"pyproject.toml": PROJECT.replace("==1", "==2"), "uv.lock": lock(**LOCKED | {"ruff": "2"})},
    "a checker bumped": {"requirements-dev.txt": "mypy==2\n"},
    "a release": {"pyproject.toml": PROJECT.replace('= "1"', '= "2"'), "uv.lock": lock(**LOCKED | {"desk": "2"})},
    "a new case": {"evals/cases.json": json.dumps([*SET, {"id": "again", "input": "again", "expected": "30"}])},
}


@pytest.mark.parametrize("kind", HARMLESS)
def test_a_harmless_pull_request_passes(project, kind):
    project.main(MAIN)
    project.edit(HARMLESS[kind])
    found = project.investigate(cases=cf.EvalSet.load("evals/cases.json"))
    assert (found.verdict().status, found.old.accuracy, found.new.accuracy) == ("pass", 1, 1), found.verdict()


def test_another_document_beside_an_index_passes_once_that_is_rebuilt(project):
    project.main(MAIN)
    project.edit({"docs/guide.md": "Ask us.\n"})
    assert project.investigate().verdict().status == "undecided"
    assert project.investigate(prepare="mkdir -p data && cp policy.txt data/index").verdict().status == "pass"
