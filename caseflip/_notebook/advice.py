"""Errors and warnings as the user of a notebook needs them."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

from caseflip._base.errors import EvalError, EvalWarning
from caseflip._base.text import visible
from caseflip._sets.source import option

_FOR_CODE_AND_COMMAND = re.compile(r"Target\((input|answer)=\.\.\.\) or --\1")
_SET_OPTIONS = {
    **{option(role): f"{role.upper()}_FIELD" for role in ("input", "expected", "id")},
    **{option(name): f"SET = EvalSet.load(path, {name}=...)" for name in ("encoding", "columns")},
}


def show_only(error: BaseException, message: str) -> None:
    """IPython shows this message in place of a traceback, which would bury it."""
    vars(error)["_render_traceback_"] = [visible(message, keep="\n")].copy


@contextlib.contextmanager
def without_traceback() -> Iterator[None]:
    try:
        yield
    except EvalError as error:
        show_only(error, f"EvalError: {error}")
        raise


@contextlib.contextmanager
def for_the_parameter_cell() -> Iterator[None]:
    """Advice names the cell's parameters, in place of keywords and flags that the cell does not have."""
    with without_traceback(), warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            usual(EvalWarning(_reworded(message)) if isinstance(message, EvalWarning) else message, *details, **more)

        warnings.showwarning = show
        try:
            yield
        except EvalError as error:
            error.args = (_reworded(error),)
            raise


def _reworded(message: Exception) -> str:
    text = str(message)
    for wording, parameter in _SET_OPTIONS.items():
        text = text.replace(wording, f"{parameter} in the first cell")
    return _FOR_CODE_AND_COMMAND.sub(
        lambda found: "{0} in the first cell, or CASEFLIP_{0}".format(found[1].upper()), text
    )
