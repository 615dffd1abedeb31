"""The run file."""

import datetime

import pytest
from small_graphs import always, answering, cases_of, run_passing

import caseflip as cf


@pytest.fixture
def stored(tmp_path):
    run_passing("a", cases_of("a", "b"), out=tmp_path / "run.jsonl")
    return tmp_path / "run.jsonl"


def test_a_fresh_run_equals_the_loaded_one(tmp_path):
    odd = {
        "when": datetime.date(2026, 1, 2),
        "nan": float("nan"),
        "half": "\ud800",
        "huge": 10**30,
        "lines": "a\u2028b\r\n",
        1: (2,),
    }
    run = cf.evaluate(answering(lambda text: odd), cases_of("환불"), [always], out=tmp_path / "run")
    assert cf.Run.load(tmp_path / "run") == run
    assert '"환불"' in (tmp_path / "run").read_text(encoding="utf-8")
    run.save(tmp_path / "copy")
    assert (tmp_path / "copy").read_bytes() == (tmp_path / "run").read_bytes()
    assert sorted(path.name for path in tmp_path.iterdir()) == ["copy", "run"]
    with pytest.raises(AttributeError):
        run.results[0].passed = False


def test_a_run_as_windows_saves_it_is_the_same_run(stored):
    clean = cf.Run.load(stored)
    stored.write_bytes(b"\xef\xbb\xbf" + stored.read_bytes().replace(b"\n", b"\r\n") + b"\r\n")
    assert cf.Run.load(stored) == clean


@pytest.mark.slow
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda lines: [], "not a caseflip run"),
        (lambda lines: [b"text,label\n"], "not a caseflip run"),
        (lambda lines: [b"\x80\x04pickle"], "not a caseflip run"),
        (lambda lines: [b'{"format": 1, "cases": []}'], "not a caseflip run"),
        (lambda lines: [lines[0].replace(b'"format":2', b'"format":3'), *lines[1:]], "is in format 3"),
        (lambda lines: [b"version https://git-lfs.github.com/spec/v1\n"], "Git LFS pointer"),
        (lambda lines: [b"<<<<<<< HEAD\n", *lines], "merge conflict"),
        (lambda lines: [b"".join(lines).decode().encode("utf-16")], "UTF-16"),
        (lambda lines: [lines[0], *lines[2:]], "line 3: the run had 2, but the file holds 1 result"),
        (lambda lines: [*lines[:2], lines[2][:30]], "line 3: it is not whole JSON"),
        (lambda lines: [lines[0], b"<<<<<<< HEAD\n", *lines[1:]], "line 2"),
        (lambda lines: [*lines[:2], *lines[1:]], 'repeats the case "a"'),
        (lambda lines: [line.replace(b'"node"', b'"nod"') for line in lines], "line 2: it is not a result"),
        (lambda lines: lines + lines, "after the closing line"),
        (lambda lines: [lines[0], b'{"id": "a"}\n', *lines[2:]], "not a result"),
    ],
)
def test_a_damaged_or_foreign_file_is_named_with_its_cause(stored, damage, message):
    stored.write_bytes(b"".join(damage(stored.read_bytes().splitlines(keepends=True))))
    with pytest.raises(cf.EvalError, match=f"run.jsonl.*{message}"):
        cf.Run.load(stored)
