"""A file that grows by whole lines, each on disk at once, so that a crash costs only what was unfinished."""

import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from caseflip._base.errors import EvalError
from caseflip._base.files import cannot_write, replacing
from caseflip._base.locking import sole_writer


class AppendLog:
    """Use inside `held()`: `start`, then `append` for each line. `how_to_go_on` gives the advice after a stop."""

    def __init__(self, path: Path, how_to_go_on: Callable[[], str]) -> None:
        self.path = path
        # A node may change the working folder.
        self._whole = path.absolute()
        self._how_to_go_on = how_to_go_on
        self._file: BinaryIO | None = None

    @contextmanager
    def held(self, lock: Path) -> Iterator[None]:
        with sole_writer(lock, "writing"):
            try:
                yield
            except KeyboardInterrupt as interrupt:
                if self._file:
                    interrupt.add_note(self._how_to_go_on())
                raise
            finally:
                self._close()

    def start(self, lines: Iterable[bytes]) -> None:
        # Written anew in one step, which also drops a torn last line.
        with replacing(self.path) as file:
            file.writelines(lines)
        try:
            self._file = self._whole.open("ab", buffering=0)
        except OSError as error:
            raise self._failure(error) from error

    def append(self, line: bytes) -> None:
        assert self._file is not None
        try:
            # A write may take only a part, as when the disk fills up.
            while line:
                line = line[self._file.write(line) :]
        except OSError as error:
            raise self._failure(error) from error

    def move_to(self, path: Path) -> None:
        assert self._file is not None
        try:
            os.fsync(self._file.fileno())
            self._file.close()
            self._whole.replace(path)
        except OSError as error:
            raise self._failure(error) from error

    def remove(self) -> None:
        self._close()
        self._whole.unlink(missing_ok=True)

    def _close(self) -> None:
        if self._file:
            with suppress(OSError):
                self._file.close()

    def _failure(self, error: OSError) -> EvalError:
        return EvalError(f"{cannot_write(self.path, error)} {self._how_to_go_on()}")
