"""The tables of a SqliteSaver. Reading through that class would write to the file."""

import json
import shutil
import sqlite3
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing, suppress
from functools import partial
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._traffic.messages import Unreadable
from caseflip._traffic.readers.blobs import load_blob
from caseflip._traffic.readers.checkpoints import Saved

OPENING = b"SQLite format 3\0"
_WAL_MODE = 2

Threads = Iterator[tuple[str, list[Saved]]]


def threads_in_file(path: Path, header: bytes) -> Threads:
    with ExitStack() as stack:
        try:
            connection = stack.enter_context(closing(sqlite3.connect(_address(path, header, stack), uri=True)))
            yield from threads_in(connection, load_blob)
        except sqlite3.Error as error:
            raise EvalError(
                f"{path} cannot be read as LangGraph's checkpoints: {error}. "
                'Looked for the tables "checkpoints" and "writes", as SqliteSaver writes them.'
            ) from None


def _address(path: Path, header: bytes, stack: ExitStack) -> str:
    """Read-only is not enough: SQLite would still make or change the files beside a database in WAL mode."""
    path = path.resolve()
    log, index = Path(f"{path}-wal"), Path(f"{path}-shm")
    if header[18:19] != bytes([_WAL_MODE]):
        return f"{path.as_uri()}?mode=ro"
    if not log.exists():
        return f"{path.as_uri()}?immutable=1"
    if index.exists():
        return f"{path.as_uri()}?mode=ro&readonly_shm=1"
    folder = stack.enter_context(tempfile.TemporaryDirectory())
    shutil.copyfile(log, Path(folder, log.name))
    return shutil.copyfile(path, Path(folder, path.name)).as_uri()


def threads_in(connection: sqlite3.Connection, load: Callable[[tuple[str, bytes]], Any]) -> Threads:
    for (thread,) in connection.execute("SELECT DISTINCT thread_id FROM checkpoints").fetchall():
        rows = connection.execute(
            "SELECT checkpoint_id, parent_checkpoint_id, checkpoint_ns, metadata, type, checkpoint "
            "FROM checkpoints WHERE thread_id = ?",
            (thread,),
        ).fetchall()
        writes = defaultdict(list)
        for id, task, channel, kind, value in connection.execute(
            "SELECT checkpoint_id, task_id, channel, type, value FROM writes WHERE thread_id = ? ORDER BY rowid",
            (thread,),
        ):
            # The checkpoint after it is stored in the same way, and says why its turn is skipped.
            with suppress(Unreadable):
                writes[id].append((task, channel, load((kind, value))))
        yield (
            str(thread),
            [
                Saved(id, parent, namespace, json.loads(metadata or "{}"), partial(load, (kind, blob)), writes[id])
                for id, parent, namespace, metadata, kind, blob in rows
            ],
        )
