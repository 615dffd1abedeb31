"""A fault in the cassette's own code leaves a case unmeasured, and never fails it."""

import pytest
from langchain_core.tools import Tool
from model_servers import cases, target
from replaying import QUIET, ways

import caseflip as cf
from caseflip._graph import versions
from caseflip._replay import canary

pytestmark = [pytest.mark.both_versions, *QUIET]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("mode", "broken"),
    [
        ("replay", "request.describe"),
        ("replay", "player.Unused.fitting"),
        ("replay", "player._nearness"),
        ("replay", "match.call_site.CallSites.here"),
        ("replay", "match.call_site.CallSites.for_new_work"),
        ("replay", "adapters.chat_models.as_chunks"),
        ("replay", "adapters.tools.source_digest"),
        ("replay", "adapters.tools.Decoder.value"),
        ("replay", "adapters.embeddings._vector"),
        ("replay", "adapters.patches.patched_body"),
        ("record", "adapters.chat_models.result_form"),
        ("record", "adapters.live_call.generation_form"),
        ("record", "adapters.tools.Encoder.form"),
        ("record", "adapters.embeddings._vector_text"),
    ],
)
def test_no_case_is_newly_broken(run, server, service, monkeypatch, mode, broken):
    def fault(*_, **__):
        raise ZeroDivisionError("planted")

    model, embeddings, search = ways(server.openai()), service.embeddings(), Tool("search", service.search, "Search.")
    nodes = {"search": search.invoke, "embed": lambda question: embeddings.embed_query(question)}
    graph = target(parallel=True, invoke=model["invoke"], stream=model["stream"], **nodes)
    old, before = run(graph, "record", cases(1), tools=["search"]), len(service.requests)
    monkeypatch.setattr(f"caseflip._replay.{broken}", fault)
    new = run(graph, mode, cases(1), tools=["search"])
    assert "ZeroDivisionError: planted" in new.results[0].unmeasured
    assert (cf.compare(old, new).newly_broken, cf.compare(old, new).verdict().status) == ([], "undecided")
    assert mode == "record" or len(service.requests) == before


def test_the_canary_is_replayed_rightly():
    assert canary.flaw_in_replay() is None


@pytest.mark.parametrize(("patch", "flaw"), [("patched_body", "a tool"), ("patched_embedding", "an embedding")])
def test_a_patch_that_misses_on_a_newer_library_stops_the_run_before_any_call(run, server, monkeypatch, patch, flaw):
    monkeypatch.setitem(versions.TESTED, "langgraph", "0.2.9")
    monkeypatch.setattr(canary, "_flaw_if_newer", canary._flaw_if_newer.__wrapped__)
    monkeypatch.setattr(f"caseflip._replay.adapters.patches.{patch}", lambda *given: given[-1])
    with pytest.raises(cf.EvalError, match=f"replays a known graph wrongly on langgraph .*: {flaw} was not replayed"):
        run(target(ask=ways(server.openai())["invoke"]), "record", cases(1))
    assert server.requests == []
