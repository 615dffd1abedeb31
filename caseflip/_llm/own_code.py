"""What a user's own model class or tool adds to a request. Its code does not run in a replay, so it is read."""

import dis
import functools
import inspect
import re
from collections.abc import Iterator
from types import CodeType, FunctionType, MethodType
from typing import Any

from caseflip._base.functions import free_values
from caseflip._base.ownership import is_installed

# From Python 3.14 on, annotations are compiled into functions of this name.
_ANNOTATIONS = "__annotate__"
_LOADS = frozenset({"LOAD_CONST", "LOAD_SMALL_INT", "RETURN_CONST"})
_SENDERS = re.compile(r"_a?(generate|stream|call|run)|a?embed_(query|documents)")
_MUTATORS = frozenset({"add", "append", "extend", "insert", "pop", "popleft", "setdefault", "update"})


class OwnCode:
    """The methods that a user wrote for a class, and the functions of theirs that those call.

    The `portable` constants are the same on every version of Python.
    """

    def __init__(self, kind: type, portable: bool = False) -> None:
        self._portable = portable
        self.constants: set[str | float] = set()
        # Attributes that the code assigns, such as a count of calls, are state and no settings.
        self.assigned: set[str] = set()
        self.reads: dict[str, Any] = {}
        self._seen: set[FunctionType] = set()
        for method in _own_methods(kind):
            if portable and method.__name__ == _ANNOTATIONS:
                continue
            self._add(method)
            # Such as a prompt that is a class variable.
            for name in _arguments(method.__code__, "LOAD_ATTR") | _arguments(method.__code__, "LOAD_METHOD"):
                if isinstance(text := inspect.getattr_static(kind, name, None), str):
                    self.reads[name] = text

    def _add(self, function: FunctionType) -> None:
        if function in self._seen:
            return
        self._seen.add(function)
        held = _loaded_constants(function.__code__) if self._portable else function.__code__
        self.constants |= set(_constants(held)) - {function.__doc__}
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
def _loaded_constants(code: CodeType) -> frozenset[Any]:
    """Python 3.14 keeps small numbers in its instructions, and 3.13 no longer has KW_NAMES for a call's keywords."""
    found: set[Any] = set()
    for step in dis.get_instructions(code):
        value = code.co_consts[step.arg or 0] if step.opname == "KW_NAMES" else step.argval
        if step.opname not in _LOADS and step.opname != "KW_NAMES":
            continue
        if isinstance(value, slice):
            found.update((value.start, value.stop, value.step))
        elif not isinstance(value, CodeType):
            found.update(_constants(value))
        elif value.co_name != _ANNOTATIONS:
            found |= _loaded_constants(value)
    for inner in code.co_consts:
        if isinstance(inner, CodeType) and not inner.co_name.startswith(("<", _ANNOTATIONS)):
            # Before 3.14, an inner function's annotations are built from these names.
            found -= {*inner.co_varnames[: inner.co_argcount + inner.co_kwonlyargcount], "return"}
    return frozenset(found)


@functools.lru_cache(maxsize=64)
def state_of(kind: type) -> frozenset[str]:
    """The attributes that change with use, such as a count of calls or a place in a list of replies."""
    senders = (held for base in kind.__mro__ for name, held in vars(base).items() if _SENDERS.fullmatch(name))
    own = (method for method in _own_methods(kind) if method.__name__ not in ("__init__", "model_post_init"))
    functions = [inspect.unwrap(function) for function in (*senders, *own) if isinstance(function, FunctionType)]
    return frozenset(name for function in functions for name in _changed_attributes(function.__code__))


def _changed_attributes(code: CodeType) -> set[str]:
    changed = set(_arguments(code, "STORE_ATTR"))
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for first, second, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_method = second.opname in ("LOAD_ATTR", "LOAD_METHOD") and second.argval in _MUTATORS
        if first.opname == "LOAD_ATTR" and (is_method or third.opname == "STORE_SUBSCR"):
            changed.add(first.argval)
    return changed


def own_functions(kind: type, *callables: Any) -> list[FunctionType]:
    """What the user wrote for a class and for `callables`, with the functions of theirs that those call."""
    functions = [*_own_methods(kind), *filter(None, map(_function_behind, callables))]
    for function in functions:
        called = filter(None, map(_function_behind, _only_read(function).values()))
        functions += [other for other in dict.fromkeys(called) if other not in functions]
    return [function for function in functions if function.__name__ != _ANNOTATIONS]


def _function_behind(value: Any) -> FunctionType | None:
    """The user's function, through partials, methods and decorators."""
    while isinstance(value, functools.partial | MethodType):
        value = value.func if isinstance(value, functools.partial) else value.__func__
    value = inspect.unwrap(value) if isinstance(value, FunctionType) else value
    return value if isinstance(value, FunctionType) and _is_users(value) else None


@functools.lru_cache(maxsize=1024)
def _arguments(code: CodeType, operation: str) -> frozenset[str]:
    """The names that one kind of instruction takes. A worker has a notebook's bytecode, not its source."""
    found = {
        step.argval for step in dis.get_instructions(code) if step.opname == operation and isinstance(step.argval, str)
    }
    inner = (_arguments(held, operation) for held in code.co_consts if isinstance(held, CodeType))
    return frozenset(found.union(*inner))
