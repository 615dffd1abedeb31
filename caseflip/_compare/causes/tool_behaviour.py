"""What each tool did over two whole runs. It stands in where a case did not make the same call in both."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from contextlib import suppress
from functools import cached_property

from caseflip._base.jsonform import Json, canonical
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.difference import differing_parts, is_free_text, reads_as_error
from caseflip._compare.pairs import Pair
from caseflip._model.events import LoggedToolUse

# With this many different arguments behind it, one result is taken for what the tool always returns.
_CALLS_FOR_A_HABIT = 3
_WORDS_OF_AN_ERROR = 6

# For each part of an output that differs, whether it is free text.
Parts = dict[tuple[str, ...], bool]


class ToolBehaviour:
    """Of one tool."""

    def __init__(self) -> None:
        self.old: list[LoggedToolUse] = []
        self.new: list[LoggedToolUse] = []

    def has_failed_like(self, use: LoggedToolUse) -> bool:
        return _wording(use) in self._errors

    def unlike(self, use: LoggedToolUse) -> LoggedToolUse | None:
        """A usual old call, if every old call gave one result, or one shape, and `use` did not."""
        if len(self._old_by_arguments) < _CALLS_FOR_A_HABIT:
            return None
        usual = self._worked[0]
        if self._is_constant:
            return usual if use.output != usual.output else None
        return usual if len(self._shapes) == 1 and _shape(use.output) not in self._shapes else None

    @cached_property
    def changed_parts(self) -> Parts:
        """The parts that differ for most of the arguments that both runs used, in whichever cases."""
        shared = [(old, use) for old, use in self._equal_calls if _worked(use)]
        changes = [output_parts(old[0], use) for old, use in shared if all(one.output != use.output for one in old)]
        counts = Counter(part for parts in changes for part in parts.items())
        return dict(part for part, count in sorted(counts.items()) if 2 * count > len(shared))

    @cached_property
    def has_changed(self) -> bool:
        """Whether arguments like the old ones were seen to give a new error, or equal ones mostly other results."""
        now_fails = any(self._fails_anew(use) for _, use in self._equal_calls)
        is_down = bool(self._worked) and len(self.new) >= _CALLS_FOR_A_HABIT and all(map(self._fails_anew, self.new))
        return now_fails or bool(self.changed_parts) or (is_down and not self.gets_other_arguments)

    def _fails_anew(self, use: LoggedToolUse) -> bool:
        return failed(use) and not self.has_failed_like(use)

    @cached_property
    def has_stayed(self) -> bool:
        """Whether equal arguments were seen to give the same."""
        return bool(self._equal_calls) and not self.has_changed

    @cached_property
    def gets_other_arguments(self) -> bool:
        """Whether some argument was given several times, and never a value that the old run gave it."""
        before, now = _values(self.old), _values(self.new)
        return any(len(now[name]) >= _CALLS_FOR_A_HABIT and set(now[name]).isdisjoint(before[name]) for name in now)

    @property
    def node(self) -> str:
        """Where it worked in the old run, if it did."""
        return self._worked[0].node if self._worked else ""

    @cached_property
    def _equal_calls(self) -> list[tuple[list[LoggedToolUse], LoggedToolUse]]:
        """For the arguments that both runs used: the old calls that worked, and the first new one."""
        firsts = {canonical(use.arguments): use for use in reversed(self.new)}
        return [(self._old_by_arguments[key], use) for key, use in firsts.items() if key in self._old_by_arguments]

    @cached_property
    def _errors(self) -> set[tuple[str, ...]]:
        return {_wording(use) for use in self.old if failed(use)}

    @cached_property
    def _worked(self) -> list[LoggedToolUse]:
        return list(filter(_worked, self.old))

    @cached_property
    def _old_by_arguments(self) -> dict[str, list[LoggedToolUse]]:
        found: dict[str, list[LoggedToolUse]] = {}
        for use in self._worked:
            found.setdefault(canonical(use.arguments), []).append(use)
        return found

    @cached_property
    def _is_constant(self) -> bool:
        return all(use.output == self._worked[0].output for use in self._worked)

    @cached_property
    def _shapes(self) -> set[Json]:
        return {_shape(use.output) for use in self._worked}


def behaviour_of(pairs: Iterable[Pair]) -> dict[str, ToolBehaviour]:
    behaviour: dict[str, ToolBehaviour] = defaultdict(ToolBehaviour)
    for pair in pairs:
        for use in (use for result in pair.old for use in result.tool_log or ()):
            behaviour[use.name].old.append(use)
        for use in (use for result in pair.new for use in result.tool_log or ()):
            behaviour[use.name].new.append(use)
    return behaviour


def failed(use: LoggedToolUse) -> bool:
    return use.status == "error" or reads_as_error(_parsed(use.output))


def output_parts(old: LoggedToolUse, new: LoggedToolUse) -> Parts:
    return differing_parts(_parsed(old.output), _parsed(new.output), ("output",))


def _values(uses: list[LoggedToolUse]) -> dict[str, list[str]]:
    """Of each argument. Free text and whole structures are new in every run, and are left out."""
    found: dict[str, list[str]] = defaultdict(list)
    for use in uses:
        for name, value in use.arguments.items() if isinstance(use.arguments, dict) else ():
            if not (is_free_text(value) or isinstance(value, list | dict)):
                found[name].append(canonical(value))
    return found


def _worked(use: LoggedToolUse) -> bool:
    return use.status == "ok" and not failed(use)


def _wording(use: LoggedToolUse) -> tuple[str, ...]:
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
