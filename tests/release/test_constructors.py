"""Each release let a program make a Run from the parts of another, in its own form."""

import json
from pathlib import Path

import pytest

import caseflip as cf
from caseflip._model.header import Header

STORED = Path(__file__).with_name("baseline") / "old.jsonl"
HEADER, *ROWS, _ = map(json.loads, STORED.read_bytes().splitlines())


@pytest.mark.parametrize(
    "make",
    [
        lambda: cf.Run(HEADER, ROWS),
        lambda: cf.Run(header=HEADER, rows=iter(ROWS), finished=True),
        lambda: cf.Run(Header.from_stored(HEADER), map(cf.Result, ROWS), True, ()),
        lambda: cf.Run(header=Header.from_stored(HEADER), results=[cf.Result(row) for row in ROWS]),
    ],
    ids=["0.1", "0.1 by name", "0.2", "0.2 by name"],
)
def test_a_run_made_from_its_parts_equals_the_loaded_one(make, tmp_path):
    make().save(tmp_path / "copy")
    assert make() == cf.Run.load(STORED) == cf.Run.load(tmp_path / "copy")


def test_an_unfinished_run_and_a_filtered_one_are_judged_as_they_are():
    whole = cf.Run.load(STORED)
    assert cf.compare(whole, cf.Run(HEADER, ROWS, False)).verdict().status == "undecided"
    part = cf.Run.load(STORED)
    del part.results[0]
    assert cf.compare(whole, part).missing == ["refund"]


def test_a_verdict_of_ones_own_is_written(tmp_path):
    run = cf.Run.load(STORED)
    cf.compare(run, run).write(tmp_path, verdict=cf.Verdict("fail", ["The team says no."]))
    assert "The team says no" in (tmp_path / "eval_report.md").read_text("utf-8")
