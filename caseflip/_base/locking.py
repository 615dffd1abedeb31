"""Keeping two processes from writing one file. The system frees the lock of a process that was killed."""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock, Timeout

from caseflip._base.errors import EvalError
from caseflip._base.files import cannot_write


@contextmanager
def sole_writer(path: Path, doing: str) -> Iterator[None]:
    whole = Path(os.path.realpath(path))
    lock = FileLock(whole.parent / f".{whole.name}.lock", blocking=False)
    try:
        whole.parent.mkdir(parents=True, exist_ok=True)
        lock.acquire()
    except Timeout:
        raise EvalError(f"Another evaluation is {doing} {path}. Wait for it, or name another file.") from None
    except OSError as error:
        raise cannot_write(path, error) from error
    try:
        yield
    finally:
        # Removed while still held: filelock turns down a lock on a file that has since been removed.
        with suppress(OSError):
            os.unlink(lock.lock_file)
        lock.release()
