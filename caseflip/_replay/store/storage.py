"""The cassette's file: JSON, case by case."""

import io
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from caseflip._base.errors import EvalError, warn
from caseflip._base.files import check_format, replacing
from caseflip._base.jsonform import JsonObject
from caseflip._replay.store.calls import Call
from caseflip._replay.store.packing import OldCalls, Packer, Unpacker

KIND = "caseflip cassette"
FORMAT = 2
# A file has this key if the calls through a vendor's SDK were recorded, also where there were none.
SDK_CALLS = "sdk_calls"
MAX_BYTES = 1_000_000_000

# A case's id, and its repeat.
Execution = tuple[str, int]

_REMEDY = "Restore it from version control, or delete it and record again."
_SPLIT = "Give each part of the set a cassette of its own."
_FIRST_BYTES = 4096
_OUTCOMES = {"reply", "chunks", "tokens", "output", "paused", "vector"}


@dataclass
class Recordings:
    """All that a cassette holds. `embedded` has a call for each text, by its digests, and serves every case."""

    calls: dict[Execution, list[Call]] = field(default_factory=dict)
    embedded: dict[tuple[str, ...], Call] = field(default_factory=dict)
    # Read from format 1, which left embedding calls out.
    old: bool = field(default=False, compare=False)
    # Last recorded by a release before 0.3, which left out the calls through a vendor's SDK.
    predates_sdk_calls: bool = field(default=False, compare=False)


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Error(_Strict):
    classes: list[str] = Field(min_length=1)
    text: str | JsonObject
    attributes: JsonObject = {}
    response: JsonObject = {}
    not_kept: list[str] = []
    args: list[Any] = []


class _Call(_Strict):
    repeat: int = 0
    node: str = ""
    scorer: str = ""
    send: list[int] = []
    thread: list[int] = []
    at: str = ""
    request: JsonObject
    reply: list[JsonObject] = []
    llm_output: JsonObject = {}
    chunks: list[JsonObject | str] = []
    tokens: int | list[int] = 0
    output: Any = None
    paused: bool = False
    vector: Any = None
    error: _Error | None = None
    inner_calls: list[JsonObject] = []

    @model_validator(mode="after")
    def _has_an_outcome(self) -> "_Call":
        if not (self.error or _OUTCOMES & self.model_fields_set):
            raise ValueError("a call needs a reply, chunks, tokens, an output or an error")
        return self


class _OldDocument(_Strict):
    cases: dict[str, list[_Call]]


class _Case(_Strict):
    messages: list[JsonObject] = []
    calls: list[_Call]


class _Document(_Strict):
    cases: dict[str, _Case]
    embeddings: list[_Call] = []
    shared: JsonObject


def read(path: Path) -> Recordings:
    """A file that is missing or empty holds no recordings."""
    try:
        with path.open("rb") as file:
            document = _document(file, path)
    except FileNotFoundError:
        return Recordings()
    except OSError as error:
        raise EvalError(f"Cannot read the cassette {path}: {error.strerror}.") from error
    if document is None:
        return Recordings()
    return _from_format_1(document, path) if document["format"] == 1 else _from_format_2(document, path)


def _document(file: BinaryIO, path: Path) -> JsonObject | None:
    foreign = EvalError(f"{path} is not a caseflip cassette. Name another file.")
    first = file.read(_FIRST_BYTES)
    encoding = json.detect_encoding(first)
    start = first.decode(encoding, "replace").strip()
    if not start and len(first) < _FIRST_BYTES:
        return None
    if start.startswith("version https://git-lfs"):
        raise EvalError(f"{path} is a Git LFS pointer, and not the cassette itself. Run `git lfs pull`.")
    # A formatter that sorts keys puts the cases first.
    if KIND not in start and not start.removeprefix("{").lstrip().startswith('"cases"'):
        raise foreign
    if (size := file.seek(0, io.SEEK_END)) > MAX_BYTES:
        raise EvalError(f"The cassette {path} has {size / 1e6:,.0f} MB, and the limit is {_limit()}. {_SPLIT}")
    file.seek(0)
    try:
        document = json.loads(file.read().decode(encoding, "surrogatepass"))
    except (ValueError, RecursionError) as error:
        raise EvalError(f"The cassette {path} is damaged: {error}. {_REMEDY}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise foreign
    check_format(document.get("format"), path, FORMAT)
    return document


def _from_format_1(document: JsonObject, path: Path) -> Recordings:
    _validate(_OldDocument, document, path)
    recordings, old = Recordings(old=True, predates_sdk_calls=True), OldCalls()
    for id, calls in document["cases"].items():
        with _reading(path, f"cases.{id}"):
            for call in calls:
                recordings.calls.setdefault((id, call.get("repeat", 0)), []).append(old.call(call))
    return recordings


def _from_format_2(document: JsonObject, path: Path) -> Recordings:
    _validate(_Document, document, path)
    recordings, unpacker = Recordings(predates_sdk_calls=SDK_CALLS not in document), Unpacker(document["shared"])
    for id, case in document["cases"].items():
        with _reading(path, f"cases.{id}"):
            messages = unpacker.messages(case.get("messages", []))
            for call in case["calls"]:
                recordings.calls.setdefault((id, call.get("repeat", 0)), []).append(unpacker.call(call, messages))
    with _reading(path, "embeddings"):
        embedded = (unpacker.call(call, []) for call in document.get("embeddings", ()))
        recordings.embedded = {call.request.digests: call for call in embedded}
    return recordings


def _validate(layout: type[BaseModel], document: JsonObject, path: Path) -> None:
    try:
        layout.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise EvalError(f"The cassette {path} is damaged at {place}: {first['msg']}. {_REMEDY}") from None


@contextmanager
def _reading(path: Path, place: str) -> Iterator[None]:
    try:
        yield
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError) as error:
        raise EvalError(f"The cassette {path} is damaged at {place}: {error}. {_REMEDY}") from None


def write(path: Path, recordings: Recordings) -> None:
    with replacing(path) as file:
        # Piece by piece, so that the whole text is never in memory. Keys stay in their order: that of a tool
        # call's arguments may show in a later prompt.
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="\n")
        json.dump(_packed(recordings), text, ensure_ascii=False, indent=1)
        text.write("\n")
        size = text.detach().tell()
    if size > MAX_BYTES:
        warn(f"The cassette {path} has grown past {_limit()}, and cannot be replayed. {_SPLIT}")


def _packed(recordings: Recordings) -> JsonObject:
    shared: JsonObject = {}
    cases: JsonObject = {}
    packers: dict[str, Packer] = {}
    for id, repeat in sorted(recordings.calls):
        for call in recordings.calls[id, repeat]:
            if id not in cases:
                packers[id] = Packer(shared)
                cases[id] = {"messages": packers[id].messages, "calls": []}
            cases[id]["calls"].append(({"repeat": repeat} if repeat else {}) | packers[id].call(call))
    recorded = {} if recordings.predates_sdk_calls else {SDK_CALLS: True}
    document = {"format": FORMAT, "kind": KIND, **recorded, "cases": cases}
    if embedded := recordings.embedded:
        document["embeddings"] = [Packer(shared).call(embedded[key]) for key in sorted(embedded)]
    return document | {"shared": dict(sorted(shared.items()))}


def _limit() -> str:
    return f"{MAX_BYTES / 1e6:,.0f} MB"
