"""Notebook 03, from a fresh `caseflip init` to the page in a browser."""

import re
from pathlib import Path

import nbformat
import pytest
from live_kernel import edit, page_rows, page_text

NOTEBOOK = "notebooks/03_research_assistant.ipynb"
PAGE = "reports/research_assistant.html"
AGENT = "examples/research_assistant/assistant.py"


@pytest.mark.slow
def test_as_shipped_on_a_phone(desk, open_page):
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    file = desk.project / PAGE
    assert page_rows(file, "cases that pass") == [
        ["success", "9", "9"],
        ["citation", "5", "7"],
        ["retrieval", "8", "8"],
        ["all scorers", "5", "7"],
    ]
    assert page_rows(file, "citation: cites nothing")[0] == [
        "q006-no-cite",
        "分块时怎样避免切断上下文？ How can chunking avoid cutting the context?",
        "让相邻的块保留一部分重叠。",
        "citation: cites nothing",
    ]
    page = open_page(file, width=390)
    decision = page.locator(".finding").first
    assert decision.inner_text().split("\n\n") == [
        "Decision: Keep v1.",
        "v2 breaks no case.",
        "✓ v2 fixes 2 cases: q006-no-cite and q008-bad-cite.",
        "✗ Model calls: +5 (+22%), from 23 in v1 to 28 in v2. That is over the limit of +10%.",
    ]
    assert decision.evaluate("box => box.getBoundingClientRect().bottom") < 640
    assert not re.search(r"running|Run All|this page|PASS|FAIL", page.inner_text("main"))
    assert page.evaluate("[...document.images].map(image => image.naturalWidth > 0 && !!image.alt)") == [True]
    assert page.evaluate("document.documentElement.scrollWidth") == 390
    assert page.locator("script, link, [data-mime-type$=stderr]").count() == 0
    edit(desk.project / AGENT, "MOST_HITS = 3", "MOST_HITS = 0")
    assert 'assistant.py" changed on disk' in desk.run_from(desk.project / NOTEBOOK, "decision").error


@pytest.mark.slow
@pytest.mark.parametrize(
    ("added", "said", "unsaid"),
    [
        (
            "v2 = v1",
            ["Ship v2. v2 breaks no case. v2 fixes no case. Model calls: ±0", "No case changed its path."],
            "fixes 2",
        ),
        ("def _check(state):\n    raise KeyError('gone')", ["Keep v1. 5 cases newly broken", "KeyError"], "ran out"),
        (
            "search_corpus.func = fetch_doc.func = lambda **arguments: ''",
            ["v1 passes 0 of 10 cases, and v2 passes 0."],
            "Ship v2",
        ),
        ("fetch_doc.func = lambda doc_id: ''", ["v1 passes 0 of 10", "did not return the text"], "Ship v2"),
        (
            "def _check(state):\n    return {'messages': [HumanMessage('Again.')]}",
            ["a script ran out. The graph asked for more", '"script" in examples/research_assistant/cases.json'],
            "broken",
        ),
    ],
    ids=["same", "crash", "both tools empty", "one tool empty", "script ran out"],
)
def test_the_findings_follow_an_edit_to_the_agent_with_no_restart(desk, added, said, unsaid):
    with (desk.project / AGENT).open("a", encoding="utf-8") as file:
        file.write(f"\n{added}\n")
    assert desk.run_all(desk.project / NOTEBOOK).error is None
    page = page_text(desk.project / PAGE)
    assert [words for words in said if words not in page] == [] and unsaid not in page


def test_what_is_committed_was_executed_and_holds_no_local_path():
    path = Path(__file__).parents[2] / NOTEBOOK
    cells = [cell for cell in nbformat.read(path, 4).cells if cell.cell_type == "code"]
    assert [cell.execution_count for cell in cells] == list(range(1, len(cells) + 1))
    assert cells[-1].outputs[0].text == "Wrote reports/research_assistant.html\n"
    assert not re.search(r"(?<![\w+/])/(home|Users|root|tmp|work)/|site-packages", path.read_text("utf-8"))
