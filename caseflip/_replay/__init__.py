"""Recording a graph's model calls once, and replaying them with no provider."""

from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Literal, get_args

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath

if TYPE_CHECKING:
    from caseflip._replay.session import Session

Mode = Literal["replay", "record", "update"]


@dataclass(frozen=True, init=False)
class Cassette:
    """A file of chat-model calls, for the `cassette` of `evaluate` and `rescore`.

    "replay" answers from the file and calls no provider: a request that is not there makes its case
    unmeasured. "record" calls the models and stores every call. "update" replays what matches, and records
    the rest.
    """

    __module__ = "caseflip"

    path: Path
    mode: Mode

    def __init__(self, path: StrPath, mode: Mode = "replay") -> None:
        if mode not in get_args(Mode):
            raise EvalError(f'A cassette\'s mode must be "replay", "record" or "update", not {mode!r}.')
        vars(self).update(path=Path(path), mode=mode)

    def _open(self) -> AbstractContextManager["Session"]:
        from caseflip._replay.session import open_session

        return open_session(self.path, self.mode)
