"""Telling an edit to a user's tool or embedding class, whose code does not run in a replay."""

import functools
import inspect
import os
from collections.abc import Iterator
from pathlib import Path
from types import CodeType, FunctionType, ModuleType
from typing import Any

from caseflip._base.functions import free_values
from caseflip._base.jsonform import digest
from caseflip._llm.own_code import own_functions
from caseflip._usercode.syntax import bytecode_form, code_objects, definition, tree_form


def source_digest(kind: type, *callables: Any) -> str | None:
    """Comments, layout and the version of Python do not change it. None where the user wrote nothing."""
    forms = [_function_digest(function) for function in own_functions(kind, *callables) if not _is_generated(function)]
    return digest(sorted(forms)) if forms else None


def tool_code(tool: Any) -> dict[str, str]:
    """The digest of each function of the user's that the tool can reach, with its file from the working folder."""
    bodies = [vars(tool).get("func"), vars(tool).get("coroutine")]
    owners = [tool, *(getattr(body, "__self__", None) for body in bodies)]
    functions = own_functions(type(tool), *bodies)
    for function in functions:
        reached = own_functions(object, *_attributes_called(function, owners))
        functions += [other for other in reached if other not in functions]
    return {_function_digest(one): _place(one) for one in functions if not _is_generated(one)}


def _attributes_called(function: FunctionType, owners: list[Any]) -> Iterator[Any]:
    """As in `payments.refund(...)`, of a module, a class or an object. Such an object joins `owners`, for `self`."""
    names = {name for code in code_objects(function.__code__) for name in code.co_names}
    read = [held for held in free_values(function, names).values() if not any(held is known for known in owners)]
    owners += [held for held in read if not isinstance(held, ModuleType | FunctionType)]
    for owner in (*read, *owners):
        for name in sorted(names):
            member = inspect.getattr_static(owner, name, None)
            yield member.__func__ if isinstance(member, staticmethod | classmethod) else member


def _place(function: FunctionType) -> str:
    """Each version of an investigation runs in a copy, so the start of a path means nothing."""
    file = Path(function.__code__.co_filename).absolute()
    return file.relative_to(os.path.commonpath([file, Path.cwd()])).as_posix()


def _function_digest(function: FunctionType) -> str:
    return digest([_code_digest(function.__code__, function.__code__.co_filename), _numbers_read(function)])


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
