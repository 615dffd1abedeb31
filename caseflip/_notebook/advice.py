"""Errors and warnings as the user of a parameter cell needs them."""

import contextlib
import re
import warnings
from collections.abc import Iterator
from typing import Any

from caseflip._base.errors import EvalError, EvalWarning
from caseflip._base.text import visible

_FOR_CODE_AND_COMMAND = re.compile(r"Target\((input|answer)=\.\.\.\) or --\1")


@contextlib.contextmanager
def for_the_parameter_cell() -> Iterator[None]:
    with warnings.catch_warnings():
        usual = warnings.showwarning

        def show(message: Warning | str, *details: Any, **more: Any) -> None:
            usual(EvalWarning(_reworded(message)) if isinstance(message, EvalWarning) else message, *details, **more)

        warnings.showwarning = show
        try:
            yield
        except EvalError as error:
            error.args = (_reworded(error),)
            # IPython shows these lines in place of a traceback, which would bury the message.
            lines = [visible(f"EvalError: {error}", keep="\n")]
            vars(error)["_render_traceback_"] = lines.copy
            raise


def _reworded(message: Exception) -> str:
    return _FOR_CODE_AND_COMMAND.sub(
        lambda found: "{0} in the first cell, or CASEFLIP_{0}".format(found[1].upper()), str(message)
    )
