"""Notebook 02 under the real nbconvert, and the set that it ships with."""

import json
import re
import threading
import time
from pathlib import Path

import nbformat
import pytest
from live_kernel import edit, page_text

import caseflip as cf
import evalkit

pytestmark = pytest.mark.slow

ROOT = Path(__file__).parents[2]
NOTEBOOK = "notebooks/02_your_graph.ipynb"


@pytest.fixture(scope="module")
def shipped(run_notebook):
    return run_notebook(NOTEBOOK)


def report(folder):
    return json.loads((folder / "eval_report.json").read_bytes())


def test_as_shipped_it_names_what_evalkits_rules_flip(shipped, open_page):
    cases = [case for case in cf.EvalSet.load(ROOT / "examples/support_desk/cases.json") if not case.retired]
    assert len(cases) == 60 and all(case.reason and case.tags for case in cases)
    old, new = (
        {case.id for case in cases if rule(case.input) == case.expected}
        for rule in (evalkit.classify_v1, evalkit.classify_v2)
    )
    out = shipped.folder / "reports/your_graph"
    assert (report(out)["newly_broken"], report(out)["newly_fixed"]) == (sorted(old - new), sorted(new - old))
    assert '"name": "stderr"' not in shipped.output.read_text("utf-8")
    page = open_page(out / "your_graph.html", width=390)
    assert page.locator(".cf-verdict").inner_text().startswith("FAIL v1 → v2")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True] * 3
    assert page.evaluate("document.documentElement.scrollWidth") == 390


def test_paths_in_the_environment_start_where_jupyter_was_run(shipped, run_notebook, open_page):
    env = {
        "CASEFLIP_OLD": "reports/your_graph/runs/new.jsonl",
        "CASEFLIP_NEW": "examples/support_desk/router.py:v1",
        "CASEFLIP_SET": "examples/support_desk/cases.json",
        "CASEFLIP_OUT": "backwards",
    }
    run_notebook(NOTEBOOK, shipped.folder, env=env)
    forwards, backwards = report(shipped.folder / "reports/your_graph"), report(shipped.folder / "backwards")
    assert backwards["newly_fixed"] == forwards["newly_broken"] != []
    shown = open_page(shipped.folder / "backwards/your_graph.html").inner_text("main")
    assert "as it was then" in shown and "OLD = reports/your_graph/runs/new.jsonl (from CASEFLIP_OLD)" in shown
    assert "Ran examples/support_desk/router.py:v1, and saved the run as backwards/runs/new.jsonl" in shown
    assert "../" not in shown and "Korean" not in shown


AGENT = """
import pathlib, time
from typing import TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict, total=False):
    text: str
    label: str

def build(wrong=()):
    def reply(state):
        if state["text"] == "c" and pathlib.Path("../hang").exists():
            pathlib.Path("../hang").unlink()
            time.sleep(120)
        return {"label": "?" if state["text"] in wrong else state["text"]}
    return StateGraph(State).add_node(reply).add_edge(START, "reply").compile()

good, also_good, bug = build(), build(), build(wrong="ab")
"""


def run_all(desk, new, more=""):
    (desk.project / "agent.py").write_text(AGENT)
    (desk.project / "set.csv").write_text("nr,said,wanted\n1,a,a\n2,b,b\n3,c,c\n")
    parameters = f"""
OLD, NEW, SET, INPUT, ANSWER = "../agent.py:good", "../agent.py:{new}", "../set.csv", "text", "label"
INPUT_FIELD, EXPECTED_FIELD, ID_FIELD = "said", "wanted", "nr"
"""
    return desk.run_all(desk.project / NOTEBOOK, parameters=parameters + more)


def test_an_interrupted_run_goes_on_and_says_what_it_reused(desk):
    def interrupt_the_hanging_case():
        while hang.exists():
            time.sleep(0.05)
        desk.interrupt()

    (hang := desk.project / "hang").touch()
    threading.Thread(target=interrupt_the_hanging_case, daemon=True).start()
    assert run_all(desk, "bug").traceback.endswith("Run this cell again to go on from there.")
    assert run_all(desk, "bug").error is None
    page = page_text(desk.project / "reports/your_graph/your_graph.html")
    assert "reused 2 results of an earlier attempt, ran 1 now" in page and "Ran ../agent.py:bug" in page
    assert report(desk.project / "reports/your_graph")["newly_broken"] == ["1", "2"]


@pytest.mark.parametrize(
    ("new", "more", "message"),
    [("bgu", "", 'EvalError: NEW: .*Did you mean "bug"'), ("bug", "REPEATS = (", "SyntaxError")],
)
def test_a_failed_start_takes_the_previous_comparison_with_it(desk, new, more, message):
    assert run_all(desk, "also_good").error is None
    failed = run_all(desk, new, more)
    assert re.search(message, failed.traceback) and "loading.py" not in failed.traceback
    for cell in ("verdict", "export"):
        assert desk.run_cell(desk.project / NOTEBOOK, cell).error is not None
    assert [path.name for path in (desk.project / "reports/your_graph").iterdir()] == ["runs"]


def test_an_edit_to_the_agent_stops_every_report_until_it_has_run(desk):
    assert run_all(desk, "also_good").error is None
    out = desk.project / "reports/your_graph"
    written = {path: path.stat().st_mtime_ns for path in out.glob("*.*")}
    edit(desk.project / "agent.py", "build(), build(),", 'build(), build(wrong="a"),')
    assert 'agent.py" changed on disk' in desk.run_cell(desk.project / NOTEBOOK, "export").error
    assert {path: path.stat().st_mtime_ns for path in out.glob("*.*")} == written
    assert desk.run_from(desk.project / NOTEBOOK, "parameters").error is None
    assert report(out)["newly_broken"] == ["1"]


def test_papermill_finds_the_parameters():
    tagged = [cell for cell in nbformat.read(ROOT / NOTEBOOK, 4).cells if "parameters" in cell.metadata.get("tags", [])]
    assert len(tagged) == 1 and "\nINPUT_FIELD = " in tagged[0].source and "import" not in tagged[0].source


def test_the_committed_notebook_has_run_and_holds_no_local_path():
    text = (ROOT / NOTEBOOK).read_text("utf-8")
    assert all(cell["execution_count"] for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    assert not re.search(r"[\s\"'(]/(tmp|home|root|work|Users)/", text)
