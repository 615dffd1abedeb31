"""The calls of a recording under way. Each is on disk at once, and joins the cassette at the end."""

import json
import os
import threading
import uuid
from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import cannot_write, check_format, utf8, write_text
from caseflip._base.jsonform import JsonObject
from caseflip._replay import Mode
from caseflip._replay.store.calls import Call, Part
from caseflip._replay.store.merging import Ending, merged
from caseflip._replay.store.packing import OldCalls, Packer, Unpacker
from caseflip._replay.store.storage import FORMAT, KIND, SDK_CALLS, Execution, Recordings

_LONGEST_HEADER = 4096


@dataclass(frozen=True)
class PendingCalls:
    """Can be sent to a worker. One on the same machine writes to it too."""

    path: Path
    mode: Mode
    token: str = field(default_factory=lambda: uuid.uuid4().hex)
    # The keys of the shared texts that this process has written.
    written: set[str] = field(default_factory=set)

    def __reduce__(self) -> tuple[object, ...]:
        return PendingCalls, (self.path, self.mode, self.token)

    def start(self) -> None:
        write_text(self.path, self._header())

    def _header(self) -> str:
        return json.dumps({"format": FORMAT, "kind": KIND, SDK_CALLS: True, "mode": self.mode, "token": self.token})

    def add_finished(self, execution: Execution, calls: list[Call], ending: Ending) -> None:
        try:
            PendingWriter(self).add(calls, execution=execution, ending=asdict(ending))
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def add_embedded(self, calls: list[Call]) -> None:
        with suppress(OSError):
            PendingWriter(self).add(calls)

    def append(self, entry: JsonObject) -> None:
        header = self._header().encode()
        # The line break comes first, so that a line torn by a killed worker does not spoil the next.
        line = utf8("\n" + json.dumps(entry, ensure_ascii=False))
        with open(self.path, "a+b", opener=_never_creating) as file:
            file.seek(0)
            # A straggler must not write into a later recording.
            if file.read(len(header)) == header:
                file.write(line)


class PendingWriter:
    """For the calls of one execution. A line holds only the messages that its writer's earlier lines lack."""

    def __init__(self, pending: PendingCalls) -> None:
        self._pending = pending
        self._name = uuid.uuid4().hex
        self._shared: JsonObject = {}
        self._packer = Packer(self._shared, pending.written)
        self._messages_written = 0
        # Reentrant: the garbage collector may close a forgotten stream at any moment.
        self._lock = threading.RLock()

    def add(self, calls: list[Call], **details: object) -> None:
        with self._lock:
            packed = list(map(self._packer.call, calls))
            messages = self._packer.messages[self._messages_written :]
            new = {"shared": self._shared, "writer": self._name, "messages": messages, "calls": packed}
            self._pending.append(details | new)
            self._messages_written += len(messages)
            self._pending.written.update(self._shared)
            self._shared.clear()


def _never_creating(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def with_pending(recordings: Recordings, path: Path) -> Recordings:
    """`recordings`, and what the pending calls at `path` add to them, if there are any."""
    try:
        with path.open("rb") as file:
            header = _entry(file.readline(_LONGEST_HEADER))
            if header.get("kind") != KIND:
                raise EvalError(f"{path} is not part of a caseflip cassette. Move it, or name another cassette.")
            check_format(header.get("format"), path, FORMAT)
            entries = filter(None, map(_entry, file))
            lines = _lines_of_format_1(entries) if header["format"] == 1 else _lines(entries)
            return _joined(recordings, lines, header["mode"], SDK_CALLS in header)
    except (FileNotFoundError, NotADirectoryError):
        return recordings
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from error


# Embedding calls belong to no execution. A line with an ending holds all the calls of its execution.
_Line = tuple[Execution | None, list[Call], Ending | None]


def _lines(entries: Iterable[JsonObject]) -> Iterator[_Line]:
    shared: JsonObject = {}
    unpacker = Unpacker(shared)
    conversations: dict[str, list[Part]] = {}
    for entry in entries:
        # A line that builds on a torn one is lost with it.
        with suppress(LookupError, TypeError, ValueError):
            shared.update(entry["shared"])
            messages = conversations.setdefault(entry["writer"], [])
            messages += unpacker.messages(entry["messages"])
            calls = [unpacker.call(call, messages) for call in entry["calls"]]
            ending = Ending(**entry["ending"]) if "ending" in entry else None
            yield tuple(entry["execution"]) if "execution" in entry else None, calls, ending


def _lines_of_format_1(entries: Iterable[JsonObject]) -> Iterator[_Line]:
    old = OldCalls()
    for entry in entries:
        ending = None if "call" in entry else Ending(entry["scoring_only"], entry.get("left_waiting", False))
        calls = entry["calls"] if ending else [entry["call"]]
        yield (entry["case"], entry["repeat"]), list(map(old.call, calls)), ending


def _joined(recordings: Recordings, lines: Iterable[_Line], mode: Mode, with_sdk_calls: bool) -> Recordings:
    made: dict[Execution, list[Call]] = {}
    endings: dict[Execution, Ending] = {}
    embedded: dict[tuple[str, ...], Call] = {}
    for execution, calls, ending in lines:
        if execution is None:
            for call in calls:
                embedded.setdefault(call.request.digests, call)
        elif ending:
            made[execution], endings[execution] = calls, ending
        else:
            made.setdefault(execution, []).extend(calls)
    joined = Recordings(dict(recordings.calls), recordings.embedded | embedded, recordings.old)
    ran_the_graph = with_sdk_calls and not all(ending.scoring_only for ending in endings.values())
    joined.predates_sdk_calls = recordings.predates_sdk_calls and not ran_the_graph
    for execution, calls in made.items():
        if kept := merged(joined.calls.pop(execution, []), calls, mode, endings.get(execution)):
            joined.calls[execution] = kept
    return joined


def _entry(line: bytes) -> JsonObject:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}
