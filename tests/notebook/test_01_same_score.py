"""Notebook 01, from a fresh `caseflip init` to the page in a browser."""

import json
import re
import secrets
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from playwright.sync_api import expect

CHECKOUT = Path(__file__).parents[2]
NOTEBOOK = "notebooks/01_same_score.ipynb"
AWKWARD = "<script>alert(1)</script> 환불 $20, not $100"


@pytest.fixture
def project(tmp_path):
    subprocess.run([sys.executable, "-m", "caseflip", "init", tmp_path], check=True, capture_output=True)
    return tmp_path


def rows(page, word):
    table = page.locator("table", has_text=word)
    return [
        [cell.inner_text().strip() for cell in row.locator("th, td").all()] for row in table.locator("tbody tr").all()
    ]


def test_the_page_bears_out_the_prose(run_notebook, open_page):
    ran = run_notebook(NOTEBOOK)
    reports = ran.folder / "reports"
    fresh, committed = (path.read_text("utf-8") for path in (ran.output, CHECKOUT / NOTEBOOK))
    assert re.findall(r"T_\w+", fresh) == re.findall(r"T_\w+", committed) != [] and " at 0x" not in fresh
    assert sorted(path.suffix for path in reports.iterdir()) == [".html", ".json", ".md"]
    for name in ("eval_report.json", "eval_report.md"):
        assert (reports / name).read_bytes() == (CHECKOUT / "reports" / name).read_bytes()
    page = open_page(reports / "eval_report.html", width=390)
    assert rows(page, "accuracy") == [["v1", "6", "5", "0.833"], ["v2", "6", "5", "0.833"]]
    passes, fails = rows(page, "v2 passes")
    assert passes[1].startswith("Still passing (4)\n")
    assert passes[2] == "✗ BROKEN (1)\n배송비 환불되나요"
    assert fails == ["v1 fails", "✓ FIXED (1)\n반품하고 싶어요", "Still failing (0)"]
    assert [row[-3] for row in rows(page, "written")] == list("6222662316")
    assert [row[-2] for row in rows(page, "step 2")] == ["≠ other", "≠ refund", "≠ refund", "≠ shipping"]
    assert "'new_accuracy': 1.0,\n 'newly_broken': []" in page.inner_text("main")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0


def test_it_runs_on_cases_that_do_not_differ(project, run_notebook):
    saved = nbformat.read(project / NOTEBOOK, 4)
    setup = next(cell for cell in saved.cells if cell.id == "setup")
    setup.source += '\nevalkit.GOLDEN = [["<b>환불", "환불"]]'
    nbformat.write(saved, project / NOTEBOOK)
    run_notebook(NOTEBOOK, project, to="html", env={"CASEFLIP_OUT": project / "elsewhere"})
    assert "Still passing (1)<br/>&lt;b&gt;환불" in (project / "elsewhere/eval_report.html").read_text("utf-8")
    assert json.loads((project / "elsewhere/eval_report.json").read_bytes())["total_calls"] == 3


def test_what_is_committed_was_executed_and_holds_no_local_path():
    cells = [cell for cell in nbformat.read(CHECKOUT / NOTEBOOK, 4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert cells[-1].outputs[0].text.startswith("Wrote ")
    for path in [CHECKOUT / NOTEBOOK, *(CHECKOUT / "reports").glob("eval_report.*")]:
        assert not re.search(r"(?<![\w+/])/(home|Users|root|tmp|work)/|site-packages", path.read_text("utf-8"))


@pytest.fixture
def lab(chromium, project, jupyter_env):
    """The address of the notebook in a JupyterLab that serves `project` on loopback."""
    token, runtime = secrets.token_hex(), project / ".runtime"
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        # These would reach for the network.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    environment = jupyter_env | {"JUPYTER_RUNTIME_DIR": str(runtime)}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=project, env=environment) as server:
        try:
            # The server writes this page once its .json twin is whole.
            for _ in range(1200):
                if server.poll() is not None or list(runtime.glob("jpserver-*-open.html")):
                    break
                time.sleep(0.1)
            port = json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())["port"]
            yield f"http://127.0.0.1:{port}/lab/tree/{NOTEBOOK}?token={token}"
        finally:
            server.terminate()


def test_run_all_in_jupyterlab_with_an_unsaved_edit(lab, project, browser, open_page):
    # Tall, because JupyterLab draws only the cells in view.
    live = browser.new_page(viewport={"width": 1300, "height": 6000})
    live.set_default_timeout(120_000)
    live.goto(lab)
    live.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")
    live.locator(".jp-CodeCell .cm-content", has_text="MINE = [").fill(f'MINE = [("{AWKWARD}", "환불")]')
    live.get_by_role("menuitem", name="Run", exact=True).click()
    live.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(live.get_by_text("Wrote reports/eval_report.html")).to_be_visible(timeout=120_000)
    expected = [[AWKWARD, "환불", "✓ 환불", "✓ 환불", "✓ 환불"]]
    assert rows(live, "right label") == expected
    page = open_page(project / "reports/eval_report.html")
    assert rows(page, "right label") == expected
    assert page.locator("img").count() == 1
