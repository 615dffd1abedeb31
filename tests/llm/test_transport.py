"""The watch on HTTP: every request of a running case is shown before it is sent, and no other."""

import asyncio
import http.client
import importlib
import json
import threading
import urllib.request
from concurrent.futures import ThreadPoolExecutor
from typing import TypedDict

import pytest
import requests
from langgraph.graph import START, StateGraph
from model_servers import Provider

import caseflip as cf
from caseflip._model.active import active_case

pytestmark = pytest.mark.both_versions
BODY = {"model": "m", "messages": [{"role": "user", "content": "hi"}]}


class State(TypedDict):
    q: str


class Stop(BaseException):
    pass


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        yield provider


def shown_by(work, stop=False):
    seen = []

    def hook(request):
        seen.append((request.method, request.host, request.path, request.kind))
        if stop:
            raise Stop

    def node(state):
        active_case.get().on_request = hook
        work()

    graph = StateGraph(State).add_node("node", node).add_edge(START, "node").compile()
    (result,) = cf.evaluate(cf.Target(graph, input="q", answer="q"), [cf.Case("c", "x", "x")]).results
    assert result.passed != stop, result.error
    return seen


def with_httpx(name):
    return lambda url: importlib.import_module(name).post(url, json=BODY)


def with_async_httpx(name):
    async def post(url):
        async with importlib.import_module(name).AsyncClient() as client:
            await client.post(url, json=BODY)

    return lambda url: asyncio.run(post(url))


def with_aiohttp(url):
    async def post():
        async with aiohttp.ClientSession() as session, session.post(url, json=BODY) as response:
            await response.read()

    aiohttp = importlib.import_module("aiohttp")
    asyncio.run(post())


def in_a_pool(url):
    with ThreadPoolExecutor(1) as pool:
        pool.submit(requests.post, url, json=BODY).result()


SENDERS = {
    "httpx": with_httpx("httpx"),
    "httpx2": with_httpx("httpx2"),
    "async httpx": with_async_httpx("httpx"),
    "async httpx2": with_async_httpx("httpx2"),
    "requests": lambda url: requests.post(url, json=BODY),
    "urllib": lambda url: urllib.request.urlopen(url, json.dumps(BODY).encode()).read(),
    "aiohttp": with_aiohttp,
    "pool": in_a_pool,
}


@pytest.mark.parametrize("library", SENDERS)
def test_a_request_is_shown_once_and_can_be_stopped(server, library):
    if library == "aiohttp":
        pytest.importorskip("aiohttp")
    server.requests.clear()
    for stop in (True, False):
        shown = shown_by(lambda: SENDERS[library](f"{server.url}/refunds?id=1"), stop)
        assert shown == [("POST", "127.0.0.1", "/refunds", "other")]
        assert server.requests == ([] if stop else [BODY])


@pytest.mark.parametrize(
    ("path", "body", "kind"),
    [
        ("/v1/chat/completions", BODY, "model"),
        ("/v1/messages", BODY, "model"),
        ("/v1/messages", {"to": "+1555", "messages": ["hi"]}, "other"),
        ("/surveys/7/responses", {"input": "good"}, "other"),
        ("/v1/embeddings", {"model": "m", "input": "hi"}, "embedding"),
        ("/v1beta/models/gemini:batchEmbedContents", {}, "embedding"),
        ("/v1beta/models/gemini:streamGenerateContent", {}, "model"),
    ],
)
def test_a_model_call_is_known_by_its_path_and_body(path, body, kind):
    import httpx

    client = httpx.Client(transport=httpx.MockTransport(lambda _: httpx.Response(200, json={})))
    shown = shown_by(lambda: client.post(f"https://made-up.invalid{path}", json=body))
    assert shown == [("POST", "made-up.invalid", path, kind)]


def test_a_caller_outside_the_case_is_not_shown_and_nothing_stays_patched(server):
    import httpx

    def methods():
        return httpx.Client._transport_for_url, http.client.HTTPConnection.putrequest, threading.Thread.start

    before, go, statuses = methods(), threading.Event(), []
    outsider = threading.Thread(
        target=lambda: go.wait() and statuses.append(httpx.post(server.url, json=BODY).status_code)
    )
    outsider.start()
    assert shown_by(lambda: (go.set(), outsider.join())) == []
    assert statuses == [200] and methods() == before
