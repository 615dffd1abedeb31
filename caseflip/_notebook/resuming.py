"""Going on after an interrupt, without taking one graph's results for another's."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json
from caseflip._base.locking import sole_writer
from caseflip._model.run_file import PARTIAL
from caseflip._notebook.advice import show_only
from caseflip._notebook.provenance import Provenance

_HOW_TO_GO_ON = "The results so far are saved. Run this cell again to go on from there."


class SetAside(NamedTuple):
    """An unfinished run that cannot be continued."""

    path: Path
    reason: str


class RunFile:
    """Call `open`, evaluate with `resume` inside `running`, and `close` once both versions have run."""

    _provenance: Provenance

    def __init__(self, path: Path) -> None:
        self.path = path
        self.resume: Any = False
        self._partial = Path(f"{path}{PARTIAL}")

    def open(self, parts: dict[str, Json], resume: Any) -> SetAside | None:
        """Choose between going on and starting again. `resume` is None unless the user gave it."""
        earlier = Provenance.beside(self.path)
        obstacle = self._obstacle(earlier, parts, resume)
        self.resume = False if obstacle else resume or True
        self._provenance = (
            replace(earlier, parts=parts, is_open=True) if earlier and not obstacle else Provenance(parts)
        )
        return self._set_aside(obstacle) if obstacle and self._partial.exists() else None

    def _obstacle(self, earlier: Provenance | None, parts: dict[str, Json], resume: Any) -> str | None:
        """Why the results on disk cannot be used."""
        if resume is False:
            return "resume is False"
        if earlier is None:
            return None if resume and self._partial.exists() else "nothing says which code made the earlier results"
        # A prompt on a server or a model may have changed unseen, so a whole comparison is never taken for a new one.
        if not earlier.is_open and resume != "errors":
            return "the last comparison was finished"
        if not self._partial.exists() and (earlier.saved is None or earlier.saved != self._saved_at()):
            return "there are no earlier results"
        change = earlier.change(parts)
        return change and f"there is a change in {change}"

    def _set_aside(self, reason: str) -> SetAside:
        with sole_writer(self.path, "writing"):
            aside = self._partial.with_name(f"{self.path.stem}-abandoned{self.path.suffix}{PARTIAL}")
            return SetAside(self._partial.replace(aside), reason)

    def _saved_at(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.exists() else None

    @contextmanager
    def running(self, files: Iterable[str]) -> Iterator[None]:
        with self._provenance.kept_beside(self.path, files):
            try:
                yield
            except EvalError:
                # A mistyped answer key shows only at the end, and `evaluate` finds the right one in the saved states.
                del self._provenance.parts["ANSWER"]
                raise
            self._provenance.saved = self._saved_at()

    def close(self) -> None:
        self._provenance.is_open = False
        self._provenance.write(self.path)


@contextmanager
def interruptible() -> Iterator[None]:
    """Replaces `evaluate`'s advice to add `resume=True`."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.__notes__ = [_HOW_TO_GO_ON]
        show_only(interrupt, f"Interrupted. {_HOW_TO_GO_ON}")
        raise
