"""How the tool calls of two results of one case differ. Calls are paired by their arguments, in any order."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from caseflip._base.jsonform import canonical
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.difference import Difference, Nature, Signature, differing_parts
from caseflip._compare.causes.step_diff import first_other_input, ran_or_not, tools_asked_for
from caseflip._compare.causes.tool_behaviour import ToolBehaviour, failed, output_parts
from caseflip._model.events import LoggedToolUse
from caseflip._model.result_data import ResultData
from caseflip._model.step import Step


class ToolDiff:
    """`old_repeats` show which results vary anyway, and `behaviour` what each tool did in all cases."""

    def __init__(
        self, old: ResultData, new: ResultData, old_repeats: list[ResultData], behaviour: dict[str, ToolBehaviour]
    ) -> None:
        self._old, self._new, self._old_repeats, self._behaviour = old, new, old_repeats, behaviour
        self._old_log, self._new_log = old.tool_log or [], new.tool_log or []
        self._user_differs_from = first_other_input(old, new)
        # The nodes at which a tool failed on a call that the old version did not make.
        self.misled: set[str] = set()
        self.differences = [] if self._old_log == self._new_log else list(self._differences())

    def _differences(self) -> Iterator[Difference]:
        waiting: dict[tuple[str, str], list[LoggedToolUse]] = defaultdict(list)
        for use in self._old_log:
            waiting[_call(use)].append(use)
        twins = [waiting[_call(use)].pop(0) if waiting[_call(use)] else None for use in self._new_log]
        only_old = [use for uses in waiting.values() for use in uses]
        only_new = [use for use, twin in zip(self._new_log, twins, strict=True) if twin is None]
        choices = list(self._choices(only_old, only_new))
        seen = set()
        for place, (use, twin) in enumerate(zip(self._new_log, twins, strict=True)):
            # A call that is made again may see what the calls between have changed.
            is_same_input = _call(use) not in seen or _calls(self._old_log[:place]) == _calls(self._new_log[:place])
            seen.add(_call(use))
            if twin is None and self._follows_from_a_choice(use, choices):
                self.misled.update([use.node] * failed(use))
            elif twin is None or (twin.status, twin.output) != (use.status, use.output):
                yield from self._outcome(use, twin, is_same_input, place)
        yield from choices

    def _follows_from_a_choice(self, use: LoggedToolUse, choices: list[Difference]) -> bool:
        """What a tool gives for a call that the old version did not make says little about the tool."""
        behaviour = self._behaviour[use.name]
        if behaviour.has_changed or (use.status == "not_run" and behaviour.node):
            return False
        own = [one for one in choices if one.signature.tool == use.name and one.nature == "choice"]
        has_other_arguments = any(one.signature.kind == "wrote" for one in own)
        is_chosen = use.turn < self._user_differs_from or behaviour.has_stayed or behaviour.gets_other_arguments
        return has_other_arguments or (bool(own) and is_chosen)

    def _outcome(
        self, use: LoggedToolUse, twin: LoggedToolUse | None, is_same_input: bool, place: int
    ) -> Iterator[Difference]:
        behaviour, same = self._behaviour[use.name], twin if is_same_input else None
        if failed(use):
            # A model that passes bad arguments meets the same refusals in both versions.
            is_new = (same is not None and not failed(same)) or not behaviour.has_failed_like(use)
            nature: Nature = "failure" if is_new else "choice"
            # A call that never ran is logged under the node that asked for it.
            node = behaviour.node or use.node if use.status == "not_run" else use.node
            error = use.output or "it did not return"
            yield Difference(Signature(node, "error", (nature,), use.name), nature, None, error, use.turn, place)
        elif not twin or _is_repeatable(twin, self._old_repeats):
            unlike = None if behaviour.has_stayed and not same else behaviour.unlike(use)
            before = same or unlike
            parts = output_parts(before, use) if before else behaviour.changed_parts if use.status == "ok" else {}
            by_model = use.step is not None and bool(self._new.outlines[use.step].models)
            for path, is_text in parts.items():
                nature = "result" if unlike or not is_text else "wording" if by_model else "text"
                signature = Signature(use.node, "wrote", path, use.name)
                yield Difference(signature, nature, same and same.output, use.output, use.turn, place)

    def _choices(self, only_old: list[LoggedToolUse], only_new: list[LoggedToolUse]) -> Iterator[Difference]:
        by_tool: dict[str, tuple[list[LoggedToolUse], list[LoggedToolUse]]] = defaultdict(lambda: ([], []))
        for side, uses in ((1, only_new), (0, only_old)):
            for use in uses:
                by_tool[use.name][side].append(use)
        for place, (tool, (before, now)) in enumerate(by_tool.items(), start=len(self._new_log)):
            first = (now or before)[0]
            node = _asker(first, self._new_steps if now else self._old.steps)
            if not (before and now):
                old, new = ran_or_not(only_before=not now)
                yield Difference(Signature(node, "ran", (new,), tool), "choice", old, new, first.turn, place)
                continue
            for old, new in zip(*([use.arguments for use in uses] for uses in (before, now)), strict=False):
                for path, reworded in differing_parts(old, new, ("arguments",)).items():
                    signature = Signature(node, "wrote", path, tool)
                    yield Difference(signature, "wording" if reworded else "choice", old, new, first.turn, place)

    @cached_property
    def _new_steps(self) -> list[Step]:
        return self._new.steps


def _asker(use: LoggedToolUse, steps: list[Step]) -> str:
    """The node that chose this call. A later one may only have handed the request on."""
    earlier = [step for step in steps[: (use.step or 0) + 1] if step.turn == use.turn]
    asking = [step for step in earlier if use.name in tools_asked_for(step)]
    return ([step for step in asking if step.models] or asking)[-1].node if asking else use.node


def _is_repeatable(use: LoggedToolUse, repeats: list[ResultData]) -> bool:
    """False where the old version itself got different results for this call."""
    firsts = (next((one for one in result.tool_log or () if _call(one) == _call(use)), None) for result in repeats)
    return len(repeats) == 1 or len({steady_text(first.output) for first in firsts if first}) == 1


def _call(use: LoggedToolUse) -> tuple[str, str]:
    return use.name, canonical(use.arguments)


def _calls(uses: list[LoggedToolUse]) -> list[tuple[str, str]]:
    return sorted(map(_call, uses))
