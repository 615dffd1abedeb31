"""EvalSet itself: saving, selecting, ids and pins. Reading each kind of file is in test_sets_reading.py."""

import csv
import hashlib
import json
import random
import subprocess
import sys
from collections import Counter

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from caseflip import Case, EvalError, EvalSet
from caseflip._sets.evalset import pin_hashes

VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)
FIELD_NAMES = st.sampled_from(["label", "Name", "input", "extra", "must_cite", "notes", "tags", "출처"])


def from_rows(rows):
    return EvalSet.from_frame(pd.DataFrame(rows, columns=["text", "label"]))


@pytest.mark.slow
@given(VALUES.filter(lambda value: value is not None), VALUES, st.dictionaries(FIELD_NAMES, VALUES))
def test_a_saved_set_loads_as_it_was(tmp_path, input, expected, extra):
    first = Case("a", input, expected, reason="왜", tags=["x, y"], retired="old", extra=extra)
    saved = EvalSet([first, Case("b", "")], name="mine", version="1.10", pins=["corpus.json"])
    saved.save(tmp_path / "set.json")
    loaded = EvalSet.load(tmp_path / "set.json")
    assert loaded == saved
    assert loaded.name == "mine"


def test_the_saved_file_is_readable_json(tmp_path):
    EvalSet([Case("a", "환불", "refund")], version="2").save(tmp_path / "set.json")
    text = (tmp_path / "set.json").read_text("utf-8")
    assert "환불" in text
    case = {"id": "a", "input": "환불", "expected": "refund", "reason": ""}
    assert json.loads(text) == {"format": 1, "version": "2", "cases": [case]}
    with pytest.raises(EvalError, match=r"must end in \.json"):
        EvalSet([Case("a", "x")]).save(tmp_path / "set.csv")


def test_equality_and_repr():
    cases = [Case("a", "x"), Case("b", "y", retired=True)]
    assert EvalSet(cases, name="one") == EvalSet(cases, name="two")
    assert EvalSet(cases) not in (EvalSet(cases, version="2"), EvalSet(cases[:1]), EvalSet(cases, pins="p"))
    assert repr(EvalSet(cases, name="s", version="2")) == "<EvalSet 's' version '2': 2 cases, 1 of them retired>"


def test_a_frame_keeps_its_types_and_cleans_its_texts():
    frame = pd.DataFrame(
        {
            "ID": [7, None, None],
            " Text": [" a ", "b", None],
            "gold": [np.array(["x", "y"]), pd.NA, None],
            "weight": [0.5, np.nan, np.nan],
        }
    )
    assert EvalSet.from_frame(frame).cases == (
        Case("7", "a", ["x", "y"], extra={"weight": 0.5}),
        Case("b", "b"),
    )
    indexed = pd.DataFrame({"id": ["k"], "q": ["a"], "n": [3]}).set_index("id")
    assert EvalSet.from_frame(indexed, input="q", expected="n").cases == (Case("k", "a", 3),)


def test_ids_come_from_the_text():
    long = "word " * 40
    ids = [case.id for case in from_rows([("a\nb", 1), (long + "x", 1), (long + "y", 1), ({"k": 1}, 1)])]
    assert ids[0] == "a b"
    assert ids[1].startswith("word word") and len(ids[1]) == 80 and ids[1] != ids[2]
    assert int(ids[3], 16)


@given(st.lists(st.tuples(st.sampled_from(["a", "a #2", "a\nb", "a b"]), st.sampled_from("xyz")), min_size=1))
def test_ids_survive_reordering(rows):
    shuffled = random.Random(0).sample(rows, len(rows))
    assert {c.id: c for c in from_rows(rows)} == {c.id: c for c in from_rows(shuffled)}
    assert len(from_rows(rows)) == len(rows)


def test_a_derived_id_gives_way_to_a_given_one():
    frame = pd.DataFrame({"id": [None, "a"], "text": ["a", "b"]})
    assert [case.id for case in EvalSet.from_frame(frame)] == ["a #2", "a"]


def test_banking77_loads_as_it_is(shared_data):
    path = shared_data / "banking77/test.csv"
    with path.open(encoding="utf-8", newline="") as file:
        rows = [(row["text"].strip(), row["category"]) for row in csv.DictReader(file)]
    loaded = EvalSet.load(path)
    assert [(case.input, case.expected) for case in loaded] == rows
    assert len(loaded) == 3080
    assert set(Counter(case.expected for case in loaded.select(sample=154)).values()) == {2}


def test_a_sample_has_every_label_and_then_keeps_proportions():
    rows = [(f"{label}{n}", label) for label, size in {"a": 900, "b": 99, "c": 1}.items() for n in range(size)]
    whole = from_rows(rows)
    assert sorted(case.expected for case in whole.select(sample=3)) == ["a", "b", "c"]
    assert Counter(case.expected for case in whole.select(sample=101)) == {"a": 90, "b": 10, "c": 1}
    assert set(whole.select(sample=20)) == set(from_rows(rows[::-1]).select(sample=20))
    assert whole.select(sample=20) != whole.select(sample=20, seed=1)
    assert whole.select(sample=5000) == whole


def test_a_selection_keeps_what_the_set_is(tmp_path):
    (tmp_path / "corpus.txt").write_text("x")
    cases = [Case("a", "1", tags="t"), Case("b", "2", tags="t", retired="old"), Case("c", "3")]
    EvalSet(cases, version="3", pins=["corpus.txt"]).save(tmp_path / "s.json")
    whole = EvalSet.load(tmp_path / "s.json")
    chosen = whole.select(tags="t", sample=1)
    assert [case.id for case in chosen] == ["a", "b"]
    assert (chosen.name, chosen.version, pin_hashes(chosen)) == ("s", "3", pin_hashes(whole))
    assert [case.id for case in whole.select(ids=["c", "a"])] == ["a", "c"]
    chosen.save(tmp_path / "deeper/s.json")
    assert list(pin_hashes(EvalSet.load(tmp_path / "deeper/s.json"))) == ["../corpus.txt"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"ids": ["refund", "refnud"]}, 'No case has the id "refnud". Did you mean "refund"'),
        ({"tags": ["nope"]}, 'No case has the tag "nope"'),
        ({"ids": []}, "no cases"),
        ({"sample": 0}, "1 or more"),
        ({"sample": 0.5}, "1 or more"),
    ],
)
def test_a_selection_that_cannot_be_meant_is_refused(arguments, message):
    with pytest.raises(EvalError, match=message):
        EvalSet([Case("refund", "x")]).select(**arguments)


def test_line_ends_matter_only_in_a_binary_pin(tmp_path):
    def hashed(content):
        (tmp_path / "pin").write_bytes(content)
        return pin_hashes(EvalSet([], pins=[tmp_path / "pin"])).popitem()[1]

    assert hashed(b"a\r\nb\r\n") == hashed(b"a\nb\n") == hashlib.sha256(b"a\nb\n").hexdigest()
    assert hashed(b"\0a\r\n") != hashed(b"\0a\n")
    with pytest.raises(EvalError, match="gone, which is missing"):
        pin_hashes(EvalSet([], pins=[tmp_path / "gone"]))


@pytest.mark.slow
def test_reading_a_csv_imports_nothing_heavy(tmp_path):
    (tmp_path / "a.csv").write_text("text\nhello\n")
    code = "import sys, caseflip as cf; cf.EvalSet.load('a.csv'); cf.scorers.exact; print(*sys.modules)"
    done = subprocess.run([sys.executable, "-c", code], cwd=tmp_path, capture_output=True, text=True, check=True)
    assert not {"pandas", "openpyxl", "yaml", "langgraph", "langchain_core"} & set(done.stdout.split())
