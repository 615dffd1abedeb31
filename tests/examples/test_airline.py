"""The airline example against the recordings that it plays, and the figures that tau-bench published for them."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest

import caseflip as cf

EXAMPLE = Path(__file__).parents[2] / "examples/airline/airline.py"
pytestmark = pytest.mark.slow


def play(folder, data):
    env = os.environ | {"CASEFLIP_DATA": str(data)}
    return subprocess.run([sys.executable, EXAMPLE], cwd=folder, env=env, capture_output=True, text=True)


def test_missing_data_is_explained(tmp_path):
    done = play(tmp_path, tmp_path)
    assert done.returncode and "Set CASEFLIP_DATA" in done.stderr and "Traceback" not in done.stderr


def test_the_playback_is_true_to_the_recordings_and_gives_the_published_figures(shared_data, tmp_path):
    done = play(tmp_path, shared_data)
    assert done.returncode == 0, done.stderr
    assert done.stdout.strip() in EXAMPLE.with_name("README.md").read_text(encoding="utf-8")

    run = cf.Run.load(tmp_path / "runs/airline.jsonl")
    assert list(cf.views.reliability(run)["pass_all"].round(3)) == [0.420, 0.273, 0.220, 0.200]

    records = json.loads((shared_data / "tau-airline/gpt-4o-airline.json").read_bytes())
    results = {(int(result.id.removeprefix("task-")), result.repeat): result for result in run.results}
    assert len(results) == len(records) == 200
    for record in records:
        result, said = results[record["task_id"], record["trial"]], record["traj"]
        calls = [call["function"] for message in said for call in message.get("tool_calls") or ()]
        outputs = [message["content"] for message in said if message["role"] == "tool"]
        assert (result.status, result.observed) == ("ok", {"reward": record["reward"]})
        assert [turn.input for turn in result.turns] == [one["content"] for one in said[:-1] if one["role"] == "user"]
        assert [(use.name, use.arguments, use.output) for use in result.tool_log] == [
            (call["name"], json.loads(call["arguments"]), output) for call, output in zip(calls, outputs, strict=True)
        ]
