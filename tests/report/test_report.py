"""The five files, each read back by a real parser."""

import cProfile
import csv
import json
import pstats
import re
import subprocess
import sys
import tracemalloc
from pathlib import Path
from xml.etree import ElementTree

import pytest
import shown_runs
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import FakeListChatModel
from markdown_it import MarkdownIt
from shown_runs import echo, run
from small_graphs import chain

import caseflip as cf
import evalkit
from caseflip import views

FILES = ["cases.csv", "eval_report.html", "eval_report.json", "eval_report.md", "explore.html", "junit.xml"]


def read_json(folder):
    return json.loads((folder / "eval_report.json").read_bytes())


def read_csv(folder):
    with (folder / "cases.csv").open(encoding="utf-8-sig", newline="") as file:
        return list(csv.DictReader(file))


def read_junit(folder):
    suite = ElementTree.parse(folder / "junit.xml").find("testsuite")
    return suite.attrib, {test.get("name"): next((c.tag for c in test), "") for test in suite.iter("testcase")}


def inline_markdown(folder):
    blocks = MarkdownIt().enable(["table", "strikethrough"]).parse((folder / "eval_report.md").read_text("utf-8"))
    return [token for block in blocks for token in block.children or ()]


def test_the_json_opens_with_evalkits_report(tmp_path):
    evalkit.write_reports(tmp_path / "evalkit")
    shown_runs.golden().write(tmp_path / "ours")
    theirs = read_json(tmp_path / "evalkit")
    assert list(read_json(tmp_path / "ours").items())[: len(theirs)] == list(theirs.items())
    assert sorted(path.name for path in (tmp_path / "ours").iterdir()) == FILES


def test_every_outcome_in_each_file(tmp_path):
    diff = shown_runs.every_outcome()
    diff.write(tmp_path)
    report = read_json(tmp_path)
    for outcome in ["newly_fixed", "still_passing", "still_failing", "flaky", "added", "retired", "missing"]:
        assert report[outcome] == [outcome]
    assert report["flaky_rates"] == {"flaky": {"old": 1, "new": pytest.approx(2 / 3)}}
    assert (report["total_calls"], report["cost"]["old_calls"]) == (10, 6)
    assert "sign-flip" in report["statistics"]["method"] and report["verdict"]["status"] == "fail"
    assert [cause["ids"] for cause in report["causes"]] == [["raises"], ["newly_broken"]]
    totals, tests = read_junit(tmp_path)
    assert [totals[key] for key in ("tests", "failures", "errors", "skipped")] == ["11", "2", "3", "3"]
    assert [name for name in tests if tests[name] == "failure"] == ["newly_broken", "raises"]
    rows = read_csv(tmp_path)
    assert list(rows[0]) == list(views.cases(diff).reset_index()) and {row["id"] for row in rows} == set(tests)


def test_an_allowed_case_is_no_failure(tmp_path):
    diff = shown_runs.golden()
    diff.write(tmp_path, verdict=diff.verdict(allow_broken=diff.newly_broken))
    assert read_junit(tmp_path)[1]["배송비 환불되나요"] == "skipped"
    assert (tmp_path / "eval_report.md").read_text("utf-8").startswith("## PASS")


def test_runs_that_share_no_case(tmp_path):
    cf.compare(*(run(echo(), [cf.Case(text, text, text)]) for text in "ab")).write(tmp_path)
    report = read_json(tmp_path)
    assert (report["old_accuracy"], report["verdict"]["status"]) == (None, "undecided")


@pytest.mark.slow
def test_the_command_gives_the_same_bytes_from_other_runs_of_the_same_graphs(tmp_path):
    shown_runs.agents().write(tmp_path / "here")
    again = shown_runs.agents()
    again.old.save(tmp_path / "old.jsonl")
    again.new.save(tmp_path / "new.jsonl")
    command = [sys.executable, "-X", "importtime", "-m", "caseflip", "compare", "old.jsonl", "new.jsonl"]
    subprocess.run([*command, "--out", "there"], cwd=tmp_path, capture_output=True)
    for name in FILES:
        # Only JUnit tells the time that a case took.
        there, here = (
            re.sub(rb' time="[\d.]+"', b"", (tmp_path / side / name).read_bytes()) for side in ("there", "here")
        )
        assert there == here
    printed = subprocess.run([*command, "--json"], cwd=tmp_path, capture_output=True)
    assert printed.stdout == (tmp_path / "here/eval_report.json").read_bytes()
    imported = {line.rpartition("|")[2].strip() for line in printed.stderr.decode().splitlines()}
    assert "json" in imported and not imported & {"pandas", "matplotlib", "langgraph"}


@pytest.mark.slow
def test_awkward_text(tmp_path, open_page):
    shown_runs.awkward().write(tmp_path)
    assert read_json(tmp_path)["newly_broken"] == sorted(shown_runs.AWKWARD)
    assert {"'=1+1", "one\ntwo", "환불 退款"} <= {row["input"] for row in read_csv(tmp_path)}
    assert {"<script>alert(1)</script>", "]]> &amp; \\ud800"} <= set(read_junit(tmp_path)[1])
    tokens = inline_markdown(tmp_path)
    assert "a | b `c` **d** [e](f) @someone #1" in [t.content for t in tokens if t.type == "code_inline"]
    assert not set("".join(t.content for t in tokens if t.type == "text")) & set("<$@#`|")
    page = open_page(tmp_path / "eval_report.html", width=360)
    assert page.title() == "FAIL: _<i>$old$ → <u>新 | `new`"
    assert page.evaluate("document.documentElement.scrollWidth") == 360


@pytest.mark.slow
@settings(max_examples=25)
@given(st.text(st.sampled_from('"`\\<>[]()*_|$=+ \t\r\n\0\x1b\x85\u202e\ufffea환'), min_size=1, max_size=12))
def test_no_text_becomes_markup_a_formula_or_a_control(tmp_path, text):
    cases = [cf.Case(f"{text}x", text, "right", tags=[text])]
    cf.compare(run(echo(lambda _: "right"), cases, text), run(echo(), cases)).write(tmp_path)
    assert read_json(tmp_path)["newly_broken"] == [f"{text}x"]
    assert list(read_junit(tmp_path)[1].values()) == ["failure"]
    assert not any(cell.lstrip().startswith(("=", "+")) for cell in read_csv(tmp_path)[0].values())
    tokens = inline_markdown(tmp_path)
    assert {t.type for t in tokens} <= {"text", "code_inline", "softbreak", "strong_open", "strong_close"}
    assert not set("".join(t.content for t in tokens if t.type == "text")) & set("<$`|환")
    for name in FILES:
        assert not set((tmp_path / name).read_text("utf-8")) & set("\0\x1b\x85\u202e")


@pytest.mark.slow
def test_hundreds_of_flips(tmp_path, open_page):
    shown_runs.multiplied(shown_runs.golden(), 600).write(tmp_path)
    comment = (tmp_path / "eval_report.md").read_text("utf-8")
    assert len(comment) < 5_000 and "- and 590 more" in comment and "2,400 still passing" in comment
    page = open_page(tmp_path / "eval_report.html")
    assert page.evaluate("document.documentElement.scrollHeight") < 3_000
    last = page.locator("h3:text('Newly broken') + div + details").get_by_text("배송비 환불되나요 000599")
    assert not last.is_visible()
    page.get_by_text("595 more", exact=True).first.click()
    assert last.is_visible()


@pytest.mark.slow
def test_work_and_memory_grow_in_step_with_the_cases(tmp_path):
    def spent(times):
        diff = shown_runs.multiplied(base, times)
        tracemalloc.start()
        with cProfile.Profile() as profile:
            diff.write(tmp_path)
        memory = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return pstats.Stats(profile).total_calls, memory

    base = shown_runs.golden()
    base.write(tmp_path)
    for few, many in zip(spent(10), spent(100), strict=True):
        assert many <= 12 * few


def test_a_report_that_cannot_be_made_leaves_the_last_one_whole(tmp_path, monkeypatch):
    shown_runs.golden().write(tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    monkeypatch.setattr("caseflip._report.as_junit.junit_xml", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        shown_runs.agents().write(tmp_path)
    assert {path: path.read_bytes() for path in tmp_path.iterdir()} == before


def test_a_folder_that_is_a_file(tmp_path):
    (tmp_path / "out").touch()
    with pytest.raises(cf.EvalError, match="out is not a folder"):
        shown_runs.golden().write(tmp_path / "out")


def test_the_markdown_fits_a_comment_however_long_the_prompts(tmp_path):
    def version(word):
        def node(name):
            prompt = "\n".join(f"{word} rule {name}{letter} " + "Be kind. " * 50 for letter in "abcdefghijklmno")
            return lambda state: {"out": FakeListChatModel(responses=[word * 60]).invoke([("system", prompt)]).text}

        return cf.Target(chain(**{name: node(name) for name in "vwxyz"}).compile(), input="text", answer="out")

    cases = [cf.Case(f"{'long-' * 9}{n}", str(n), ("old ", "new ")[n % 2] * 60) for n in range(20)]
    cf.compare(*(cf.evaluate(version(word), cases) for word in ("old ", "new "))).write(tmp_path)
    comment = (tmp_path / "eval_report.md").read_text("utf-8")
    assert len(comment) <= 65_536 and "10 cases newly broken" in comment


@pytest.mark.slow
def test_the_tutorials_broken_cases_are_on_the_first_screen(tmp_path, open_page):
    stored = Path(__file__).parents[1] / "release/format_2"
    cf.compare(*(cf.Run.load(stored / f"{side}.jsonl") for side in ("old", "new"))).write(tmp_path)
    for name in ("eval_report.html", "explore.html"):
        box = open_page(tmp_path / name).locator("h3:text('Newly broken') + div").bounding_box()
        assert box["y"] + box["height"] <= 800


def test_a_snapshot_of_the_users_own_form_is_shown_as_it_is(tmp_path):
    cases = [cf.Case("a", "a", {"snapshot": {"tools": ["look"]}})]
    cf.compare(*(run(echo(), cases, scorers=lambda case, result: False) for _ in range(2))).write(tmp_path)
    assert "look" in (tmp_path / "eval_report.html").read_text("utf-8")
