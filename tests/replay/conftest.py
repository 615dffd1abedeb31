"""A server, a cassette, and a way to run a graph with both."""

import time
from datetime import UTC, datetime

import pytest
from model_servers import Provider, anything, cases
from replaying import VENDORS, Service

import caseflip as cf
from caseflip._replay.store import clock as cassettes_clock


@pytest.fixture
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture
def service():
    with Service() as running:
        yield running


@pytest.fixture
def travel(monkeypatch):
    """`travel("2027-03-01 10:30")` sets the clock, in UTC, as for a process that has just started."""

    def travel(when):
        start, began = datetime.fromisoformat(when).replace(tzinfo=UTC).timestamp(), time.monotonic()
        monkeypatch.setattr(time, "time", lambda: start + time.monotonic() - began)
        monkeypatch.setattr(cassettes_clock, "_STARTED", began)

    return travel


@pytest.fixture(params=VENDORS)
def make(request, server):
    return getattr(server, request.param)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.json"


@pytest.fixture
def run(server, path):
    """`run(graph, mode)`. A replay that reaches the server fails the test."""

    def run(graph, mode="replay", evalset=None, tools=(), ignore=(), **options):
        before, cassette = len(server.requests), cf.Cassette(path, mode, tools=tools, ignore=ignore)
        done = cf.evaluate(graph, evalset or cases(), anything, cassette=cassette, **options)
        assert mode != "replay" or len(server.requests) == before
        return done

    return run


@pytest.fixture
def round_trip(run):
    def round_trip(graph, evalset=None, **options):
        recorded = run(graph, "record", evalset, **options)
        assert [(result.error, result.unmeasured) for result in recorded.results if not result.passed] == []
        assert run(graph, "replay", evalset, **options).results == recorded.results
        return recorded

    return round_trip
