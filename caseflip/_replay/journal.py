"""The calls of a recording under way. Each is on disk at once, and joins the cassette at the end."""

import json
import os
import uuid
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import FORMAT, cannot_write, check_format, utf8, write_text
from caseflip._base.jsonform import JsonObject, canonical
from caseflip._replay import Mode
from caseflip._replay.failures import is_about_a_reply, may_pass
from caseflip._replay.storage import KIND, Recordings


def match_key(call: JsonObject) -> tuple[bool, str]:
    """A scorer never takes the graph's recording, nor the graph a scorer's."""
    return "scorer" in call, canonical(call["request"])


def playable(calls: list[JsonObject], mode: Mode) -> list[JsonObject]:
    """The recordings that `mode` answers from."""
    if mode != "update":
        return calls if mode == "replay" else []
    # Otherwise an outage or a wrong key would be replayed for ever.
    answered = {match_key(call) for call in calls if "error" not in call or not may_pass(call["error"])}
    return [call for call in calls if match_key(call) in answered]


@dataclass(frozen=True)
class Journal:
    """Can be sent to a worker. One on the same machine writes to it too."""

    path: Path
    mode: Mode
    token: str = field(default_factory=lambda: uuid.uuid4().hex)

    def start(self) -> None:
        write_text(self.path, self._header())

    def _header(self) -> str:
        return json.dumps({"format": FORMAT, "kind": KIND, "mode": self.mode, "token": self.token})

    def add_call(self, id: str, repeat: int, call: JsonObject) -> None:
        # A distant worker cannot reach the file. The call also comes back with its recordings.
        with suppress(OSError):
            self._append({"case": id, "repeat": repeat, "call": call})

    def add_finished(
        self, id: str, repeat: int, calls: list[JsonObject], scoring_only: bool, left_waiting: bool
    ) -> None:
        ending = {"scoring_only": scoring_only, "left_waiting": left_waiting}
        try:
            self._append({"case": id, "repeat": repeat, "calls": calls} | ending)
        except OSError as error:
            raise cannot_write(self.path, error) from error

    def _append(self, entry: JsonObject) -> None:
        header = self._header().encode()
        # The line break comes first, so that a line torn by a killed worker does not spoil the next.
        line = utf8("\n" + json.dumps(entry, ensure_ascii=False))
        with open(self.path, "a+b", opener=_never_creating) as file:
            file.seek(0)
            # A straggler must not write into a later recording.
            if file.read(len(header)) == header:
                file.write(line)


def _never_creating(path: str, flags: int) -> int:
    return os.open(path, flags & ~os.O_CREAT)


def with_journal(recordings: Recordings, path: Path) -> Recordings:
    """`recordings`, and what the journal at `path` adds to them, if there is one."""
    try:
        lines = path.read_bytes().split(b"\n")
    except (FileNotFoundError, NotADirectoryError):
        return recordings
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from error
    header, *entries = map(_entry, lines)
    if header.get("kind") != KIND:
        raise EvalError(f"{path} is not part of a caseflip cassette. Move it, or name another cassette.")
    check_format(header.get("format"), path)
    merged = dict(recordings)
    made: Recordings = {}
    endings: dict[tuple[str, int], JsonObject] = {}
    for entry in filter(None, entries):
        execution = entry["case"], entry["repeat"]
        if "call" in entry:
            made.setdefault(execution, []).append(entry["call"])
            continue
        made[execution] = entry["calls"]
        endings[execution] = entry
    for execution, calls in made.items():
        earlier = merged.get(execution, [])
        if header["mode"] == "record":
            merged[execution] = _recorded_again(earlier, calls, endings.get(execution))
        else:
            merged[execution] = _joined(earlier, calls, header["mode"])
    return merged


def _entry(line: bytes) -> JsonObject:
    try:
        entry = json.loads(line)
    except ValueError:
        return {}
    return entry if isinstance(entry, dict) else {}


def _recorded_again(earlier: list[JsonObject], made: list[JsonObject], ending: JsonObject | None) -> list[JsonObject]:
    """`ending` is None for an execution that was interrupted."""
    scoring_only = bool(ending and ending["scoring_only"])
    staying = [call for call in earlier if scoring_only and "scorer" not in call]
    old, new = _answered(earlier) - _answered(staying), _answered(made)
    refused = any(new[key] < max(1, old[key]) for key in (match_key(call) for call in made if not _is_answer(call)))
    if old - new and (refused or (ending and ending.get("left_waiting"))):
        # All of them stay: the later requests were built on the earlier replies.
        return _joined(earlier, [call for call in made if match_key(call) not in old], "record")
    return _joined(staying if ending else earlier, made, "record")


def _answered(calls: list[JsonObject]) -> Counter[tuple[bool, str]]:
    return Counter(match_key(call) for call in calls if _is_answer(call))


def _is_answer(call: JsonObject) -> bool:
    # Not by status: some providers answer a wrong key or an empty account with 400.
    return "error" not in call or is_about_a_reply(call["error"])


def _joined(earlier: list[JsonObject], made: list[JsonObject], mode: Mode) -> list[JsonObject]:
    asked_anew = set(map(match_key, made)) - set(map(match_key, playable(earlier, mode)))
    return [call for call in earlier if match_key(call) not in asked_anew] + made
