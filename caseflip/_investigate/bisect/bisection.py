"""Finding the fewest edits that must be undone in today's files for a broken case to pass again."""

import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field

from caseflip._investigate.bisect.grouping import grouped
from caseflip._investigate.bisect.probes import MOST_RUNS, MOST_VERSIONS, OutOfBudget, Prober, Undone
from caseflip._investigate.edits import ChangedFile, Edit, Hunk

# A wrong turn in the search is caught by the proof, and the search is then made again at the next odds.
_SEARCH_ODDS = (30, 1_000)
_SURE_ODDS = 300
# For a further case, on edits that are already known to be at fault.
_JOINING_ODDS = 50
# Past this many pieces that must all be undone, a finer search costs more than it tells.
_MOST_PIECES = 6
_TODAY: Undone = frozenset()

_NOT_IN_FILES = (
    "Undoing every edit did not make {} pass again. Look outside the files that git tracks: the environment, "
    "a provider, a service or the clock."
)
_NOT_IN_A_COPY = "A copy of the working tree did not fail {} as the working tree did."
_UNCLEAR = "No small set of edits made {} pass again clearly enough."
_SPENT = f"Bisection reached its limit of {MOST_VERSIONS} versions or {MOST_RUNS} runs before it settled {{}}."


@dataclass
class Cure:
    """Undoing all of `hunks` made each of `ids` pass again."""

    hunks: list[Hunk]
    ids: list[str]


@dataclass
class Outcome:
    findings: list[Cure] = field(default_factory=list)
    # For each case that no finding explains, why: a sentence with a place for the cases.
    unexplained: dict[str, str] = field(default_factory=dict)


class Bisection:
    def __init__(self, files: Sequence[ChangedFile], prober: Prober) -> None:
        self._files = files
        self._prober = prober
        self._groups = grouped(files)
        self._hunks = [hunk for group in self._groups for hunk in group]
        self._outcome = Outcome()

    def run(self, ids: Iterable[str]) -> Outcome:
        waiting = sorted(ids, key=self._prober.contrast, reverse=True)
        try:
            while waiting:
                self._explain(waiting[0], waiting[1:])
                waiting = self._open(waiting)
        except OutOfBudget:
            self._outcome.unexplained |= dict.fromkeys(self._open(waiting), _SPENT)
        return self._outcome

    def _open(self, ids: Iterable[str]) -> list[str]:
        closed = {id for finding in self._outcome.findings for id in finding.ids} | self._outcome.unexplained.keys()
        return [id for id in ids if id not in closed]

    def _explain(self, id: str, others: list[str]) -> None:
        found = self._isolate(id)
        if isinstance(found, str):
            self._outcome.unexplained[id] = found
            return
        self._finding(found).ids.append(id)
        # Two faults may both break this case, and each of the others only one.
        parts = [part for part in map(frozenset, self._pieces(found)) if part != found]
        for undone in [*parts[:_MOST_PIECES], found]:
            self._join(undone, self._open(others))

    def _join(self, undone: Undone, ids: list[str]) -> None:
        # A few at a time, so that those before the end of the budget are kept.
        for start in range(0, len(ids), 20):
            verdicts = self._prober.verdicts(undone, ids[start : start + 20], _JOINING_ODDS)
            if passing := [id for id, passes in verdicts.items() if passes]:
                self._finding(undone).ids.extend(passing)

    def _finding(self, undone: Undone) -> Cure:
        hunks = self._pieces(undone)
        known = next((finding for finding in self._outcome.findings if finding.hunks == hunks), None)
        if known is None:
            self._outcome.findings.append(known := Cure(hunks, []))
        return known

    def _pieces(self, undone: Undone) -> list[Hunk]:
        """The runs of neighbouring edits."""
        hunks = (hunk for file in self._files for hunk in file.hunks)
        return [tuple(run) for hunk in hunks for chosen, run in itertools.groupby(hunk, undone.__contains__) if chosen]

    def _isolate(self, id: str) -> Undone | str:
        """The edits at fault, or why there are none to name."""
        if self._prober.verdicts(_TODAY, [id], _SURE_ODDS)[id] is not False:
            return _NOT_IN_A_COPY
        if not self._groups or not self._prober.passes(_union(self._hunks), id, _SURE_ODDS):
            return _NOT_IN_FILES
        for odds in _SEARCH_ODDS:
            test = _Test(self._prober, self._files, id, odds)
            if (parts := self._search(test)) and test.proves(parts):
                return _union(parts)
        return _UNCLEAR

    def _search(self, test: "_Test") -> list[Undone]:
        """Nothing where too many hunks seem needed. That is more often noise than truth."""
        found = _fewest([_union(group) for group in self._groups], _TODAY, test) or []
        hunks = self._narrowed(found, lambda group: [frozenset(hunk) for hunk in self._hunks if hunk[0] in group], test)
        return self._narrowed(hunks, self._lines, test)

    def _narrowed(self, wholes: list[Undone], split: Callable[[Undone], list[Undone]], test: "_Test") -> list[Undone]:
        """Each whole gives way to the fewest of its parts that will do."""
        if len(wholes) > _MOST_PIECES:
            return wholes
        narrowed: list[Undone] = []
        for index, whole in enumerate(wholes):
            narrowed += _fewest(split(whole), _union([*narrowed, *wholes[index + 1 :]]), test) or [whole]
        return narrowed

    def _lines(self, whole: Undone) -> list[Undone]:
        return [frozenset([edit]) for hunk in self._hunks for edit in hunk if edit in whole]


@dataclass(frozen=True)
class _Test:
    """Whether one case passes with some edits undone."""

    prober: Prober
    files: Sequence[ChangedFile]
    id: str
    odds: float

    def __call__(self, undone: Undone) -> bool:
        return self.compiles(undone) and self.prober.passes(undone, self.id, self.odds)

    def surely(self, undone: Undone) -> bool:
        return self.compiles(undone) and self.prober.passes(undone, self.id, max(self.odds, _SURE_ODDS))

    def afresh(self, undone: Undone) -> bool:
        """A run of bad luck may be why this version was passed over, so its earlier samples do not count."""
        self.prober.forget(undone, self.id)
        return self.surely(undone)

    def proves(self, parts: list[Undone]) -> bool:
        """Each part must be needed, or an innocent one could be named beside the one at fault."""
        whole = _union(parts)
        rivals = [whole - part for part in parts if self.compiles(whole - part)] if len(parts) <= _MOST_PIECES else []
        return all(self.prober.proves(whole, rival, self.id) for rival in rivals or [_TODAY])

    def compiles(self, undone: Undone) -> bool:
        return not any(file.has_syntax_error(undone) for file in self.files if not file.edits.isdisjoint(undone))


def _fewest(parts: list[Undone], base: Undone, test: _Test) -> list[Undone] | None:
    """The parts that must be undone beside `base`, given that undoing all of them will do. None for too many.

    The shortest prefix that will do ends in a part that is needed. The search goes on before that part, until
    the needed parts do alone.
    """
    needed: list[Undone] = []
    parts = list(_compiling_prefixes(parts, base, test))
    while parts and not (needed and test.surely(base | _union(needed))):
        if len(needed) == _MOST_PIECES:
            return _one_alone(needed + parts, base, test)
        low, high = 0, len(parts)
        while high - low > 1:
            middle = (low + high) // 2
            low, high = (low, middle) if test(base | _union(needed + parts[:middle])) else (middle, high)
        needed, parts = [parts[low], *needed], parts[:low]
    return _smallest_subset(needed, base, test)


def _compiling_prefixes(parts: list[Undone], base: Undone, test: _Test) -> Iterator[Undone]:
    """Joins the parts of a statement that cannot be undone by halves."""
    held = _TODAY
    for part in parts:
        held |= part
        if test.compiles(base | held):
            yield held
            base, held = base | held, _TODAY
    if held:
        yield held


def _one_alone(parts: list[Undone], base: Undone, test: _Test) -> list[Undone] | None:
    return next(([part] for part in parts[: 2 * _MOST_PIECES] if test(base | part)), None)


def _smallest_subset(needed: list[Undone], base: Undone, test: _Test) -> list[Undone]:
    """Noise may have added a part. So may two parts that only load together, of which a prefix held one."""
    for size in sorted({1, len(needed) - 2, len(needed) - 1} & set(range(1, len(needed)))):
        for subset in itertools.combinations(needed, size):
            if test.afresh(base | _union(subset)):
                return _smallest_subset(list(subset), base, test)
    return needed


def _union(parts: Iterable[Iterable[Edit]]) -> Undone:
    return frozenset(itertools.chain.from_iterable(parts))
