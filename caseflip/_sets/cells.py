"""A list that a table holds in one cell."""

import ast
import json
import re
import warnings
from contextlib import suppress
from typing import Any

from caseflip._base.jsonform import exact_json_form

_TEXT = re.compile(r"""'[^'\\\n]*(?:\\.[^'\\\n]*)*'|"[^"\\\n]*(?:\\.[^"\\\n]*)*\"""")
# Python's parser needs about a hundred times the memory of its input.
_LONGEST_LITERAL = 1_000_000


def list_in(cell: Any) -> Any:
    """The list that a text spells, as JSON or as pandas writes one. Anything else is returned as it is."""
    if not (isinstance(cell, str) and cell.startswith("[") and cell.rstrip().endswith("]")):
        return cell
    with suppress(ValueError, RecursionError):
        return json.loads(cell)
    if len(cell) <= _LONGEST_LITERAL:
        with suppress(ValueError, TypeError, SyntaxError, RecursionError, MemoryError), warnings.catch_warnings():
            # Python warns of an escape that it does not know, and keeps it as it is.
            warnings.simplefilter("ignore")
            if isinstance(value := ast.literal_eval(_with_commas(cell)), list):
                return exact_json_form(value)
    return cell


def _with_commas(cell: str) -> str:
    """NumPy writes ['a' 'b'], which Python would read as one text."""
    return cell if _TEXT.sub("", cell).strip("[] \n") else _TEXT.sub(r"\g<0>,", cell)
