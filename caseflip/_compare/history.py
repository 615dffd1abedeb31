"""Each case over many runs, and since when those that used to pass have failed."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, cached_property
from itertools import groupby, islice, pairwise, takewhile
from math import exp, lgamma, log
from operator import attrgetter
from typing import NamedTuple

from caseflip._base.jsonform import digest
from caseflip._model.header import Header
from caseflip._model.mismatch import pin_differences, same_scorers, user_differences
from caseflip._model.run_data import RunData
from caseflip._model.stored import StoredResult

# A fall is named if noise is expected to make fewer than this many like it, in the whole set. It is well below 1 in 20
# because a fall of any length is looked at.
_MOST_BY_CHANCE = 0.005
# With fewer passes in a row before it, a fall gets only a share of that: a case that seldom passes makes many such.
_STEADY_PASSES = 10
# The noisy cases' pass rates are rounded to this many steps, so that thousands of cases make a few groups.
_RATE_STEPS = 20


class Tries(NamedTuple):
    """The measured results of one case in the run at `place`."""

    place: int
    passes: int
    total: int
    # Most of them did.
    fails: bool
    # What was asked and expected.
    case: str
    scorers: frozenset[str]
    failed_scorers: frozenset[str]


_fails, _case = attrgetter("fails"), attrgetter("case")


class Fall(NamedTuple):
    """A case that fails now. The two numbers are places among the runs."""

    id: str
    last_passed: int
    first_failed: int


class History:
    """Keeps only counts, so that the runs can be read one at a time."""

    def __init__(self, runs: Iterable[RunData]) -> None:
        self.headers: list[Header] = []
        self.cases: dict[str, list[Tries]] = {}
        self._calls_live_models = False
        # The ids in the last run, measured or not.
        self._current: set[str] = set()
        for run in runs:
            self._add(run)

    def _add(self, run: RunData) -> None:
        results: dict[str, list[StoredResult]] = {}
        for result in run.results:
            measured = results.setdefault(result.stored["id"], [])
            if "unmeasured" not in result.stored:
                measured.append(result.stored)
        place, reads_extra = len(self.headers), run.header.reads_extra
        for id, measured in results.items():
            tries = self.cases.setdefault(id, [])
            if measured:
                tries.append(_tries(place, measured, reads_extra))
        self.headers.append(run.header)
        self._current = set(results)
        self._calls_live_models = not run.header.replayed and any("model_calls" in one.stored for one in run.results)

    @cached_property
    def names(self) -> list[str]:
        return distinct_names([header.name for header in self.headers])

    @cached_property
    def falls(self) -> dict[str, list[Fall]]:
        """By what is to blame: the `agent`, an `edit` to the case or its scorer, or perhaps `noise`. Oldest first."""
        found: dict[str, list[Fall]] = {"agent": [], "edit": [], "noise": []}
        retired, noise = self.headers[-1].retired if self.headers else {}, self._noisy_rates()
        for id, tries in self.cases.items():
            failing = list(takewhile(_fails, reversed(tries)))[::-1]
            if id not in retired and 0 < len(failing) < len(tries):
                before = tries[: -len(failing)]
                blamed = "agent" if _is_beyond_chance(before, failing, noise) else "noise"
                blamed = "edit" if self._was_edited(before[-1], failing) else blamed
                found[blamed].append(Fall(id, before[-1].place, failing[0].place))
        return {blamed: sorted(falls, key=lambda fall: (fall.first_failed, fall.id)) for blamed, falls in found.items()}

    @property
    def dropped(self) -> list[str]:
        """The cases that the last run lacks, though they were not retired."""
        return sorted(self.cases.keys() - self._current - self.headers[-1].retired.keys())

    def disorder(self) -> Iterator[str]:
        """Where the runs do not follow the code through time, a failure is dated wrongly or taken for noise."""
        dated = [(name, header.date) for name, header in zip(self.names, self.headers, strict=True) if header.date]
        if pair := next(((old, new) for old, new in pairwise(dated) if new[1] < old[1]), None):
            yield (
                f'The run "{pair[1][0]}" comes after "{pair[0][0]}", but was made before it. '
                "To order runs by date, use sorted(runs, key=lambda run: run.created)."
            )
        seen: list[str] = []
        for name, header in zip(self.names, self.headers, strict=True):
            if header.commit and header.commit not in seen:
                seen.append(header.commit)
            elif header.commit and header.commit != seen[-1]:
                yield (
                    f'The run "{name}" goes back to the commit of an earlier run. What it passes can make a later '
                    "failure look like noise. Leave that run out."
                )
                return

    def _was_edited(self, passed: Tries, failing: list[Tries]) -> bool:
        old, new = self.headers[passed.place], self.headers[failing[0].place]
        if passed.case != failing[0].case or pin_differences(old, new) or user_differences(old, new):
            return True
        return not failing[0].failed_scorers & passed.scorers & same_scorers(old, new)

    def _noisy_rates(self) -> tuple[tuple[float, int], ...]:
        """The pass rates of the cases that go back and forth, each with how many cases have it."""
        courses = [list(its) for tries in self.cases.values() for _, its in groupby(tries, _case)]
        noisy = [tries for tries in courses if _goes_back_and_forth(tries)]
        # A commit that was taken back looks just like this.
        if noisy and (place := _only_failure(noisy[0])) and all(_only_failure(tries) == place for tries in noisy):
            return ()
        moved = [tries for tries in courses if tries[0].fails != tries[-1].fails]
        # Two runs are too few for a case to come back.
        if len(self.headers) == 2 and self._calls_live_models and len({tries[0].fails for tries in moved}) == 2:
            noisy += moved
        rates = ((passes + 1) / (total + 2) for passes, total in map(_sum, noisy))
        steps = Counter(min(max(round(rate * _RATE_STEPS), 1), _RATE_STEPS - 1) for rate in rates)
        return tuple((step / _RATE_STEPS, count) for step, count in sorted(steps.items()))


def distinct_names(names: list[str]) -> list[str]:
    return names if len(set(names)) == len(names) else [f"{n}: {name}" for n, name in enumerate(names, 1)]


def _tries(place: int, results: list[StoredResult], reads_extra: bool) -> Tries:
    first = results[0]
    case = first["fingerprint"]
    if reads_extra or "extra_read" in first:
        extra = first["case"].get("extra", {})
        case += digest(extra if reads_extra else [extra.get(key) for key in first["extra_read"]])
    passes, total = 0, len(results)
    failed: tuple[str, ...] = ()
    for result in results:
        if result["passed"]:
            passes += 1
            continue
        for name, score in result["scores"].items():
            failed += () if score["passed"] else (name,)
    return Tries(place, passes, total, 2 * passes < total, case, _shared(tuple(first["scores"])), _shared(failed))


@cache
def _shared(names: tuple[str, ...]) -> frozenset[str]:
    return frozenset(names)


def _goes_back_and_forth(tries: list[Tries]) -> bool:
    """A case that broke for some runs and was then fixed does not."""
    lengths = [len(list(stretch)) for _, stretch in islice(groupby(tries, _fails), 5)]
    return len(lengths) > 4 or 1 in lengths[1:-1] or any(0 < one.passes < one.total for one in tries)


def _only_failure(tries: list[Tries]) -> int | None:
    """The run in which it failed outright, if it passed every time in all others."""
    failed = [one for one in tries if one.passes < one.total]
    return failed[0].place if len(failed) == 1 and not failed[0].passes else None


def _sum(tries: Sequence[Tries]) -> tuple[int, int]:
    return sum(map(attrgetter("passes"), tries)), sum(map(attrgetter("total"), tries))


def _is_beyond_chance(before: list[Tries], failing: list[Tries], noise: tuple[tuple[float, int], ...]) -> bool:
    """By the passes in a row before it, or by all that came before."""
    in_a_row = _sum(list(takewhile(lambda one: not one.fails, reversed(before))))
    by_chance = min(_expected(earlier, _sum(failing), noise) for earlier in (in_a_row, _sum(before)))
    return by_chance < _MOST_BY_CHANCE * min(in_a_row[0] / _STEADY_PASSES, 1)


@cache
def _expected(before: tuple[int, int], after: tuple[int, int], noise: tuple[tuple[float, int], ...]) -> float:
    """How many unchanged cases would pass at least as often as `before`, and then at most as often as `after`."""
    failures = before[1] - before[0], before[1]
    return sum(cases * _at_most(*failures, 1 - rate) * _at_most(*after, rate) for rate, cases in noise)


@cache
def _at_most(hits: int, total: int, rate: float) -> float:
    # Importing scipy would take a tenth of the command's time.
    ways = (lgamma(total + 1) - lgamma(n + 1) - lgamma(total - n + 1) for n in range(hits + 1))
    return sum(exp(way + n * log(rate) + (total - n) * log(1 - rate)) for n, way in enumerate(ways))
