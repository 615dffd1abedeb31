"""Notebook 03, from a fresh `caseflip init` to the page in a browser."""

import re
from pathlib import Path

import nbformat

NOTEBOOK = "notebooks/03_research_assistant.ipynb"


def rows(page, word, which=0):
    table = page.locator("table", has_text=word).nth(which)
    return [row.locator("th, td").all_inner_texts() for row in table.locator("tbody tr").all()]


def test_the_page_bears_out_the_prose(run_notebook, open_page):
    page = open_page(run_notebook(NOTEBOOK).folder / "reports/research_assistant.html", width=390)
    _, _, _, tokens, calls, results = zip(*rows(page, "tokens (estimated)"), strict=True)
    assert results == ("PASS",) * 5 + ("FAIL",) * 5
    assert "".join(calls) == "3333321221"
    assert min(map(int, tokens[:5])) > max(map(int, tokens[5:]))
    assert [row[:5] + row[6:] for row in rows(page, "set version", 1)] == [
        ["v1", "2026.10.1", "5 of 10", "90%", "50%", "2.3"],
        ["v2", "2026.10.1", "7 of 10", "90%", "70%", "2.8"],
    ]
    changes = rows(page, "v1: agent")
    assert [row[2] for row in changes].count("same") == 7
    assert [row[3] for row in changes[5:]] == ["2 → 3", "1 → 2", "2 → 4", "2 → 2", "1 → 2"]
    assert page.locator("pre", has_text=re.compile(r"^fail\n")).count() == 1
    assert page.evaluate("[...document.images].every(image => image.naturalWidth > 0)")
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0


def test_what_is_committed_was_executed_and_holds_no_local_path():
    path = Path(__file__).parents[2] / NOTEBOOK
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert cells[-1].outputs[0].text == "Wrote reports/research_assistant.html\n"
    assert not re.search(r"(?<![\w+/])/(home|Users|root|tmp|work)/|site-packages", path.read_text("utf-8"))
