"""The example's figures, each from its scripts or from what was planned for it."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import caseflip as cf

pytestmark = [pytest.mark.both_versions, pytest.mark.slow]

EXAMPLE = Path(__file__).parents[2] / "examples/research_assistant"
SCRIPTS = {case["id"]: case for case in json.loads((EXAMPLE / "cases.json").read_bytes())["cases"]}


def caseflip(folder, *arguments):
    command = [sys.executable, "-m", "caseflip", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8")


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = shutil.copytree(EXAMPLE, tmp_path_factory.mktemp("example") / "copy")
    for name in ("v1", "v2"):
        flags = ["--scorers", "assistant.py:SCORERS", "-o", f"runs/{name}.jsonl"]
        done = caseflip(folder, "run", f"assistant.py:{name}", "cases.json", *flags)
        assert done.returncode == 0, done.stderr
    return folder


def test_v1_measures_what_the_cases_were_written_to_show(folder):
    results = cf.Run.load(folder / "runs/v1.jsonl").results
    assert [result.passed for result in results] == [True] * 5 + [False] * 5
    assert [result.model_calls for result in results] == [3, 3, 3, 3, 3, 2, 1, 2, 2, 1]
    assert [result.id for result in results if not result.scores["success"].passed] == ["q007-empty"]
    assert sum(result.scores["citation"].value for result in results) == 5
    assert "does not exist" in results[7].scores["citation"].note
    assert "does not support" in results[8].scores["citation"].note


def test_the_tools_really_find_and_fetch(folder):
    corpus = json.loads((EXAMPLE / "corpus.json").read_bytes())
    for result in cf.Run.load(folder / "runs/v1.jsonl").results[:5]:
        (wanted,) = SCRIPTS[result.id]["must_cite"]
        found, fetched = [m["content"] for m in result.state["messages"] if m["type"] == "tool"]
        assert f"{wanted}: " in found and fetched == corpus[wanted]


def test_tokens_are_estimated_from_the_final_messages(folder):
    for result in cf.Run.load(folder / "runs/v1.jsonl").results:
        case = SCRIPTS[result.id]
        texts = [case["question"], *(m["content"] for m in result.state["messages"] if m["type"] == "tool")]
        for reply in case["script"][: result.model_calls]:
            texts.append(reply.get("text", ""))
            for call in reply.get("tool_calls", ()):
                texts += [call["name"], json.dumps(call["arguments"], ensure_ascii=False)]
        assert (result.estimated_tokens, result.input_tokens) == (len("".join(texts)) // 4, None)


def test_v2_fixes_two_cases_at_a_cost_and_changes_every_path(folder):
    diff = cf.compare(*(cf.Run.load(folder / f"runs/{name}.jsonl") for name in ("v1", "v2")))
    assert (diff.newly_fixed, diff.newly_broken) == (["q006-no-cite", "q008-bad-cite"], [])
    assert diff.cost["model_calls"] == {"old": 23, "new": 28, "delta": 5}
    assert len(diff.path_changes) == 10
    assert diff.verdict().status == "pass"
    assert diff.verdict(max_cost_increase={"model_calls": 0.1}).status == "fail"


def test_the_set_keeps_the_rules(folder):
    done = caseflip(folder, "lint", "cases.json", "--run", "runs/v1.jsonl")
    assert done.returncode == 0 and "0 errors, 0 warnings" in done.stdout
