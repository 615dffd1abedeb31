"""Which HTTP requests a recorded turn may send."""

import re
from collections.abc import Collection, Iterator
from urllib.parse import urlsplit

from caseflip._base.jsonform import Json
from caseflip._llm.transport.outgoing import Outgoing

_READING = ("GET", "HEAD", "OPTIONS")
_TRACING_PATH = re.compile(r"(/v1/traces|/api/public/ingestion|/runs/multipart)$")
_TRACING_CLIENT = re.compile(r"OTel-OTLP-Exporter|langsmith-py")
# An MCP client sends these before any tool is called.
_MCP_READING = re.compile(r"initialize|ping|notifications/.+|.+/list|resources/read|prompts/get")


def could_write(request: Outgoing) -> bool:
    if request.method in _READING or request.kind != "other" or _is_tracing(request):
        return False
    if isinstance(body := request.json, dict) and "jsonrpc" in body:
        return not _MCP_READING.fullmatch(str(body.get("method")))
    return not (request.method == "DELETE" and "mcp-session-id" in request.headers)


def _is_tracing(request: Outgoing) -> bool:
    # LangSmith's client also writes data sets and prompts.
    by_client = _TRACING_CLIENT.match(request.headers.get("user-agent", "")) and re.search("/(runs|v1/)", request.path)
    return bool(by_client or _TRACING_PATH.search(request.path))


def remote_servers(request: Outgoing) -> Iterator[str]:
    """The MCP servers whose tools a model call hands to the provider to run, each as its URL or else its name."""
    body = request.json if request.kind == "model" and isinstance(request.json, dict) else {}
    tools = _objects(body.get("tools"))
    servers = [tool for tool in tools if tool.get("type") in ("mcp", "mcp_server")]
    for holder in (body, *tools):
        servers += _objects(holder.get("mcp_servers")) + _objects(holder.get("mcpServers"))
    for server in servers:
        names = (server.get(key) for key in ("server_url", "url", "connector_id", "server_label", "name"))
        yield str(next(filter(None, names), "mcp"))


def _objects(listed: Json) -> list[dict[str, Json]]:
    return [item for item in listed if isinstance(item, dict)] if isinstance(listed, list) else []


def host_of(address: str) -> str:
    """Of a URL, or of a host with or without its port."""
    try:
        return urlsplit(address if "://" in address else f"//{address}").hostname or address
    except ValueError:
        return address


def is_named(address: str, live: Collection[str]) -> bool:
    return host_of(address) in map(host_of, live)
