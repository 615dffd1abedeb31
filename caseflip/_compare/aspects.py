"""The ways in which one case can get worse, and how often each held in two runs."""

from collections.abc import Iterator, Sequence
from typing import Literal, NamedTuple

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, Sentence
from caseflip._model.result_data import ResultData

_ENDINGS = {"error": "now ends in an error", "timeout": "now times out", "paused": "now stays paused"}
_HELD = {"case": "passed", "ending": "finished", "scorer": "passed", "pauses": "paused"}


class Counts(NamedTuple):
    """How often something held in each run, and out of how many results."""

    old_held: int
    old_total: int
    new_held: int
    new_total: int

    @property
    def drop(self) -> float:
        return round(self.old_held / self.old_total - self.new_held / self.new_total, 12)

    @property
    def swapped(self) -> "Counts":
        return Counts(self.new_held, self.new_total, self.old_held, self.old_total)

    @property
    def mixed(self) -> bool:
        return 0 < self.old_held + self.new_held < self.old_total + self.new_total

    def __str__(self) -> str:
        return f"{self.old_held}/{self.old_total} → {self.new_held}/{self.new_total}"


class Aspect(NamedTuple):
    """Something good about a result: the case passes, it ends `ok`, a scorer passes, or it pauses so many times."""

    kind: Literal["case", "ending", "scorer", "pauses"]
    scorer: str = ""
    pauses: int = 0

    def holds(self, result: ResultData) -> bool:
        if self.kind == "case":
            return result.passed
        if self.kind == "ending":
            return result.status == "ok"
        if self.kind == "scorer":
            return result.scores[self.scorer].passed
        # How far a case got before its timeout depends on timing, so the pauses that it lacks prove nothing.
        return result.status == "timeout" or len(result.pauses or ()) >= self.pauses

    def counts(self, old: Sequence[ResultData], new: Sequence[ResultData]) -> Counts:
        return Counts(sum(map(self.holds, old)), len(old), sum(map(self.holds, new)), len(new))


PASSING = Aspect("case")
ENDING = Aspect("ending")


def side_aspects(old: Sequence[ResultData], new: Sequence[ResultData]) -> Iterator[Aspect]:
    """Those besides passing that could differ between these results."""
    if not all(result.passed for result in (*old, *new)):
        yield ENDING
        if len(scorers := new[0].scores) > 1:
            yield from (Aspect("scorer", name) for name in scorers)
    # A run of the first release kept no pauses: they are unknown, and not lost.
    if new[0].is_logged:
        most = max(len(result.pauses or ()) for result in old)
        yield from (Aspect("pauses", pauses=times) for times in range(1, most + 1))


def describe(lost: Sequence[Aspect], old: Sequence[ResultData], new: Sequence[ResultData]) -> Sentence:
    """What got worse, to follow the case's id."""
    # A result that did not end `ok` fails every scorer, which says nothing more.
    scored = [result for result in new if result.status == "ok"]
    told = [aspect for aspect in lost if aspect.kind != "scorer" or ENDING not in lost or _fails(aspect, scored)]
    pauses = [aspect for aspect in told if aspect.kind == "pauses"]
    parts: list[str] = []
    for aspect in (aspect for aspect in told if aspect not in pauses[1:]):
        counts = aspect.counts(old, new)
        how_often = f" ({_HELD[aspect.kind]} {counts})" if len(old) + len(new) > 2 else ""
        parts += ["; ", _phrase(aspect, counts, old, new), how_often]
    return Sentence(*filter(None, parts[1:]))


def _fails(aspect: Aspect, results: Sequence[ResultData]) -> bool:
    return not all(map(aspect.holds, results))


def _phrase(aspect: Aspect, counts: Counts, old: Sequence[ResultData], new: Sequence[ResultData]) -> str:
    if aspect.kind == "case":
        return "passes less often"
    if aspect.kind == "scorer":
        return Sentence(Quoted(f'"{aspect.scorer}"'), " passes less often" if counts.new_held else " now fails")
    if aspect.kind == "ending":
        return _ENDINGS[next(result.status for result in new if result.status != "ok")]
    if counts.new_held:
        return "pauses less often"
    before, now = (max(len(result.pauses or ()) for result in side) for side in (old, new))
    return f"pauses {counted(now, 'time')} in place of {before}" if now else "no longer pauses"
