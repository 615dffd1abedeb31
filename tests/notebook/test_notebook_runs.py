"""`notebook.two_runs`, on files laid out as in a user's project."""

import importlib
import json
import os
import sys

import pytest
import shown_runs

import caseflip as cf
from caseflip import notebook

pytestmark = pytest.mark.slow

AGENT = """
import os
from typing import TypedDict
from langgraph.graph import START, StateGraph
from desk_rules import words

class State(TypedDict, total=False):
    text: str
    label: str

def reply(state):
    with open("calls", "a") as file:
        file.write("x")
    if os.path.exists("stop") and os.path.getsize("calls") == int(open("stop").read()):
        raise KeyboardInterrupt
    return {"label": words.REPLY}

def build():
    return StateGraph(State).add_node(reply).add_edge(START, "reply").compile()
"""


@pytest.fixture
def project(tmp_path, monkeypatch):
    for version, reply in (("before", "yes"), ("after", "nay")):
        (tmp_path / version / "desk_rules").mkdir(parents=True)
        (tmp_path / version / "desk_agent.py").write_text(AGENT)
        (tmp_path / version / "desk_rules/words.py").write_text(f'REPLY = "{reply}"')
    (tmp_path / "cases.csv").write_text("text,label\nhello,yes\n")
    monkeypatch.chdir(tmp_path)
    for name in ("OLD", "NEW", "SET", "INPUT", "ANSWER", "SCORERS"):
        monkeypatch.delenv(f"CASEFLIP_{name}", raising=False)
    return tmp_path


def two_runs(old="before/desk_agent.py:build", new="after/desk_agent.py:build", cases="cases.csv", **more):
    return notebook.two_runs(old, new, cases, input="text", answer="label", folder="out", **more)


def answers(runs):
    return [run.results[0].answer for run in runs]


def test_each_version_gets_its_own_modules_and_leaves_none_behind(project):
    path, modules = list(sys.path), set(sys.modules)
    old, new = two_runs(repeats=2)
    assert answers([old, new]) == ["yes", "nay"] and (old.name, new.name) == ("old", "new")
    assert cf.Run.load("out/runs/new.jsonl") == new and len(new.results) == 2
    assert sys.path == path and not [name for name in sys.modules.keys() - modules if name.startswith("desk_")]


@pytest.mark.parametrize("reference", ["after/desk_agent.py:build", "desk_agent:build"])
def test_an_edit_counts_even_where_the_notebook_imported_the_file(project, monkeypatch, reference):
    monkeypatch.syspath_prepend(project / "after")
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    imported = importlib.import_module("desk_agent")
    try:
        assert answers(two_runs(new=reference))[1] == "nay"
        (project / "after/desk_rules/words.py").write_text('REPLY = "yea"')
        assert answers(two_runs(new=reference))[1] == "yea"
        (project / "after/desk_agent.py").write_text(AGENT.replace("words.REPLY", "words.REPLY * 2"))
        assert answers(two_runs(new=reference))[1] == "yeayea"
        assert sys.modules["desk_agent"] is imported
    finally:
        for name in ("desk_agent", "desk_rules", "desk_rules.words"):
            del sys.modules[name]


def test_saved_runs_cost_nothing_and_are_called_saved(project, capsys):
    fresh = two_runs()
    capsys.readouterr()
    assert two_runs("out/runs/old.jsonl", project / "out/runs/new.jsonl", None) == fresh
    assert (project / "calls").read_text() == "xx"
    assert capsys.readouterr().out.count("It shows the graph as it was then.") == 2


def test_the_last_new_run_as_the_baseline_is_not_written_over(project):
    baseline = two_runs()[1]
    assert answers(two_runs("out/runs/new.jsonl", "before/desk_agent.py:build")) == ["nay", "yes"]
    assert cf.Run.load("out/runs/new.jsonl") == baseline
    assert sorted(path.name for path in project.glob("out/runs/*.jsonl")) == ["new-2.jsonl", "new.jsonl", "old.jsonl"]


def test_objects_work_as_well_as_references(project):
    old, new = two_runs(shown_runs.echo(), cases=[cf.Case("a", "yes", "yes")])
    assert cf.compare(old, new).newly_broken == ["a"]


@pytest.mark.parametrize(
    ("slip", "message"),
    [
        ({"new": "after/desk_agent.py:biuld"}, 'NEW: .*Did you mean "build"'),
        ({"new": "after/desk_agent.py"}, "must be FILE.py:NAME"),
        ({"new": "agent.py:build"}, "no such file.\nA relative path starts from"),
        ({"new": "gone.jsonl"}, "Cannot read the run"),
        ({"new": None}, "NEW is not set"),
        ({"cases": None}, "needs cases"),
        ({"scorers": "scorers.py:mine"}, "SCORERS: Cannot import"),
    ],
)
def test_a_slip_is_named_before_anything_runs(project, slip, message):
    with pytest.raises(cf.EvalError, match=message):
        two_runs(**slip)
    assert not (project / "calls").exists()


def test_a_failed_run_leaves_no_earlier_report(project):
    cf.compare(*two_runs()).write("out")
    with pytest.raises(cf.EvalError):
        two_runs(new="gone.py:build")
    assert os.listdir("out") == ["runs"]


def test_a_set_called_cases_csv_is_never_lost(project):
    (project / "out").mkdir()
    (project / "out/cases.csv").write_text("text,label\nhello,yes\n")
    two_runs()
    with pytest.raises(cf.EvalError, match="would be written over"):
        two_runs(cases="out/cases.csv")
    assert (project / "out/cases.csv").read_text() == "text,label\nhello,yes\n"


def test_advice_names_the_parameters(project):
    graph, cases = shown_runs.echo(), [cf.Case(id, id, id) for id in "abc"]
    with pytest.raises(cf.EvalError, match="takes it: INPUT in the first cell, or CASEFLIP_INPUT"):
        notebook.two_runs(graph, graph, cases, folder="out")
    with pytest.warns(UserWarning, match="its key: ANSWER in the first cell, or CASEFLIP_ANSWER"):
        notebook.two_runs(graph, graph, cases, input="text", folder="out")


def test_the_sets_columns_have_parameters_of_their_own(project):
    (project / "cases.csv").write_text("nr,said,wanted\n7,hello,yes\n")
    with pytest.raises(cf.EvalError, match="INPUT_FIELD in the first cell"):
        two_runs()
    old, new = two_runs(input_field="said", expected_field="wanted", id_field="nr")
    assert cf.compare(old, new).newly_broken == ["7"]


@pytest.fixture
def interrupted(project, capsys):
    """The old version has run its three cases, and the new one its first."""
    (project / "cases.csv").write_text("text,label\na,yes\nb,yes\nc,yes\n")
    (project / "stop").write_text("5")
    with pytest.raises(KeyboardInterrupt) as interrupt:
        two_runs()
    assert "resume" not in " ".join(interrupt.value.__notes__)
    (project / "stop").unlink()
    (project / "calls").unlink()
    capsys.readouterr()
    return project


def test_after_an_interrupt_only_the_missing_cases_run(interrupted, capsys):
    assert answers(two_runs()) == ["yes", "nay"]
    assert (interrupted / "calls").read_text() == "xx"
    said = capsys.readouterr().out
    assert "reused 3 results of an earlier attempt, ran 0 now" in said
    assert "reused 1 result of an earlier attempt, ran 2 now" in said


@pytest.mark.parametrize("options", [{}, {"resume": True}])
def test_another_graph_never_gets_the_interrupted_ones_results(interrupted, capsys, options):
    _, new = two_runs(new="before/desk_agent.py:build", **options)
    assert [result.answer for result in new.results] == ["yes"] * 3
    assert "starts from the first case: there is a change in the graph" in capsys.readouterr().out
    assert len(cf.Run.load("out/runs/new-abandoned.jsonl.partial").results) == 1


def test_an_edit_after_an_interrupt_starts_that_version_again(interrupted):
    (interrupted / "after/desk_agent.py").write_text(AGENT.replace("words.REPLY", "words.REPLY * 2"))
    assert [result.answer for result in two_runs()[1].results] == ["naynay"] * 3
    assert (interrupted / "calls").read_text() == "xxx"


def test_resume_left_in_the_cell_never_reuses_a_finished_comparison(project):
    two_runs(resume=True)
    two_runs(resume=True)
    assert (project / "calls").read_text() == "xxxx"


def test_a_prompt_file_edited_after_an_interrupt_starts_that_version_again(interrupted, capsys):
    (interrupted / "after/prompt.txt").write_text("Be brief.")
    (interrupted / "stop").write_text("2")
    with pytest.raises(KeyboardInterrupt):
        two_runs(resume=False, old="out/runs/old.jsonl")
    (interrupted / "after/prompt.txt").write_text("Be kind.")
    two_runs(old="out/runs/old.jsonl")
    assert "there is a change in after/prompt.txt" in capsys.readouterr().out


def test_a_version_may_be_a_langgraph_json(project):
    (project / "after/langgraph.json").write_text(json.dumps({"graphs": {"desk": "./desk_agent.py:build"}}))
    for reference, name in (("after/langgraph.json", "new"), ("after/langgraph.json:desk", "desk")):
        _, new = two_runs(new=reference)
        assert (new.name, new.results[0].answer) == (name, "nay")
