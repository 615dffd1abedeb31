"""A server, a cassette, and a way to run a graph with both."""

import pytest
from model_servers import Provider, anything, cases
from replaying import VENDORS

import caseflip as cf


@pytest.fixture
def server():
    with Provider() as provider:
        yield provider


@pytest.fixture(params=VENDORS)
def make(request, server):
    return getattr(server, request.param)


@pytest.fixture
def path(tmp_path):
    return tmp_path / "calls.json"


@pytest.fixture
def run(server, path):
    """`run(graph, mode)`. A replay that reaches the server fails the test."""

    def run(graph, mode="replay", evalset=None, **options):
        before = len(server.requests)
        done = cf.evaluate(graph, evalset or cases(), anything, cassette=cf.Cassette(path, mode), **options)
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
