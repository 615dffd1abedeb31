"""Choosing, among the differences in a broken case, the one to follow first.

The cases that still pass are the control. A difference that they show about as often is background, such as a
reworded note, and the search goes on past it.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from enum import IntEnum
from functools import cache

from caseflip._base.jsonform import digest
from caseflip._compare.causes.difference import LOOP_ERROR, Difference, Signature, error_type
from caseflip._compare.causes.document_diff import document_differences
from caseflip._compare.causes.step_diff import TOOL_CALLS, first_other_input, step_differences
from caseflip._compare.causes.stop_diff import stop_differences
from caseflip._compare.causes.tool_behaviour import ToolBehaviour, behaviour_of
from caseflip._compare.causes.tool_diff import ToolDiff
from caseflip._compare.pairs import Pair
from caseflip._compare.stats import fisher_exact
from caseflip._model.result_data import ResultData

# A difference marks the broken cases if they show it this many times as often as the control does,
_TIMES_AS_OFTEN = 4
# or if they show it more often by this much, and chance is unlikely to be why.
_RATE_GAP = 0.2
_UNLIKELY = 0.01
# Once two conversations have drifted apart, a model's choices differ by chance. With few cases, such a difference
# counts only if this share of the broken ones show it, and none of at least this many that pass.
_MOST = 0.75
_ENOUGH_CONTROLS = 5
# These hold however the conversation went before.
_OUTCOMES = ("failure", "result", "text")


class Rank(IntEnum):
    """The evidence for a lead, from the strongest."""

    NEW_ERROR = 1
    TOOL_RESULT = 2
    SAME_INPUT = 3
    # An error or a tool's result that is new in passing cases too. They may have got by in spite of it.
    ALSO_IN_PASSING = 4
    AFTER_DRIFT = 5
    NONE = 6


class DifferenceCounts:
    """Over some cases: which show each difference, and how many could have."""

    def __init__(self, pairs: list[Pair], behaviour: dict[str, ToolBehaviour]) -> None:
        self._reach: Counter[tuple[str, str | None]] = Counter()
        self._showing: dict[Signature, set[str]] = defaultdict(set)
        self._showing_key: Counter[str] = Counter()
        self.differences = {pair.id: self._add(pair, behaviour) for pair in pairs}

    def _add(self, pair: Pair, behaviour: dict[str, ToolBehaviour]) -> list[Difference]:
        old, new = pair.shown_repeats()
        found = step_differences(old, new)
        steps = (*old.outlines, *new.outlines)
        reached: set[tuple[str, str | None]] = {("node", step.node) for step in steps}
        looping = _loop(old, new, found)
        reached.update(("key", key) for step in steps for key in step.keys)
        if old.is_logged and new.is_logged:
            reached.update([("case", None), *(("tool", use.name) for use in new.tool_log or ())])
            tools = ToolDiff(old, new, pair.old, behaviour)
            found = [one for one in found if not (one.nature == "failure" and one.signature.node in tools.misled)]
            found = _with_tools(found, tools.differences, first_other_input(old, new))
        # First, since they explain an error, a tool's other result and a node's other write.
        found = [*stop_differences(old, new), *document_differences(old, new, pair.old), *looping, *found]
        self._reach.update(reached)
        self._showing_key.update({key for difference in found if (key := _key(difference.signature))})
        for difference in found:
            self._showing[difference.signature].add(pair.id)
        return found

    def counts(self, signatures: list[Signature]) -> tuple[int, int]:
        """How many cases show any of these differences at one node or tool, and how many reach it."""
        node, kind, _, tool = signatures[0]
        place = ("node", node) if tool is None else ("case", None) if kind == "ran" else ("tool", tool)
        return len(set().union(*(self._showing.get(one, ()) for one in signatures))), self._reach[place]

    def counts_as_control(self, signature: Signature) -> tuple[int, int]:
        shown, reached = self.counts([signature])
        if not reached and (key := _key(signature)):
            # No case comes this way, but the same key may have changed wherever they do write it.
            return self._showing_key[key], self._reach["key", key]
        return shown, reached


def _loop(old: ResultData, new: ResultData, of_steps: list[Difference]) -> list[Difference]:
    """No node raises this error. It is put at the last node that went on where the old version went elsewhere."""
    if error_type(new.error or "") != LOOP_ERROR or error_type(old.error or "") == LOOP_ERROR or not new.outlines:
        return []
    last = new.outlines[-1]
    # The node at which the limit struck has no route, and chose nothing.
    moves = [one for one in of_steps if one.signature.kind == "route" and one.new]
    routes = [one.signature.node for one in moves if one.turn == last.turn < first_other_input(old, new)]
    choosers = [step.node for step in new.outlines if step.models]
    node = (routes or choosers or [last.node])[-1]
    return [Difference(Signature(node, "error", (LOOP_ERROR,)), "failure", old.error, new.error, last.turn, -1)]


def _key(signature: Signature) -> str | None:
    return signature.path[0] if signature.kind == "wrote" and signature.tool is None else None


def _with_tools(of_steps: list[Difference], of_tools: list[Difference], user_differs_from: float) -> list[Difference]:
    """The tools' own differences take the place of the messages that asked for them."""
    requests = [at for at, one in enumerate(of_steps) if one.signature.path[1:] == (TOOL_CALLS,)]
    at = requests[0] if requests else len(of_steps)
    later = [one for one in of_steps[at:] if one.signature.path[1:] != (TOOL_CALLS,)]
    outcomes = [one for one in of_tools if one.nature in _OUTCOMES]
    # While the user says the same, the model's own rewording is no reason to call another tool.
    choices = [replace(one, drifted=one.turn >= user_differs_from) for one in of_tools if one.nature not in _OUTCOMES]
    return [*outcomes, *of_steps[:at], *choices, *later]


class Evidence:
    def __init__(self, broken: list[Pair], passing: list[Pair], others: Iterable[Pair]) -> None:
        every = {pair.id: pair for pair in (*broken, *passing, *others)}
        behaviour = behaviour_of(every.values())
        self.suspects, self.control = DifferenceCounts(broken, behaviour), DifferenceCounts(passing, behaviour)
        self._marks = cache(self._marks_the_broken)
        rewordings = [one for found in self.suspects.differences.values() for one in found if one.nature == "wording"]
        self._edits = Counter(_edit(one) for one in rewordings if not one.drifted)

    def lead(self, id: str) -> tuple[Rank, list[Difference]]:
        """The first of the case's strongest differences, with those that belong to it."""
        ranked = [(self._rank(one), one) for one in self.suspects.differences[id]]
        rank, first = min(ranked, key=lambda item: item[0], default=(Rank.NONE, None))
        if first is None or rank is Rank.NONE:
            return Rank.NONE, []
        return rank, [one for its, one in ranked if its is rank and _call(one) == _call(first)]

    def _rank(self, difference: Difference) -> Rank:
        signature, nature, drifted = difference.signature, difference.nature, difference.drifted
        if nature in _OUTCOMES:
            if not self._marks(signature, strictly=False):
                return Rank.NONE if nature == "text" else Rank.ALSO_IN_PASSING
            return Rank.NEW_ERROR if nature == "failure" else Rank.TOOL_RESULT
        if not self._marks(signature, strictly=drifted and nature != "value"):
            return Rank.NONE
        if nature == "wording" and not self._is_steady_text(difference):
            return Rank.NONE
        return Rank.AFTER_DRIFT if drifted else Rank.SAME_INPUT

    def _is_steady_text(self, difference: Difference) -> bool:
        """Whether passing cases keep their words here, or several broken ones swap the same words, as of a label."""
        shown, reached = self.control.counts_as_control(difference.signature)
        return _TIMES_AS_OFTEN * shown < reached or (not difference.drifted and self._edits[_edit(difference)] > 1)

    def _marks_the_broken(self, signature: Signature, strictly: bool) -> bool:
        shown, reached = self.suspects.counts([signature])
        control_shown, control_reached = self.control.counts_as_control(signature)
        rate = shown / reached
        if not control_shown and (not strictly or (control_reached >= _ENOUGH_CONTROLS and rate >= _MOST)):
            return True
        if not control_reached:
            return False
        control_rate = control_shown / control_reached
        if not strictly and rate >= _TIMES_AS_OFTEN * control_rate:
            return True
        return (
            rate - control_rate >= _RATE_GAP
            and fisher_exact(shown, reached, control_shown, control_reached) < _UNLIKELY
        )


def _edit(difference: Difference) -> tuple[Signature, str]:
    return difference.signature, digest([difference.old, difference.new])


def _call(difference: Difference) -> tuple[int, str, str | None]:
    return difference.place, difference.signature.kind, difference.signature.tool
