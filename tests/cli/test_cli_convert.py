import json
from pathlib import Path

import pytest

from caseflip import Case, EvalSet
from caseflip._cli import main


@pytest.fixture
def convert(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def convert(table, *flags, version="1", out="set.json", encoding="utf-8"):
        Path("table.csv").write_text(table, encoding)
        return main(["convert", "table.csv", "-o", out, "--version", version, *flags])

    return convert


def test_the_order_of_the_rows_does_not_reach_the_file(convert):
    assert convert("id,text\nq10,a\nq2,b\n", out="one.json") == 0
    assert convert("text;id\nb;q2\na;q10\n", out="two.json") == 0
    assert Path("one.json").read_bytes() == Path("two.json").read_bytes()
    assert EvalSet.load("one.json") == EvalSet([Case("q2", "b"), Case("q10", "a")], version="1")


def test_the_five_flags(convert):
    flags = [
        "--columns",
        'k,q,"c, d",a',
        "--input-field",
        'q,"c, d"',
        "--expected-field",
        "a",
        "--id-field",
        "k",
    ]
    assert convert("7,환불,x,y\n", *flags, "--encoding", "cp949", encoding="cp949") == 0
    assert EvalSet.load("set.json").cases == (Case("7", {"q": "환불", "c, d": "x"}, "y"),)


def test_converting_again_keeps_what_the_table_has_no_place_for(convert, capsys):
    cases = [
        {"id": "a", "input": "old", "reason": "why", "script": ["hi"]},
        {"id": "b", "input": "b", "retired": "obsolete"},
        {"id": "c", "input": "c"},
    ]
    Path("set.json").write_text(json.dumps({"version": "1", "pins": ["corpus"], "cases": cases}))
    assert convert("id,text\na,new\n") == 0
    kept = [Case("a", "new", reason="why", extra={"script": ["hi"]}), Case("b", "b", retired="obsolete")]
    assert EvalSet.load("set.json") == EvalSet(kept, version="1", pins=["corpus"])
    warnings = capsys.readouterr().err
    assert 'no longer has them: "c"' in warnings
    assert 'the version is still "1"' in warnings


A = {"id": "a", "input": "x", "expected": "A", "reason": "why a", "tags": ["t"], "note": "n"}
B = {"id": "b", "input": "y", "expected": "B", "reason": "why b", "retired": "Fax is gone."}


def seed(*cases, **keys):
    Path("set.json").write_text(json.dumps({"version": "0", **keys, "cases": cases}))


def written():
    return json.loads(Path("set.json").read_text())


def test_a_blank_cell_erases_nothing(convert):
    seed(A, B, description="Kim's")
    assert convert("id,text,label,reason,tags,retired,note\na,x\nb,y\nc,z,C,new,u,old,m\n") == 0
    new = {"id": "c", "input": "z", "expected": "C", "reason": "new", "tags": ["u"], "retired": "old", "note": "m"}
    assert written() == {"format": 1, "version": "1", "description": "Kim's", "cases": [A, B, new]}


def test_an_unknown_label_column_keeps_the_expectations_and_says_so(convert, capsys):
    seed(A)
    assert convert("id,text,intent\na,x,Z\n") == 0
    assert written()["cases"] == [A | {"intent": "Z"}]
    assert "--expected-field" in capsys.readouterr().err
    assert convert("id,text,label,reason\na,x,Z,better\n", version="2") == 0
    assert written()["cases"] == [A | {"intent": "Z", "expected": "Z", "reason": "better"}]
    assert "--expected-field" not in capsys.readouterr().err


@pytest.mark.parametrize(
    ("cell", "retired"), [("N/A", "Fax is gone."), ("yes", "Fax is gone."), ("old", "old"), ("no", None)]
)
def test_only_a_no_brings_a_case_back(convert, cell, retired):
    seed(B)
    assert convert(f"id,text,label,retired\nb,y,B,{cell}\n") == 0
    assert written()["cases"][0].get("retired") == retired


def test_a_blank_part_of_a_dict_erases_nothing(convert):
    seed({"id": "a", "input": {"q": "x", "c": "y"}, "expected_points": ["p"], "must_cite": ["d"]})
    assert convert("id,q,c,expected_points,must_cite\na,new,,r,\n", "--input-field", "q,c") == 0
    expected = {"expected_points": "r", "must_cite": ["d"]}
    assert EvalSet.load("set.json").cases == (Case("a", {"q": "new", "c": "y"}, expected),)


def test_a_mistake_overwrites_nothing(convert, capsys):
    Path("other.json").write_text('{"my": "settings"}')
    assert convert("text\na\n", out="other.json") == 2
    assert Path("other.json").read_text() == '{"my": "settings"}'
    assert convert("text\na\n", out="table.csv") == 2
    assert Path("table.csv").read_text() == "text\na\n"
    assert convert("text\na\n", version=" ") == 2
    assert convert("utterance\na\n") == 2
    assert "--input-field" in capsys.readouterr().err
    assert not Path("set.json").exists()
