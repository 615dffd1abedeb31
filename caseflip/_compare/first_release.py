"""What an older release read in another way. That is no change in the agent, nor in the set."""

from caseflip._base.jsonform import digest
from caseflip._model.header import Header
from caseflip._model.messages import without_reasoning
from caseflip._model.result import Result
from caseflip._model.result_data import ResultData
from caseflip._scorers.numbers import number
from caseflip._sets.fields import FALLBACK_NAMES, plain


def only_gained_its_reference(old: ResultData, new: ResultData) -> bool:
    """An older release left a field such as `ground_truth` in `extra` alone. It is now also the expected value."""
    before, now = old.case, new.case
    if (
        old.retrievals is not None
        or before.expected is not None
        or (before.input, before.extra) != (now.input, now.extra)
    ):
        return False
    return any(plain(name) in FALLBACK_NAMES["expected"] and held == now.expected for name, held in now.extra.items())


def scored_by_another_rule(old: ResultData, new: ResultData, header: Header) -> str:
    """Why today's scorers might mark the old result in another way, or nothing. `header` is the old run's."""
    if not old.is_logged and new.tool_calls and _counted_other_tool_calls(old, new):
        return "It did the same in both runs, but the old one was scored as if failed and nested tool calls counted."
    # A case that passes today needs no old score to be trusted.
    if new.passed or old.retrievals is not None:
        return ""
    if _failed_by_remote_tools(old, new, header):
        return "The old release did not see the tools that ran elsewhere. Run the old version again."
    if new.last_words:
        return "The old release did not deliver a simulated user's last words. Run the old version again."
    if any(without_reasoning(turn.answer) != turn.answer for turn in old.turns):
        return "The old answer was scored with its inline reasoning. Rescore the old run."
    if old.status == "ok" and any(_misread_number(old, new, name, header) for name in old.scores):
        return "The old release read the number in the old answer in another way. Rescore the old run."
    return ""


def _failed_by_remote_tools(old: ResultData, new: ResultData, header: Header) -> bool:
    if new.status != "ok" or "remote_tools" not in (new.watched or ()):
        return False
    lost = [header.scorers[name] for name, score in old.scores.items() if score.passed > new.scores[name].passed]
    by_tools = all(identity.get("inner", identity).get("builtin") == "tools" for identity in lost)
    return bool(lost) and (by_tools or old.answer == new.answer)


def _misread_number(old: ResultData, new: ResultData, name: str, header: Header) -> bool:
    identity, passed, today = header.scorers[name], old.scores[name].passed, number()
    if identity.get("inner", identity).get("builtin") != "number":
        return False
    if [turn.answer for turn in old.turns] == [turn.answer for turn in new.turns]:
        return new.status == "ok" and passed != new.scores[name].passed
    if "inner" in identity or today.lacks(old.case):
        return False
    # A run stores only a digest of the tolerances. What is exactly right passes under any.
    is_exact = identity["arguments"] == {key: digest(value) for key, value in today.arguments.items()}
    is_right = getattr(today(old.case, Result(old)), "passed", False)
    return is_right != passed and (is_right or is_exact)


def _counted_other_tool_calls(old: ResultData, new: ResultData) -> bool:
    """The first release could not tell failed and nested tool calls from others."""
    if not any(use.status == "error" or use.nested for use in new.tool_log or ()):
        return False
    old_marks, new_marks = ({name: score.passed for name, score in result.scores.items()} for result in (old, new))
    same_deeds = all(getattr(old, part) == getattr(new, part) for part in ("status", "answer", "tools", "state"))
    return same_deeds and old_marks != new_marks
