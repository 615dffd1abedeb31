"""A run and a comparison as a notebook shows them, in a real browser."""

import base64
import re
from html import unescape
from xml.etree import ElementTree

import pandas as pd
import pytest
import shown_runs
from langchain_core.messages import AIMessage
from langgraph.graph import START, MessagesState, StateGraph
from shown_runs import Metered, echo, run

import caseflip as cf
from caseflip import notebook, views

pytestmark = pytest.mark.slow

AROUND = "<h3>Mine</h3><table><tr><td><mark>cell</mark></td></tr></table><p>text</p><ul><li>item</li></ul>"
STYLES = """() => [...document.querySelectorAll('#around, #around *')].map(element => {
    const style = getComputedStyle(element);
    return [...style].map(name => style.getPropertyValue(name)).join();
})"""
# Through a canvas, since a mixed colour has no plain rgb() form.
COLOURS = """() => [...document.querySelectorAll('.caseflip :is(p, b, td, th, span, strong)')].map(e => {
    const pen = document.createElement('canvas').getContext('2d');
    for (const colour of [getComputedStyle(document.body).backgroundColor, getComputedStyle(e).color]) {
        pen.fillStyle = colour;
        pen.fillRect(0, 0, 1, 1);
    }
    return [...pen.getImageData(0, 0, 1, 1).data].slice(0, 3);
})"""


@pytest.fixture
def show(tmp_path, open_page):
    def show(html, width=1280):
        path = tmp_path / "page.html"
        path.write_text(f"<!doctype html><meta charset=utf-8>{html}", encoding="utf-8")
        page = open_page(path, width)
        page.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
        return page

    return show


def words(html):
    return unescape(" ".join(re.sub(r"<style>.*?</style>|<[^>]+>", " ", html.replace("<wbr>", "")).split()))


def luminance(colour):
    red, green, blue = (((part / 255 + 0.055) / 1.055) ** 2.4 for part in colour)
    return 0.2126 * red + 0.7152 * green + 0.0722 * blue


def test_the_verdict_is_first_then_the_causes_then_the_cases():
    shown = words(shown_runs.golden()._repr_html_())
    assert shown.startswith("FAIL v1 → v2 1 case newly broken")
    order = ['"normalize" chose a different route', "Newly broken (1)", "shipping +1 (+50%) 2 → 3"]
    assert [shown.index(part) for part in order] == sorted(shown.index(part) for part in order)


def test_failures_are_stressed_only_where_the_runs_diverge(show):
    page = show(shown_runs.agents()._repr_html_())
    stressed = page.locator(".cf-beside tbody tr", has=page.locator(".cf-worse"))
    assert stressed.locator("td:first-child").all_inner_texts() == ["write/draft"]
    assert page.locator(".cf-beside tbody td").first.inner_text() == "write/draft"


def test_the_top_tells_of_repeats_and_flaky_cases(tmp_path):
    diff = cf.compare(shown_runs.scripted("aab"), shown_runs.scripted("abbab"))
    diff.write(tmp_path)
    for shown in (words(diff._repr_html_()), (tmp_path / "eval_report.md").read_text("utf-8")):
        top, _, method = shown.partition("Method")
        assert "1 case flaky" in top and "3 times in the old run and 5 times in the new" in method
    assert "1 flaky" in words(diff.new._repr_html_())
    assert "repeats" not in words(shown_runs.golden()._repr_html_())


@pytest.mark.parametrize(
    ("old", "new", "spelled"),
    [
        ("New York", "New\u200b York", r'"New\u200b York"'),
        ("환불 요청", "환불\xa0요청", r'"환불\u00a0요청"'),
        ("a b", "a  b", r'"a \u0020b"'),
        ("caf\xe9", "cafe\u0301", r'"cafe\u0301"'),
        (1, "1", '"1"'),
    ],
)
def test_answers_that_look_alike_are_told_apart(old, new, spelled, tmp_path):
    def same(case, result):
        return result.answer == old

    cases = [cf.Case("c", "question", old)]
    diff = cf.compare(*(run(echo(lambda _, it=it: it), cases, scorers=[same]) for it in (old, new)))
    diff.write(tmp_path)
    assert f"✗ \xa0 {spelled}" in words(diff._repr_html_())
    assert spelled in (tmp_path / "eval_report.md").read_text("utf-8")


def test_a_wide_graph_and_its_table_fit_a_phone_and_an_error_gets_room(show):
    def fan(answer):
        graph = StateGraph(shown_runs.State)
        for number in range(8):
            graph.add_node(f"worker_{number}", answer if number == 0 else lambda state: {})
            graph.add_edge(START, f"worker_{number}")
        return run(graph.compile(), [cf.Case("c", "a", "a")])

    def raises(state):
        raise ValueError("something went wrong " * 10)

    html = cf.compare(fan(lambda state: {"label": "a"}), fan(raises))._repr_html_()
    assert show(html).locator(".cf-cards td:last-child").first.bounding_box()["width"] > 350
    page = show(html, width=390)
    assert page.evaluate("[...document.querySelectorAll('.cf-beside .cf-scroll')].map(e => e.scrollWidth)") == [374] * 2
    figures = page.locator(".cf-beside tbody tr").first.locator(".cf-number").all()
    assert len(figures) == 3 and len({cell.bounding_box()["y"] for cell in figures}) == 1
    assert "Tap the picture" in page.inner_text(".cf-beside")
    page.locator("img").click()
    assert page.locator("img").bounding_box()["width"] > 800


def test_table_does_not_repeat_an_id_as_the_input():
    assert words(notebook.table(views.cases(shown_runs.golden())[["input", "expected"]]).data).startswith("id expected")
    assert words(notebook.table(views.cases(shown_runs.agents())[["input"]]).data).startswith("id input")


def test_every_outcome_has_its_list():
    shown = words(shown_runs.every_outcome()._repr_html_())
    for title in [
        "Newly fixed",
        "Flaky",
        "Added",
        "Retired",
        "Missing",
        "Changed",
        "Unmeasured",
        "Still passing",
    ]:
        assert f"{title} (1)" in shown
    for detail in ["passed 2 of 3", "A duplicate.", "changed → other", "no such order", "ZeroDivisionError"]:
        assert detail in shown


def test_an_unfinished_run_with_no_results(tmp_path):
    whole = shown_runs.golden().old
    whole.save(tmp_path / "whole.jsonl")
    (tmp_path / "run.partial").write_bytes((tmp_path / "whole.jsonl").read_bytes().splitlines(True)[0])
    empty = cf.Run.load(tmp_path / "run.partial")
    assert "This run is unfinished" in words(empty._repr_html_())
    assert words(cf.compare(whole, empty)._repr_html_()).startswith("UNDECIDED")


def test_estimates_are_marked_and_never_set_against_real_usage():
    def chat(usage):
        def reply(state):
            Metered(model="m", usage=usage).invoke("?")
            return {"messages": [AIMessage("yes " * 20)]}

        graph = StateGraph(MessagesState).add_node(reply).add_edge(START, "reply").compile()
        return cf.evaluate(graph, [cf.Case("a", "hello", "no")])

    guessed, real = chat(None), chat((7, 3))
    assert re.search(r"≈\d+ tokens, estimated", words(guessed._repr_html_()))
    assert re.search(r"≈\d+ → ≈\d+ tokens, estimated", words(cf.compare(guessed, guessed)._repr_html_()))
    mixed = words(cf.compare(guessed, real)._repr_html_())
    assert "unknown → 10 tokens" in mixed and "≈" not in mixed


def test_users_text_stays_text_and_fits_a_phone(show):
    diff = shown_runs.awkward()
    for html in (diff._repr_html_(), diff.new._repr_html_(), notebook.table(views.cases(diff)).data):
        page = show(html, width=360)
        assert page.locator("script, i, u, img:not([alt])").count() == 0
        shown = page.locator(".caseflip.mathjax_ignore.tex2jax_ignore").inner_text()
        for text in shown_runs.AWKWARD:
            assert re.sub("[\0\a\x1b\ud800]", lambda found: ascii(found[0])[1:-1], text) in shown
        assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_picture_keeps_names_as_text():
    svg = base64.b64decode(re.search('base64,([^"]+)', shown_runs.awkward()._repr_html_())[1])
    assert "<b>$a$ 환불" in ElementTree.fromstring(svg).itertext()


def test_the_page_around_is_not_restyled(show):
    around = f'<div id="around">{AROUND}</div>'
    before = show(around).evaluate(STYLES)
    assert show(around + shown_runs.golden()._repr_html_()).evaluate(STYLES) == before


@pytest.mark.parametrize(("ink", "paper"), [(0x21, 0xFF), (0xFF, 0x11)])
def test_text_is_legible_in_a_light_and_a_dark_theme(show, ink, paper):
    theme = f"<style>body {{ color: rgb{(ink,) * 3}; background: rgb{(paper,) * 3} }}</style>"
    for colour in show(theme + shown_runs.golden()._repr_html_()).evaluate(COLOURS):
        darker, lighter = sorted([luminance(colour), luminance((paper,) * 3)])
        assert (lighter + 0.05) / (darker + 0.05) >= 4.5


def test_a_long_text_folds_and_a_huge_one_says_where_the_rest_is():
    cases = [cf.Case("long", "a" * 3_000 + "END", "x"), cf.Case("huge", "b" * 10_500, "x")]
    shown = words(run(echo(), cases)._repr_html_())
    assert "All 3,003 characters " + "a" * 3_000 + "END" in shown
    assert "500 more characters are in the run's file" in shown


def test_a_long_example_is_shown_from_where_it_differs():
    cases = [cf.Case("a", "word " * 200, "word " * 200 + "old")]
    diff = cf.compare(*(run(echo(lambda text, end=end: text + end), cases, end) for end in ("old", "new")))
    assert re.search(r"…(word ){12}new All 1,003 characters", words(diff._repr_html_()))


def test_a_display_stops_growing_and_says_what_it_left_out():
    small, large = (shown_runs.multiplied(shown_runs.golden(), n)._repr_html_() for n in (600, 1_800))
    assert len(large) < 1.01 * len(small)
    broken = large.partition("Newly broken (1,800)")[2].partition("<h3>")[0]
    left_out = re.search(r"([\d,]+) more left out here. For all of them, see caseflip.views.cases.", words(broken))
    assert int(left_out[1].replace(",", "")) + broken.count('data-heading="Expected"') == 1_800


def test_table_shows_any_frame():
    frame = pd.DataFrame(
        {"tokens": pd.array([1200, None], dtype="Int64"), "accuracy": [0.5, 1], "ids": [list("abcd"), None]},
        index=pd.MultiIndex.from_tuples([("<x>", 1), ("y", 2)], names=["name", None]),
    )
    assert words(notebook.table(frame).data) == (
        "name tokens accuracy ids <x> 1 1,200 50.0% 4 a b c d y 2 unknown 100.0% –"
    )
