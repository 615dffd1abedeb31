"""How the tool calls of two results of one case differ. Calls are paired by their arguments, in any order."""

from collections import defaultdict
from collections.abc import Iterator

from caseflip._base.jsonform import canonical
from caseflip._compare.causes.difference import Difference, Nature, Signature, differing_parts
from caseflip._compare.causes.step_diff import ran_or_not
from caseflip._compare.causes.tool_behaviour import Habits, failed, output_parts
from caseflip._compare.volatile import steady_text
from caseflip._model.events import ToolUse
from caseflip._model.result import Result


def tool_differences(
    old: Result, new: Result, old_repeats: list[Result], habits: dict[str, Habits]
) -> list[Difference]:
    old_log, new_log = old.tool_log or [], new.tool_log or []
    if old_log == new_log:
        return []
    waiting: dict[tuple[str, str], list[ToolUse]] = defaultdict(list)
    for use in old_log:
        waiting[_call(use)].append(use)
    found: list[Difference] = []
    with_models = {at for at, step in enumerate(new._outlines) if step.models}
    only_new, seen = [], set()
    for place, use in enumerate(new_log):
        twin = waiting[_call(use)].pop(0) if waiting[_call(use)] else None
        if twin is None:
            only_new.append(use)
        # A call that is made again may see what the calls between have changed.
        same_input = twin if _call(use) not in seen or _calls(old_log[:place]) == _calls(new_log[:place]) else None
        seen.add(_call(use))
        if twin and (twin.status, twin.output) == (use.status, use.output):
            continue
        if failed(use):
            found.append(_failure(use, same_input, place, habits[use.name]))
        elif not twin or _is_repeatable(twin, old_repeats):
            found += _other_result(use, same_input, place, habits[use.name], use._step in with_models)
    only_old = [use for uses in waiting.values() for use in uses]
    return [*found, *_choices(only_old, only_new, len(new_log))]


def _failure(use: ToolUse, twin: ToolUse | None, place: int, habits: Habits) -> Difference:
    # A model that passes bad arguments meets the same refusals in both versions.
    is_new = (twin is not None and not failed(twin)) or not habits.has_failed_like(use)
    nature: Nature = "failure" if is_new else "choice"
    error = use.output or "it did not return"
    return Difference(Signature(use.node, "error", (nature,), use.name), nature, None, error, use._turn, place)


def _other_result(
    use: ToolUse, twin: ToolUse | None, place: int, habits: Habits, by_model: bool
) -> Iterator[Difference]:
    unlike = habits.unlike(use)
    before = twin or unlike
    parts = output_parts(before, use) if before else habits.changed_parts if use.status == "ok" else {}
    for path, is_text in parts.items():
        nature: Nature = "result" if unlike or not is_text else "wording" if by_model else "text"
        signature = Signature(use.node, "wrote", path, use.name)
        yield Difference(signature, nature, before and before.output, use.output, use._turn, place)


def _is_repeatable(use: ToolUse, repeats: list[Result]) -> bool:
    """False where the old version itself got different results for this call."""
    firsts = (next((one for one in result.tool_log or () if _call(one) == _call(use)), None) for result in repeats)
    return len(repeats) == 1 or len({steady_text(first.output) for first in firsts if first}) == 1


def _choices(only_old: list[ToolUse], only_new: list[ToolUse], start: int) -> Iterator[Difference]:
    by_tool: dict[str, tuple[list[ToolUse], list[ToolUse]]] = defaultdict(lambda: ([], []))
    for side, uses in ((1, only_new), (0, only_old)):
        for use in uses:
            by_tool[use.name][side].append(use)
    for place, (tool, (before, now)) in enumerate(by_tool.items(), start=start):
        first = (now or before)[0]
        if not (before and now):
            old, new = ran_or_not(only_before=not now)
            yield Difference(Signature(first.node, "ran", (new,), tool), "choice", old, new, first._turn, place)
            continue
        for old, new in zip(*([use.arguments for use in uses] for uses in (before, now)), strict=False):
            for path, reworded in differing_parts(old, new, ("arguments",)).items():
                signature = Signature(first.node, "wrote", path, tool)
                yield Difference(signature, "wording" if reworded else "choice", old, new, first._turn, place)


def _call(use: ToolUse) -> tuple[str, str]:
    return use.name, canonical(use.arguments)


def _calls(uses: list[ToolUse]) -> list[tuple[str, str]]:
    return sorted(map(_call, uses))
