"""Reruns are evidence: their errors are counted, and each can be opened and searched."""

import json
from collections import Counter

import pytest
from small_graphs import chain

import caseflip as cf
from caseflip._base.wrapping import inner

CASES = [cf.Case(id, id, "fine") for id in ("dead", "slips", "steady")]


def agent(**replies):
    """A case gets its replies in turn, and then the last one for ever. An exception is raised."""
    calls = Counter()

    def answer(state):
        own = replies.get(state["text"], ["fine"])
        calls[state["text"]] += 1
        reply = own[min(calls[state["text"]], len(own)) - 1]
        if isinstance(reply, Exception):
            raise reply
        return {"out": reply}

    return cf.Target(chain(answer=answer).compile(), input="text", answer="out")


@pytest.fixture(scope="module")
def diff():
    new = agent(dead=["wrong", OSError("db is gone")], slips=["wrong", "fine", "a purple parrot", "fine"])
    return cf.investigate(new, CASES, against=agent())


def test_an_error_that_only_reruns_raised_is_in_every_report(diff, tmp_path):
    assert (diff.newly_broken, diff.flaky) == (["dead"], ["slips"])
    diff.write(tmp_path)
    pages = [(tmp_path / name).read_text("utf-8") for name in ("eval_report.md", "eval_report.html")]
    assert all("db is gone" in text for text in (str(diff), *pages))
    report = json.loads((tmp_path / "eval_report.json").read_bytes())
    assert "db is gone" in str(report["rerun_endings"]) and "db is gone" not in str(report["endings"])


def test_crashes_that_are_spread_thin_lead_with_their_error():
    cases = [cf.Case(f"c{number}", f"c{number}", "fine") for number in range(80)]
    new = agent(**{case.id: [OSError("db is gone"), "fine"] for case in cases[::4]})
    verdict = cf.investigate(new, cases, against=agent()).verdict()
    assert verdict.status == "fail" and "db is gone" in verdict.reasons[0]


@pytest.mark.slow
def test_the_page_searches_reruns_and_its_grid_sorts_filters_and_opens(diff, open_page, tmp_path):
    def listed(where):
        return page.locator(where).all_inner_texts()

    diff.write(tmp_path)
    page = open_page(tmp_path / "explore.html")
    # The last is a heading of ours, in every case.
    for query, ids in [("parrot purple", ["slips"]), ('"parrot purple"', []), ("scorers", [])]:
        page.fill("#search", query)
        assert listed("#list b") == ids
    page.fill("#search", '"purple parrot"')
    page.click("#list a")
    assert page.input_value("#view .cf-new select") == "2" and "a purple parrot" in page.inner_text("#view")
    page.click("#clear")
    page.click("#to-grid")
    rows = {row.split()[0]: row for row in listed("#grid tbody tr")}
    reruns = Counter(result.id for result in inner(diff.new).reruns)
    assert f"{reruns['dead'] + 1}/{reruns['dead'] + 1} → 0/{reruns['dead'] + 1}" in rows["dead"]
    assert f"→ {reruns['slips'] - 1}/{reruns['slips'] + 1}" in rows["slips"]
    for order in (["dead", "slips", "steady"], ["steady", "slips", "dead"]):
        page.click("#grid th >> text=Passes")
        assert listed("#grid tbody a") == order
    page.select_option("select[name=ending]", index=1)
    assert listed("#grid tbody a") == ["dead"]
    page.click("#grid tbody tr")
    assert page.inner_text("#view .cf-title").startswith("dead")


@pytest.mark.slow
def test_a_crash_is_no_failure_of_a_scorer(open_page, tmp_path):
    runs = [cf.evaluate(one, CASES) for one in (agent(), agent(dead=[OSError("db is gone")], slips=["wrong"]))]
    cf.compare(*runs).write(tmp_path)
    page = open_page(tmp_path / "explore.html")
    page.select_option("select[name=scorer]", "exact")
    assert page.locator("#list b").all_inner_texts() == ["slips"]


def test_one_case_that_fails_now_and_then_is_not_called_many():
    verdict = cf.investigate(agent(slips=["wrong", *["wrong", "fine", "fine"] * 7]), CASES, against=agent()).verdict()
    assert verdict.status == "fail" and '"slips"' in verdict.reasons[0] and "many" not in verdict.reasons[0]
