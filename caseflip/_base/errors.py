"""The one exception and the one warning that users see, and help in wording them."""

import difflib
import warnings
from collections.abc import Iterable


class EvalError(Exception):
    """A mistake that the user can fix. The message says where it is, and how to fix it."""

    __module__ = "caseflip"


class EvalWarning(UserWarning):
    """Something that deserves a look but stops nothing."""

    __module__ = "caseflip"


def warn(message: str) -> None:
    # Filed under the package's name: a line of our own source tells the user nothing, and puts a local path
    # into saved notebooks.
    warnings.warn_explicit(message, EvalWarning, "caseflip", 0)


def listing(names: Iterable[object], most: int = 12) -> str:
    """`"a", "b" and 3 more`, for a message that must stay short."""
    quoted = [f'"{name}"' for name in names]
    rest = f" and {len(quoted) - most:,} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest if quoted else "none"


def suggestion(typed: str, known: Iterable[str]) -> str:
    """A sentence, with a leading space, that offers the nearest known name; or nothing."""
    close = difflib.get_close_matches(typed, list(known), n=1)
    return f' Did you mean "{close[0]}"?' if close else ""


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}" if number == 1 else f"{number:,} {noun}s"
