"""Telling sources apart by their content, and reading each with its reader."""

import os
import re
import tempfile
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import Json, JsonObject, is_instance
from caseflip._traffic.messages import decoded, is_message
from caseflip._traffic.metadata import thread_in
from caseflip._traffic.readers import chats, langfuse, langsmith, otlp, sqlite
from caseflip._traffic.readers.checkpoints import invocations_in
from caseflip._traffic.readers.documents import values_in
from caseflip._traffic.readers.traces import Traces
from caseflip._traffic.turns import Invocation

# How far a record may lie inside wrappers such as {"data": [...]}.
_DEEPEST = 4


def read_sources(sources: tuple[object, ...], messages_key: str, skipped: Counter[str]) -> Iterator[Invocation]:
    """Traces come last, since one may be spread over several files."""
    with tempfile.TemporaryFile() as spool:
        traces = Traces(spool, messages_key)
        for source in sources:
            if isinstance(source, str | os.PathLike):
                yield from _read_file(Path(source).expanduser(), messages_key, traces, skipped)
            elif is_instance(source, "langgraph.checkpoint.base", "BaseCheckpointSaver"):
                from caseflip._traffic.readers.checkpointers import threads_in_checkpointer

                yield from _checkpointed(threads_in_checkpointer(source), messages_key)
            else:
                raise EvalError(f"A source is a file's path or a checkpointer, not {type(source).__name__}.")
        yield from traces.invocations()


def _checkpointed(threads: sqlite.Threads, messages_key: str) -> Iterator[Invocation]:
    for thread, checkpoints in threads:
        yield from invocations_in(thread, checkpoints, messages_key)


def _read_file(path: Path, messages_key: str, traces: Traces, skipped: Counter[str]) -> Iterator[Invocation]:
    if re.match(r"[a-z][\w+]+:/", path.as_posix()):
        # It may hold a password, so it is not shown.
        raise EvalError("A source is no URL. For a database, pass its checkpointer to caseflip.from_traffic.")
    if path.exists() and not path.is_file():
        raise EvalError(f"{path} is not a plain file. Name the files to import, as in traces/*.json.")
    try:
        with path.open("rb") as file:
            header = file.read(100)
        if header.startswith(sqlite.OPENING):
            yield from _checkpointed(sqlite.threads_in_file(path, header), messages_key)
        else:
            yield from _JsonFile(path, messages_key, traces, skipped).read()
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from error
    except RecursionError:
        raise EvalError(f"{path} is nested too deeply to be read.") from None


class _JsonFile:
    def __init__(self, path: Path, messages_key: str, traces: Traces, skipped: Counter[str]) -> None:
        self._path, self._key, self._traces, self._skipped = path, messages_key, traces, skipped
        self._records = 0
        # Messages that stand alone, by thread.
        self._loose: defaultdict[str | None, list[Json]] = defaultdict(list)
        # Fields that hold messages under another name.
        self._other_fields: dict[str, None] = {}

    def read(self) -> Iterator[Invocation]:
        for value in values_in(self._path, self._skipped):
            try:
                yield from self._look_in(value, _DEEPEST)
            except (AttributeError, TypeError, LookupError, ValueError):
                self._skipped[f"a record of {self._path.name} is not as its format says"] += 1
        for messages in self._loose.values():
            yield self._conversation(messages, messages[0] if isinstance(messages[0], dict) else {})
        if not self._records:
            raise EvalError(self._nothing_found())

    def _look_in(self, value: Json, depth: int) -> Iterator[Invocation]:
        if isinstance(value, dict) and (held := chats.held_messages(value, self._key)) and "run_type" not in value:
            yield self._conversation(held, value)
        elif isinstance(value, dict) and self._add_spans(value):
            self._records += 1
        elif is_message(value):
            self._loose[thread_in(value) if isinstance(value, dict) else None].append(value)
        elif chats.is_conversation(value) and not any(isinstance(item, dict) and thread_in(item) for item in value):
            yield self._conversation(value, {})
        elif depth and isinstance(value, list):
            for item in value:
                yield from self._look_in(item, depth - 1)
        elif depth and isinstance(value, dict):
            for key, item in value.items():
                if chats.is_conversation(decoded(item)):
                    self._other_fields[key] = None
                else:
                    yield from self._look_in(item, depth - 1)

    def _add_spans(self, record: JsonObject) -> bool:
        for reader in (otlp, langsmith, langfuse):
            if reader.recognises(record):
                for span in reader.spans(record):
                    self._traces.add(span)
                return True
        return False

    def _conversation(self, messages: list[Json], about: JsonObject) -> Invocation:
        self._records += 1
        return chats.conversation(messages, about, f"{self._path.name}, conversation {self._records}")

    def _nothing_found(self) -> str:
        found = f" {listing(self._other_fields, 3)} may be meant." if self._other_fields else ""
        return (
            f"{self._path} holds no turn. Looked for LangGraph's checkpoints, LangSmith's runs, Langfuse's traces, "
            f'OTLP spans, and chat messages alone or under "{self._key}". If messages are in another field, name it '
            f"with --messages (in Python, messages=).{found}"
        )
