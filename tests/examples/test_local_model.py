"""The committed cassettes of a real model replay with no server, and give the figures of their README."""

import json
import runpy
from pathlib import Path

import pytest
from model_servers import Provider

import caseflip as cf

pytestmark = pytest.mark.both_versions

FOLDER = Path(__file__).parents[2] / "examples" / "local_model"


@pytest.fixture
def runs(monkeypatch):
    with Provider() as server:
        monkeypatch.setenv("LOCAL_MODEL_URL", server.url)
        monkeypatch.delenv("LOCAL_MODEL", raising=False)
        reviews, cases = runpy.run_path(str(FOLDER / "reviews.py")), cf.EvalSet.load(FOLDER / "cases.json")
        yield {
            name: cf.evaluate(reviews[name], cases, cassette=cf.Cassette(FOLDER / f"cassettes/{name}.json"))
            for name in ("v1", "v2")
        }
        assert server.requests == []


def test_each_result_is_the_recorded_reply(runs):
    for name, run in runs.items():
        recorded = json.loads((FOLDER / f"cassettes/{name}.json").read_bytes())["cases"]
        assert sorted(result.id for result in run.results) == list(recorded)
        for result in run.results:
            (call,) = recorded[result.id]
            assert result.state["reply"] == call["reply"][0]["content"]
            assert result.input_tokens == call["llm_output"]["token_usage"]["prompt_tokens"]


def test_the_readme_reports_what_comes_out(runs):
    readme = " ".join((FOLDER / "README.md").read_text(encoding="utf-8").split())
    for label, count, unit in [
        ("Cases that pass", lambda result: result.passed, " of 30"),
        ("Reviews called positive", lambda result: result.answer == "positive", ""),
        ("Input tokens", lambda result: result.input_tokens, ""),
        ("Output tokens", lambda result: result.output_tokens, ""),
    ]:
        old, new = (sum(map(count, run.results)) for run in runs.values())
        assert f"| {label} | {old:,}{unit} | {new:,}{unit} |" in readme
    diff = cf.compare(*runs.values())
    assert f"break {len(diff.newly_broken)} cases, all negative reviews, and fix {len(diff.newly_fixed)}," in readme
    assert {one.case.expected for one in runs["v2"].results if one.id in diff.newly_broken} == {"negative"}
    assert f"p = {diff.p_value:.2f}" in readme and diff.verdict().status == "fail"
