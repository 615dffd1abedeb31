"""The form that every built-in scorer takes."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._model.score import Score

Scorer = Callable[[Case, Result], bool | Score]


@dataclass(frozen=True, eq=False)
class Builtin:
    """A scorer known by its name, arguments and revision, so that an upgrade keeps old runs comparable.

    Raise `revision` whenever the same answer could score differently, but not to correct a wrong score.
    `lacks` is asked of each case before the run, and says what the scorer needs and the case does not have, as in
    "an expected value".
    """

    name: str
    revision: int
    arguments: Mapping[str, Any]
    score: Scorer
    lacks: Callable[[Case], str | None] = lambda case: None
    # The scorer that this one applies. It may be the user's code, and is part of this one's identity.
    inner: Scorer | None = None
    # It scores only the cases that have all of these. The others have no score under its name.
    tags: frozenset[str] = frozenset()

    def __call__(self, case: Case, result: Result) -> bool | Score:
        return self.score(case, result)

    def __repr__(self) -> str:
        return f"<scorer {self.name}>"


def tags_of(scorer: Scorer) -> frozenset[str]:
    return scorer.tags if isinstance(scorer, Builtin) else frozenset()


def covers(scorer: Scorer, case: Case) -> bool:
    return not isinstance(scorer, Builtin) or not scorer.tags or scorer.tags.issubset(case.tags)


class Unmeasured(Exception):
    """Raised by a scorer that cannot tell. Its message becomes the result's `unmeasured`."""
