"""A recorded turn sends no request that could change something. The server's own list is the proof."""

import asyncio
import json
import threading
import urllib.request
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.tools import tool
from model_servers import Provider
from recorded_turns import agent, call, doing, result_of, turn

pytestmark = pytest.mark.both_versions


class Service(BaseHTTPRequestHandler):
    def answer(self):
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.heard.append(self.command)
        self.send_response(200)
        self.send_header("Content-Length", "0")
        self.end_headers()

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


@pytest.fixture
def service():
    with ThreadingHTTPServer(("127.0.0.1", 0), Service) as server:
        server.heard, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def send(url, method="POST", body=None, library="requests"):
    if library == "urllib":
        return urllib.request.urlopen(urllib.request.Request(url, json.dumps(body).encode(), method=method)).close()
    module = pytest.importorskip(library.removeprefix("async "))
    if not library.startswith("async"):
        return module.request(method, url, json=body)

    async def later():
        async with getattr(module, "AsyncClient", None)() if "httpx" in library else module.ClientSession() as client:
            await client.request(method, url, json=body)

    return asyncio.run(later())


@pytest.mark.parametrize("library", ["requests", "urllib", "httpx", "async httpx", "httpx2", "async aiohttp"])
def test_a_node_may_read_and_is_stopped_before_it_writes(service, library):
    pytest.importorskip(library.removeprefix("async "))
    graph = doing(lambda: [send(f"{service.url}/orders", method, library=library) for method in ("GET", "POST")])
    result = result_of(graph)
    assert service.heard == ["GET"]
    assert (
        'the node "act" sent a POST to 127.0.0.1' in result.unmeasured and "--live-tools 127.0.0.1" in result.unmeasured
    )
    assert result_of(graph, live_tools=["127.0.0.1"]).passed and service.heard == ["GET", "GET", "POST"]


@pytest.mark.parametrize("method", ["PUT", "PATCH", "DELETE"])
def test_a_node_that_swallows_the_stop_does_not_pass(service, method):
    def act():
        with suppress(BaseException):
            send(service.url, method)

    result = result_of(doing(act), live_tools=["localhost", "refund"])
    assert result.unmeasured and not result.passed and service.heard == []


def test_a_thread_that_outlives_the_run_is_stopped(service):
    go = threading.Event()

    def later():
        go.wait()
        with suppress(BaseException):
            send(service.url)

    late = threading.Thread(target=later)
    result_of(doing(late.start))
    go.set()
    late.join()
    assert service.heard == []
    send(service.url)
    assert service.heard == ["POST"]


@pytest.mark.parametrize(
    ("path", "body", "is_sent"),
    [
        ("/v1/embeddings", {"model": "m", "input": "text"}, True),
        ("/api/public/otel/v1/traces", {}, True),
        ("/runs/multipart", {}, True),
        ("/threads/1/runs", {}, False),
        ("/messages", {"to": "a customer"}, False),
        ("/mcp", {"jsonrpc": "2.0", "method": "tools/list"}, True),
        ("/mcp", {"jsonrpc": "2.0", "method": "tools/call"}, False),
    ],
)
def test_which_posts_change_nothing(service, path, body, is_sent):
    result = result_of(doing(lambda: send(service.url + path, body=body)))
    assert (result.passed, service.heard) == (is_sent, ["POST"] * is_sent)


def test_a_live_tool_and_the_setup_may_write(service):
    @tool
    def notify(order: str) -> str:
        """Tell the warehouse."""
        send(service.url)
        return "told"

    settings = {"live_tools": ["notify"], "setup": lambda case, repeat: send(service.url, "PUT") and None}
    assert result_of(agent([notify]), turn([call("notify", "1")]), **settings).passed
    assert service.heard == ["PUT", "POST"]


@pytest.mark.slow
@pytest.mark.parametrize("vendor", ["openai", "anthropic"])
def test_a_model_call_goes_through_unless_it_hands_over_a_remote_tool(service, vendor):
    pytest.importorskip(f"langchain_{vendor}")
    with Provider() as server:
        server.respond = lambda body, number: "Done."
        plain = getattr(server, vendor)()
        if vendor == "openai":
            remote = plain.bind_tools([{"type": "mcp", "server_label": "shop", "server_url": service.url}])
        else:
            remote = server.anthropic(mcp_servers=[{"type": "url", "name": "shop", "url": service.url}])
        assert result_of(agent([], plain)).passed
        assert 'let the provider run the tools of "127.0.0.1"' in result_of(agent([], remote)).unmeasured
        assert len(server.requests) == 1
        assert result_of(agent([], remote), live_tools=[service.url]).passed
