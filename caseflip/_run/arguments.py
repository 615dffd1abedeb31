"""The arguments that evaluating, rescoring and investigating have in common."""

import math
import sys
from collections.abc import Iterable
from contextlib import AbstractContextManager, nullcontext
from numbers import Integral, Real
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._model.case import Case
from caseflip._replay import Cassette
from caseflip._sets.evalset import EvalSet

_NOT_WATCHED = (
    "Tools are answered from the record, and a case stops before an HTTP request that could change something. "
    "Not watched: database drivers, files, subprocesses, mail, gRPC and WebSockets. A node that uses one acts for real."
)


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


def check_count(name: str, count: Any) -> None:
    if not isinstance(count, Integral) or count < 1:
        raise EvalError(f"{name} must be a whole number, 1 or more, not {count!r}.")


def check_limits(concurrency: Any, timeout: Any) -> None:
    check_count("concurrency", concurrency)
    if timeout is not None and not (isinstance(timeout, Real) and 0 < float(timeout) < math.inf):
        raise EvalError(f"timeout must be a number of seconds above 0, not {timeout!r}.")


def check_guard(cases: Iterable[Case]) -> None:
    """Recorded turns rest on the same patches as a cassette."""
    if any(case.recorded_tools is not None for case in cases):
        from caseflip._replay.canary import check_patches

        check_patches()


def say_what_is_not_watched(cases: Iterable[Case]) -> None:
    if any(case.recorded_tools is not None for case in cases):
        print(_NOT_WATCHED, file=sys.stderr)


def open_cassette(cassette: Any) -> AbstractContextManager[Any]:
    if cassette is None:
        return nullcontext()
    if not isinstance(cassette, Cassette):
        raise EvalError(f"cassette must be a Cassette, not {type(cassette).__name__}. Use Cassette(path).")
    # Here, so that a run with no cassette loads none of its machinery.
    from caseflip._replay.canary import check_patches
    from caseflip._replay.session import open_session

    check_patches()
    return open_session(cassette)
