"""Every point at which two results of one case differ, in the order in which they happened."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

from caseflip._base.jsonform import Json
from caseflip._model.result import Result
from caseflip._model.step import Step, is_call

Kind = Literal["error", "timeout", "paused", "wrote", "route", "ran"]

# How far into a written value its parts are told apart, so that a reworded note does not hide the label beside it.
_PART_DEPTH = 3

# A node, how it differs, and for a write the state key and the path within it.
Signature = tuple[str, Kind, tuple[str, ...]]


@dataclass(frozen=True)
class StepDiff:
    """One step that differs. `old` or `new` is None where only the other run made that call."""

    node: str
    old: Step | None
    new: Step | None
    signatures: list[Signature]
    # For each state key that differs, its value in the old run and in the new.
    values: dict[str, tuple[Json, Json]]


@dataclass(frozen=True)
class _Unfinished(Step):
    """A call that neither returned nor raised. What it lacks is not something that it wrote."""

    why: Kind = "error"


def _as_they_happened(result: Result) -> list[Step]:
    """A subgraph's node writes when its inner nodes are done, so it follows them; tasks go in the order asked for."""
    why: Kind = "timeout" if result.status == "timeout" else "paused" if result.status == "paused" else "error"
    levels: list[list[_Branch]] = [[]]
    for step, outline in zip(result.steps, result._outlines, strict=True):
        if outline.cut_short:
            step = _Unfinished(**vars(replace(step, error=result.error)), why=why)
        branch = _Branch(step, outline.asked, [])
        del levels[step.depth + 1 :]
        levels[-1].append(branch)
        levels.append(branch.inner)
    return list(_inner_first(levels[0]))


class _Branch(NamedTuple):
    step: Step
    asked: list[int]
    inner: list["_Branch"]


def _inner_first(branches: list[_Branch]) -> Iterator[Step]:
    # On 0.2.60 a task stands beside the entrypoint that waits for it, and not inside it.
    for branch in sorted(branches, key=lambda one: (one.step.superstep, not one.asked, one.asked)):
        yield from _inner_first(branch.inner)
        yield branch.step


def step_diffs(old: Result, new: Result) -> list[StepDiff]:
    if old._has_steps_of(new):
        return []
    old_steps, new_steps = _as_they_happened(old), _as_they_happened(new)
    old_held: dict[str, Json] = {}
    new_held: dict[str, Json] = {}
    found = []
    for before, now in _aligned(old_steps, new_steps):
        old_held.update(before.wrote if before else {})
        new_held.update(now.wrote if now else {})
        if diff := _step_diff(before, now, old_held, new_held):
            found.append(diff)
    return found


def _step_diff(
    before: Step | None, now: Step | None, old_held: dict[str, Json], new_held: dict[str, Json]
) -> StepDiff | None:
    step = now or before
    assert step is not None
    node = step.node
    for side in (now, before):
        if isinstance(side, _Unfinished):
            # One that another node's error cut short has done nothing of its own.
            return None if side.why == "error" else StepDiff(node, before, now, [(node, side.why, ())], {})
    if (before and before.error) != (now and now.error):
        return StepDiff(node, before, now, [(node, "error", ())], {})
    # A key that only one side wrote here is held against what the other side last wrote to it. So a new node
    # differs where it changes a value, not merely because it is new.
    keys = sorted({*(before.wrote if before else ()), *(now.wrote if now else ())})
    values = {key: (old_held.get(key), new_held.get(key)) for key in keys if old_held.get(key) != new_held.get(key)}
    signatures: list[Signature] = [
        (node, "wrote", part) for key, pair in values.items() for part in sorted(set(_parts(*pair, (key,))))
    ]
    if (before.route if before else ()) != (now.route if now else ()):
        signatures.append((node, "route" if before and now else "ran", ()))
    elif not (before and now) and is_call(node):
        signatures.append((node, "ran", ()))
    return StepDiff(node, before, now, signatures, values) if signatures else None


def _parts(old: Json, new: Json, path: tuple[str, ...]) -> Iterator[tuple[str, ...]]:
    if old == new:
        return
    if len(path) <= _PART_DEPTH and isinstance(old, dict) and isinstance(new, dict):
        for key in old.keys() | new.keys():
            yield from (
                _parts(old.get(key), new.get(key), (*path, key)) if (key in old) == (key in new) else [(*path, key)]
            )
    elif isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        for old_item, new_item in zip(old, new, strict=True):
            yield from _parts(old_item, new_item, path)
    else:
        yield path


def _aligned(old: list[Step], new: list[Step]) -> Iterator[tuple[Step | None, Step | None]]:
    """The nth call of a node in one run beside its nth call in the other, in the new run's order."""
    old_calls, new_calls = _numbered(old), _numbered(new)
    # A call that only the old run made goes just before the next shared one, after whatever took its place.
    only_old: dict[tuple[str, int], list[Step]] = {}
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


def _numbered(steps: list[Step]) -> dict[tuple[str, int], Step]:
    seen: Counter[str] = Counter()
    numbered = {}
    for step in steps:
        numbered[step.node, seen[step.node]] = step
        seen[step.node] += 1
    return numbered
