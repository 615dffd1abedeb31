"""Notebook 02 under the real nbconvert, and the set that it ships with."""

import json
import re
from pathlib import Path

import pytest

import caseflip as cf
import evalkit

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


def test_a_graph_that_cannot_be_imported_gets_a_message_and_no_traceback(shipped, run_notebook):
    (shipped.folder / "bad.py").write_text("def broken(:")
    env = {"CASEFLIP_NEW": "bad.py:graph", "CASEFLIP_OUT": "failed"}
    log = run_notebook(NOTEBOOK, shipped.folder, env=env, check=False).stderr
    assert "CASEFLIP_NEW: Cannot import bad.py" in log and "loading.py" not in log


def test_the_committed_notebook_has_run_and_holds_no_local_path():
    text = (ROOT / NOTEBOOK).read_text("utf-8")
    assert all(cell["execution_count"] for cell in json.loads(text)["cells"] if cell["cell_type"] == "code")
    assert not re.search(r"[\s\"'(]/(tmp|home|root|work|Users)/", text)
