"""Notebook 03, from a fresh `caseflip init` to the page in a browser."""

import re
from pathlib import Path

import nbformat
import pytest
from live_kernel import page_text

NOTEBOOK = "notebooks/03_research_assistant.ipynb"
PAGE = "reports/research_assistant.html"


def rows(page, word, which=0):
    table = page.locator("table", has_text=word).nth(which)
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tbody tr").all()]


@pytest.mark.slow
def test_as_shipped_on_a_phone(desk, open_page):
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    page = open_page(desk.project / PAGE, width=390)
    _, results, _, _, calls, _ = zip(*rows(page, "tokens (estimated)"), strict=True)
    assert [result.split()[1] for result in results] == ["PASS"] * 5 + ["FAIL"] * 5
    assert "".join(calls) == "3333321221"
    assert rows(page, "set version")[:5] == [
        ["set version", "2026.10.1", "2026.10.1"],
        ["passed", "5 of 10", "7 of 10"],
        ["mean success", "90%", "90%"],
        ["mean citation", "50%", "70%"],
        ["mean model calls", "2.3", "2.8"],
    ]
    assert rows(page, "Answer: (empty)")[1][1].startswith("success: the answer is empty\ncitation: cites nothing")
    assert page.locator("table", has_text="Answer: (empty)").first.bounding_box()["width"] < 390
    text = page.inner_text("main")
    assert "v1: finished running" in text and "v1: 10 of 10" not in text
    assert "v2 fixes 2 cases and breaks no cases." in text and "The answer is the same for 7 of those." in text
    assert "PASS at the default gate." in text and "FAIL with a limit of +10% on model calls." in text
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0 && image.alt)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "findings"),
    [
        ("v2 = v1", ["v2 fixes no cases and breaks no cases.", "No case changed its path.", "PASS with a limit"]),
        ("def _check(state):\n    raise KeyError('gone')", ["v2 fixes no cases and breaks 5 cases.", "KeyError"]),
    ],
)
def test_the_findings_follow_an_edit_to_the_agent_with_no_restart(desk, edit, findings):
    with (desk.project / "examples/research_assistant/assistant.py").open("a", encoding="utf-8") as file:
        file.write(f"\n{edit}\n")
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    page = page_text(desk.project / PAGE)
    assert [finding for finding in findings if finding not in page] == [] and "fixes 2" not in page


def test_what_is_committed_was_executed_and_holds_no_local_path():
    path = Path(__file__).parents[2] / NOTEBOOK
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert cells[-1].outputs[0].text == "Wrote reports/research_assistant.html\n"
    assert not re.search(r"(?<![\w+/])/(home|Users|root|tmp|work)/|site-packages", path.read_text("utf-8"))
