"""Getting a finished result to the parent while the slower cases of its chunk still run.

An executor answers once for each chunk. A worker on the parent's machine also drops results into a private folder.
"""

import os
import pickle
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from caseflip._model.result_data import ResultData

# Most chunks end sooner, and so write nothing.
_EVERY_SECONDS = 0.5
_WHOLE = ".whole"


class Finished(NamedTuple):
    id: str
    repeat: int
    recordings: Any
    result: ResultData


@contextmanager
def spooling(folder: str) -> Iterator[list[Finished]]:
    """A list to append to. What is in it is copied to `folder` now and then, if this machine has that folder."""
    finished: list[Finished] = []
    ended = threading.Event()

    def copy_out() -> None:
        copied = 0
        # Whatever cannot be written here still goes back with its chunk.
        with suppress(OSError):
            while not ended.wait(_EVERY_SECONDS):
                if fresh := finished[copied:]:
                    draft = Path(folder, uuid.uuid4().hex)
                    draft.write_bytes(pickle.dumps(fresh))
                    draft.rename(draft.with_suffix(_WHOLE))
                    copied += len(fresh)

    if os.path.isdir(folder):
        threading.Thread(target=copy_out, daemon=True).start()
    try:
        yield finished
    finally:
        ended.set()


def drain(folder: str) -> Iterator[Finished]:
    for path in Path(folder).glob(f"*{_WHOLE}"):
        yield from pickle.loads(path.read_bytes())
        path.unlink()
