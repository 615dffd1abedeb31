"""Telling real flips from noise, by rerunning both versions on the cases that flipped.

The first flip chose the case, so only the reruns are evidence. All here is a function of the two stored runs.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Literal, NamedTuple

from caseflip._compare import stats
from caseflip._compare.aspects import PASSING, Aspect, Counts
from caseflip._compare.pairs import Pair
from caseflip._compare.snapshots import RecordedTurn
from caseflip._model.run_data import RunData

_LEAST_BUDGET = 200
# A flip that this many rounds have not confirmed is too small a change to be named.
_MOST_ROUNDS = 20
# After this many rounds that were no evidence, as in an outage, more would be wasted.
_MOST_LOST_ROUNDS = 3
# The Bayes factor that confirms a flip where no noise is seen.
_CONFIRMS = 35
# The Bayes factor that dismisses one. Where little noise is expected, a flip gets a longer look.
_DISMISSES, _DISMISSES_AT_MOST = 0.08, 0.4
# A fix that is wrongly dismissed lets no regression through, so it gets the shortest look.
_DISMISSES_A_FIX = 1.0
# A recorded turn is no evidence once the old version has missed it in this many reruns, and in none met it.
_KEEPS_MISSING = 3
# Once some turn has changed, accepting needs all that did. So a turn that the new version never meets gets this many
# times the rounds: the old version, too, misses a long turn as often as not.
_LONGER_LOOK = 3


class _Bar(NamedTuple):
    """What settles a flip, among these two runs' others."""

    # The flips that noise is expected to have made.
    noise: int
    confirms: float
    look: int = 1


class Strictness(NamedTuple):
    """An investigation stores it, since its reruns stopped where this was met. The defaults are those of 0.2."""

    # How much more a flip needs for each one that noise is expected to make.
    per_noisy_flip: float = _CONFIRMS
    # One-sided: the p below which a drop that is spread over many cases fails.
    pooled_below: float = 0.02
    # Whether each confirmed case lowers what the next one needs. The first needs as much, so no more verdicts fail.
    eases: bool = False


STRICTNESS = Strictness(per_noisy_flip=150, pooled_below=0.01, eases=True)


@dataclass(frozen=True)
class Flip:
    """One aspect of one case that moved in the first pass, and what the reruns say of it."""

    pair: Pair
    aspect: Aspect
    is_fix: bool
    status: Literal["confirmed", "dismissed", "open"]
    # The rounds that would confirm it, if it flipped again in each.
    rounds_to_go: int = 0


def default_budget(old: RunData, new: RunData) -> int:
    return max(len(old.results) + len(new.results), _LEAST_BUDGET)


def runs_on_changed_turns(flips: list[Flip], turns: Mapping[str, RecordedTurn]) -> int:
    """The default budget does not count these: a change can be accepted only once each of its turns is confirmed."""
    changed = {flip.pair.id: flip.pair for flip in flips if flip.pair.lost and flip.pair.id in turns}
    return sum(len(pair.old_reruns) + len(pair.new_reruns) for pair in changed.values())


def next_round(flips: list[Flip], runs_left: int) -> list[str]:
    """The ids to run once more on both versions. Empty when all is settled, or the runs are spent.

    Only as many are taken as the runs left could confirm: one confirmed case decides, and many half done do not.
    """
    waiting = [flip for flip in flips if flip.status == "open" and _is_worth_a_round(flip)]
    # A fix waits, so that it takes no runs that a drop turns out to need.
    waiting = [flip for flip in waiting if not flip.is_fix] or waiting
    ids: dict[str, None] = {}
    rounds_left = runs_left // 2
    for flip in sorted(waiting, key=lambda flip: (flip.rounds_to_go, flip.pair.id)):
        if rounds_left <= 0 or (ids and flip.rounds_to_go > rounds_left):
            break
        if flip.pair.id not in ids:
            ids[flip.pair.id] = None
            rounds_left -= flip.rounds_to_go
    return list(ids)


def _is_worth_a_round(flip: Flip) -> bool:
    pair = flip.pair
    lost_rounds = min(len(pair.old_reruns), len(pair.new_reruns)) - len(pair.rounds)
    return pair.outcome != "newly_broken" and lost_rounds < _MOST_LOST_ROUNDS


def confirm(shared: list[Pair], turns: Mapping[str, RecordedTurn], strictness: Strictness) -> list[Flip]:
    """Correct each pair's `outcome`, `lost` and `open`, which tell of the first pass, by its reruns."""
    bar = _bar(shared, turns, strictness)
    flips: list[Flip] = []
    for pair in shared:
        turn = turns.get(pair.id)
        own = _drops(pair, turn, bar)
        if pair.outcome == "newly_fixed":
            own.append(_weigh(pair, PASSING, True, bar))
        if own:
            _correct(pair, own)
            flips += own
        if turn and pair.rounds and not turn.old_reproduces and all(flip.aspect == PASSING for flip in own):
            # Runs that are left may still go to it, but the verdict does not wait for them.
            pair.open = False
    return flips


def _drops(pair: Pair, turn: RecordedTurn | None, bar: _Bar) -> list[Flip]:
    suspected = (PASSING, *pair.lost) if turn and turn.missed_differently else pair.lost
    return [_weigh(pair, aspect, False, bar, is_turn=bool(turn)) for aspect in suspected]


def _bar(shared: list[Pair], turns: Mapping[str, RecordedTurn], strictness: Strictness) -> _Bar:
    """Where many flips have proved real, the next is less likely to be noise."""
    noise, rerun = _expected_noise(shared), [pair for pair in shared if pair.new_reruns and strictness.eases]
    confirmed = 0
    while True:
        confirms = _CONFIRMS + noise * strictness.per_noisy_flip / (1 + confirmed)
        bar = _Bar(noise, confirms, _LONGER_LOOK if confirmed else 1)
        drops = (flip for pair in rerun for flip in _drops(pair, turns.get(pair.id), bar))
        earlier, confirmed = confirmed, len({flip.pair.id for flip in drops if flip.status == "confirmed"})
        if confirmed == earlier:
            return bar


def _expected_noise(shared: list[Pair]) -> int:
    """Noise flips as many cases up as down, so the rarer direction tells how many of each it made."""
    down = sum(bool(pair.lost) for pair in shared)
    up = sum(pair.new_rate > pair.old_rate or _scorer_gained(pair) for pair in shared)
    return min(down, up)


def _scorer_gained(pair: Pair) -> bool:
    old, new = pair.shown_repeats()
    return not old.passed and any(score.passed > old.scores[name].passed for name, score in new.scores.items())


def _correct(pair: Pair, flips: list[Flip]) -> None:
    pair.lost = tuple(flip.aspect for flip in flips if flip.status == "confirmed" and not flip.is_fix)
    unconfirmed = any(flip.aspect == PASSING and flip.status != "confirmed" for flip in flips)
    if PASSING in pair.lost and pair.outcome == "still_failing":
        pair.outcome = "newly_broken"
    # A flip by chance does not make a case flaky that never passes.
    elif (unconfirmed or pair.outcome.startswith("still")) and pair.counts.mixed:
        pair.outcome = "flaky"
    pair.open = not pair.lost and any(flip.status == "open" for flip in flips)


def _weigh(pair: Pair, aspect: Aspect, is_fix: bool, bar: _Bar, is_turn: bool = False) -> Flip:
    """The first round that settles a flip stands, whatever later rounds were run for another aspect."""
    noise, confirms, look = bar
    dismisses = _DISMISSES_A_FIX if is_fix and noise else min(_DISMISSES * (1 + noise), _DISMISSES_AT_MOST)
    counts = Counts(0, 0, 0, 0)
    for counts in _running_counts(pair, aspect, is_fix):
        factor = stats.bayes_factor(*counts)
        if factor >= confirms:
            return Flip(pair, aspect, is_fix, "confirmed")
        # A live model often strays from a snapshot. That the old version did so must not clear the new one.
        if is_turn and not counts.new_held:
            is_over = counts.old_total >= look * (_MOST_ROUNDS if counts.old_held else _KEEPS_MISSING)
        else:
            is_over = factor <= dismisses or counts.old_total >= _MOST_ROUNDS
        if is_over:
            return Flip(pair, aspect, is_fix, "dismissed")
    return Flip(pair, aspect, is_fix, "open", _rounds_to_go(counts, confirms))


def _running_counts(pair: Pair, aspect: Aspect, is_fix: bool) -> Iterator[Counts]:
    """After each round. For a fix the versions change places, so that it reads as a drop."""
    old_held = new_held = 0
    for total, (old, new) in enumerate(pair.rounds, start=1):
        old_held, new_held = old_held + aspect.holds(old), new_held + aspect.holds(new)
        counts = Counts(old_held, total, new_held, total)
        yield counts.swapped if is_fix else counts


def _rounds_to_go(counts: Counts, confirms: float) -> int:
    old_held, total, new_held, _ = counts
    more = 1
    while stats.bayes_factor(old_held + more, total + more, new_held, total + more) < confirms:
        more += 1
    return more


def pooled_flips(pairs: list[Pair]) -> tuple[int, int, float]:
    """Over the first pass and all reruns: the flips down, the flips up, and the chance of so many down.

    Were the versions alike, each flip would be as likely up as down, whichever cases were rerun.
    """
    rounds = [both for pair in pairs for both in (*zip(pair.old, pair.new, strict=False), *pair.rounds)]
    down, up = (sum(new.passed - old.passed == sign for old, new in rounds) for sign in (-1, 1))
    return down, up, stats.mcnemar_exact(down, up) / 2 if down > up else 1.0
