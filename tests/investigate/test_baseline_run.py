"""A stored run in place of the old version's first pass."""

import json
from collections import Counter
from dataclasses import replace

import pytest
from command_line import caseflip
from repositories import commit, git, write

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._investigate.baseline import Baseline
from caseflip._model.case import stored_case
from caseflip._run.header import checkout_state

AGENT = """
import os
from typing import TypedDict
from langgraph.graph import StateGraph

VERSION = "old"

class State(TypedDict):
    text: str
    label: str

def reply(state):
    with open(os.environ["CALLS"], "a") as log:
        log.write(f"{VERSION} {state['text']}\\n")
    return {"label": "no" if (VERSION, state["text"]) == ("new", "b") else "yes"}

graph = StateGraph(State).add_node(reply).set_entry_point("reply").compile()
"""
TARGET = ["agent.py:graph", "cases.csv", "--input", "text", "--answer", "label"]
RECORD = {"against": "main", "commit": "a" * 40}


def rows(*texts):
    return "id,text,label\n" + "".join(f"{text},{text},yes\n" for text in texts)


@pytest.mark.slow
def test_the_old_version_runs_only_for_reruns_and_for_what_the_baseline_lacks(tmp_path, monkeypatch):
    project, calls, out = tmp_path / "project", tmp_path / "calls", tmp_path / "out"
    monkeypatch.setenv("CALLS", str(calls))
    commit(project, {"agent.py": AGENT, "cases.csv": rows("a", "b")})
    assert caseflip(project, "run", *TARGET, "-o", tmp_path / "run.jsonl").returncode == 0
    write(project, {"agent.py": AGENT.replace('= "old"', '= "new"'), "cases.csv": rows("a", "b", "c")})

    def investigate(baseline):
        calls.write_text("")
        more = ["--against", "main", "--no-bisect", "--out", out, "--baseline", baseline]
        done = caseflip(project, "investigate", *TARGET, *more)
        assert done.returncode == 1, done.stderr
        return Counter(calls.read_text().splitlines()), json.loads((out / "eval_report.json").read_text())

    made, report = investigate(tmp_path / "run.jsonl")
    assert made == {"new a": 1, "new b": 4, "new c": 1, "old b": 3, "old c": 1}
    assert report["newly_broken"] == ["b"]
    assert report["investigation"]["spend"]["first_pass"]["runs"] == 4
    assert "took 2 results from" in (out / "eval_report.md").read_text()

    made, report = investigate(out / "old.jsonl")
    assert made == {"new a": 1, "new b": 4, "new c": 1, "old b": 3}
    assert report["newly_broken"] == ["b"]

    refused = caseflip(project, "investigate", *TARGET, "--against", "main", "--baseline", out / "new.jsonl")
    assert refused.returncode == 2 and "cannot serve" in refused.stderr


def echo():
    from typing import TypedDict

    from langgraph.graph import StateGraph

    class State(TypedDict):
        text: str

    graph = StateGraph(State).add_node("echo", lambda state: state).set_entry_point("echo").compile()
    return cf.Target(graph, input="text", answer="text")


@pytest.fixture(scope="module")
def run():
    return cf.evaluate(echo(), [cf.Case(text, text, text) for text in "abcd"], repeats=2)


def baseline_with(run, **header):
    clean = {"commit": RECORD["commit"], "uncommitted": []}
    return Baseline.of(cf.Run(replace(inner(run).header, **clean | header), run.results))


@pytest.mark.parametrize(
    "header, why",
    [
        ({"commit": "b" * 40}, "made at the commit bbbbbbbbbbbb, and the old version is .main. at aaaaaaaaaaaa"),
        ({"commit": None}, "outside a git repository"),
        ({"uncommitted": ["README.md", "prompt.txt"]}, 'uncommitted edits to "prompt.txt"\\.'),
        ({"name": "working tree", "investigation": RECORD}, "new version"),
        ({"name": "main", "investigation": RECORD | {"prepare": "make"}}, "another --prepare"),
    ],
)
def test_a_run_of_other_code_is_refused(run, header, why):
    with pytest.raises(cf.EvalError, match=why):
        baseline_with(run, **header).check_revision(RECORD, "README.md".__eq__)


def test_a_run_of_another_target_is_refused(run):
    header = inner(run).header
    Baseline.of(run).check_alike(header)
    with pytest.raises(cf.EvalError, match="another answer key"):
        Baseline.of(run).check_alike(replace(header, target={**header.target, "answer": "other"}))
    with pytest.raises(cf.EvalError, match="only this investigation replays"):
        Baseline.of(run).check_alike(replace(header, replayed=True))


def test_an_answer_outlives_a_new_expectation_or_scorer_and_not_a_new_input(run):
    header = inner(run).header
    today = [cf.Case("a", "a", "a"), cf.Case("b", "b", "other"), cf.Case("c", "other", "c"), cf.Case("e", "e", "e")]
    cases = {case.id: stored_case(case) for case in today}

    def taken(header):
        return [(result.id, is_scored) for result, is_scored in Baseline.of(run).first_pass(cases, header)]

    assert taken(header) == [("a", True), ("b", False)]
    assert taken(replace(header, scorers={**header.scorers, "more": {}})) == [("a", False), ("b", False)]


def test_two_graphs_take_no_baseline(run):
    with pytest.raises(cf.EvalError, match="baseline needs a git revision"):
        cf.investigate(echo(), [cf.Case("a", "a", "a")], against=echo(), baseline=run)


def test_a_run_knows_which_tracked_files_were_edited(tmp_path):
    assert checkout_state(tmp_path) == {"commit": None}
    git(tmp_path, "init", "-q", "-b", "main")
    assert checkout_state(tmp_path) == {"commit": None}
    head = commit(tmp_path, {"a b/주문.txt": "1", "src/kept": "1", "old": "1"})
    assert checkout_state(tmp_path) == {"commit": head, "uncommitted": []}
    write(tmp_path, {"a b/주문.txt": "2", "untracked": "1"})
    git(tmp_path, "mv", "old", "new")
    assert checkout_state(tmp_path / "src") == {"commit": head, "uncommitted": ["a b/주문.txt", "new", "old"]}
