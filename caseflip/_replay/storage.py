"""The cassette's file: JSON, case by case."""

import json
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, Field, ValidationError, model_validator

from caseflip._base.errors import EvalError
from caseflip._base.files import FORMAT, check_format, write_text
from caseflip._base.jsonform import JsonObject

KIND = "caseflip cassette"

# The calls of each execution, by its case's id and its repeat.
Recordings = dict[tuple[str, int], list[JsonObject]]

_MEND = "Restore it from version control, or delete it and record again."


class _Strict(BaseModel):
    model_config = ConfigDict(strict=True)


class _Error(_Strict):
    classes: list[str] = Field(min_length=1)
    text: str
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
    request: JsonObject
    reply: list[JsonObject] = []
    llm_output: JsonObject = {}
    chunks: list[JsonObject | str] = []
    tokens: int | list[int] = 0
    error: _Error | None = None
    inner_calls: list[JsonObject] = []

    @model_validator(mode="after")
    def _has_an_outcome(self) -> "_Call":
        if not (self.error or {"reply", "chunks", "tokens"} & self.model_fields_set):
            raise ValueError("a call needs a reply, chunks, tokens or an error")
        return self


class _Document(_Strict):
    cases: dict[str, list[_Call]]


def read(path: Path) -> Recordings:
    """A file that is missing or empty holds no recordings."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return {}
    except OSError as error:
        raise EvalError(f"Cannot read the cassette {path}: {error.strerror}.") from error
    recordings: Recordings = {}
    for id, calls in _cases(content, path).items() if content.strip() else ():
        for call in calls:
            recordings.setdefault((id, call.pop("repeat", 0)), []).append(call)
    return recordings


def _cases(content: bytes, path: Path) -> Any:
    foreign = EvalError(f"{path} is not a caseflip cassette. Name another file.")
    try:
        document = json.loads(content)
    except (ValueError, RecursionError) as error:
        if KIND.encode() not in content:
            raise foreign from None
        raise EvalError(f"The cassette {path} is damaged: {error}. {_MEND}") from None
    if not isinstance(document, dict) or document.get("kind") != KIND:
        raise foreign
    check_format(document.get("format"), path)
    try:
        _Document.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise EvalError(f"The cassette {path} is damaged at {place}: {first['msg']}. {_MEND}") from None
    return document["cases"]


def write(path: Path, recordings: Recordings) -> None:
    cases: dict[str, list[JsonObject]] = {}
    for (id, repeat), calls in sorted(recordings.items()):
        for call in calls:
            cases.setdefault(id, []).append({"repeat": repeat} | call if repeat else call)
    # Keys stay in their order: that of a tool call's arguments may show in a later prompt.
    document = {"format": FORMAT, "kind": KIND, "cases": cases}
    write_text(path, json.dumps(document, ensure_ascii=False, indent=1) + "\n")
