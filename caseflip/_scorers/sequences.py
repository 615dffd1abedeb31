"""Scorers for what the graph did on its way: the nodes that ran and the tools that it called."""

from typing import Literal, get_args

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import Json
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin, Unmeasured
from caseflip._scorers.expectations import as_list, part_or_whole
from caseflip._scorers.matching import Match, Occurrence, difference

Count = Literal["ran", "requested"]
Arguments = Literal["all", "given"]

# A misspelt "arguments" would accept any, so other keys are refused. "args" is LangChain's word.
_CALL_KEYS = ("name", "arguments", "args", "id", "type")


def path(match: Match = "in_order") -> Builtin:
    """The nodes that ran are those in `expected["path"]`, or in the whole expected value.

    "in_order" and "any_order" allow nothing more and nothing less. "subset" allows fewer nodes than are
    listed, and "superset" allows more; neither minds the order. "subsequence" allows more, and minds the order.
    A node counts as often as it ran.
    """
    _check_option("path", "match", match, Match)

    def score(case: Case, result: Result) -> Score:
        expected = list(map(Occurrence, as_list(part_or_whole(case, "path"))))
        return _score(difference(expected, list(map(Occurrence, result.path)), match))

    def lacks(case: Case) -> str | None:
        listed = part_or_whole(case, "path")
        fits = listed is not None and all(isinstance(item, str) for item in as_list(listed))
        return None if fits else 'a list of node names as expected["path"]'

    return Builtin("path", 1, {"match": match}, score, lacks)


def tools(match: Match = "in_order", *, count: Count = "ran", arguments: Arguments = "all") -> Builtin:
    """The tool calls are those in `expected["tools"]`, or in the whole expected value.

    Each is `{"name": ..., "arguments": ...}`, or a bare name for any arguments. `match` is as in `path`. A call
    that failed meets no expectation, and one that a tool made counts only if its name is expected.
    `count="requested"` takes every call that was asked for, whether it worked, failed or never ran.
    `arguments="given"` compares only the arguments that the expectation gives.
    """
    _check_option("tools", "match", match, Match)
    _check_option("tools", "count", count, Count)
    _check_option("tools", "arguments", arguments, Arguments)

    def score(case: Case, result: Result) -> Score:
        expected = [_expected_call(item, arguments) for item in as_list(part_or_whole(case, "tools"))]
        names = {call.name for call in expected}
        note = difference(expected, _calls(result, names, count), match)
        return _score(note + _never_ran(result, names) if note and count == "ran" else note)

    # An option at its default is left out, so that runs from before it existed still compare.
    chosen = {"count": count, "arguments": arguments}
    options = {"match": match} | {name: value for name, value in chosen.items() if value not in ("ran", "all")}
    return Builtin("tools", 1, options, score, _lacks_tools)


def _check_option(scorer: str, name: str, value: object, kind: object) -> None:
    if value not in get_args(kind):
        raise EvalError(f"{scorer}: {name}= is one of {listing(get_args(kind))}, not {value!r}.")


def _score(note: str) -> Score:
    return Score(float(not note), passed=not note, note=note)


def _expected_call(item: Json, arguments: Arguments) -> Occurrence:
    if isinstance(item, str):
        return Occurrence(item)
    return Occurrence(item["name"], item.get("arguments", item.get("args")), partial=arguments == "given")


def _calls(result: Result, expected_names: set[str], count: Count) -> list[Occurrence]:
    if (log := result.tool_log) is None:
        if count == "requested":
            raise Unmeasured("this run was stored before requests for tools were recorded. Run the graph again.")
        return [Occurrence(call.name, call.arguments) for call in result.tools]
    counted = [use for use in log if not use.nested or use.name in expected_names]
    if count == "requested":
        return [Occurrence(use.name, use.arguments) for use in counted]
    return [
        Occurrence(use.name, use.arguments, failed=use.status == "error") for use in counted if use.status != "not_run"
    ]


def _never_ran(result: Result, expected_names: set[str]) -> str:
    names = sorted(expected_names.intersection(use.name for use in result.tool_log or () if use.status == "not_run"))
    return f'; asked for and not run as a tool: {", ".join(names)} (count="requested" counts it)' if names else ""


def _lacks_tools(case: Case) -> str | None:
    listed = part_or_whole(case, "tools")
    calls = [item for item in as_list(listed) if not isinstance(item, str)]
    for call in calls:
        if isinstance(call, dict) and (unknown := [key for key in call if key not in _CALL_KEYS]):
            hint = suggestion(unknown[0], _CALL_KEYS)
            raise EvalError(
                f'The case "{case.id}" expects a tool call with the unknown key {listing(unknown)}. '
                f'A call has "name" and "arguments".{hint}'
            )
    if listed is None or not all(isinstance(call, dict) and isinstance(call.get("name"), str) for call in calls):
        return 'a list of tool names or of {"name": ..., "arguments": ...} as expected["tools"]'
    return None
