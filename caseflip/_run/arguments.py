"""The arguments that evaluating and rescoring have in common."""

from contextlib import AbstractContextManager, nullcontext
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._model.case import Case
from caseflip._sets.evalset import EvalSet


def active_cases(evalset: Any) -> tuple[EvalSet, list[Case]]:
    """The set, and its cases that are not retired."""
    if isinstance(evalset, list | tuple):
        evalset = EvalSet(evalset)
    if not isinstance(evalset, EvalSet):
        raise EvalError(
            f"Expected an EvalSet, not {type(evalset).__name__}. "
            "Make one with EvalSet.load(path) or EvalSet.from_frame(frame)."
        )
    cases = [case for case in evalset.cases if not case.retired]
    if not cases:
        why = "every case is retired" if evalset.cases else "it is empty"
        raise EvalError(f"The set has no case to run: {why}.")
    return evalset, cases


def open_cassette(cassette: Any) -> AbstractContextManager[Any]:
    if cassette is None:
        return nullcontext()
    if not hasattr(cassette, "_open"):
        raise EvalError(f"cassette must be a Cassette, not {type(cassette).__name__}. Use Cassette(path).")
    opened: AbstractContextManager[Any] = cassette._open()
    return opened
