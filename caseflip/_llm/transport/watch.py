"""The patches that show each request to those who watch. A caller outside any case passes straight through."""

import functools
import importlib
from collections.abc import AsyncIterator, Callable, Iterator, Mapping
from contextlib import AbstractContextManager, contextmanager, suppress
from contextvars import ContextVar
from http.client import HTTPConnection
from json import dumps
from typing import Any

from caseflip._base.patching import Patches, patched
from caseflip._llm.transport.outgoing import Answer, Outgoing
from caseflip._llm.transport.threads import case_context, thread_patches
from caseflip._model.active import active_case

# Each sees every request, in the context of the code that sends it, and may listen or stand in for the server.
watchers: list[Callable[[Outgoing], None]] = []
_latest: ContextVar[Outgoing | None] = ContextVar("caseflip_latest_request", default=None)


def _show(request: Outgoing) -> None:
    if active := request.context.get(active_case):
        if (earlier := _latest.get()) and request.is_retry_of(earlier):
            request.call_id, request.notes = earlier.call_id, earlier.notes
        if request.api:
            _latest.set(request)
        if active.on_request:
            request.context.run(active.on_request, request)
    with _ending_on_error(request):
        for watcher in watchers:
            watcher(request)


@contextmanager
def _ending_on_error(request: Outgoing) -> Iterator[None]:
    try:
        yield
    except Exception as error:
        request.end((request.arrived() if request.arrived else Answer())._replace(error=error))
        raise


def _show_unread(method: str, url: str, headers: Any, body: Any) -> None:
    """For a library whose responses are not read."""
    named = {str(name).lower(): str(value) for name, value in headers.items()} if isinstance(headers, Mapping) else {}
    sent = body.encode(errors="replace") if isinstance(body, str) else body if isinstance(body, bytes) else None
    request = Outgoing(method.upper(), url, named, sent, case_context())
    _show(request)
    request.end(Answer())


def _httpx_patches(httpx: Any) -> Iterator[AbstractContextManager[None]]:
    """Around whichever transport a client picks, so that a proxy's, a mock and each redirect are seen too."""
    tee = type("Tee", (_Tee, httpx.SyncByteStream, httpx.AsyncByteStream), {})

    def picking(pick: Callable[..., Any]) -> Callable[..., Any]:
        return functools.wraps(pick)(lambda client, url: _Transport(httpx, tee, pick(client, url)))

    for client in (httpx.Client, httpx.AsyncClient):
        yield patched(client, "_transport_for_url", picking(vars(client)["_transport_for_url"]))


class _Transport:
    def __init__(self, httpx: Any, tee: type["_Tee"], inner: Any) -> None:
        self._httpx, self._tee, self._inner = httpx, tee, inner

    def __getattr__(self, name: str) -> Any:
        return getattr(self._inner, name)

    def handle_request(self, sent: Any) -> Any:
        request = self._shown(sent)
        with _ending_on_error(request):
            return self._heard(request, self._stood_in(request) or self._inner.handle_request(sent))

    async def handle_async_request(self, sent: Any) -> Any:
        request = self._shown(sent)
        with _ending_on_error(request):
            return self._heard(request, self._stood_in(request) or await self._inner.handle_async_request(sent))

    def _shown(self, sent: Any) -> Outgoing:
        body = None
        with suppress(self._httpx.RequestNotRead):
            body = sent.content
        request = Outgoing(sent.method, str(sent.url), sent.headers, body, case_context(), readable=True)
        _show(request)
        return request

    def _stood_in(self, request: Outgoing) -> Any:
        if isinstance(given := request.stand_in, Exception):
            raise given
        return given and self._httpx.Response(given.status, headers=given.headers, stream=_Chunks(given.chunks))

    def _heard(self, request: Outgoing, response: Any) -> Any:
        if not (request.on_end or request.stand_in):
            return response
        status, headers = response.status_code, response.headers
        content_type = headers.get("content-type", "")
        if response.is_stream_consumed:
            request.end(Answer(status, content_type, response.content))
            return response
        chunks: list[bytes] = []

        def arrived() -> Answer:
            body = b""
            # The library undoes the compression. Where it cannot, its caller gets the same error.
            with suppress(self._httpx.DecodingError):
                body = self._httpx.Response(status, headers=headers, content=b"".join(chunks)).content
            return Answer(status, content_type, body, whole=False)

        request.arrived = arrived
        response.stream = self._tee(request, response.stream, chunks, arrived)
        return response


class _Chunks:
    def __init__(self, chunks: Iterator[bytes]) -> None:
        self._chunks = chunks

    def __iter__(self) -> Iterator[bytes]:
        return self._chunks

    async def __aiter__(self) -> AsyncIterator[bytes]:
        for chunk in self._chunks:
            yield chunk

    def close(self) -> None:
        """Nothing is open."""

    async def aclose(self) -> None:
        """Nothing is open."""


class _Tee:
    """Hands each chunk on as it arrives, and keeps it."""

    def __init__(self, request: Outgoing, stream: Any, chunks: list[bytes], arrived: Callable[[], Answer]) -> None:
        self._request, self._stream, self._chunks, self._arrived = request, stream, chunks, arrived

    def __iter__(self) -> Iterator[bytes]:
        with self._reading():
            for chunk in self._stream:
                yield self._kept(chunk)

    async def __aiter__(self) -> AsyncIterator[bytes]:
        with self._reading():
            async for chunk in self._stream:
                yield self._kept(chunk)

    @contextmanager
    def _reading(self) -> Iterator[None]:
        with _ending_on_error(self._request):
            yield
        self._request.end(self._arrived()._replace(whole=True))

    def _kept(self, chunk: bytes) -> bytes:
        if not self._chunks:
            for listener in self._request.on_first_bytes:
                listener()
        self._chunks.append(chunk)
        return chunk

    def close(self) -> None:
        self._request.leave()
        self._stream.close()

    async def aclose(self) -> None:
        self._request.leave()
        await self._stream.aclose()


def _urllib3_patches(urllib3: Any) -> Iterator[AbstractContextManager[None]]:
    """Beneath requests and boto3."""
    urlopen = urllib3.HTTPConnectionPool.urlopen

    @functools.wraps(urlopen)
    def opening(
        pool: Any, method: str, url: str, body: Any = None, headers: Any = None, *more: Any, **named: Any
    ) -> Any:
        _show_unread(method, _whole_url(pool.scheme, pool.host, url), headers, body)
        token = _in_urllib3.set(True)
        try:
            return urlopen(pool, method, url, body, headers, *more, **named)
        finally:
            _in_urllib3.reset(token)

    yield patched(urllib3.HTTPConnectionPool, "urlopen", opening)


_in_urllib3 = ContextVar("caseflip_in_urllib3", default=False)


def _http_client_patch() -> AbstractContextManager[None]:
    """Beneath urllib, and the other clients of the standard library."""
    putrequest = HTTPConnection.putrequest

    @functools.wraps(putrequest)
    def putting(connection: HTTPConnection, method: str, url: str, *more: Any, **named: Any) -> None:
        if not _in_urllib3.get():
            host = vars(connection).get("_tunnel_host") or connection.host
            scheme = "https" if connection.default_port == 443 else "http"
            _show_unread(method, _whole_url(scheme, host, url), None, None)
        putrequest(connection, method, url, *more, **named)

    return patched(HTTPConnection, "putrequest", putting)


def _whole_url(scheme: str, host: str, target: str) -> str:
    """A request to a proxy holds the whole URL already."""
    if target.startswith(("http://", "https://")):
        return target
    return f"{scheme}://[{host.strip('[]')}]{target}" if ":" in host else f"{scheme}://{host}{target}"


def _aiohttp_patches(aiohttp: Any) -> Iterator[AbstractContextManager[None]]:
    send = vars(aiohttp.ClientSession)["_request"]

    @functools.wraps(send)
    async def sending(session: Any, method: str, str_or_url: Any, **named: Any) -> Any:
        url = str(str_or_url)
        if "://" not in url:
            url = f"{str(vars(session).get('_base_url') or '').rstrip('/')}/{url.lstrip('/')}"
        body = named.get("data") if named.get("json") is None else dumps(named["json"], default=str)
        # An SDK may run httpx over aiohttp, and then the request has been seen.
        if not ((earlier := _latest.get()) and earlier.on_end and not earlier.arrived and earlier.url == url):
            _show_unread(method, url, named.get("headers"), body)
        return await send(session, method, str_or_url, **named)

    yield patched(aiohttp.ClientSession, "_request", sending)


_LIBRARIES = {
    "httpx": _httpx_patches,
    "httpx2": _httpx_patches,
    "urllib3": _urllib3_patches,
    "aiohttp": _aiohttp_patches,
}


@functools.cache
def _installed(name: str) -> Any:
    """Imported now, since a node may import it only when it runs."""
    try:
        return importlib.import_module(name)
    except ImportError:
        return None


def _patches() -> Iterator[AbstractContextManager[None]]:
    yield from thread_patches()
    yield _http_client_patch()
    for name, patches_of in _LIBRARIES.items():
        if library := _installed(name):
            yield from patches_of(library)


watching = Patches(_patches)
