"""Grouping the newly broken cases by where the two runs first meaningfully part.

The cases that still pass are the control. A difference that they show about as often is background, such as a
reworded note, and the search goes on past it.
"""

from collections import Counter
from dataclasses import dataclass, field

from caseflip._base.jsonform import Json
from caseflip._compare.pairs import Pair
from caseflip._compare.stats import fisher_exact
from caseflip._compare.step_diff import Signature, StepDiff, step_diffs
from caseflip._model.result import Result

# A difference marks the broken cases if they show it this many times as often as the control does,
_TIMES_AS_OFTEN = 4
# or if they show it more often by this much, and chance is unlikely to be why.
_RATE_GAP = 0.2
_UNLIKELY = 0.01


@dataclass(frozen=True)
class Cause:
    """Newly broken cases whose runs first part at one node, in one way. A lead to follow, not a proof.

    `kind` is `wrote` (other values for `keys`), `route`, `error`, `timeout`, `paused`, `ran` (in one run only), or
    `outside` when no node differs, and `node` is empty. `old` and `new` are the values in the case `example`. The
    rates are the shares of broken and of still-passing cases that show this difference, among those that reach the
    node; `passing_rate` is None when no still-passing case does.
    """

    node: str
    keys: list[str]
    ids: list[str]
    kind: str
    example: str
    old: Json
    new: Json
    broken_rate: float
    passing_rate: float | None
    # Behind each rate: the cases that show the difference, and those that reach the node.
    _broken_count: tuple[int, int] = field(repr=False)
    _passing_count: tuple[int, int] = field(repr=False)
    tool: str | None = None
    turn: int | None = None


class _Tally:
    """Over some cases: how many reach each node, and which show each difference."""

    def __init__(self) -> None:
        self.reach: Counter[str] = Counter()
        self.showing: dict[Signature, set[str]] = {}
        self.reach_key: Counter[str] = Counter()
        self.showing_key: Counter[str] = Counter()

    def add(self, old: Result, new: Result) -> list[StepDiff]:
        found = step_diffs(old, new)
        steps = (*old._outlines, *new._outlines)
        self.reach.update({step.node for step in steps})
        self.reach_key.update({key for step in steps for key in step.keys})
        if found:
            self.showing_key.update({key for diff in found for key in diff.values})
            for diff in found:
                for signature in diff.signatures:
                    self.showing.setdefault(signature, set()).add(new.id)
        return found

    def counts(self, signatures: list[Signature]) -> tuple[int, int]:
        """How many cases show any of these differences at one node, and how many reach that node."""
        sets = [self.showing.get(signature, set()) for signature in signatures]
        return len(sets[0] if len(sets) == 1 else set().union(*sets)), self.reach[signatures[0][0]]


def find_causes(broken: list[Pair], passing: list[Pair]) -> list[Cause]:
    if not broken:
        return []
    suspects, control = _Tally(), _Tally()
    found = [(pair, suspects.add(*pair.telling())) for pair in broken]
    for pair in passing:
        control.add(*pair.telling())
    marks = {signature for signature in suspects.showing if _marks_the_broken(signature, suspects, control)}
    groups: dict[tuple[str, str, tuple[str, ...]], list[tuple[Pair, StepDiff | None, list[Signature]]]] = {}
    for pair, its_diffs in found:
        diff, signatures = _first_diff(its_diffs, marks)
        keys = tuple(dict.fromkeys(path[0] for _, _, path in signatures if path))
        place = (signatures[0][0], signatures[0][1], keys) if signatures else ("", "outside", ())
        groups.setdefault(place, []).append((pair, diff, signatures))
    causes = [_cause(*place, members, suspects, control) for place, members in groups.items()]
    return sorted(causes, key=lambda cause: (-len(cause.ids), cause.node, cause.kind, cause.keys))


def _marks_the_broken(signature: Signature, suspects: _Tally, control: _Tally) -> bool:
    shown, reached = suspects.counts([signature])
    control_shown, control_reached = control.counts([signature])
    if not control_reached and signature[2]:
        # No passing case comes this way, but the same key may have changed wherever they do write it.
        key = signature[2][0]
        control_shown, control_reached = control.showing_key[key], control.reach_key[key]
    if not control_shown:
        return True
    rate, control_rate = shown / reached, control_shown / control_reached
    if rate >= _TIMES_AS_OFTEN * control_rate:
        return True
    return rate - control_rate >= _RATE_GAP and fisher_exact(shown, reached, control_shown, control_reached) < _UNLIKELY


def _first_diff(found: list[StepDiff], marks: set[Signature]) -> tuple[StepDiff | None, list[Signature]]:
    """The first step with a difference that marks the broken cases; failing that, the first with any."""
    for diff in found:
        if marking := [signature for signature in diff.signatures if signature in marks]:
            return diff, _of_first_kind(marking)
    return (found[0], _of_first_kind(found[0].signatures)) if found else (None, [])


def _of_first_kind(signatures: list[Signature]) -> list[Signature]:
    # A node writes before its router reads, so a different write explains a different route.
    return [signature for signature in signatures if signature[1] == signatures[0][1]]


def _cause(
    node: str,
    kind: str,
    keys: tuple[str, ...],
    members: list[tuple[Pair, StepDiff | None, list[Signature]]],
    suspects: _Tally,
    control: _Tally,
) -> Cause:
    shown = [_old_and_new(pair, diff, kind, keys) for pair, diff, _ in members]
    texts = [repr(values) for values in shown]
    usual = texts.index(Counter(texts).most_common(1)[0][0])
    signatures = sorted({signature for _, _, its in members for signature in its})
    if signatures:
        broken_count, passing_count = suspects.counts(signatures), control.counts(signatures)
    else:
        broken_count, passing_count = (len(members), len(members)), (0, 0)
    return Cause(
        node=node,
        keys=list(keys),
        ids=[pair.id for pair, _, _ in members],
        kind=kind,
        example=members[usual][0].id,
        old=shown[usual][0],
        new=shown[usual][1],
        broken_rate=broken_count[0] / broken_count[1],
        passing_rate=passing_count[0] / passing_count[1] if passing_count[1] else None,
        _broken_count=broken_count,
        _passing_count=passing_count,
    )


def _old_and_new(pair: Pair, diff: StepDiff | None, kind: str, keys: tuple[str, ...]) -> tuple[Json, Json]:
    if diff is None:
        old, new = pair.telling()
        return old.answer, new.error or new.answer
    if kind == "wrote":
        return {key: diff.values[key][0] for key in keys}, {key: diff.values[key][1] for key in keys}
    if kind == "ran":
        return ("ran", "did not run") if diff.old else ("did not run", "ran")
    old_value, new_value = (
        None if step is None else list(step.route) if kind == "route" else step.error for step in (diff.old, diff.new)
    )
    return old_value, new_value
