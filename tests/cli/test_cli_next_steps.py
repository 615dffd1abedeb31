"""What `compare` and `show` tell the reader must hold for the runs at hand."""

import pytest
from repositories import GIT_ALONE, commit

from caseflip._cli import main

AGENT = """
from typing import TypedDict
from langgraph.graph import StateGraph

class State(TypedDict):
    text: str
    label: str

def build(label):
    return StateGraph(State).add_node("say", lambda state: {"label": label()}).set_entry_point("say").compile()

graph = build(lambda: open("label.txt").read())
other = build(lambda: "no")
crashes = build(lambda: 1 / 0)
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, value in GIT_ALONE.items():
        monkeypatch.setenv(name, value)
    (tmp_path / "agent.py").write_text(AGENT)
    (tmp_path / "label.txt").write_text("yes")
    (tmp_path / "cases.csv").write_text("id,text,label\na,hello,yes\n")
    flags = ["cases.csv", "--input", "text", "--answer", "label", "-o"]
    return lambda graph, out: main(["run", f"agent.py:{graph}", *flags, out])


@pytest.mark.parametrize(
    ("in_git", "new", "is_offered"), [(True, "graph", True), (True, "other", False), (False, "graph", False)]
)
def test_investigate_is_offered_only_for_one_graph_in_git(run, tmp_path, capsys, in_git, new, is_offered):
    if in_git:
        commit(tmp_path, {})
    run("graph", "old.jsonl")
    (tmp_path / "label.txt").write_text("no")
    run(new, "new.jsonl")
    assert main(["compare", "old.jsonl", "new.jsonl"]) == 1
    assert ("caseflip investigate agent.py:" in capsys.readouterr().out) == is_offered


def test_a_crash_is_shown_with_no_verdict_of_a_scorer(run, capsys):
    run("crashes", "run.jsonl")
    capsys.readouterr()
    assert main(["show", "run.jsonl", "--case", "a"]) == 0
    shown = capsys.readouterr().out
    assert "ZeroDivisionError" in shown and "Scorer" not in shown
