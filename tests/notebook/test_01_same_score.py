"""Notebook 01, from a fresh `caseflip init` to the page in a browser."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import nbformat
import pytest
from live_kernel import edit, page_rows, page_text
from playwright.sync_api import expect

pytestmark = pytest.mark.slow

CHECKOUT = Path(__file__).parents[2]
NOTEBOOK = "notebooks/01_same_score.ipynb"
PAGE = "reports/eval_report.html"
REPORTS = {"eval_report.html", "eval_report.json", "eval_report.md"}
AWKWARD = "<script>alert(1)</script> 환불 $20, not $100"
_V2 = '"""Shipping first, then refund, which now takes in returns (반품)."""'
SOUND_V2 = _V2, '"""Refund first."""\n    if "환불" in text:\n        return "환불"'


def test_the_page_bears_out_the_prose(run_notebook, open_page):
    ran = run_notebook(NOTEBOOK)
    reports, file = ran.folder / "reports", ran.folder / PAGE
    assert " at 0x" not in ran.output.read_text("utf-8")
    assert {path.name for path in reports.iterdir()} == REPORTS
    for name in ("eval_report.json", "eval_report.md"):
        assert (reports / name).read_bytes() == (CHECKOUT / "reports" / name).read_bytes()
    page = open_page(file, width=390)
    decision = page.locator(".finding").first
    assert decision.inner_text().startswith("Decision: Keep v1.\n\nv2 breaks 1 case and fixes 1 case.")
    assert decision.evaluate("box => box.getBoundingClientRect().bottom") < 640
    assert page_rows(file, "v1_path")[2] == [
        "배송비 환불되나요 Is the shipping fee refunded?",
        *("환불 refund", "환불 refund", "✗ 배송 shipping"),
        *("normalize → refund → finish", "normalize → shipping → finish", "True", "False"),
    ]
    assert page_rows(file, "v2 wrong") == [
        ["v1 right", "4 still right", "✗ 1 broken"],
        ["v1 wrong", "✓ 1 fixed", "0 still wrong"],
    ]
    assert calls(file) == {"normalize": "66", "refund": "22", "shipping": "23", "other": "21", "finish": "66"}
    assert marked_steps(file) == [("≠ other", "≠ refund"), ("≠ refund", "≠ shipping")]
    text = page.inner_text("main")
    assert "Against v1, v3 breaks no cases and fixes 1 case." in text
    assert "v3 gets 0 of 3" in text and "no reason to prefer v3" in text
    assert not re.search(r"(?i)ship v2|\{'|run all|this page|\bsave", text)
    assert "shipping 2 and 3" in page.get_attribute("img", "alt")
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0
    page.emulate_media(color_scheme="dark")
    assert page.evaluate("getComputedStyle(document.body).backgroundColor") == "rgb(17, 17, 17)"


def calls(page):
    return {node: old + new for node, old, new, *_ in page_rows(page, "written")}


def marked_steps(page):
    return [tuple(row[-2:]) for row in page_rows(page, "≠") if "≠" in "".join(row)]


def reports(desk):
    """The page's text, the JSON and the Markdown."""
    page, data, markdown = (desk.project / f"reports/eval_report.{kind}" for kind in ("html", "json", "md"))
    return page_text(page), json.loads(data.read_bytes()), markdown.read_text("utf-8")


def as_written(project):
    return {path.name: (path.stat().st_mtime_ns, path.read_bytes()) for path in (project / "reports").iterdir()}


def test_an_edit_to_a_rule_is_refused_until_it_has_been_measured(desk):
    notebook, rules = desk.project / NOTEBOOK, desk.project / "evalkit.py"
    edit(rules, *SOUND_V2)
    assert desk.run_all(notebook).error is None
    page, _, markdown = reports(desk)
    assert "Decision: Ship v2." in page and "Decision: ship v2." in markdown and "keep v1" not in page.lower()
    assert "The score rose: v1 gets 5 of 6 right, and v2 gets 6." in page
    written = as_written(desk.project)
    edit(rules, *reversed(SOUND_V2))
    edit(rules, "LABELS = ", "# one\n# two\n# three\nLABELS = ")
    refused = desk.run_from(notebook, "results")
    assert 'evalkit.py" changed on disk' in refused.error and as_written(desk.project) == written
    assert f"# v2\ndef classify_v2(text: str) -> str:\n    {SOUND_V2[1]}" in refused.text
    assert desk.run_all(notebook).error is None
    assert "Decision: Keep v1." in reports(desk)[0]


def test_the_analysis_is_in_plain_frames(desk):
    frames = "[results, broken, fixed, confusion, ledger, calls, path_diff, tried]"
    assert desk.run_all(desk.project / NOTEBOOK, third="classify_v3 = lambda text: '환불'").error is None
    assert desk.execute(f"{{type(frame) is pd.DataFrame for frame in {frames}}}").text == "{True}"
    assert desk.execute("confusion.to_numpy().tolist()").text == "[[4, 1], [1, 0]]"
    assert "Against v1, v3 breaks 3 cases and fixes 1 case." in reports(desk)[0]


V2_ALONE = """
def build_graph(version="v1", _as_shipped=build_graph):
    if version != "v2":
        return _as_shipped(version)
    before, branches, after = {}
    graph = StateGraph(State)
    for name in before + after:
        graph.add_node(name, instrument(name, lambda state, name=name: {{"trace": [name]}}))
    for label, name in branches.items():
        update = {{"label": label, "answer": "", "trace": [name]}}
        graph.add_node(name, instrument(name, lambda state, update=update: update))
        graph.add_edge(name, [*after, END][0])
    for one, next in zip([START, *before], before):
        graph.add_edge(one, next)
    graph.add_conditional_edges(before[-1], lambda state: classify_v2(state["text"]), branches)
    return graph.compile()
"""


@pytest.mark.parametrize(
    ("nodes", "cost", "node", "steps"),
    [
        (
            '["normalize", "audit"], ROUTE, ["finish"]',
            "+6 (+33%), from 18 in v1 to 24",
            {"audit": "06"},
            [("–", "≠ audit")] * 6,
        ),
        ('["normalize"], ROUTE, []', "-6 (-33%), from 18 in v1 to 12", {"finish": "60"}, [("≠ finish", "–")] * 6),
        (
            '["tidy"], ROUTE, ["finish"]',
            "±0, from 18 in v1 to 18",
            {"normalize": "60", "tidy": "06"},
            [("≠ normalize", "≠ tidy")] * 6,
        ),
    ],
    ids=["added", "removed", "renamed"],
)
def test_a_node_of_one_version_counts(desk, nodes, cost, node, steps):
    with (desk.project / "evalkit.py").open("a", encoding="utf-8") as file:
        file.write(V2_ALONE.format(nodes))
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    page = desk.project / PAGE
    assert page_text(page).count(f"Node calls: {cost} in v2.") == 2 and node.items() <= calls(page).items()
    assert sorted(marked_steps(page)) == sorted([*steps, ("≠ other", "≠ refund"), ("≠ refund", "≠ shipping")])


def test_a_fourth_label_and_an_added_case_count_once_in_every_report(desk):
    rules = desk.project / "evalkit.py"
    edit(rules, '"기타": "other"}', '"기타": "other", "교환": "exchange"}')
    edit(rules, '(반품)."""', '(반품)."""\n    if "교환" in text:\n        return "교환"')
    node = 'lambda state: {"label": "교환", "answer": "", "trace": ["exchange"]}'
    edit(rules, '"finish": finish}', f'"finish": finish, "exchange": {node}}}')
    edit(rules, '("refund", "shipping", "other")', "ROUTE.values()")
    for _ in range(2):
        assert desk.run_all(desk.project / NOTEBOOK, cases='evalkit.GOLDEN += [("<b>교환", "교환")]').error is None
        page, data, markdown = reports(desk)
        assert "of 7 right" in page and "On 7 cases" in markdown and "<b>교환" in data["newly_fixed"]
    assert page_rows(desk.project / PAGE, "v1_path")[6][:4] == [
        "<b>교환",
        "교환 exchange",
        "✗ 기타 other",
        "교환 exchange",
    ]
    assert calls(desk.project / PAGE)["exchange"] == "01"


def test_a_rule_that_varies_gives_the_page_and_the_files_the_same_answers(desk):
    with (desk.project / "evalkit.py").open("a", encoding="utf-8") as file:
        file.write('\n_first = ["기타"]\nclassify_v2 = lambda text: _first.pop() if _first else classify_v1(text)\n')
    assert desk.run_all(desk.project / NOTEBOOK, unseen="UNSEEN = []").error is None
    page, data, _ = reports(desk)
    assert "✗ Broken: 환불 절차 알려 주세요" in page and data["newly_broken"] == ["환불 절차 알려 주세요"]


@pytest.mark.parametrize(
    ("edits", "message"),
    [
        (
            {"third": "evalkit.classify_v2 = classify_v3"},
            "the files and the page would differ on the scores, the broken",
        ),
        ({"decision": "ship = True"}, "the page and eval_report.md would make different decisions"),
        ({"setup": "evalkit.instrument = lambda name, node: node"}, "The ledger has no calls for finish, normalize"),
    ],
)
def test_a_failed_run_says_why_in_a_line_and_leaves_no_report(desk, edits, message):
    shutil.copytree(CHECKOUT / "reports", desk.project / "reports", ignore=lambda _, names: set(names) - REPORTS)
    said = desk.run_all(desk.project / NOTEBOOK, **edits).traceback
    assert message in said and "\n" not in said
    assert desk.run_cell(desk.project / NOTEBOOK, "export").error.startswith("No page was written")
    assert list((desk.project / "reports").iterdir()) == []


@pytest.mark.skipif(not shutil.which("make"), reason="there is no make on PATH")
def test_make_report_leaves_no_report_when_nothing_can_start(tmp_path):
    shutil.copy(CHECKOUT / "Makefile", tmp_path)
    shutil.copytree(CHECKOUT / "reports", tmp_path / "out put", ignore=lambda _, names: set(names) - REPORTS)
    assert subprocess.run(["make", "report", "CASEFLIP_OUT=out put"], cwd=tmp_path, capture_output=True).returncode
    assert list(tmp_path.glob("out put/eval_report*")) == []


def test_what_is_committed_was_executed_and_holds_no_local_path():
    cells = [cell for cell in nbformat.read(CHECKOUT / NOTEBOOK, 4).cells if cell.cell_type == "code"]
    assert all(cell.execution_count for cell in cells)
    assert cells[-1].outputs[0].text.startswith("Wrote ")
    assert not re.search(
        r"(?i)ship v2|keep v1", "".join(cell.source for cell in nbformat.read(CHECKOUT / NOTEBOOK, 4).cells)
    )
    for path in [CHECKOUT / NOTEBOOK, *(CHECKOUT / "reports").glob("eval_report.*")]:
        assert not re.search(r"(?<![\w+/])/(home|Users|root|tmp|work)/|site-packages", path.read_text("utf-8"))


def test_edits_in_jupyterlab(lab, project, browser):
    def choose(menu, item):
        live.get_by_role("menuitem", name=menu, exact=True).click()
        live.locator(".lm-Menu").get_by_text(item, exact=True).click()

    def run_the_last_cell():
        live.locator(".jp-CodeCell .cm-content", has_text="export()").press("Control+Enter")

    def wait_for(text):
        expect(live.locator(".jp-OutputArea", has_text=text)).to_be_visible(timeout=120_000)

    # Tall, because JupyterLab draws only the cells in view.
    live = browser.new_page(viewport={"width": 1300, "height": 9000})
    live.set_default_timeout(120_000)
    live.goto(lab(NOTEBOOK))
    live.wait_for_function("window.jupyterapp?.shell.currentWidget?.sessionContext?.session?.kernel?.status === 'idle'")
    live.locator(".jp-CodeCell .cm-content", has_text="UNSEEN = [").fill(f'UNSEEN = [("{AWKWARD}", "환불")]')
    choose("Run", "Run All Cells")
    wait_for("ran with an edit that is not saved")
    live.evaluate("jupyterapp.commands.execute('docmanager:save')")
    run_the_last_cell()
    wait_for("Wrote reports/eval_report.html")
    expect(live.locator("th", has_text=AWKWARD)).to_be_visible()
    assert page_rows(project / PAGE, AWKWARD) == [[AWKWARD, *["환불 refund"] * 4]]
    written = as_written(project)
    edit(project / "evalkit.py", *SOUND_V2)
    run_the_last_cell()
    wait_for('"evalkit.py" changed on disk')
    assert as_written(project) == written and set(written) == REPORTS
    choose("Run", "Run All Cells")
    wait_for("Wrote eval_report.json")
    assert "Decision: Ship v2." in page_text(project / PAGE)
