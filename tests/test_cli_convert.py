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
