"""Every point at which the steps of two results of one case differ, in the order in which they happened."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import NamedTuple

from caseflip._base.jsonform import Json
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.difference import (
    Difference,
    Kind,
    Nature,
    Signature,
    differing_parts,
    error_type,
    reads_as_error,
)
from caseflip._model.messages import is_message, messages_in, text_of
from caseflip._model.result_data import ResultData
from caseflip._model.step import Step, is_call

# The part of a written message that asks for tools.
TOOL_CALLS = "tool_calls"


@dataclass(frozen=True)
class _Unfinished(Step):
    """A call that neither returned nor raised. What it lacks is not something that it wrote."""

    why: Kind = "error"


class _Branch(NamedTuple):
    step: Step
    asked: list[int]
    inner: list["_Branch"]


class _Found(NamedTuple):
    signature: Signature
    nature: Nature
    old: Json
    new: Json


def step_differences(old: ResultData, new: ResultData) -> list[Difference]:
    if old.has_steps_of(new):
        return []
    walk = _Walk(old, new)
    return [difference for place, calls in enumerate(walk.calls) for difference in walk.step(place, *calls)]


class _Walk:
    """Goes through both results together, and knows what each state key holds so far."""

    def __init__(self, old: ResultData, new: ResultData) -> None:
        old_steps = _as_they_happened(old, with_inferred_routes=new.is_logged)
        self.calls = _aligned(old_steps, _as_they_happened(new, with_inferred_routes=old.is_logged))
        self._old_errors = {(step.node, error_type(step.error)) for step in old_steps if step.error}
        self._old_held: dict[str, Json] = {}
        self._new_held: dict[str, Json] = {}
        self._user_differs_from = first_other_input(old, new)
        self._drifted = False

    def step(self, place: int, before: Step | None, now: Step | None) -> list[Difference]:
        step = now or before
        assert step is not None
        self._old_held.update(before.wrote if before else {})
        self._new_held.update(now.wrote if now else {})
        drifted = self._drifted = self._drifted or step.turn >= self._user_differs_from
        found = self._ending(step.node, before, now)
        if found is None:
            # A node writes before its router reads, so a different write explains a different route.
            found = [*self._writes(step.node, before, now), *_moves(step.node, before, now)]
        return [Difference(*one, turn=step.turn, place=place, drifted=drifted) for one in found]

    def _ending(self, node: str, before: Step | None, now: Step | None) -> list[_Found] | None:
        """None where both calls ended alike."""
        errors = (before and before.error, now and now.error)
        for side in (now, before):
            if isinstance(side, _Unfinished):
                # One that another node's error cut short has done nothing of its own.
                return [] if side.why == "error" else [_Found(Signature(node, side.why), "failure", *errors)]
        if steady_text(errors[0]) == steady_text(errors[1]):
            return None
        raised = error_type(errors[1] or "")
        is_new = bool(errors[1]) and (node, raised) not in self._old_errors
        return [_Found(Signature(node, "error", (raised,)), "failure" if is_new else "value", *errors)]

    def _writes(self, node: str, before: Step | None, now: Step | None) -> Iterator[_Found]:
        # A key that only one side wrote here is held against what the other side last wrote to it. So a new node
        # differs where it changes a value, not merely because it is new.
        for key in sorted({*(before.wrote if before else ()), *(now.wrote if now else ())}):
            old, new = self._old_held.get(key), self._new_held.get(key)
            if old != new:
                for path, nature in self._parts(key, old, new, both_ran=bool(before and now)).items():
                    yield _Found(Signature(node, "wrote", path), nature, old, new)

    def _parts(self, key: str, old: Json, new: Json, both_ran: bool) -> dict[tuple[str, ...], Nature]:
        old_messages, new_messages = _messages(old), _messages(new)
        if not (old_messages and new_messages):
            return _natures(old, new, (key,))
        by_model = new_messages[-1].get("type", new_messages[-1].get("role")) != "tool"
        # After a drift, the tools' messages at one place answer different calls.
        if self._drifted and not (both_ran and by_model):
            return {}
        (old_texts, old_calls), (new_texts, new_calls) = _said(old_messages), _said(new_messages)
        parts: dict[tuple[str, ...], Nature] = {(key, TOOL_CALLS): "choice"} if old_calls != new_calls else {}
        for old_text, new_text in zip_longest(old_texts, new_texts, fillvalue=""):
            for path, nature in _natures(old_text, new_text, (key, "content")).items():
                # A model may or may not say something beside its tool calls, and its next words follow from its last.
                in_passing = old_calls or new_calls or self._drifted
                parts[path] = nature if nature == "failure" and by_model else "wording" if in_passing else nature
        self._drifted = self._drifted or bool(parts)
        return parts


def _natures(old: Json, new: Json, path: tuple[str, ...]) -> dict[tuple[str, ...], Nature]:
    if reads_as_error(new) and not reads_as_error(old):
        return {(*path, "error"): "failure"}
    return {part: "wording" if reworded else "value" for part, reworded in differing_parts(old, new, path).items()}


def _messages(value: Json) -> list[dict[str, Json]]:
    return messages_in([value] if is_message(value) else value if isinstance(value, list) else None)


def _said(messages: list[dict[str, Json]]) -> tuple[list[str], list[Json]]:
    calls = [call for message in messages for call in message.get(TOOL_CALLS) or ()]
    return list(map(text_of, messages)), calls


def tools_asked_for(step: Step) -> set[str]:
    return {call.get("name") for value in step.wrote.values() for call in _said(_messages(value))[1]}


def _moves(node: str, before: Step | None, now: Step | None) -> Iterator[_Found]:
    if before and now:
        if before.route != now.route:
            yield _Found(Signature(node, "route"), "choice", list(before.route), list(now.route))
    elif is_call(node) or any(step and step.route for step in (before, now)):
        yield _Found(Signature(node, "ran"), "choice", *ran_or_not(before is not None))


def ran_or_not(only_before: bool) -> tuple[str, str]:
    return ("ran", "did not run") if only_before else ("did not run", "ran")


def first_other_input(old: ResultData, new: ResultData) -> float:
    """The first turn in which the user said something else."""
    if not (old.is_conversation and new.is_conversation):
        return float("inf")
    inputs = zip_longest(*([turn["input"] for turn in result.stored["turns"]] for result in (old, new)))
    return next((number for number, (before, now) in enumerate(inputs) if before != now), float("inf"))


def _as_they_happened(result: ResultData, with_inferred_routes: bool) -> list[Step]:
    """A subgraph's node writes when its inner nodes are done, so it follows them; tasks go in the order asked for."""
    why: Kind = "timeout" if result.status == "timeout" else "paused" if result.status == "paused" else "error"
    levels: list[list[_Branch]] = [[]]
    for step, outline in zip(result.steps, result.outlines, strict=True):
        if outline.route_inferred and not with_inferred_routes:
            step = replace(step, route=())
        if outline.cut_short:
            step = _Unfinished(**vars(replace(step, error=result.error)), why=why)
        branch = _Branch(step, outline.asked, [])
        del levels[step.depth + 1 :]
        levels[-1].append(branch)
        levels.append(branch.inner)
    return list(_inner_first(levels[0]))


def _inner_first(branches: list[_Branch]) -> Iterator[Step]:
    # On 0.2.60 a task stands beside the entrypoint that waits for it, and not inside it.
    for branch in sorted(branches, key=lambda one: (one.step.turn, one.step.superstep, not one.asked, one.asked)):
        yield from _inner_first(branch.inner)
        yield branch.step


_Call = tuple[int, str, int]


def _aligned(old: list[Step], new: list[Step]) -> Iterator[tuple[Step | None, Step | None]]:
    """Within each turn, the nth call of a node in one run beside its nth call in the other, in the new run's order."""
    old_calls, new_calls = _numbered(old), _numbered(new)
    # A call that only the old run made goes just before the next shared one, after whatever took its place.
    only_old: dict[_Call, list[Step]] = {}
    waiting: list[Step] = []
    for call, step in old_calls.items():
        if call in new_calls:
            only_old[call], waiting = waiting, []
        else:
            waiting.append(step)
    for call, step in new_calls.items():
        yield from ((gone, None) for gone in only_old.get(call, ()))
        yield old_calls.get(call), step
    yield from ((gone, None) for gone in waiting)


def _numbered(steps: list[Step]) -> dict[_Call, Step]:
    seen: Counter[tuple[int, str]] = Counter()
    numbered = {}
    for step in steps:
        numbered[step.turn, step.node, seen[step.turn, step.node]] = step
        seen[step.turn, step.node] += 1
    return numbered
