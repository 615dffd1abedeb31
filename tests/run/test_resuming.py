"""A resumed run says what it reused, and from which code."""

import subprocess

import pytest
from command_line import caseflip
from langchain_core.messages import SystemMessage
from langgraph.graph import START, StateGraph
from small_graphs import cases_of

import caseflip as cf
from caseflip._base.wrapping import inner

CELL = """
PROMPT = SystemMessage("Be brief. It is 10:01.")
NOTE = "Say yes"
DOWN = False
LIMIT, MODEL, STEPS = 100, "small", (1, 2)
RULE = "Refund up to 100 dollars"
STARTED = 1798540000.25
seen = []

def helper():
    return "yes"

def node(state):
    global last
    if DOWN and state["text"] == "c":
        raise KeyboardInterrupt
    seen.append(last := f"asked for {state['text']} {PROMPT.content} {NOTE} {LIMIT, MODEL, STEPS, RULE, STARTED}")
    return {"out": helper()}
"""


def from_cell(source, **changed):
    """A graph whose code is in no file, as in a notebook."""
    names = {"SystemMessage": SystemMessage}
    exec(compile(source, "<cell>", "exec"), names)
    names.update(changed)
    graph = StateGraph(dict).add_node("n", names["node"]).add_edge(START, "n").compile()
    return cf.Target(graph, input="text", answer="out")


def resumed(source, out):
    return cf.evaluate(from_cell(source), cases_of(*"abcd"), out=out, resume=True)


@pytest.fixture
def out(tmp_path):
    with pytest.raises(KeyboardInterrupt):
        cf.evaluate(from_cell(CELL, DOWN=True), cases_of(*"abcd"), out=tmp_path / "run")
    return tmp_path / "run"


@pytest.mark.slow
@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize(
    "source", [CELL, "# A comment.\n" + CELL, CELL.replace("10:01", "10:02").replace("40000.25", "40077.5")]
)
def test_the_same_code_passes_and_says_what_it_reused(source, out, capsys):
    run = resumed(source, out)
    assert f"Reused 2 results from {out}.partial; 2 to run." in capsys.readouterr().err
    assert repr(cf.Run.load(out)) == "<Run 'run': 4 of 4 passed, 2 reused>"
    assert cf.compare(cf.evaluate(from_cell(CELL), cases_of(*"abcd")), run).verdict().status == "pass"


@pytest.mark.slow
@pytest.mark.parametrize(
    "edit", [("Be brief", "Be kind"), ("Say yes", "Say no"), ('return "yes"', 'return "YES".lower()')]
)
def test_an_edit_between_the_parts_is_undecided(edit, out):
    with pytest.warns(cf.EvalWarning, match="before an edit to .*functions and prompts"):
        resumed(CELL.replace(*edit), out)
    baseline = cf.evaluate(from_cell(CELL), cases_of(*"abcd"))
    assert cf.compare(baseline, cf.Run.load(out)).verdict().status == "undecided"
    with pytest.warns(cf.EvalWarning):
        assert cf.compare(baseline, resumed(CELL, out)).verdict().status == "undecided"


@pytest.mark.parametrize(
    ("edit", "named"),
    [
        (("= 100,", "= 1000,"), "LIMIT"),
        (("to 100", "to 1000"), "RULE"),
        (("small", "large"), "MODEL"),
        (("(1, 2)", "(2, 1)"), "STEPS"),
        (("Be brief.", "Be brief.5"), "a prompt"),
    ],
)
def test_an_edit_to_a_value_is_named(edit, named, out):
    with pytest.warns(cf.EvalWarning, match=f'before an edit to "the value of {named}", so'):
        run = resumed(CELL.replace(*edit), out)
    assert cf.compare(cf.evaluate(from_cell(CELL), cases_of(*"abcd")), run).verdict().status == "undecided"


def test_a_table_of_limits_is_code_and_a_counter_is_not(tmp_path):
    limits, counts = {"refund": 100}, {"calls": 0}

    def node(state):
        counts["calls"] += 1
        return {"out": "yes" if limits["refund"] else "no"}

    def resume():
        graph = StateGraph(dict).add_node(node).add_edge(START, "node").compile()
        return cf.evaluate(
            cf.Target(graph, input="text", answer="out"), cases_of("a"), out=tmp_path / "run", resume=True
        )

    baseline = resume()
    assert cf.compare(baseline, resume()).verdict().status == "pass"
    limits["refund"] = 0
    with pytest.warns(cf.EvalWarning, match='"the value of limits"'):
        assert cf.compare(baseline, resume()).verdict().status == "undecided"


AGENT = """
from pathlib import Path
from langgraph.graph import START, StateGraph
node = lambda state: {"out": Path("reply.txt").read_text()}
graph = StateGraph(dict).add_node("n", node).add_edge(START, "n").compile()
"""


@pytest.mark.slow
def test_a_finished_run_resumed_after_a_commit_keeps_its_own_commit(tmp_path):
    def git(*words):
        command = ["git", "-c", "user.name=Test", "-c", "user.email=test@example.com", *words]
        return subprocess.run(command, cwd=tmp_path, check=True, capture_output=True, text=True).stdout.strip()

    def commit_and_resume(reply):
        (tmp_path / "reply.txt").write_text(reply)
        git("add", "agent.py", "reply.txt")
        git("commit", "-m", reply)
        flags = ["-o", "new.jsonl", "--input", "text", "--answer", "out", "--resume"]
        return git("rev-parse", "HEAD"), caseflip(tmp_path, "run", "agent.py:graph", "set.json", *flags).stderr

    git("init")
    (tmp_path / "agent.py").write_text(AGENT)
    cases_of("a", "b").save(tmp_path / "set.json")
    first, _ = commit_and_resume("yes")
    baseline = cf.Run.load(tmp_path / "new.jsonl")
    _, said = commit_and_resume("no")
    assert "Reused 2 results from new.jsonl; nothing to run." in said and 'an edit to "reply.txt"' in said
    stale = cf.Run.load(tmp_path / "new.jsonl")
    assert inner(stale).header.commit == first
    assert [cf.compare(*runs).verdict().status for runs in ((baseline, stale), (stale, baseline))] == [
        "undecided",
        "pass",
    ]
