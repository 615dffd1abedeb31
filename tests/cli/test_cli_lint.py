import json
import subprocess
from pathlib import Path

import pytest
from langgraph.graph import START, MessagesState, StateGraph

import caseflip as cf
from caseflip._cli import main

A = {"id": "a", "input": "환불", "expected": "refund", "reason": "the plain case"}
B = {"id": "b", "input": "배송", "expected": "shipping", "reason": "the other label"}


def write(path, cases, version="1", **more):
    Path(path).write_text(json.dumps({"version": version, "cases": cases, **more}))


@pytest.fixture
def lint(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)

    def lint(*flags, path="set.json"):
        code = main(["lint", path, *flags])
        return code, "".join(capsys.readouterr())

    return lint


def git(*arguments):
    identity = ["-c", "user.name=test", "-c", "user.email=test@example.com", "-c", "commit.gpgsign=false"]
    subprocess.run(["git", *identity, *arguments], check=True, capture_output=True)


def test_a_sound_set_passes_and_is_told_what_was_not_checked(lint):
    write("set.json", [A, B])
    code, out = lint()
    assert code == 0
    assert "2 cases, 0 errors, 0 warnings" in out and "--against" in out


def test_every_error_is_named_at_once(lint):
    faulty = [A, A, B | {"reason": " "}, B | {"id": "c\x1b[2J", "script": [{"txt": "x"}]}]
    write("set.json", faulty, version=None, pins=["gone.json"])
    code, out = lint()
    assert code == 1
    for words in (
        "no version",
        'id "a" is also',
        "gone.json, which is missing",
        '"b" has no reason',
        '"txt"',
    ):
        assert words in out
    assert "5 errors" in out and "\x1b" not in out


def test_a_table_is_sent_to_convert(lint):
    Path("set.csv").write_text("q,reason\nhi,why\n")
    code, out = lint("--input-field", "q", path="set.csv")
    assert code == 1 and "caseflip convert" in out


@pytest.mark.parametrize(
    ("cases", "shown"),
    [
        ([A | {"expected": "other"}, B], '"a": expected changed\n    old: "refund"\n    new: "other"'),
        ([A | {"input": "반품"}, B], '"a": input changed\n    old: "환불"\n    new: "반품"'),
        ([A | {"script": ["hi"]}, B], '"a": script changed'),
        ([A, B, B | {"id": "c"}], '"c": added'),
        ([A, B | {"retired": "out of scope"}], '"b": retired (out of scope)'),
    ],
)
def test_a_change_is_shown_and_needs_a_new_version(lint, cases, shown):
    write("old.json", [A, B])
    for version, expected_code in (("1", 1), ("2", 0)):
        write("set.json", cases, version)
        code, out = lint("--against", "old.json")
        assert code == expected_code and shown in out


def test_reasons_tags_and_order_change_freely(lint):
    write("old.json", [A, B])
    write("set.json", [B, A | {"reason": "reworded", "tags": ["new"]}])
    assert lint("--against", "old.json")[0] == 0


def test_a_change_deep_in_a_long_text_is_in_view(lint):
    write("old.json", [A | {"input": "x" * 500 + "before" + "y" * 500}])
    write("set.json", [A | {"input": "x" * 500 + "after" + "y" * 500}])
    out = lint("--against", "old.json")[1]
    assert "xbeforey" in out and "xaftery" in out


def test_a_new_version_does_not_excuse_a_deletion(lint):
    write("old.json", [A, B | {"retired": True}])
    write("set.json", [A], "2")
    code, out = lint("--against", "old.json")
    assert code == 1 and '"b" was deleted' in out


def test_against_a_git_revision(lint):
    Path("세트").mkdir()
    Path("corpus.txt").write_bytes(b"one\n")
    Path("세트/link.txt").symlink_to("../corpus.txt")
    write("세트/set.json", [A, B], pins=["../corpus.txt", "link.txt"])
    git("init")
    git("add", ".")
    git("commit", "-m", "first")
    Path("corpus.txt").write_bytes(b"one\r\n")
    assert lint("--against", "HEAD", path="세트/set.json")[0] == 0
    Path("corpus.txt").write_bytes(b"two\n")
    write("세트/set.json", [A], pins=["../corpus.txt"])
    code, out = lint("--against", "HEAD", path="세트/set.json")
    assert code == 1 and '"b" was deleted' in out and "corpus.txt: the pinned file changed" in out
    write("set.json", [A])
    code, out = lint("--against", "HEAD")
    assert code == 0 and "counts as new" in out
    code, out = lint("--against", "mian")
    assert code == 2 and "neither a file nor a git revision" in out


def test_the_same_input_with_two_expectations_is_a_warning(lint):
    write("set.json", [A, A | {"id": "twin"}, B, B | {"id": "c", "expected": "x"}])
    code, out = lint()
    assert code == 0 and '"b", "c" have the same input' in out and "1 warning" in out
    write("set.json", [B, B | {"id": "c", "expected": "x", "retired": True}])
    assert "0 warnings" in lint()[1]


def test_a_set_that_always_passes_is_a_warning(lint):
    graph = StateGraph(MessagesState)
    graph.add_node("reply", lambda state: {"messages": [("ai", "refund")]})
    graph.add_edge(START, "reply")
    for cases, warned in (([A], True), ([A, B], False)):
        write("set.json", cases)
        cf.evaluate(graph.compile(), cf.EvalSet.load("set.json"), out="run.jsonl")
        code, out = lint("--run", "run.jsonl")
        assert code == 0 and ("can show no fix" in out) == warned
    write("set.json", [A | {"id": "elsewhere"}])
    assert lint("--run", "run.jsonl")[0] == 2
