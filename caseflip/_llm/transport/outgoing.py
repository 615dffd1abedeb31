"""One HTTP request that is about to be sent, whichever library sends it, and what came of it."""

import inspect
import ipaddress
import json
import traceback
import uuid
from collections.abc import Callable, Iterator, Mapping
from contextvars import Context
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple
from urllib.parse import urlsplit

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseLanguageModel

from caseflip._base.jsonform import Json
from caseflip._llm.transport.apis import Api, api_of, model_of

# The methods in which a LangChain model reaches its provider, without the "a" of their async twins.
_OF_A_MODEL = ("_generate", "_stream", "_call")
_OF_EMBEDDINGS = ("embed_query", "embed_documents")


class Answer(NamedTuple):
    """What came back, as far as it was read. `status` is None where no response came, or its library is not read."""

    status: int | None = None
    content_type: str = ""
    body: bytes = b""
    error: Exception | None = None
    # Whether the body was read to its end.
    whole: bool = True


class StandIn(NamedTuple):
    """A response to give in the server's place."""

    status: int
    headers: dict[str, str]
    chunks: Iterator[bytes]


@dataclass(eq=False, repr=False)
class Outgoing:
    method: str
    url: str
    # With names in lower case.
    headers: Mapping[str, str]
    # None where it is a stream, which can be read only once.
    body: bytes | None
    # That of the code which asked, or which started the thread that did.
    context: Context
    # Whether its answer can be heard and given. That holds for httpx and httpx2.
    readable: bool = False
    # An SDK's retries share these two with their first attempt. The notes are for those who watch.
    call_id: uuid.UUID = field(default_factory=uuid.uuid4)
    notes: dict[str, Any] = field(default_factory=dict)
    failed: bool = False
    redirected: bool = False
    # An error stands for a connection that failed.
    stand_in: StandIn | Exception | None = None
    on_first_bytes: list[Callable[[], object]] = field(default_factory=list)
    on_end: list[Callable[[Answer], object]] = field(default_factory=list)
    # Gives what has arrived so far, once the response has begun.
    arrived: Callable[[], Answer] | None = None

    @cached_property
    def host(self) -> str:
        return urlsplit(self.url).hostname or ""

    @cached_property
    def path(self) -> str:
        return urlsplit(self.url).path

    @property
    def is_local(self) -> bool:
        """Whether the host is this machine, by its name alone."""
        try:
            address = ipaddress.ip_address(self.host)
        except ValueError:
            return f".{self.host}".rstrip(".").endswith(".localhost")
        return address.is_loopback or address.is_unspecified

    @cached_property
    def json(self) -> Json:
        """The body, or None where it is no JSON."""
        try:
            return json.loads(self.body or b"")
        except (ValueError, RecursionError):
            return None

    @cached_property
    def api(self) -> Api | None:
        return api_of(self.path, self.json, self.headers.get("user-agent", "")) if self.method == "POST" else None

    @property
    def model(self) -> str:
        return model_of(self.path, self.json) or self.host

    @property
    def operation(self) -> str:
        """The end of a model call's path, without the account, project or version before it."""
        found = self.api and self.api.path.search(self.path)
        return found[0] if found else self.path

    @cached_property
    def kind(self) -> str:
        """`model`, `embedding` or `other`. Read it before the request is sent."""
        return self.api.kind if self.api else _kind_of_caller()

    def is_retry_of(self, earlier: "Outgoing") -> bool:
        if earlier.redirected and self.body == earlier.body:
            return True
        if (self.url, self.body) != (earlier.url, earlier.body):
            return False
        # The openai, anthropic and groq SDKs say so.
        count = self.headers.get("x-stainless-retry-count")
        return earlier.failed if count is None else count != "0"

    def end(self, answer: Answer) -> None:
        """Only the first ending is heard."""
        listeners, self.on_end = self.on_end, []
        self.failed |= answer.error is not None or (answer.status or 0) >= 400
        self.redirected = answer.status in (307, 308)
        for listener in listeners:
            listener(answer)

    def leave(self) -> None:
        """Nobody will read the rest."""
        if self.arrived and self.on_end:
            self.end(self.arrived())


def _kind_of_caller() -> str:
    """A LangChain model may speak a protocol that is not listed."""
    for frame, _ in traceback.walk_stack(inspect.currentframe()):
        method = frame.f_code.co_name.replace("_a", "_", 1).removeprefix("a")
        if method in _OF_A_MODEL and isinstance(frame.f_locals.get("self"), BaseLanguageModel):
            return "model"
        if method in _OF_EMBEDDINGS and isinstance(frame.f_locals.get("self"), Embeddings):
            return "embedding"
    return "other"
