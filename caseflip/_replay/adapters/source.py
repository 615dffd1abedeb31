"""Telling an edit to a user's tool or embedding class, whose code does not run in a replay."""

import functools
from types import CodeType, FunctionType
from typing import Any

from caseflip._base.jsonform import digest
from caseflip._llm.own_code import own_functions
from caseflip._usercode.syntax import bytecode_form, definition, tree_form


def source_digest(kind: type, *callables: Any) -> str | None:
    """Comments, layout and the version of Python do not change it. None where the user wrote nothing."""
    forms = [
        digest([_code_digest(function.__code__, function.__code__.co_filename), _numbers_read(function)])
        for function in own_functions(kind, *callables)
        if not _is_generated(function)
    ]
    return digest(sorted(forms)) if forms else None


def _is_generated(function: FunctionType) -> bool:
    """As the methods of a dataclass are, and differently by each version of Python."""
    return function.__code__.co_filename == "<string>" and function.__name__.startswith("__")


@functools.lru_cache(maxsize=1024)
def _code_digest(code: CodeType, file: str) -> str:
    """Kept, since the file may be edited while this code still runs. Equal code can come from two files."""
    tree = definition(code)
    return digest(tree_form([tree.args, tree.body]) if tree else bytecode_form(code))


def _numbers_read(function: FunctionType) -> dict[str, float]:
    """Constants such as MAX_RESULTS. Not texts, which are often a key or an address from the environment."""
    held = function.__globals__
    names = (name for name in function.__code__.co_names if name.isupper() and "PORT" not in name.split("_"))
    return {name: held[name] for name in names if isinstance(held.get(name), int | float)}
