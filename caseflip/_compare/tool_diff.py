"""How the tool calls of two results of one case differ. Calls are paired by their arguments, in any order."""

import json
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import cached_property
from itertools import zip_longest

from caseflip._base.jsonform import Json, canonical
from caseflip._compare.difference import Difference, Nature, Signature, differing_parts, reads_as_error
from caseflip._compare.step_diff import ran_or_not
from caseflip._compare.volatile import steady_text
from caseflip._model.events import ToolUse
from caseflip._model.result import Result

# With this many different arguments behind it, one result is taken for what the tool always returns.
_CALLS_FOR_A_HABIT = 3
_WORDS_OF_AN_ERROR = 6


class OldTools:
    """What each tool did over the whole old run. It stands in where a case did not make the same call twice."""

    def __init__(self, results: Iterable[Result]) -> None:
        self._uses: dict[str, list[ToolUse]] = defaultdict(list)
        for result in results:
            for use in result.tool_log or ():
                self._uses[use.name].append(use)
        self._habits: dict[str, _Habits] = {}

    def __getitem__(self, tool: str) -> "_Habits":
        return self._habits.setdefault(tool, _Habits(self._uses[tool]))


class _Habits:
    def __init__(self, uses: list[ToolUse]) -> None:
        self._uses = uses

    @cached_property
    def errors(self) -> set[tuple[str, ...]]:
        return {_wording(use) for use in self._uses if _failed(use)}

    @cached_property
    def _worked(self) -> list[ToolUse]:
        worked = [use for use in self._uses if use.status == "ok" and not _failed(use)]
        return worked if len({canonical(use.arguments) for use in worked}) >= _CALLS_FOR_A_HABIT else []

    @cached_property
    def _is_constant(self) -> bool:
        return all(use.output == self._worked[0].output for use in self._worked)

    @cached_property
    def _shapes(self) -> set[Json]:
        return {_shape(use.output) for use in self._worked}

    def unlike(self, use: ToolUse) -> ToolUse | None:
        """An old call to show beside `use`, if every old call gave one result, or one shape, and `use` did not."""
        if not self._worked:
            return None
        if self._is_constant:
            return self._worked[0] if use.output != self._worked[0].output else None
        return self._worked[0] if len(self._shapes) == 1 and _shape(use.output) not in self._shapes else None


def tool_differences(old: Result, new: Result, old_repeats: list[Result], known: OldTools) -> list[Difference]:
    old_log, new_log = old.tool_log or [], new.tool_log or []
    if old_log == new_log:
        return []
    waiting: dict[tuple[str, str], list[ToolUse]] = defaultdict(list)
    for use in old_log:
        waiting[_call(use)].append(use)
    found: list[Difference] = []
    only_new, seen = [], set()
    for place, use in enumerate(new_log):
        twin = waiting[_call(use)].pop(0) if waiting[_call(use)] else None
        if twin is None:
            only_new.append(use)
        # A call that is made again may see what the calls between have changed.
        same_input = twin if _call(use) not in seen or _calls(old_log[:place]) == _calls(new_log[:place]) else None
        seen.add(_call(use))
        found += _outcome(use, same_input, place, old_repeats, known[use.name])
    only_old = [use for uses in waiting.values() for use in uses]
    in_both = {use.name for use in old_log} & {use.name for use in new_log}
    return [*found, *_choices(only_old, only_new, in_both, len(new_log))]


def _outcome(
    use: ToolUse, twin: ToolUse | None, place: int, old_repeats: list[Result], habits: _Habits
) -> Iterator[Difference]:
    if twin and (twin.status, twin.output) == (use.status, use.output):
        return
    if _failed(use):
        # A model that passes bad arguments meets the same refusals in both versions.
        is_new = (twin is not None and not _failed(twin)) or _wording(use) not in habits.errors
        nature: Nature = "failure" if is_new else "choice"
        error = use.output or "it did not return"
        yield Difference(Signature(use.node, "error", (nature,), use.name), nature, None, error, use._turn, place)
    elif before := (twin if twin and _is_repeatable(twin, old_repeats) else habits.unlike(use)):
        for path, reworded in differing_parts(_parsed(before.output), _parsed(use.output), ("output",)).items():
            nature = "wording" if reworded and before is twin and not habits.unlike(use) else "result"
            signature = Signature(use.node, "wrote", path, use.name)
            yield Difference(signature, nature, before.output, use.output, use._turn, place)


def _is_repeatable(use: ToolUse, repeats: list[Result]) -> bool:
    """False where the old version itself got different results for this call."""
    firsts = (next((one for one in result.tool_log or () if _call(one) == _call(use)), None) for result in repeats)
    return len(repeats) == 1 or len({steady_text(first.output) for first in firsts if first}) == 1


def _choices(only_old: list[ToolUse], only_new: list[ToolUse], in_both: set[str], start: int) -> Iterator[Difference]:
    by_tool: dict[str, tuple[list[ToolUse], list[ToolUse]]] = defaultdict(lambda: ([], []))
    for side, uses in ((1, only_new), (0, only_old)):
        for use in uses:
            by_tool[use.name][side].append(use)
    for place, (tool, (before, now)) in enumerate(by_tool.items(), start=start):
        first = (now or before)[0]
        if tool not in in_both:
            old, new = ran_or_not(only_before=not now)
            yield Difference(Signature(first.node, "ran", (new,), tool), "choice", old, new, first._turn, place)
            continue
        for old, new in zip_longest(*([use.arguments for use in uses] for uses in (before, now))):
            for path, reworded in differing_parts(old, new, ("arguments",)).items():
                signature = Signature(first.node, "wrote", path, tool)
                yield Difference(signature, "wording" if reworded else "choice", old, new, first._turn, place)


def _call(use: ToolUse) -> tuple[str, str]:
    return use.name, canonical(use.arguments)


def _calls(uses: list[ToolUse]) -> list[tuple[str, str]]:
    return sorted(map(_call, uses))


def _failed(use: ToolUse) -> bool:
    return use.status == "error" or reads_as_error(_parsed(use.output))


def _wording(use: ToolUse) -> tuple[str, ...]:
    """The opening of an error without its names and numbers."""
    words = re.findall(r"\w+", steady_text(use.output)[:500])
    return tuple([word for word in words if word.isalpha() and not word.isupper()][:_WORDS_OF_AN_ERROR])


def _parsed(output: Json) -> Json:
    """A tool's dict reaches the model as JSON text."""
    if isinstance(output, str) and output.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(output)
    return output


def _shape(output: Json) -> Json:
    value = _parsed(output)
    return frozenset(value) if isinstance(value, dict) else isinstance(value, list)
