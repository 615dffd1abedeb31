"""The cassette's file."""

import difflib
import json
import os
import tracemalloc

import pytest
from model_servers import anything, cases
from replaying import QUIET, answers, asking, stored

import caseflip as cf
from caseflip._run.arguments import open_cassette

pytestmark = [pytest.mark.both_versions, *QUIET]


def test_recording_one_case_again_changes_only_its_lines(run, server, path):
    graph = asking(server.openai())
    run(graph, "record", cases(5)[::-1], concurrency=3)
    before, calls = path.read_text(), stored(path)
    assert list(calls) == ["q0", "q1", "q2", "q3", "q4"]
    run(graph, "update", cases(5))
    assert path.read_text() == before
    run(graph, "record", cases(5)[2:3])
    assert [id for id, now in stored(path).items() if now != calls[id]] == ["q2"]
    matcher = difflib.SequenceMatcher(None, before.splitlines(), path.read_text().splitlines(), autojunk=False)
    same = sum(block.size for block in matcher.get_matching_blocks())
    # The text, two ids, and three counts of tokens twice over.
    assert len(before.splitlines()) - same <= 9


@pytest.mark.slow
@pytest.mark.parametrize("mode", ["replay", "record", "update"])
@pytest.mark.parametrize(
    ("content", "complaint"),
    [
        ("id,input\n1,a\n", "is not a caseflip cassette"),
        ("version https://git-lfs.github.com/spec/v1\n", "is a Git LFS pointer"),
        ('{"format": 1, "cases": []}', "is not a caseflip cassette"),
        ('{"format": 1, "kind": "caseflip cassette",\n<<<<<<< HEAD', "is damaged: .* line 2"),
        ('{"format": 3, "kind": "caseflip cassette"}', "is in format 3"),
        ('{"format": 1, "kind": "caseflip cassette", "cases": {"a": [{"request": {}}]}}', "at cases.a.0"),
    ],
)
def test_a_wrong_file_is_refused_and_left_alone(run, server, path, mode, content, complaint):
    path.write_text(content)
    with pytest.raises(cf.EvalError, match=complaint):
        run(asking(server.openai()), mode)
    assert (path.read_text(), os.listdir(path.parent), server.requests) == (content, [path.name], [])


def test_a_file_saved_on_windows_replays_and_a_spoilt_reply_is_unmeasured(run, server, path):
    graph = asking(server.openai())
    recorded = run(graph, "record")
    spoilt = path.read_text().replace('"reply number 2 to question 1"', "null")
    path.write_text(spoilt, encoding="utf-8-sig", newline="\r\n")
    first, second = run(graph).results
    assert first == recorded.results[0] and "cannot be played" in second.unmeasured


def test_mistakes_are_told_before_any_call(run, server, path):
    graph = asking(server.openai())
    with pytest.raises(cf.EvalError, match="There is no cassette .* --record"):
        run(graph)
    with pytest.raises(cf.EvalError, match="must be .*, not 'once'"):
        cf.Cassette(path, "once")
    with open_cassette(cf.Cassette(path, "record")), pytest.raises(cf.EvalError, match="Another evaluation"):
        run(graph, "update")
    for unwritable in (path / "below.json", path.parent):
        with pytest.raises(cf.EvalError, match="Cannot (write|read)"):
            cf.evaluate(graph, cases(), anything, cassette=cf.Cassette(unwritable, "record"))
    assert server.requests == []


def test_a_huge_file_is_refused_without_being_read(run, server, path):
    graph = asking(server.openai())
    for start, complaint in [
        (b"", "is not a caseflip cassette"),
        (b'{"kind": "caseflip cassette"', "limit is 1,000 MB"),
    ]:
        with path.open("wb") as file:
            file.write(start)
            file.truncate(1_000_000_001)
        tracemalloc.start()
        with pytest.raises(cf.EvalError, match=complaint):
            run(graph)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < 50_000_000


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16"])
def test_a_file_that_a_formatter_has_sorted_replays(run, server, path, encoding):
    graph = asking(server.openai())
    recorded = run(graph, "record", cases(6))
    path.write_text(json.dumps(json.loads(path.read_bytes()), sort_keys=True, indent=4), encoding=encoding)
    assert answers(run(graph, evalset=cases(6))) == answers(recorded)


@pytest.mark.parametrize(
    "edit", [('"messages": "0"', '"messages": "0-999999999999"'), ('"to": "gpt', '"to": "x'), ('"node"', '"at"')]
)
def test_a_reference_that_a_merge_has_broken_is_refused(run, server, path, edit):
    run(asking(server.openai()), "record")
    path.write_text(path.read_text().replace(*edit))
    with pytest.raises(cf.EvalError, match="is damaged at cases.q0: .* Restore it"):
        run(asking(server.openai()))
