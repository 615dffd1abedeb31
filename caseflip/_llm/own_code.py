"""What a user's own model class adds to a request. Its methods do not run in a replay, so they are read."""

import dis
import functools
import inspect
from collections.abc import Iterator
from types import CodeType, FunctionType
from typing import Any

from caseflip._base.functions import free_values
from caseflip._base.ownership import is_installed


class OwnCode:
    """The methods that a user wrote for a class, and the functions of theirs that those call."""

    def __init__(self, kind: type) -> None:
        self.constants: set[str | float] = set()
        # Attributes that the code assigns, such as a count of calls, are state and no settings.
        self.assigned: set[str] = set()
        self.reads: dict[str, Any] = {}
        self._seen: set[FunctionType] = set()
        for method in _own_methods(kind):
            self._add(method)
            # Such as a prompt that is a class variable.
            for name in _arguments(method.__code__, "LOAD_ATTR") | _arguments(method.__code__, "LOAD_METHOD"):
                if isinstance(text := inspect.getattr_static(kind, name, None), str):
                    self.reads[name] = text

    def _add(self, function: FunctionType) -> None:
        if function in self._seen:
            return
        self._seen.add(function)
        self.constants |= set(_constants(function.__code__)) - {function.__doc__}
        if function.__name__ != "__init__":
            self.assigned |= _arguments(function.__code__, "STORE_ATTR")
        for name, value in _only_read(function).items():
            if isinstance(value, FunctionType) and _is_users(value):
                self._add(value)
            else:
                self.reads[name] = value


@functools.lru_cache(maxsize=64)
def _own_methods(kind: type) -> list[FunctionType]:
    members = (member for base in kind.__mro__ for member in vars(base).values())
    held = (getattr(member, "__func__", getattr(member, "fget", member)) for member in members)
    functions = (inspect.unwrap(item) for item in held if isinstance(item, FunctionType))
    return [function for function in functions if isinstance(function, FunctionType) and _is_users(function)]


def _is_users(function: FunctionType) -> bool:
    return not is_installed(function.__code__.co_filename)


def _only_read(function: FunctionType) -> dict[str, Any]:
    """What the function assigns is state, and no setting."""
    code = function.__code__
    values = free_values(function, _arguments(code, "LOAD_GLOBAL") - _arguments(code, "STORE_GLOBAL"))
    assigned = _arguments(code, "STORE_DEREF").intersection(code.co_freevars)
    return {name: value for name, value in values.items() if name not in assigned}


def _constants(held: Any) -> Iterator[str | float]:
    """Not the instructions, which differ between Python versions."""
    if isinstance(held, CodeType):
        held = held.co_consts
    if isinstance(held, tuple | frozenset):
        for item in held:
            yield from _constants(item)
    elif type(held) in (str, int, float):
        yield held


@functools.lru_cache(maxsize=1024)
def _arguments(code: CodeType, operation: str) -> frozenset[str]:
    """The names that one kind of instruction takes. A worker has a notebook's bytecode, not its source."""
    found = {
        step.argval for step in dis.get_instructions(code) if step.opname == operation and isinstance(step.argval, str)
    }
    inner = (_arguments(held, operation) for held in code.co_consts if isinstance(held, CodeType))
    return frozenset(found.union(*inner))
