"""explore.html, in a real browser and from file://."""

import re

import pytest
from shown_chats import CASES, shop
from shown_runs import AWKWARD, awkward, every_outcome

import caseflip as cf
from caseflip._report.html import explore

pytestmark = pytest.mark.slow


@pytest.fixture
def explored(open_page, tmp_path):
    errors = []

    def explored(diff, width=1280):
        diff.write(tmp_path)
        page = open_page(tmp_path / "explore.html", width)
        page.on("pageerror", lambda error: errors.append(error))
        return page

    yield explored
    assert errors == []


def listed(page):
    return page.locator("#list b").all_inner_texts()


def test_search_filters_and_clicks_narrow_the_list(explored):
    page = explored(shop())
    assert listed(page) == ["refund-a1", "refund-b2", "hello", "where-c3"]
    page.fill("#search", "31.5 eur")
    assert listed(page) == ["refund-b2"]
    for name, value, ids in [
        ("outcome", "still_passing", ["where-c3"]),
        ("tag", "refund", ["refund-a1", "refund-b2"]),
        ("scorer", "exact", ["refund-a1", "refund-b2", "hello"]),
        ("node", "tools", ["refund-a1", "refund-b2", "where-c3"]),
        ("tool", "refund_quote", ["refund-a1", "refund-b2"]),
    ]:
        page.click("#clear")
        page.select_option(f"select[name={name}]", value)
        assert listed(page) == ids
    page.click("#clear")
    page.click(".cf-cause a[href^='#cause']")
    assert listed(page) == ["refund-a1", "refund-b2"]
    page.click("#summary a[href='#node=tools']")
    assert listed(page) == ["refund-a1", "refund-b2", "where-c3"]


def test_a_case_shows_the_argument_has_an_address_and_the_keyboard_steps_on(explored):
    page = explored(shop(reworded=True))
    page.keyboard.press("j")
    assert page.locator(".cf-first mark").all_inner_texts() == ["USD", "EUR"]
    assert "refund_quote" in page.inner_text(".cf-first")
    page.keyboard.press("j")
    assert page.url.endswith("#case=refund-b2")
    page.reload()
    assert page.inner_text("#view .cf-title").startswith("refund-b2")
    page.keyboard.press("Escape")
    assert page.is_visible("#summary")


def test_the_script_shows_what_a_notebook_shows(explored, browser):
    diff = shop(reworded=True, node="clerk")
    page, notebook = explored(diff), browser.new_page()
    for case in CASES:
        page.click(f"#list a:has-text('{case.id}')")
        notebook.set_content(diff.case(case.id)._repr_html_())
        for part in (".cf-entry", ".cf-first .cf-entry", ".cf-entry mark"):
            texts = [
                ["".join(text.split()) for text in its.locator(part).all_text_contents()] for its in (page, notebook)
            ]
            assert texts[0] == texts[1]


def test_every_outcome_opens_and_each_repeat_can_be_chosen(explored):
    page = explored(every_outcome())
    for id in listed(page):
        page.keyboard.press("j")
        assert page.inner_text("#view .cf-title").startswith(id)
    page.click("#list a:has-text('flaky')")
    assert "failed" in page.inner_text("#view .cf-facts .cf-new >> nth=0")
    page.select_option("#view .cf-new select", "0")
    assert page.locator("#view .cf-differs").count() == 0


def test_users_text_stays_text_and_fits_a_phone(explored):
    page = explored(awkward(), width=390)
    assert len(listed(page)) == len(AWKWARD) and AWKWARD[0] in listed(page)
    for _ in range(len(AWKWARD) + 1):
        assert page.evaluate("document.documentElement.scrollWidth") <= 390
        assert page.locator("#app img:not([alt^='The graph']), #app script").count() == 0
        page.keyboard.press("j")


def test_the_plain_page_has_no_script_and_links_to_each_case(tmp_path):
    shop().write(tmp_path)
    plain = (tmp_path / "eval_report.html").read_text()
    assert "<script" not in plain and 'href="explore.html#case=refund-a1"' in plain


def test_past_its_size_passing_cases_lose_their_transcripts_first(explored, monkeypatch):
    monkeypatch.setattr(explore, "MOST_CHARACTERS", 12_000)
    passing = [cf.Case(f"a{n}", f"{'word ' * n}Where is C3?", "It is on its way.") for n in range(100, 140)]
    page = explored(shop([*passing, *CASES]))
    assert re.search(r"no transcripts:\s+\d+ still passing\.", page.inner_text("#left-out"))
    assert len(listed(page)) == 44
    page.click("#list a:has-text('refund-a1')")
    assert page.is_visible(".cf-first")
    page.click("#list a:has-text('where-c3')")
    assert "left out" in page.inner_text("#view")
