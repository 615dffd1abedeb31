"""Scorers for what the graph did on its way: the nodes that ran and the tools that it called."""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import zip_longest
from typing import Literal, get_args

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import Json
from caseflip._base.text import one_line
from caseflip._model.case import Case
from caseflip._model.result import Result, Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.equality import same
from caseflip._scorers.expectations import as_list, part_or_whole

Match = Literal["in_order", "any_order", "subset", "superset"]
_MOST_NAMED = 8


@dataclass(frozen=True)
class _Call:
    """A node or a tool. An expected one with no arguments accepts any."""

    name: str
    arguments: Json = None

    def accepts(self, found: "_Call") -> bool:
        return self.name == found.name and (self.arguments is None or same(self.arguments, found.arguments))

    def __str__(self) -> str:
        return self.name if self.arguments is None else f"{self.name}({one_line(self.arguments, 200)})"


def path(*, match: Match = "in_order") -> Builtin:
    """The nodes that ran are those in `expected["path"]`, or in the whole expected value.

    "in_order" and "any_order" allow nothing more and nothing less. "subset" allows fewer nodes than are
    listed, and "superset" allows more; neither minds the order. A node counts as often as it ran.
    """
    return _scorer("path", match, lambda result: list(map(_Call, result.path)), "node names")


def tools(*, match: Match = "in_order") -> Builtin:
    """The tool calls are those in `expected["tools"]`, or in the whole expected value.

    Each is `{"name": ..., "arguments": ...}`, or a bare name for any arguments. `match` is as in `path`.
    """

    def calls(result: Result) -> list[_Call]:
        return [_Call(call.name, call.arguments) for call in result.tools]

    return _scorer("tools", match, calls, 'tool names or of {"name": ..., "arguments": ...}')


def _scorer(name: str, match: Match, calls: Callable[[Result], list[_Call]], items: str) -> Builtin:
    if match not in get_args(Match):
        raise EvalError(f"{name}: match= is one of {listing(get_args(Match))}, not {match!r}.")

    def score(case: Case, result: Result) -> Score:
        note = _difference(_expected(case, name) or [], calls(result), match)
        return Score(float(not note), passed=not note, note=note)

    def lacks(case: Case) -> str | None:
        return f'a list of {items} as expected["{name}"]' if _expected(case, name) is None else None

    return Builtin(name, 1, {"match": match}, score, lacks)


def _expected(case: Case, key: str) -> list[_Call] | None:
    listed = part_or_whole(case, key)
    calls = []
    for item in as_list(listed):
        if isinstance(item, str):
            calls.append(_Call(item))
        elif key == "tools" and _is_tool_call(item):
            calls.append(_Call(item["name"], item.get("arguments", item.get("args"))))
        else:
            return None
    return None if listed is None else calls


def _is_tool_call(item: Json) -> bool:
    # A misspelt "arguments" would accept any, so other keys are refused. "args" is LangChain's word.
    known = {"name", "arguments", "args", "id", "type"}
    return isinstance(item, dict) and isinstance(item.get("name"), str) and known.issuperset(item)


def _difference(expected: list[_Call], found: list[_Call], match: Match) -> str:
    """What differs, or nothing where the two match."""
    missing, unexpected = _unpaired(expected, found)
    notes = []
    if missing and match != "subset":
        notes.append(f"missing: {_named(missing)}")
    if unexpected and match != "superset":
        notes.append(f"not expected: {_named(unexpected)}")
    if match == "in_order":
        for number, (wanted, got) in enumerate(zip_longest(expected, found), start=1):
            if not (wanted and got and wanted.accepts(got)):
                return "; ".join(notes) or f"out of order: number {number} is {got}, not {wanted}"
        return ""
    return "; ".join(notes)


def _unpaired(expected: list[_Call], found: list[_Call]) -> tuple[list[_Call], list[_Call]]:
    missing, rest = [], list(found)
    # Those with arguments choose first: a bare name could take the only call that suits them.
    for wanted in sorted(expected, key=lambda call: call.arguments is None):
        index = next((at for at, got in enumerate(rest) if wanted.accepts(got)), None)
        if index is None:
            missing.append(wanted)
        else:
            del rest[index]
    return missing, rest


def _named(calls: list[_Call]) -> str:
    rest = f" and {len(calls) - _MOST_NAMED:,} more" if len(calls) > _MOST_NAMED else ""
    return ", ".join(map(str, calls[:_MOST_NAMED])) + rest
