"""What the first release read in another way. That is no change in the agent, nor in the set."""

from caseflip._model.result_data import ResultData
from caseflip._sets.fields import FALLBACK_NAMES, plain


def only_gained_its_reference(old: ResultData, new: ResultData) -> bool:
    """The first release left a field such as `ground_truth` in `extra` alone. It is now also the expected value."""
    before, now = old.case, new.case
    if old.is_logged or before.expected is not None or (before.input, before.extra) != (now.input, now.extra):
        return False
    return any(plain(name) in FALLBACK_NAMES["expected"] and held == now.expected for name, held in now.extra.items())


def scored_by_another_rule(old: ResultData, new: ResultData) -> bool:
    """The first release could not tell failed and nested tool calls from others."""
    if not any(use.status == "error" or use.nested for use in new.tool_log or ()):
        return False
    old_marks, new_marks = ({name: score.passed for name, score in result.scores.items()} for result in (old, new))
    same_deeds = all(getattr(old, part) == getattr(new, part) for part in ("status", "answer", "tools", "state"))
    return same_deeds and old_marks != new_marks
