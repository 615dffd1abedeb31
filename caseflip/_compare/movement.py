"""Deciding which of the shared cases broke, were fixed or got worse, from their repeats."""

from collections import defaultdict
from collections.abc import Iterator, Mapping

from caseflip._compare import stats
from caseflip._compare.aspects import PASSING, Aspect, Counts, side_aspects
from caseflip._compare.pairs import Pair

# One case's own repeats are clear below this p,
_CLEAR_BELOW = 0.01
# or below this one divided by the number of cases that vary: each of them has its chance of a false alarm.
_CLEAR_AMONG_MANY = 0.03
# Several cases together are clear below this p.
_TOGETHER_BELOW = 0.01
# A case that is clear only together with others has flipped if its rate moved this far.
FLIP = 0.7


def settle(pairs: list[Pair]) -> list[Pair]:
    """The pairs, each with its `outcome` and `lost`. Repeats that an outage spared can show a loss, never a pass."""
    _settle_shared([pair.without_outages or pair for pair in pairs if pair.without_outages or not pair.outcome])
    return [pair.without_outages if pair.without_outages and pair.without_outages.lost else pair for pair in pairs]


def _settle_shared(shared: list[Pair]) -> None:
    varying: dict[str, Pair] = {}
    for pair in shared:
        if pair.old_rate == pair.new_rate in (0, 1):
            pair.outcome = "still_passing" if pair.new_rate else "still_failing"
        else:
            pair.outcome, varying[pair.id] = "flaky", pair
    passes = {id: PASSING.counts(pair.old, pair.new) for id, pair in varying.items()}
    for id, flipped in _drops({id: counts.swapped for id, counts in passes.items()}):
        if flipped:
            varying[id].outcome = "newly_fixed"
    for id, flipped in _drops(passes):
        varying[id].lost += (PASSING,)
        if flipped:
            varying[id].outcome = "newly_broken"
    _settle_side_aspects(shared, passes)


def _settle_side_aspects(shared: list[Pair], passes: Mapping[str, Counts]) -> None:
    tables: dict[Aspect, dict[str, Counts]] = defaultdict(dict)
    pairs = {pair.id: pair for pair in shared}
    for id, pair in pairs.items():
        for aspect in side_aspects(pair.old, pair.new):
            counts = aspect.counts(pair.old, pair.new)
            # What moves just as the passes do was judged with them, and gets no second chance of a false alarm.
            if counts.mixed and (counts != passes.get(id) or counts.drop == 1):
                tables[aspect][id] = counts
    for aspect in sorted(tables):
        for id, _ in _drops(tables[aspect], share=1 / (2 * len(tables))):
            pairs[id].lost += (aspect,)


def _drops(cases: Mapping[str, Counts], share: float = 1) -> Iterator[tuple[str, bool]]:
    """The ids whose drop is more than chance, and whether each has flipped. `share` scales the risk taken."""
    alone_below = share * min(_CLEAR_BELOW, _CLEAR_AMONG_MANY / max(len(cases), 1))
    rest: dict[str, Counts] = {}
    for id, counts in cases.items():
        if counts.drop == 1 or (counts.drop > 0 and stats.fisher_exact(*counts) < alone_below):
            yield id, True
        elif counts.drop > -1:
            rest[id] = counts
    # The largest drops are named and set aside, for as long as the cases that remain are unlikely together.
    while largest := max((counts.drop for counts in rest.values() if counts.drop > 0), default=0):
        if stats.large_drops_test(rest.values()) >= share * _TOGETHER_BELOW:
            return
        yield from ((id, largest >= FLIP) for id, counts in rest.items() if counts.drop == largest)
        rest = {id: counts for id, counts in rest.items() if counts.drop != largest}
