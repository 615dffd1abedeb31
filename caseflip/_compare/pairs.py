"""Each case in two runs side by side, and whether it can be compared."""

from collections import Counter
from collections.abc import Container, Sequence
from dataclasses import dataclass
from functools import partial
from itertools import zip_longest

from caseflip._base.errors import listing
from caseflip._base.jsonform import canonical
from caseflip._compare.aspects import PASSING, Aspect, Counts, describe
from caseflip._compare.first_release import only_gained_its_reference, scored_by_another_rule
from caseflip._model.case import Case
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._model.step import is_call

# The outcomes of the cases that both runs share unchanged, and then of those that cannot be compared.
SHARED = ("newly_broken", "newly_fixed", "flaky", "still_failing", "still_passing")
UNSHARED = ("unmeasured", "changed", "missing", "added", "retired")
COUNTERS = ("calls", "model_calls", "tool_calls", "tokens")

Count = int | float | None


@dataclass(slots=True)
class Pair:
    """One case: its results in each run, one per repeat and none where it did not run."""

    id: str
    old: list[ResultData]
    new: list[ResultData]
    outcome: str = ""
    old_rate: float = 0.0
    new_rate: float = 0.0
    # The aspects in which it got worse.
    lost: tuple[Aspect, ...] = ()
    # For a `changed` case whose own fields do not show why.
    why_changed: str = ""
    # An investigation's further results. They count in no rate and no cost.
    old_reruns: Sequence[ResultData] = ()
    new_reruns: Sequence[ResultData] = ()
    # It flipped, and the reruns did not settle whether by chance.
    open: bool = False
    # For an unmeasured case: itself without the repeats that an outage took, if enough are left to show a loss.
    without_outages: "Pair | None" = None

    @property
    def rounds(self) -> list[tuple[ResultData, ResultData]]:
        """The reruns that are evidence: measured on both versions, and fresh samples."""
        rounds = zip(self.old_reruns, self.new_reruns, strict=False)
        return [both for both in rounds if not any(result.unmeasured or result.cache_hits for result in both)]

    def with_rounds(self) -> tuple[list[ResultData], list[ResultData]]:
        """All the evidence on each version."""
        rounds = self.rounds
        return self.old + [old for old, _ in rounds], self.new + [new for _, new in rounds]

    @property
    def counts(self) -> Counts:
        """Its passes, reruns included."""
        return PASSING.counts(*self.with_rounds())

    @property
    def repeated(self) -> bool:
        return len(self.old) > 1 or len(self.new) > 1 or bool(self.new_reruns)

    @property
    def how(self) -> str:
        """How it got worse without being newly broken, or nothing."""
        return describe(self.lost, *self.with_rounds()) if self.lost and self.outcome != "newly_broken" else ""

    @property
    def case(self) -> Case | None:
        """As the newer run has it. None for a case that both runs had retired."""
        results = self.new or self.old
        return results[0].case if results else None

    def shown_repeats(self) -> tuple[ResultData, ResultData]:
        """For a case in both runs, the repeat of each that shows the outcome best."""
        if len(self.old) == len(self.new) == 1:
            return self.old[0], self.new[0]
        if self.lost:
            return max(self.old, key=self.lost[0].holds), min(self.new, key=self.lost[0].holds)
        if self.new_rate < self.old_rate:
            return max(self.old, key=_passed), min(self.new, key=_passed)
        if self.new_rate > self.old_rate:
            return min(self.old, key=_passed), max(self.new, key=_passed)
        return self.old[0], self.new[0]

    @property
    def steady(self) -> bool:
        """False where a timeout, or a failure beside parallel branches, left counts that depend on timing."""
        return not any(result.unsteady for result in (*self.old, *self.new))


def _passed(result: ResultData) -> bool:
    return result.passed


def pair_up(old: RunData, new: RunData) -> list[Pair]:
    """One pair for every id that either run knows, sorted by id. The shared ones have no outcome yet."""
    pairs = {id: Pair(id, [], []) for run in (old, new) for id in run.header.retired}
    for side, run in (("old", old), ("new", new)):
        for result in run.results:
            id = result.id
            getattr(pairs.get(id) or pairs.setdefault(id, Pair(id, [], [])), side).append(result)
    sort_out = partial(_sort_out, old.header, new.header.retired, new.header.reads_extra)
    for pair in pairs.values():
        sort_out(pair)
        if pair.outcome == "unmeasured" and (rest := _without_outages(pair)):
            sort_out(rest)
            pair.without_outages = None if rest.outcome else rest
    return [pairs[id] for id in sorted(pairs)]


def _sort_out(old: Header, retired: Container[str], reads_extra: bool, pair: Pair) -> None:
    """Fill in its rates, and its outcome if it cannot be compared."""
    pair.old_rate, pair.new_rate = _rate(pair.old), _rate(pair.new)
    pair.outcome = _unshared_outcome(pair, pair.id in retired, reads_extra)
    if not pair.outcome and (why := _hidden_change(pair, old)):
        pair.outcome, pair.why_changed = "changed", why


def _without_outages(pair: Pair) -> Pair | None:
    """None where most repeats of a run are lost. Whoever asked for five would not have one decide."""
    old, new = ([one for one in side if not (one.unmeasured and one.outage)] for side in (pair.old, pair.new))
    return Pair(pair.id, old, new) if 2 * len(old) >= len(pair.old) and 2 * len(new) >= len(pair.new) else None


def _rate(results: list[ResultData]) -> float:
    if len(results) == 1:
        return float(results[0].passed)
    return sum(map(_passed, results)) / len(results) if results else 0.0


def _unshared_outcome(pair: Pair, retired: bool, reads_extra: bool) -> str:
    if not pair.new:
        return "retired" if retired or not pair.old else "missing"
    for result in pair.new:
        if result.unmeasured:
            return "unmeasured"
    if not pair.old:
        return "added"
    if pair.old[0].fingerprint != pair.new[0].fingerprint and not only_gained_its_reference(pair.old[0], pair.new[0]):
        return "changed"
    if reads_extra and pair.old[0].case.extra != pair.new[0].case.extra:
        return "changed"
    for result in pair.old:
        if result.unmeasured:
            return "unmeasured"
    return ""


def _hidden_change(pair: Pair, old_header: Header) -> str:
    old, new = pair.old[0], pair.new[0]
    if edited := _edited_fields(pair):
        return f"The Target reads the case's field {listing(edited)}, which was edited."
    scorers = old.stored["scores"].keys()
    if other := {name for result in (*pair.old[1:], *pair.new) for name in result.stored["scores"].keys() ^ scorers}:
        return f"Its tags were edited, so {listing(sorted(other))} scored it in only one run. Rescore the old run."
    return scored_by_another_rule(old, new, old_header)


def _edited_fields(pair: Pair) -> list[str]:
    if not (read := {key for result in (*pair.old, *pair.new) for key in result.extra_read}):
        return []
    before, now = pair.old[0].case.extra, pair.new[0].case.extra
    return sorted(key for key in read if canonical(before.get(key)) != canonical(now.get(key)))


def cost_of(pairs: list[Pair], counter: str) -> dict[str, Count]:
    """`old`, `new` and `delta` for one pass over the cases, so with repeats the sum of their means."""
    old, new = _spent([pair.old for pair in pairs], counter), _spent([pair.new for pair in pairs], counter)
    return {"old": old, "new": new, "delta": None if old is None or new is None else tidy(new - old)}


def _spent(cases: list[list[ResultData]], counter: str) -> Count:
    by_repeats: Counter[int] = Counter()
    unreported = False
    for results in cases:
        for result in results:
            if (spent := result.count(counter)) is not None:
                by_repeats[len(results)] += spent
            elif result.status == "ok":
                return None
            else:
                # A provider's refusal has no usage. One such case must not make the whole run's unknown.
                unreported = True
    spent_in_all = sum(spent / repeats for repeats, spent in by_repeats.items())
    return None if unreported and not spent_in_all else tidy(spent_in_all)


def tidy(number: float) -> int | float:
    return int(number) if number == int(number) else number


def changed_path(pair: Pair) -> tuple[ResultData, ResultData] | None:
    """A result of each run that shows a change of path, if there is one.

    With repeats, the usual path of one run must never occur in the other, or chance alone would be a change.
    """
    if len(pair.old) == len(pair.new) == 1:
        old, new = pair.old[0], pair.new[0]
        both_unsteady = old.unsteady and new.unsteady
        return None if both_unsteady or old.path_with_supersteps == new.path_with_supersteps else (old, new)
    old_paths, new_paths = (
        [result.path_with_supersteps for result in pair.old],
        [result.path_with_supersteps for result in pair.new],
    )
    old_usual, new_usual = (Counter(paths).most_common(1)[0][0] for paths in (old_paths, new_paths))
    if old_usual in new_paths and new_usual in old_paths:
        return None
    return pair.old[old_paths.index(old_usual)], pair.new[new_paths.index(new_usual)]


def turn_of_change(old: ResultData, new: ResultData) -> int | None:
    """The first turn in which the paths differ, from 0. None where the case is no conversation."""
    if not new.is_conversation:
        return None
    calls = ([(s.turn, s.node, s.superstep) for s in result.outlines if is_call(s.node)] for result in (old, new))
    return next((min(call[0] for call in both if call) for both in zip_longest(*calls) if both[0] != both[1]), None)
