"""Calls to and from format 2, which stores each message, tool list and long text once."""

from collections.abc import Container, Iterable, Iterator, Mapping

from caseflip._base.jsonform import Json, JsonObject, digest
from caseflip._replay.store.calls import Call, Part, Request
from caseflip._replay.store.clock import Moment, stamps

SITE = ("scorer", "node", "send", "thread")

_SHARED, _JOINED, _LITERAL = "$shared", "$joined", "$literal"
_LONG = 400
# A shorter text takes less room than its key.
_WORTH_A_KEY = 40
_MOST_STAMPS = 8
_NOT_OUTCOME = (*SITE, "repeat", "request", "at", "format")


class Packer:
    """For the calls of one case. `shared` gains what is not yet `stored`, and may serve many cases."""

    def __init__(self, shared: JsonObject, stored: Container[str] = ()) -> None:
        self.messages: list[Json] = []
        self._shared = shared
        self._stored = stored
        self._numbers: dict[str, int] = {}

    def call(self, call: Call) -> JsonObject:
        packed = call.site | ({"format": 1} if call.old else {})
        packed |= {"at": call.moment.stored()} if call.moment else {}
        return {**packed, "request": self._request(call.request), **self._value(call.outcome)}

    def _request(self, request: Request) -> JsonObject:
        described = request.callee.form
        name = described.get("tool") or described.get("model") or described.get("embeddings") or "model"
        packed = {"to": self._share(request.callee, str(name))}
        if request.tools:
            packed["tools"] = self._share(request.tools, "tools")
        if request.arguments:
            return packed | {"arguments": self._value(request.arguments.form)}
        return packed | {"messages": _ranges(map(self._number, request.messages))}

    def _share(self, part: Part, name: str) -> str:
        key = f"{name} {part.digest}"
        if key not in self._shared and key not in self._stored:
            self._shared[key] = self._value(part.form)
        return key

    def _number(self, message: Part) -> int:
        number = self._numbers.get(message.digest)
        if number is None:
            kind, content = message.form.get("type"), message.form.get("content")
            packed = {name: self._value(item) for name, item in message.form.items() if name != "content"}
            if kind == "system":
                content = self._value(content, _WORTH_A_KEY, dated=True)
            else:
                content = self._value(content, dated=kind == "human")
            self.messages.append({"type": kind, "content": content} | packed)
            number = self._numbers[message.digest] = len(self.messages) - 1
        return number

    def _value(self, value: Json, shortest: int = _LONG, dated: bool = False) -> Json:
        if isinstance(value, list):
            return [self._value(item, shortest, dated) for item in value]
        if isinstance(value, dict):
            packed = {name: self._value(item, shortest, dated) for name, item in value.items()}
            return {_LITERAL: packed} if _marker(value) else packed
        if not isinstance(value, str) or len(value) < shortest:
            return value
        if dated and 0 < len(stamps(value)) <= _MOST_STAMPS:
            # A prompt that tells the time is new in every call, but not the text around the time.
            edges = [0, *(edge for stamp in stamps(value) for edge in (stamp.start, stamp.end)), len(value)]
            pieces = (value[start:end] for start, end in zip(edges, edges[1:], strict=False) if start < end)
            return {_JOINED: [self._value(piece, _WORTH_A_KEY) for piece in pieces]}
        key = f"text {digest(value)}"
        if key not in self._stored:
            self._shared.setdefault(key, value)
        return {_SHARED: key}


class Unpacker:
    """Raises a LookupError, TypeError or ValueError where the file is damaged."""

    def __init__(self, shared: Mapping[str, Json]) -> None:
        self._shared = shared
        self._parts: dict[str, Part] = {}

    def messages(self, packed: list[JsonObject]) -> list[Part]:
        return [Part(self._value(message)) for message in packed]

    def call(self, packed: JsonObject, messages: list[Part]) -> Call:
        asked = packed["request"]
        request = Request(
            self._part(asked["to"], dict),
            self._part(asked["tools"], list | dict) if "tools" in asked else None,
            tuple(messages[number] for number in _numbers(asked.get("messages", ""))),
            Part(self._value(asked["arguments"])) if "arguments" in asked else None,
        )
        moment = Moment.from_stored(packed["at"]) if "at" in packed else None
        return Call(_site(packed), request, moment, self._value(_outcome(packed)), old="format" in packed)

    def _part(self, key: str, kind: object) -> Part:
        if key not in self._parts:
            self._parts[key] = Part(self._value(self._looked_up(key, kind)))
        return self._parts[key]

    def _looked_up(self, key: str, kind: object) -> Json:
        if not isinstance(found := self._shared.get(key), kind):  # type: ignore[arg-type]
            raise ValueError(f'"shared" lacks "{key}"')
        return found

    def _value(self, value: Json) -> Json:
        if isinstance(value, list):
            return list(map(self._value, value))
        if not isinstance(value, dict):
            return value
        marker = _marker(value)
        if marker == _SHARED:
            return self._looked_up(value[_SHARED], str)
        if marker == _JOINED:
            if len(value[_JOINED]) > 2 * _MOST_STAMPS + 1:
                raise ValueError("a text has too many pieces")
            return "".join(map(self._value, value[_JOINED]))
        return {name: self._value(item) for name, item in dict(value[_LITERAL] if marker else value).items()}


class OldCalls:
    """Reads format 1, in which every call holds its whole request."""

    def __init__(self) -> None:
        self._parts: dict[str, Part] = {}

    def call(self, stored: JsonObject) -> Call:
        described = dict(stored["request"])
        messages = tuple(self._part(dict(message)) for message in described.pop("messages", ()))
        tools = described.pop("tools", None)
        request = Request(self._part(described), self._part(tools) if tools else None, messages)
        return Call(_site(stored), request, None, _outcome(stored), old=True)

    def _part(self, form: Json) -> Part:
        part = Part(form)
        return self._parts.setdefault(part.digest, part)


def _site(stored: JsonObject) -> JsonObject:
    return {name: stored[name] for name in SITE if name in stored}


def _outcome(stored: JsonObject) -> JsonObject:
    return {name: value for name, value in stored.items() if name not in _NOT_OUTCOME}


def _marker(value: JsonObject) -> str | None:
    return next((name for name in (_SHARED, _JOINED, _LITERAL) if name in value), None) if len(value) == 1 else None


def _ranges(numbers: Iterable[int]) -> str:
    """As pages to print: "7,1-6"."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return ",".join(str(first) if first == last else f"{first}-{last}" for first, last in runs)


def _numbers(ranges: str) -> Iterator[int]:
    for run in filter(None, ranges.split(",")):
        first, _, last = run.partition("-")
        yield from range(int(first), int(last or first) + 1)
