"""Embedding calls. Each text has one vector, whichever case, builder or batch asks for it."""

import base64
import functools
import struct
import uuid
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from itertools import accumulate, pairwise
from typing import Any

from langchain_core.embeddings import Embeddings

from caseflip._base.jsonform import JsonObject, exact_json_form
from caseflip._graph.meter import ModelCall, usage_of
from caseflip._graph.recorder import SideMeter
from caseflip._llm.secrets import Secrets
from caseflip._llm.settings import describe_embeddings
from caseflip._model.step import total
from caseflip._replay.adapters.inner_calls import InnerCalls, announce_model
from caseflip._replay.adapters.source import source_digest
from caseflip._replay.context import current
from caseflip._replay.match.matching import Ignore, fits
from caseflip._replay.match.misses import how_it_differs
from caseflip._replay.player import Caller
from caseflip._replay.store.calls import Call, Part, Request
from caseflip._replay.store.clock import Moment
from caseflip._replay.store.pending import PendingCalls

METHODS = ("embed_query", "embed_documents", "aembed_query", "aembed_documents")

Digests = tuple[str, ...]
_WIDTHS = {"float32": "f", "float64": "d"}


class Vectors:
    """The recorded vectors of one cassette. With no `pending` it is a replay."""

    def __init__(self, recorded: Mapping[Digests, Call], ignore: Ignore, pending: PendingCalls | None) -> None:
        self.token = uuid.uuid4().hex
        self.pending = pending
        self._calls = dict(recorded)
        self._ignore = ignore
        self._dated = [call for call in recorded.values() if call.moment]
        self._made: list[Call] = []
        self._used: set[Digests] = set()

    def find(self, asked: Call) -> Call | None:
        found = self._calls.get(asked.request.digests)
        if not found and (self._ignore or asked.moment):
            candidates = list(self._calls.values()) if self._ignore else self._dated
            found = next((call for call in candidates if fits(call, asked, self._ignore)), None)
        if found:
            self._used.add(found.request.digests)
        return found

    def holds(self, call: Call) -> bool:
        return call.request.digests in self._calls

    def add(self, calls: list[Call]) -> list[Call]:
        """Where two cases embedded a text at once, both go on with the first vector, as a replay will."""
        kept = [self._calls.setdefault(call.request.digests, call) for call in calls]
        new = [call for call, first in zip(calls, kept, strict=True) if call is first]
        self._made += new
        if self.pending and new:
            self.pending.add_embedded(new)
        return kept

    def hand_over(self) -> tuple[list[Call], set[Digests]]:
        """What was made and what was played since the last time."""
        made, self._made, used, self._used = self._made, [], self._used, set()
        return made, used

    def why_missed(self, asked: Call) -> str:
        if not self._calls:
            return 'It holds no embeddings.\nRecord them with mode="update", or --update.'
        calls = list(self._calls.values())
        same_text = [call for call in calls if call.request.digests[1:] == asked.request.digests[1:]]
        return how_it_differs(asked, same_text or calls, self._ignore)


def patched_embedding(model: Embeddings, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    # The caller is looked up at each call: a vector store may keep this function for later cases.
    @functools.wraps(method)
    def patched(*arguments: Any, **named: Any) -> Any:
        if not (exchange := _exchange(model, name, arguments, named)):
            return method(*arguments, **named)
        with exchange.outside():
            answer = exchange.send(method) if exchange.lacking else None
        return exchange.vectors(answer)

    @functools.wraps(method)
    async def patched_async(*arguments: Any, **named: Any) -> Any:
        if not (exchange := _exchange(model, name, arguments, named)):
            return await method(*arguments, **named)
        with exchange.outside():
            answer = await exchange.send(method) if exchange.lacking else None
        return exchange.vectors(answer)

    return patched_async if name.startswith("a") else patched


def _exchange(model: Embeddings, name: str, arguments: tuple[Any, ...], named: dict[str, Any]) -> "_Exchange | None":
    caller = current.get()
    if not isinstance(caller, Caller) or not caller.takes_calls() or not (arguments or {"text", "texts"} & set(named)):
        return None
    with caller.own_work():
        options = dict(named)
        given, *rest = arguments or [options.pop("text" if "text" in options else "texts")]
        return _Exchange(caller, model, name.endswith("query"), given, rest, options)


class _Exchange:
    """One call. Only the texts that have no vector yet go out."""

    def __init__(
        self, caller: Caller, model: Embeddings, is_query: bool, given: Any, rest: list[Any], options: dict[str, Any]
    ) -> None:
        self._caller, self._is_query, self._rest, self._options = caller, is_query, rest, options
        self._texts = [given] if is_query else list(given)
        secrets = Secrets(model, options)
        code = source_digest(type(model), vars(model).get("func"), vars(model).get("afunc"))
        described = describe_embeddings(model, options | {"arguments": rest}) | ({"code": code} if code else {})
        callee = Part(secrets.hide(described))
        role = "query" if is_query else "document"
        self._asked = [_asking(callee, Part(secrets.hide({role: exact_json_form(text)}))) for text in self._texts]
        self._found = list(map(caller.vectors.find, self._asked))
        self.lacking = [index for index, found in enumerate(self._found) if not found]
        self._sent: list[ModelCall] = []
        if self.lacking and not caller.vectors.pending and not caller.predates_embeddings:
            why = caller.vectors.why_missed(self._asked[self.lacking[0]])
            raise caller.miss(caller.site(), f"has no embedding of this text.\n{why}")

    @contextmanager
    def outside(self) -> Iterator[None]:
        """What the class calls is part of this call. That is counted at its end, as a replay will count it."""
        token = current.set(InnerCalls(with_tools=False))
        try:
            with SideMeter() as meter:
                self._sent = meter.calls()
                yield
        except Exception as error:
            for call in _embedding(self._sent)[-1:]:
                announce_model({"model": call.model, "sdk": call.by_sdk}, error)
            raise
        finally:
            current.reset(token)

    def send(self, method: Callable[..., Any]) -> Any:
        texts = [self._texts[index] for index in self.lacking]
        return method(texts[0] if self._is_query else texts, *self._rest, **self._options)

    def vectors(self, answer: Any) -> Any:
        with self._caller.own_work():
            made = [self._asked[index] for index in self.lacking]
            for call, vector in zip(made, () if not made else [answer] if self._is_query else answer, strict=True):
                call.outcome = {"vector": _vector_text(vector)}
            shares = _shares(_embedding(self._sent), [len(str(self._texts[index])) for index in self.lacking])
            for call, share in zip(made, shares, strict=False):
                call.outcome["billed"] = share
            kept = iter(self._caller.vectors.add(made))
            outcomes = [(found or next(kept)).outcome for found in self._found]
            _count([outcome.get("billed") for outcome in outcomes])
            vectors = [_vector(outcome["vector"]) for outcome in outcomes]
            return vectors[0] if self._is_query else vectors


def _embedding(calls: list[ModelCall]) -> list[ModelCall]:
    return [call for call in calls if call.by_sdk == "embedding"]


def _shares(sent: list[ModelCall], lengths: list[int]) -> Iterator[JsonObject]:
    """Each text's part of the tokens, by its length, since a later batch may hold other texts."""
    if not sent:
        return
    tokens, bill = usage_of(sent).input_tokens, sent[-1].bill
    edges = (round((tokens or 0) * end / max(1, sum(lengths))) for end in accumulate(lengths, initial=0))
    for start, end in pairwise(edges):
        named = {name: value for name, value in (bill or {}).items() if name != "units"}
        yield {"asked": sent[-1].model, "tokens": None if tokens is None else end - start} | named


def _count(shares: list[JsonObject | None]) -> None:
    """A text has no share if no server embedded it, or if an older release recorded it."""
    if first := next(filter(None, shares), None):
        tokens = total([share["tokens"] if share else None for share in shares])
        bill = {"units": {"input_tokens": tokens, "output_tokens": 0}}
        bill |= {name: value for name, value in first.items() if name not in ("asked", "tokens")}
        reading = None if tokens is None else {"bill": bill}
        announce_model({"model": first["asked"], "sdk": "embedding", "reading": reading})


def _asking(callee: Part, text: Part) -> Call:
    return Call({}, Request(callee, arguments=text), Moment.now() if text.has_stamps else None)


def _vector_text(vector: Sequence[float]) -> str:
    """One line, and exact. Most providers compute in 32 bits."""
    numbers = tuple(map(float, vector))
    layout = f"<{len(numbers)}f"
    is_narrow = (
        max(map(abs, numbers), default=0) < 1e38 and struct.unpack(layout, struct.pack(layout, *numbers)) == numbers
    )
    width = "float32" if is_narrow else "float64"
    return f"{width} {base64.b64encode(struct.pack(f'<{len(numbers)}{_WIDTHS[width]}', *numbers)).decode()}"


def _vector(text: str) -> list[float]:
    width, _, encoded = text.partition(" ")
    return [number for (number,) in struct.iter_unpack(f"<{_WIDTHS[width]}", base64.b64decode(encoded))]
