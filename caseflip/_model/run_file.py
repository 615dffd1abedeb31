"""The JSON Lines file that holds a run: a header, the results, and a closing line."""

import codecs
import json
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

import orjson
import pydantic_core

from caseflip._base.errors import EvalError, counted
from caseflip._base.files import check_format, utf8
from caseflip._base.jsonform import Json
from caseflip._model.copies import CopyFinder, restore_copies
from caseflip._model.header import KIND, RUN_FORMAT, Header
from caseflip._model.result_data import ResultData
from caseflip._model.stored import StoredResult

PARTIAL = ".partial"
MAX_BYTES = 4 * 10**9

_MAX_HEADER_BYTES = 20 * 10**6
# A shorter line is not searched for copies, so that a cheap graph pays nothing and its lines stay plain.
_LONG_LINE = 2000
_HEADER_FIELDS = {
    "name": str,
    "set": dict,
    "retired": dict,
    "pins": dict,
    "scorers": dict,
    "graph": dict,
    "repeats": int,
    "versions": dict,
}
_RESULT_FIELDS = {
    "id": str,
    "status": str,
    "case": dict,
    "fingerprint": str,
    "steps": list,
    "microseconds": list,
    "scores": dict,
    "passed": bool,
}
_TELLING_STARTS = {
    b"version https://git-lfs": "it is a Git LFS pointer. Fetch the file itself with `git lfs pull`.",
    b"<<<<<<<": "it starts with a merge conflict. Take one side's file whole, or run it again.",
    codecs.BOM_UTF16_LE: "it was saved again as UTF-16, as PowerShell's > does. Copy the file itself.",
}


class Contents(NamedTuple):
    header: Header
    results: list[ResultData]
    finished: bool
    reruns: list[ResultData]


class Lines:
    """Makes the lines of one file, in order. It remembers the values that earlier lines share."""

    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._ahead: list[bytes] = []

    def of_header(self, header: Header) -> bytes:
        return _line(header.stored())

    def of_result(self, result: ResultData, rerun: bool = False) -> bytes:
        """Its line, after one for each shared value that it is the first to use."""
        record: Mapping[str, Json] = {"rerun": True, **result.stored} if rerun else result.stored
        if "model_setups" not in record and not record.get("retrievals") and len(plain := _line(record)) < _LONG_LINE:
            return plain
        line = _line(CopyFinder(_line).packed(record, self._share))
        ahead, self._ahead = self._ahead, []
        return b"".join([*ahead, line])

    def closing(self, results: int, reruns: int = 0) -> bytes:
        return _line({"finished": True, "results": results} | ({"reruns": reruns} if reruns else {}))

    def _share(self, value: Json) -> int:
        key = _line(value)
        if key not in self._numbers:
            self._ahead.append(_line({"shared": len(self._numbers), "value": value}))
            self._numbers[key] = len(self._numbers)
        return self._numbers[key]


def _line(record: Json) -> bytes:
    try:
        return orjson.dumps(record, option=orjson.OPT_APPEND_NEWLINE)
    except TypeError:
        # orjson is ten times as fast, but a state may hold what it refuses: a huge integer, or half a character.
        return utf8(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")


def _parse(text: bytes) -> Any:
    try:
        # It shares the keys and node names that every line repeats, which halves a large run's memory.
        return pydantic_core.from_json(text)
    except ValueError:
        # Half a character, as above.
        return json.loads(text)


def read(file: BinaryIO, path: Path) -> Contents:
    header = read_header(file, path)
    if os.fstat(file.fileno()).st_size > MAX_BYTES:
        raise EvalError(
            f"{path} is larger than {MAX_BYTES // 10**9} GB, the limit for a run. "
            "Split the set, or keep large values out of the graph's state."
        )
    body = _Body()
    for number, text in enumerate(file, start=2):
        try:
            record = _parse(text)
        except (ValueError, RecursionError):
            # A crash tears only the last line, and only while the file is still growing.
            if text.isspace() or (path.suffix == PARTIAL and not text.endswith(b"\n")):
                continue
            raise _damaged(path, number, "it is not whole JSON") from None
        if fault := body.take(record):
            raise _damaged(path, number, fault)
    return Contents(
        header, list(map(ResultData, body.results.values())), body.closed, list(map(ResultData, body.reruns))
    )


class _Body:
    def __init__(self) -> None:
        self.results: dict[tuple[str, int], StoredResult] = {}
        self.reruns: list[StoredResult] = []
        self.closed = False
        self._shared: list[Json] = []

    def take(self, record: Any) -> str | None:
        """Returns what is wrong with the line, if anything is."""
        if self.closed:
            return "it comes after the closing line"
        if type(record) is dict and "copies" in record:
            try:
                restore_copies(record, self._shared)
            except (LookupError, TypeError, ValueError):
                return "it refers to a value that the file does not hold"
        if _is_result(record):
            return self._take_result(record)
        if _has(record, {"finished": bool, "results": int}):
            return self._close(record)
        if _has(record, {"shared": int}) and "value" in record:
            self._shared.append(record["value"])
            return None if record["shared"] == len(self._shared) - 1 else "a shared value before it is missing"
        return "it is not a result"

    def _take_result(self, record: Any) -> str | None:
        if record.pop("rerun", False):
            self.reruns.append(record)
        elif self.results.setdefault((record["id"], record.get("repeat", 0)), record) is not record:
            return f'it repeats the case "{record["id"]}"'
        return None

    def _close(self, closing: dict[str, Any]) -> str | None:
        self.closed = True
        for noun, held in (("result", len(self.results)), ("rerun", len(self.reruns))):
            if (stated := closing.get(f"{noun}s", 0)) != held:
                return f"the run had {stated}, but the file holds {counted(held, noun)}"
        return None


def read_header(file: BinaryIO, path: Path) -> Header:
    line = file.readline(_MAX_HEADER_BYTES)
    for start, cause in _TELLING_STARTS.items():
        if line.startswith(start):
            raise EvalError(f"{path} is not a caseflip run: {cause}")
    try:
        header = json.loads(line)
    except (ValueError, RecursionError):
        header = {}
    if _has(header, {"format": int}):
        check_format(header["format"], path, newest=RUN_FORMAT)
    if not _has(header, {"kind": str}) or header["kind"] != KIND:
        raise EvalError(
            f"{path} is not a caseflip run: its first line is not a run's header. "
            "Runs are written by `caseflip run` and by evaluate(out=...)."
        )
    if _has(header, _HEADER_FIELDS | {"format": int}):
        with suppress(LookupError, TypeError):
            return Header.from_stored(header)
    raise _damaged(path, 1, "the header lacks a field")


def _is_result(record: Any) -> bool:
    if not _has(record, _RESULT_FIELDS) or len(record["steps"]) != len(record["microseconds"]):
        return False
    for step in record["steps"]:
        if type(step) is not dict or type(step.get("node")) is not str or "superstep" not in step:
            return False
    return "input" in record["case"] and "expected" in record["case"]


def _has(record: Any, fields: Mapping[str, type]) -> bool:
    return type(record) is dict and [type(record.get(name)) for name in fields] == list(fields.values())


def _damaged(path: Path, number: int, why: str) -> EvalError:
    return EvalError(f"{path} is damaged at line {number}: {why}. Restore the file, or run it again.")
