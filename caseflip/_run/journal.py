"""The file of a run under way. Each result is in it at once, so that a crash costs only what was unfinished."""

import os
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import BinaryIO

from caseflip._base.errors import EvalError, counted
from caseflip._base.files import StrPath, cannot_write, replacing
from caseflip._base.locking import sole_writer
from caseflip._model.header import KIND, Header
from caseflip._model.result import Result
from caseflip._model.run import Run
from caseflip._model.run_file import PARTIAL, Lines
from caseflip._run.resuming import Resume, reuse
from caseflip._usercode.fingerprint import code_version

_HOW_TO_RESUME = "resume=True, or --resume"


class Journal:
    """Use inside `held()`: `start`, then `add` for each result, then `finish`."""

    def __init__(self, out: StrPath) -> None:
        self._out = Path(out)
        self._partial = Path(f"{self._out}{PARTIAL}")
        self._folder = Path.cwd()
        self._file: BinaryIO | None = None
        self._lines = Lines()
        self._written: list[Result] = []

    @contextmanager
    def held(self, resume: Resume) -> Iterator[None]:
        check_replaceable(self._out)
        with sole_writer(self._out, "writing"):
            if self._partial.exists() and not resume:
                raise EvalError(
                    f"{self._partial} holds an unfinished run. Go on with it ({_HOW_TO_RESUME}), "
                    "or delete it to start again."
                )
            try:
                yield
            except KeyboardInterrupt as interrupt:
                if self._file:
                    interrupt.add_note(self._how_to_go_on())
                raise
            finally:
                if self._file:
                    with suppress(OSError):
                        self._file.close()

    def reuse(
        self, header: Header, code: Iterable[object], fingerprints: Mapping[str, str], resume: Resume
    ) -> tuple[Header, list[Result]]:
        """The run's whole header, and the results that need not run again. `code` is the graph and its functions."""
        header = replace(header, code=code_version(code))
        source = self._partial if self._partial.exists() else self._out
        return reuse(source, header, fingerprints, resume) if resume and source.exists() else (header, [])

    def start(self, header: Header, kept: list[Result]) -> None:
        # Written anew in one step, which also drops a torn last line.
        with replacing(self._partial) as file:
            Run(header, kept, finished=False)._write(file, self._lines)
        self._written = list(kept)
        with self._explaining_failure():
            self._file = self._partial.open("ab")

    def add(self, result: Result) -> None:
        assert self._file is not None
        try:
            self._file.write(self._lines.of_result(result))
            self._file.flush()
        except OSError as error:
            raise self._failure(error) from error
        self._written.append(result)

    def finish(self, run: Run) -> None:
        assert self._file is not None
        # A node may have changed the working folder.
        out, partial = self._folder / self._out, self._folder / self._partial
        with self._explaining_failure():
            if all(result is written for result, written in zip(run.results, self._written, strict=True)):
                self._file.write(self._lines.closing(len(run.results)))
                self._file.flush()
                os.fsync(self._file.fileno())
                self._file.close()
                partial.replace(out)
            else:
                self._file.close()
                run.save(out)
                partial.unlink()

    @contextmanager
    def _explaining_failure(self) -> Iterator[None]:
        try:
            yield
        except OSError as error:
            raise self._failure(error) from error

    def _failure(self, error: OSError) -> EvalError:
        return EvalError(f"{cannot_write(self._partial, error)} {self._how_to_go_on()}")

    def _how_to_go_on(self) -> str:
        return f"{self._partial} holds {counted(len(self._written), 'result')}; to go on, use {_HOW_TO_RESUME}."


def check_replaceable(out: StrPath) -> None:
    """A slip in the output's name must not cost the user a file, least of all the eval set."""
    path = Path(out)
    if path.is_dir():
        raise EvalError(f"Cannot write {path}: it is a folder. Name a file, such as {path / 'run.jsonl'}.")
    if path.exists() and not (path.is_file() and _is_empty_or_a_run(path)):
        raise EvalError(f"{path} exists and is not a caseflip run. Choose another output, or delete it.")


def _is_empty_or_a_run(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            start = file.read(200)
    except OSError as error:
        raise cannot_write(path, error) from error
    return not start or KIND.encode() in start
