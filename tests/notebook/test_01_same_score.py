"""Notebook 01, from a fresh `caseflip init` to the page in a browser."""

import json
import re
import secrets
import shutil
import subprocess
import sys
import time
from pathlib import Path

import nbformat
import pytest
from live_kernel import page_text
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
NOTEBOOK = "notebooks/01_same_score.ipynb"
REPORTS = {"eval_report.html", "eval_report.json", "eval_report.md"}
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
    decision = page.locator(".finding").first
    assert decision.inner_text().startswith("Decision: keep v1; do not ship v2.\n\nv2 misroutes 1 case")
    assert decision.evaluate("box => box.getBoundingClientRect().bottom") < 640
    assert rows(page, "accuracy") == [["v1", "5", "6", "83.3%"], ["v2", "5", "6", "83.3%"]]
    passes, fails = rows(page, "v2 passes")
    assert passes[1].startswith("Still passing (4)\n")
    assert passes[2] == "✗ BROKEN (1)\n배송비 환불되나요"
    assert fails == ["v1 fails", "✓ FIXED (1)\n반품하고 싶어요", "Still failing (0)"]
    assert [row[-3] for row in rows(page, "written")] == list("6222662316")
    assert [row[-2].split() for row in rows(page, "step")] == [
        ["≠", n] for n in ("other", "refund", "refund", "shipping")
    ]
    text = page.inner_text("main")
    assert "v3 gets 6 of 6 right. Against v1, it breaks no cases and fixes 1 case." in text
    assert "v3 gets 0 of 3" in text and "no reason to prefer v3" in text and "{'" not in text
    assert "shipping 2 and 3" in page.get_attribute("img", "alt")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 17, 17)"


def reports(desk):
    """The page's text, the JSON and the Markdown."""
    page, data, markdown = (desk.project / f"reports/eval_report.{kind}" for kind in ("html", "json", "md"))
    return page_text(page), json.loads(data.read_bytes()), markdown.read_text("utf-8")


def replace_v2(desk, rule):
    with (desk.project / "evalkit.py").open("a", encoding="utf-8") as file:
        file.write(f"\nclassify_v2 = {rule}\n")


def test_the_findings_follow_an_edit_to_the_rules_with_no_restart(desk):
    replace_v2(desk, 'lambda text: "환불" if text == "반품하고 싶어요" else classify_v1(text)')
    assert desk.run_all(desk.project / NOTEBOOK, third='classify_v3 = lambda text: "환불"').error is None
    page, _, markdown = reports(desk)
    assert "Decision: ship v2." in page and "Decision: ship v2." in markdown and "keep v1" not in page.lower()
    assert "The score rose: v1 gets 5 of 6 right, and v2 gets 6." in page
    assert "v3 gets 3 of 6 right. Against v1, it breaks 3 cases and fixes 1 case." in page
    replace_v2(desk, "classify_v1")
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    page, _, _ = reports(desk)
    assert "v2 breaks no cases and fixes no cases." in page and "No case changed its path." in page


def test_an_added_case_counts_once_in_every_report_and_goes_with_its_line(desk):
    added = 'evalkit.GOLDEN += [("<b>배송 환불", "환불")]'
    for edits, total in (({"cases": added}, 7), ({"cases": added}, 7), ({}, 6)):
        assert desk.run_all(desk.project / NOTEBOOK, **edits).error is None
        page, data, markdown = reports(desk)
        assert f"of {total} right" in page and data["total_calls"] == 3 * total and f"On {total} cases" in markdown
        assert ("<b>배송 환불" in page) == ("<b>배송 환불" in data["newly_broken"]) == (total == 7)


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        ({"unseen": "evalkit.GOLDEN += UNSEEN"}, "No report was written: evalkit.GOLDEN changed after the decision"),
        ({"unseen": "evalkit.classify_v2 = classify_v3"}, "No report was written: evalkit.classify_v2 changed"),
        ({"cases": 'evalkit.GOLDEN += [("a", "refund")]'}, "evalkit.GOLDEN[6] is ('a', 'refund')."),
    ],
)
def test_a_failed_run_says_why_in_a_line_and_leaves_no_report(desk, edits, message):
    shutil.copytree(CHECKOUT / "reports", desk.project / "reports", ignore=lambda _, names: set(names) - REPORTS)
    assert desk.run_all(desk.project / NOTEBOOK, **edits).traceback.startswith(message)
    assert desk.run_cell(desk.project / NOTEBOOK, "export").error is not None
    assert list((desk.project / "reports").iterdir()) == []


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
    live.locator(".jp-CodeCell .cm-content", has_text="UNSEEN = [").fill(f'UNSEEN = [("{AWKWARD}", "환불")]')
    live.get_by_role("menuitem", name="Run", exact=True).click()
    live.locator(".lm-Menu").get_by_text("Run All Cells", exact=True).click()
    expect(live.get_by_text("Wrote reports/eval_report.html")).to_be_visible(timeout=120_000)
    expect(live.get_by_text("An unsaved edit to Markdown is left out")).to_be_visible()
    expected = [[AWKWARD, "환불", "✓ 환불", "✓ 환불", "✓ 환불"]]
    assert rows(live, "right label") == expected
    page = open_page(project / "reports/eval_report.html")
    assert rows(page, "right label") == expected
    assert page.locator("img").count() == 1
