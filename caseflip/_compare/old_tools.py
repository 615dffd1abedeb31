"""What the first release scored or read in another way. That is no change in the agent, nor in the set."""

from collections.abc import Mapping

from caseflip._base.jsonform import Json
from caseflip._model.messages import messages_in
from caseflip._model.result import Result
from caseflip._sets.fields import FALLBACK_NAMES, plain


def scored_by_older_rule(old: list[Result], new: list[Result], scorers: Mapping[str, Json]) -> bool:
    """Whether only `scorers.tools` flipped, on calls that went exactly as they did before."""
    if old[0]._is_logged or not new[0]._is_logged:
        return False
    names = {name for name, identity in scorers.items() if identity.get("builtin") == "tools"}
    flipped = {name for name in scorers if _outcomes(old, name) != _outcomes(new, name)} if names else set()
    if not flipped or not flipped <= names:
        return False
    before = [_calls_and_results(result) for result in old]
    return all(_calls_and_results(result) in before for result in new) and any(map(_is_scored_anew, new))


def _outcomes(results: list[Result], name: str) -> set[bool]:
    return {score.passed for result in results if (score := result.scores.get(name))}


def _calls_and_results(result: Result) -> object:
    replies = [item["content"] for item in messages_in(result.state) if item.get("type", item.get("role")) == "tool"]
    return result.status, result.tools, replies or result.state


def _is_scored_anew(result: Result) -> bool:
    return any(use.nested or use.status == "error" for use in result.tool_log or ())


def only_gained_its_reference(old: Result, new: Result) -> bool:
    """The first release left a field such as `ground_truth` in `extra` alone. It is now also the expected value."""
    before, now = old.case, new.case
    if old._is_logged or before.expected is not None or (before.input, before.extra) != (now.input, now.extra):
        return False
    return any(plain(name) in FALLBACK_NAMES["expected"] and held == now.expected for name, held in now.extra.items())
