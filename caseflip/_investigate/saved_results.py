"""Every result that an investigation has paid for, on disk at once, so that it can go on after an interruption."""

import json
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from itertools import starmap
from pathlib import Path
from typing import Any, NamedTuple

from caseflip._base.append_log import AppendLog
from caseflip._base.errors import EvalError
from caseflip._base.fingerprint import Fingerprint
from caseflip._model.result_data import ResultData

SAVED_RESULTS = "investigation.partial"
# The kind of read that is the user's or the setup's.
FIXTURE = "harness"

_KIND = {"kind": "caseflip investigation", "format": 1}


class Key(NamedTuple):
    side: str
    # For today's files with some edits undone, a digest of those edits.
    undone: str
    id: str
    repeat: int


class SavedResult(NamedTuple):
    result: ResultData
    # A digest of the scorers that scored it. Empty where none has.
    scorers: str


class SavedResults:
    """With no `path`, nothing outlives the process."""

    def __init__(self, path: Path | None) -> None:
        self.path = path
        self.entries: dict[Key, SavedResult] = {}
        # What the versions read for those results. Each fact starts with its side, its kind and a name.
        self.reads: set[tuple[str, ...]] = set()
        self._fingerprints: dict[str, Fingerprint] = {}
        advice = f"{path} holds what was paid for. To go on, run the same again."
        self._log = None if path is None else AppendLog(path, lambda: advice)

    @contextmanager
    def held(self) -> Iterator["SavedResults"]:
        if self._log is None:
            yield self
            return
        with self._log.held(lock=self._log.path):
            self._read(self._log.path)
            yield self

    def start(self, fingerprints: Mapping[str, Fingerprint], cases: Mapping[str, Any]) -> list[str]:
        """Forget what is of other code or of other cases, and what an outage spoiled. Returns what was edited."""
        edited = {
            side: fingerprint.differences(self._fingerprints[side])
            for side, fingerprint in fingerprints.items()
            if side in self._fingerprints
        }
        # The old version was given today's form of what the setup read.
        if fixtures := [name for name in edited.get("new", ()) if ("new", FIXTURE, name, "") in self.reads]:
            edited["old"] += fixtures
        self.reads = {fact for fact in self.reads if not edited[fact[0]]}
        lost = sorted({part for side in {key.side for key in self.entries} for part in edited[side]})
        self.entries = {
            key: entry
            for key, entry in self.entries.items()
            if not (edited[key.side] or entry.result.outage) and entry.result.stored["case"] == cases.get(key.id)
        }
        # The first fingerprint stays, so that what the agent has made since stays optional.
        self._fingerprints = {
            side: self._fingerprints[side] if edited.get(side) == [] else fingerprint
            for side, fingerprint in fingerprints.items()
        }
        if self._log:
            stored = {side: {"parts": one.parts, "loose": [*one.optional]} for side, one in self._fingerprints.items()}
            first = _KIND | {"marks": stored, "reads": sorted(self.reads)}
            self._log.start([_line(first), *starmap(_line_of, self.entries.items())])
        return lost

    def add(self, key: Key, entry: SavedResult) -> None:
        self.entries[key] = entry
        if self._log:
            self._log.append(_line_of(key, entry))

    def add_reads(self, facts: Iterable[tuple[str, ...]]) -> None:
        if self._log:
            self._log.append(_line({"reads": sorted(facts)}))

    def remove(self) -> None:
        if self._log:
            self._log.remove()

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
        self._fingerprints = {side: Fingerprint(one["parts"], one["loose"]) for side, one in first["marks"].items()}
        self.reads = set(map(tuple, first.get("reads", ())))
        for record in records:
            if "reads" in record:
                self.reads.update(map(tuple, record["reads"]))
                continue
            result = ResultData(record["result"])
            if record["side"] not in self._fingerprints or "case" not in result.stored:
                raise ValueError
            key = Key(record["side"], record["undone"], result.id, result.repeat)
            self.entries[key] = SavedResult(result, record["scorers"])


def _line_of(key: Key, entry: SavedResult) -> bytes:
    return _line({"side": key.side, "undone": key.undone, "scorers": entry.scorers, "result": entry.result.stored})


def _line(record: Any) -> bytes:
    return json.dumps(record, separators=(",", ":")).encode() + b"\n"
