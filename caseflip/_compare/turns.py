"""Where in a conversation two results first take different paths."""

from itertools import zip_longest

from caseflip._model.result import Result
from caseflip._model.step import is_call


def turn_of_path_change(old: Result, new: Result) -> int | None:
    """From 0. None where the case is no conversation."""
    if not (old._is_conversation or new._is_conversation):
        return None
    for before, now in zip_longest(_calls(old), _calls(new)):
        if before != now:
            return int(min(call[0] for call in (before, now) if call))
    return None


def _calls(result: Result) -> list[tuple[int, str, int]]:
    return [(step.turn, step.node, step.superstep) for step in result._outlines if is_call(step.node)]
