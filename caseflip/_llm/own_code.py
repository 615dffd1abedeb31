"""What a user's own model class adds to a request. Its methods do not run in a replay, so they are read."""

import dis
import functools
import inspect
import site
import sysconfig
from collections.abc import Iterator
from contextlib import suppress
from types import CodeType, FunctionType
from typing import Any

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages())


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
        for name, value in _free_values(function):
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
    in_library = function.__code__.co_filename.startswith((*_LIBRARY_FOLDERS, "<frozen"))
    return not in_library and not str(function.__module__).startswith("caseflip.")


def _free_values(function: FunctionType) -> Iterator[tuple[str, Any]]:
    code = function.__code__
    for name in sorted(_arguments(code, "LOAD_GLOBAL") - _arguments(code, "STORE_GLOBAL")):
        if name in function.__globals__:
            yield name, function.__globals__[name]
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        if name not in _arguments(code, "STORE_DEREF"):
            with suppress(ValueError):
                yield name, cell.cell_contents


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
