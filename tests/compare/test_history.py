"""Since when a case has failed, and telling that from noise."""

import json
import math
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path

import pytest
from chance_agents import AIRLINE, Chance
from command_line import caseflip
from matplotlib import pyplot
from repositories import commit
from small_graphs import cases_of, run_passing

import caseflip as cf
from caseflip import views
from caseflip._base.wrapping import inner
from caseflip._cli import main

RELEASED = Path(__file__).parents[1] / "release"


def named(run, name, **header):
    return cf.Run(replace(inner(run).header, name=name, **header), run.results)


def runs_of(**courses):
    """Each course has a letter for each run: P passes, F fails, and a dot is not in the set."""
    runs = []
    for place, letters in enumerate(zip(*courses.values(), strict=True)):
        marks = {id: letter for id, letter in zip(courses, letters, strict=True) if letter != "."}
        run = run_passing([id for id in marks if marks[id] == "P"], cases_of(*marks))
        runs.append(named(run, f"r{place}", commit=f"c{place}"))
    return runs


def dated(runs):
    return {id: tuple(row) for id, row in views.first_failures(runs).iterrows()}


def test_history_keeps_every_case_of_any_run():
    table = views.history(runs_of(a="PPF", added=".PF", gone="P.."))
    assert table.fillna(-1).T.to_dict("list") == {"a": [1, 1, 0], "gone": [1, -1, -1], "added": [-1, 1, 0]}
    assert list(table.columns) == ["r0", "r1", "r2"] and table.index.name == "id"


def test_without_noise_one_failure_is_enough():
    runs = runs_of(last="PPPPPF", early="PFFFFF", added="...PFF", never="FFFFFF", fixed="FFPPPP", mended="PFFPPP")
    assert dated(runs) == {"early": ("r0", "r1", "c1"), "added": ("r3", "r4", "c4"), "last": ("r4", "r5", "c5")}


def test_a_commit_that_was_taken_back_is_no_noise():
    assert list(dated(runs_of(a="PPFPP", b="PPFPP", c="PPPPF"))) == ["c"]
    assert dated(runs_of(a="PPFPP", b="PFPFP", c="PPPPF")) == {}


def test_an_empty_answer_has_the_columns():
    assert list(views.first_failures(runs_of(a="PP")).columns) == ["last_passed", "first_failed", "commit"]
    with pytest.raises(cf.EvalError, match="takes a list of Runs"):
        views.history("runs")


def test_an_outage_is_no_failure_and_no_pass():
    def down(case, result):
        raise ConnectionError

    runs = runs_of(a="PPF")
    lost = named(cf.rescore(runs[1], cases_of("a"), {"exact": down}), "lost")
    assert math.isnan(views.history([runs[0], lost]).loc["a", "lost"])
    assert dated([runs[0], lost]) == {}
    assert dated([runs[0], lost, runs[2]]) == {"a": ("r0", "r2", "c2")}


def test_an_edit_to_the_case_or_its_scorer_is_not_the_agents_failure():
    first, second = runs_of(a="PP", b="PF")
    edited = [replace(case, expected="other") for case in cases_of("a", "b")]
    assert dated([first, cf.rescore(second, edited)]) == {}
    stricter = cf.rescore(second, cases_of("a", "b"), {"exact": cf.scorers.exact, "new": lambda case, result: False})
    assert list(dated([first, stricter])) == ["b"]


@pytest.mark.slow
def test_at_airline_rates_a_dead_case_is_dated_and_noise_is_not_named():
    chance, steady, false_alarms = Chance(), len(AIRLINE) - 1, 0
    for _ in range(100):
        runs = [chance.run([*AIRLINE[:-1], place < 14]) for place in range(20)]
        runs[:4] = [cf.Run(inner(run).header, run.results[:-1]) for run in runs[:4]]
        found = dated([named(run, f"r{place}") for place, run in enumerate(runs)])
        assert found.pop(str(steady))[:2] == ("r13", "r14")
        false_alarms += bool(found)
    assert false_alarms <= 5


def test_repeats_date_a_fall_that_is_not_to_zero():
    chance = Chance()
    runs = [chance.run([0.5, 0.7, 1 if place < 5 else 0.15], repeats=5) for place in range(9)]
    assert dated([named(run, f"r{place}") for place, run in enumerate(runs)])["2"][1] == "r5"


def test_a_run_has_a_date_and_an_old_file_has_none(tmp_path):
    before = datetime.now(UTC)
    first, second = (run_passing("a", cases_of("a")) for _ in range(2))
    assert before <= first.created < second.created <= datetime.now(UTC)
    first.save(tmp_path / "run.jsonl")
    assert cf.Run.load(tmp_path / "run.jsonl").created == first.created
    assert cf.Run.load(next((RELEASED / "corrected_0.2").glob("*.jsonl"))).created is None


def test_the_chart_names_what_changed_and_sums_up_the_rest():
    chance = Chance()
    runs = [chance.run([1] * 2900 + [0] * 98 + [place < 3, place < 2]) for place in range(4)]
    labels = [label.get_text() for label in views.plot_history(runs).get_yticklabels()]
    pyplot.close("all")
    assert labels == ["2999", "2998", "(98 that always fail)", "(2,900 that always pass)"]


def test_the_command_orders_by_date_skips_other_files_and_names_a_damaged_run(tmp_path, capsys):
    first, second, third, damaged = runs_of(**{"a": "PPFF", "<b>": "PFFF"})
    for run, name in ((first, "z.jsonl"), (second, "sub/y"), (third, "x.jsonl"), (damaged, "w.jsonl")):
        run.save(tmp_path / name)
    (tmp_path / "w.jsonl").write_bytes((tmp_path / "w.jsonl").read_bytes()[:-60])
    (tmp_path / "set.jsonl").write_text('{"input": "a"}\n')
    (tmp_path / "notes.md").write_text("About each caseflip run")
    assert main(["history", str(tmp_path), "--json", "--out", str(tmp_path / "out")]) == 0
    report = json.loads(capsys.readouterr().out)
    assert [(one["id"], one["first_failed"]) for one in report["first_failures"]] == [("<b>", "r1"), ("a", "r2")]
    assert report["first_failures"][1]["command"].endswith("--against c1")
    assert len(report["notes"]) == 1 and "w.jsonl is damaged" in report["notes"][0]
    assert "<li>&lt;b&gt;</li>" in (tmp_path / "out/history.html").read_text()
    assert main(["history", str(tmp_path / "out")]) == 2


def test_a_late_run_of_an_old_commit_is_named(tmp_path, capsys):
    runs = runs_of(a="PFFPF")
    runs[3] = named(runs[3], "late", commit="c0")
    for run in runs:
        run.save(tmp_path / run.name)
    main(["history", str(tmp_path)])
    assert 'The run "late" goes back to the commit of an earlier run' in capsys.readouterr().out
    with pytest.warns(cf.EvalWarning, match='"late" goes back'):
        views.first_failures(runs)


@pytest.mark.filterwarnings("error")
def test_the_views_warn_of_runs_that_are_out_of_order():
    first, second, again = runs_of(a="PFF")
    assert dated([first, second, named(again, "again", commit="c1")]) == {"a": ("r0", "r1", "c1")}
    with pytest.warns(cf.EvalWarning, match='"r0" comes after "r1", but was made before it'):
        assert dated([second, first]) == {}


def test_runs_with_no_date_keep_the_order_given(tmp_path, capsys):
    for run in runs_of(a="PF"):
        named(run, run.name, created=None).save(tmp_path / run.name)
    main(["history", str(tmp_path / "r1"), str(tmp_path / "r0")])
    assert "No case is known" in (said := capsys.readouterr().out) and "keep the order given" in said


AGENT = """from typing import TypedDict
from langgraph.graph import StateGraph
State = TypedDict("State", {"text": str, "label": str})
WRONG = ""
def reply(state):
    return {"label": "no" if state["text"] == WRONG else "yes"}
graph = StateGraph(State).add_node(reply).set_entry_point("reply").compile()
"""


@pytest.mark.slow
def test_the_printed_command_finds_the_line(tmp_path):
    files = {"cases.csv": "id,text,label\na,a,yes\nb,b,yes\n", ".gitignore": "runs\n"}
    for number, agent in enumerate([AGENT, AGENT.replace('""', '"b"')]):
        commit(tmp_path, files | {"agent.py": agent})
        target = ["agent.py:graph", "cases.csv", "--input", "text", "--answer", "label"]
        assert caseflip(tmp_path, "run", *target, "-o", f"runs/{number}.jsonl").returncode == 0
    command = caseflip(tmp_path, "history", "runs").stdout.splitlines()[-1].split()
    assert "agent.py:4" in caseflip(tmp_path, *command[1:]).stdout
