"""Every result that an investigation has paid for, on disk at once, so that it can go on after an interruption."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

from caseflip._base.errors import EvalError
from caseflip._base.files import cannot_write, replacing
from caseflip._base.locking import sole_writer
from caseflip._model.result import Result

LEDGER = "investigation.partial"

_KIND = {"kind": "caseflip investigation", "format": 1}


@dataclass(frozen=True)
class Mark:
    """What tells one version from another: a digest for each of its parts.

    A `loose` part counts only where both marks have it, as a file that the agent itself may have made.
    """

    parts: dict[str, Any]
    loose: list[str] = field(default_factory=list)

    def differences(self, other: "Mark") -> list[str]:
        alone = (self.parts.keys() ^ other.parts.keys()) & {*self.loose, *other.loose}
        names = (self.parts.keys() | other.parts.keys()) - alone
        return sorted(name for name in names if self.parts.get(name, ...) != other.parts.get(name, ...))


class Key(NamedTuple):
    side: str
    # For today's files with some edits undone, a digest of those edits.
    undone: str
    id: str
    repeat: int


class Entry(NamedTuple):
    result: Result
    # A digest of the scorers that scored it. Empty where none has.
    scorers: str


class Ledger:
    """With no `path`, nothing outlives the process."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.entries: dict[Key, Entry] = {}
        self._marks: dict[str, Mark] = {}
        self._file: BinaryIO | None = None

    @contextmanager
    def held(self) -> Iterator["Ledger"]:
        if self.path is None:
            yield self
            return
        with sole_writer(self.path, "writing"):
            self._read(self.path)
            try:
                yield self
            except KeyboardInterrupt as interrupt:
                if self._file:
                    interrupt.add_note(f"{self.path} holds what was paid for. To go on, run the same again.")
                raise
            finally:
                self._close()

    def start(self, marks: Mapping[str, Mark], cases: Mapping[str, Any]) -> list[str]:
        """Forget what is of other code or of other cases, and what an outage spoiled. Returns what was edited."""
        edited = {side: mark.differences(self._marks[side]) for side, mark in marks.items() if side in self._marks}
        lost = sorted({part for side in {key.side for key in self.entries} for part in edited[side]})
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if not (edited[key.side] or entry.result._outage) and entry.result._stored["case"] == cases.get(key.id)
        }
        # The first mark stays, so that what the agent has made since stays loose.
        self._marks = {side: self._marks[side] if edited.get(side) == [] else mark for side, mark in marks.items()}
        if self.path:
            with replacing(self.path) as file:
                file.write(_line(_KIND | {"marks": {side: vars(mark) for side, mark in self._marks.items()}}))
                file.writelines(_line_of(*item) for item in self.entries.items())
            with self._writing():
                self._file = self.path.open("ab")
        return lost

    def add(self, key: Key, entry: Entry) -> None:
        self.entries[key] = entry
        if self._file:
            with self._writing():
                self._file.write(_line_of(key, entry))
                self._file.flush()

    def remove(self) -> None:
        self._close()
        if self.path:
            self.path.unlink(missing_ok=True)

    def _close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    @contextmanager
    def _writing(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise cannot_write(str(self.path), error) from error

    def _read(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                # A kill tears only the last line.
                self._take(json.loads(line) for line in file if line.endswith(b"\n"))
        except FileNotFoundError:
            pass
        except OSError as error:
            raise EvalError(f"Cannot read {path}: {error.strerror}.") from error
        except (ValueError, LookupError, TypeError, AttributeError, StopIteration, RecursionError):
            raise EvalError(f"{path} is damaged, or is not caseflip's. Delete it to start again.") from None

    def _take(self, records: Iterator[Any]) -> None:
        first = next(records)
        if not _KIND.items() <= first.items():
            raise ValueError
        self._marks = {side: Mark(**mark) for side, mark in first["marks"].items()}
        for record in records:
            result = Result(record["result"])
            if record["side"] not in self._marks or "case" not in result._stored:
                raise ValueError
            key = Key(record["side"], record["undone"], result.id, result.repeat)
            self.entries[key] = Entry(result, record["scorers"])


def _line_of(key: Key, entry: Entry) -> bytes:
    return _line({"side": key.side, "undone": key.undone, "scorers": entry.scorers, "result": entry.result._stored})


def _line(record: Any) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
