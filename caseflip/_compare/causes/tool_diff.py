"""How the tool calls of two results of one case differ. Calls are paired by their arguments, in any order."""

from collections import defaultdict
from collections.abc import Iterator

from caseflip._base.jsonform import canonical
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.difference import Difference, Nature, Signature, differing_parts
from caseflip._compare.causes.step_diff import ran_or_not
from caseflip._compare.causes.tool_behaviour import ToolBehaviour, failed, output_parts
from caseflip._model.events import LoggedToolUse
from caseflip._model.result_data import ResultData


def tool_differences(
    old: ResultData, new: ResultData, old_repeats: list[ResultData], behaviour: dict[str, ToolBehaviour]
) -> list[Difference]:
    old_log, new_log = old.tool_log or [], new.tool_log or []
    if old_log == new_log:
        return []
    waiting: dict[tuple[str, str], list[LoggedToolUse]] = defaultdict(list)
    for use in old_log:
        waiting[_call(use)].append(use)
    found: list[Difference] = []
    with_models = {at for at, step in enumerate(new.outlines) if step.models}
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
            found.append(_failure(use, same_input, place, behaviour[use.name]))
        elif not twin or _is_repeatable(twin, old_repeats):
            found += _other_result(use, same_input, place, behaviour[use.name], use.step in with_models)
    only_old = [use for uses in waiting.values() for use in uses]
    return [*found, *_choices(only_old, only_new, len(new_log))]


def _failure(use: LoggedToolUse, twin: LoggedToolUse | None, place: int, behaviour: ToolBehaviour) -> Difference:
    # A model that passes bad arguments meets the same refusals in both versions.
    is_new = (twin is not None and not failed(twin)) or not behaviour.has_failed_like(use)
    nature: Nature = "failure" if is_new else "choice"
    error = use.output or "it did not return"
    return Difference(Signature(use.node, "error", (nature,), use.name), nature, None, error, use.turn, place)


def _other_result(
    use: LoggedToolUse, twin: LoggedToolUse | None, place: int, behaviour: ToolBehaviour, by_model: bool
) -> Iterator[Difference]:
    unlike = behaviour.unlike(use)
    before = twin or unlike
    parts = output_parts(before, use) if before else behaviour.changed_parts if use.status == "ok" else {}
    for path, is_text in parts.items():
        nature: Nature = "result" if unlike or not is_text else "wording" if by_model else "text"
        signature = Signature(use.node, "wrote", path, use.name)
        yield Difference(signature, nature, before and before.output, use.output, use.turn, place)


def _is_repeatable(use: LoggedToolUse, repeats: list[ResultData]) -> bool:
    """False where the old version itself got different results for this call."""
    firsts = (next((one for one in result.tool_log or () if _call(one) == _call(use)), None) for result in repeats)
    return len(repeats) == 1 or len({steady_text(first.output) for first in firsts if first}) == 1


def _choices(only_old: list[LoggedToolUse], only_new: list[LoggedToolUse], start: int) -> Iterator[Difference]:
    by_tool: dict[str, tuple[list[LoggedToolUse], list[LoggedToolUse]]] = defaultdict(lambda: ([], []))
    for side, uses in ((1, only_new), (0, only_old)):
        for use in uses:
            by_tool[use.name][side].append(use)
    for place, (tool, (before, now)) in enumerate(by_tool.items(), start=start):
        first = (now or before)[0]
        if not (before and now):
            old, new = ran_or_not(only_before=not now)
            yield Difference(Signature(first.node, "ran", (new,), tool), "choice", old, new, first.turn, place)
            continue
        for old, new in zip(*([use.arguments for use in uses] for uses in (before, now)), strict=False):
            for path, reworded in differing_parts(old, new, ("arguments",)).items():
                signature = Signature(first.node, "wrote", path, tool)
                yield Difference(signature, "wording" if reworded else "choice", old, new, first.turn, place)


def _call(use: LoggedToolUse) -> tuple[str, str]:
    return use.name, canonical(use.arguments)


def _calls(uses: list[LoggedToolUse]) -> list[tuple[str, str]]:
    return sorted(map(_call, uses))
