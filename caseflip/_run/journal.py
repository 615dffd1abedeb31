"""The file of a run under way. Each result is in it at once, so that a crash costs only what was unfinished."""

from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from caseflip._base.append_log import AppendLog
from caseflip._base.errors import EvalError, counted
from caseflip._base.files import StrPath, cannot_write
from caseflip._model.header import KIND, Header
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._model.run_file import PARTIAL, Lines
from caseflip._run.resuming import Resume, reuse
from caseflip._usercode.code_parts import code_parts

_HOW_TO_RESUME = "resume=True, or --resume"


class Journal:
    """Use inside `held()`: `start`, then `add` for each result, then `finish`."""

    def __init__(self, out: StrPath) -> None:
        self._out = Path(out)
        self._partial = Path(f"{self._out}{PARTIAL}")
        # A node may change the working folder.
        self._whole_out = self._out.absolute()
        self._log = AppendLog(self._partial, self._how_to_go_on)
        self._lines = Lines()
        self._written: list[ResultData] = []

    @contextmanager
    def held(self, resume: Resume) -> Iterator[None]:
        check_replaceable(self._out)
        with self._log.held(lock=self._out):
            if self._partial.exists() and not resume:
                raise EvalError(
                    f"{self._partial} holds an unfinished run. Go on with it ({_HOW_TO_RESUME}), "
                    "or delete it to start again."
                )
            yield

    def reuse(
        self, header: Header, code: Iterable[object], fingerprints: Mapping[str, str], resume: Resume
    ) -> tuple[Header, list[ResultData]]:
        """The run's whole header, and the results that need not run again. `code` is the graph and its functions."""
        header = replace(header, code=code_parts(code))
        source = self._partial if self._partial.exists() else self._out
        return reuse(source, header, fingerprints, resume) if resume and source.exists() else (header, [])

    def start(self, header: Header, kept: list[ResultData]) -> None:
        self._log.start(RunData(header, kept, finished=False).lines(self._lines))
        self._written = list(kept)

    def add(self, result: ResultData) -> None:
        self._log.append(self._lines.of_result(result))
        self._written.append(result)

    def finish(self, run: RunData) -> None:
        if all(result is written for result, written in zip(run.results, self._written, strict=True)):
            self._log.append(self._lines.closing(len(run.results)))
            self._log.move_to(self._whole_out)
        else:
            run.save(self._whole_out)
            self._log.remove()
        # This object and its log refer to each other, and would hold a dropped run until a full collection.
        self._written.clear()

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
