"""A run: every result of one evaluation, and the JSON Lines file that holds it."""

import json
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any, BinaryIO

import orjson
import pydantic_core

from caseflip._base.errors import EvalError, counted
from caseflip._base.files import StrPath, check_format, replacing, utf8
from caseflip._base.memory import collector_paused
from caseflip._model.header import KIND, Header
from caseflip._model.result import Result
from caseflip._model.stored import StoredResult

PARTIAL = ".partial"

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


class Run:
    """The results of one graph on one set, in the set's order."""

    __module__ = "caseflip"

    def __init__(self, header: Header, results: Iterable[Result], finished: bool = True) -> None:
        self._header = header
        self._finished = finished
        self.results = list(results)

    @property
    def name(self) -> str:
        return self._header.name

    @property
    def accuracy(self) -> float:
        """The share of results that passed."""
        return sum(result.passed for result in self.results) / len(self.results) if self.results else 0.0

    @classmethod
    def load(cls, path: StrPath) -> "Run":
        """Read a run file. A `.partial` file gives an unfinished run, which no verdict passes."""
        try:
            with open(path, "rb") as file, collector_paused():
                return cls(*_read(file, Path(path)))
        except OSError as error:
            partial = Path(f"{path}{PARTIAL}")
            hint = f" {partial} holds an unfinished run: resume it." if partial.exists() else ""
            raise EvalError(f"Cannot read the run {path}: {error.strerror}.{hint}") from error

    def save(self, path: StrPath) -> None:
        with replacing(path) as file:
            file.write(_line(self._header.stored()))
            file.writelines(map(result_line, self.results))
            if self._finished:
                file.write(closing_line(len(self.results)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Run):
            return NotImplemented
        return vars(self) == vars(other)

    def __repr__(self) -> str:
        passed = sum(result.passed for result in self.results)
        unfinished = "" if self._finished else ", unfinished"
        return f"<Run {self.name!r}: {passed:,} of {len(self.results):,} passed{self._unmeasured_clause()}{unfinished}>"

    def _unmeasured_clause(self) -> str:
        """Follows the count of passes, so that what could not be measured is not read as failed."""
        unmeasured = sum(bool(result.unmeasured) for result in self.results)
        return f", {unmeasured:,} unmeasured" if unmeasured else ""

    def _repr_html_(self) -> str:
        from caseflip._report.html import run_html

        return run_html(self)


def result_line(result: Result) -> bytes:
    return _line(result._stored)


def _line(record: Mapping[str, Any]) -> bytes:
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


def closing_line(results: int) -> bytes:
    return _line({"finished": True, "results": results})


def _read(file: BinaryIO, path: Path) -> tuple[Header, list[Result], bool]:
    header = _read_header(file, path)
    results: dict[tuple[str, int], StoredResult] = {}
    closing = None
    for number, text in enumerate(file, start=2):
        try:
            record = _parse(text)
        except (ValueError, RecursionError):
            # A crash tears only the last line, and only while the file is still growing.
            if text.isspace() or (path.suffix == PARTIAL and not text.endswith(b"\n")):
                continue
            raise _damaged(path, number, "it is not whole JSON") from None
        if closing is not None:
            raise _damaged(path, number, "it comes after the closing line")
        if _is_result(record):
            if results.setdefault((record["id"], record.get("repeat", 0)), record) is not record:
                raise _damaged(path, number, f'it repeats the case "{record["id"]}"')
        elif _has(record, {"finished": bool, "results": int}):
            closing = record
            if closing["results"] != len(results):
                found = counted(len(results), "result")
                raise _damaged(path, number, f"the run had {closing['results']:,}, but the file holds {found}")
        else:
            raise _damaged(path, number, "it is not a result")
    return header, list(map(Result, results.values())), closing is not None


def _read_header(file: BinaryIO, path: Path) -> Header:
    try:
        header = json.loads(file.readline())
    except (ValueError, RecursionError):
        header = {}
    if _has(header, {"format": int}):
        check_format(header["format"], path)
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
