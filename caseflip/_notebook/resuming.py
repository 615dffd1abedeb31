"""Going on after an interrupt, without taking one graph's results for another's.

A notebook writes every version to the same two files. So a note beside each says what made it.
"""

import hashlib
import json
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

from caseflip._base.errors import EvalError
from caseflip._base.files import write_text
from caseflip._base.jsonform import Json
from caseflip._base.locking import sole_writer
from caseflip._model.run import PARTIAL, Run
from caseflip._notebook.advice import show_only

_HOW_TO_GO_ON = "The results so far are saved. Run this cell again to go on from there."


class SetAside(NamedTuple):
    """An unfinished run that cannot be continued."""

    path: Path
    reason: str


class RunFile:
    """Call `open`, evaluate with `resume` inside `running`, and `close` once both versions have run."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.resume: Any = False
        self._partial = Path(f"{path}{PARTIAL}")
        self._note_path = path.with_name(f".{path.name}.origin")
        self._note: dict[str, Any] = {}
        with suppress(OSError, ValueError, TypeError, LookupError):
            stored = json.loads(self._note_path.read_bytes())
            self._note = {key: stored[key] for key in ("origin", "files", "saved", "open")}

    def open(self, origin: dict[str, Json], resume: Any) -> SetAside | None:
        """Choose between going on and starting again. `resume` is None unless the user gave it."""
        obstacle = self._obstacle(origin, resume)
        self.resume = False if obstacle else resume or True
        aside = self._set_aside(obstacle) if obstacle and self._partial.exists() else None
        earlier = {} if obstacle else self._note
        self._note = {"files": {}, "saved": None} | earlier | {"origin": origin, "open": True}
        return aside

    def _obstacle(self, origin: dict[str, Json], resume: Any) -> str | None:
        """Why the results on disk cannot be used."""
        if resume is False:
            return "resume is False"
        if not self._note:
            return None if resume and self._partial.exists() else "nothing says which code made the earlier results"
        # A prompt on a server or a model may have changed unseen, so a whole comparison is never taken for a new one.
        if not self._note["open"] and resume != "errors":
            return "the last comparison was finished"
        if not self._partial.exists() and (self._note["saved"] is None or self._note["saved"] != self._saved_at()):
            return "there are no earlier results"
        changed = [name for name, was in self._note["origin"].items() if origin.get(name) != was]
        edited = [Path(file).name for file, was in self._note["files"].items() if _digest(file) != was]
        return f"there is a change in {(changed + edited)[0]}" if changed or edited else None

    def _set_aside(self, reason: str) -> SetAside:
        with sole_writer(self.path, "writing"):
            aside = self._partial.with_name(f"{self.path.stem}-abandoned{self.path.suffix}{PARTIAL}")
            return SetAside(self._partial.replace(aside), reason)

    def _saved_at(self) -> int | None:
        return self.path.stat().st_mtime_ns if self.path.exists() else None

    def earlier_results(self) -> int:
        if not self.resume:
            return 0
        earlier = Run.load(self._partial if self._partial.exists() else self.path)
        return sum(self.resume != "errors" or result.status not in ("error", "timeout") for result in earlier.results)

    @contextmanager
    def running(self, files: Iterable[str]) -> Iterator[None]:
        """`files` is read again at the end, since a node may import more."""
        self._write(files)
        try:
            yield
            self._note["saved"] = self._saved_at()
        except EvalError:
            # A mistyped answer key shows only at the end, and `evaluate` finds the right one in the saved states.
            del self._note["origin"]["ANSWER"]
            raise
        finally:
            self._write(files)

    def close(self) -> None:
        self._note["open"] = False
        self._write(())

    def _write(self, files: Iterable[str]) -> None:
        known = self._note["files"]
        known |= {file: _digest(file) for file in sorted(files) if file not in known}
        write_text(self._note_path, json.dumps(self._note))


def _digest(file: str) -> str | None:
    with suppress(OSError):
        return hashlib.sha256(Path(file).read_bytes()).hexdigest()
    return None


@contextmanager
def interruptible() -> Iterator[None]:
    """Replaces `evaluate`'s advice to add `resume=True`."""
    try:
        yield
    except KeyboardInterrupt as interrupt:
        interrupt.__notes__ = [_HOW_TO_GO_ON]
        show_only(interrupt, f"Interrupted. {_HOW_TO_GO_ON}")
        raise
