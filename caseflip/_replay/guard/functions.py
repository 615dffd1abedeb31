"""The tools that exist, and a catch on the plain function of each, since a node may call that and pass LangChain by."""

import functools
import gc
import inspect
import threading
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from types import CodeType, FunctionType, MethodType
from typing import Any

from langchain_core.tools import BaseTool

from caseflip._base.ownership import is_installed
from caseflip._replay import tool_names

_lock = threading.Lock()
_holders: Counter[FunctionType] = Counter()
_originals: dict[FunctionType, FunctionType] = {}

# A function's code can only give way to code of the same kind, with the same free variables.
_CATCH = """
def enclosing({free}):
    {kind} catch(*arguments, _caseflip_catch, **named):
        ({free})
        return {wait} _caseflip_catch()(*arguments, **named)
"""


class KnownTools:
    """Those of this process. A node may hold a tool that the graph does not show."""

    def __init__(self, graph: Any) -> None:
        self.in_tool_nodes = tool_names.in_tool_nodes(graph)
        self.tools = tool_names.in_this_process()
        self._namesakes: dict[str, list[FunctionType]] = {}

    def functions_of(self, name: str) -> list[FunctionType]:
        return [function for tool in self.tools.get(name, ()) for function in _plain_functions(tool)]

    def functions_named(self, name: str) -> list[FunctionType]:
        """For a call that a node will carry out by hand. That node may have made its tool just now."""
        if name not in self._namesakes:
            self.tools = tool_names.in_this_process()
            named = [held for held in gc.get_objects() if type(held) is FunctionType and held.__name__ == name]
            self._namesakes[name] = [held for held in named if _can_be_caught(held) and held not in _originals.values()]
        return self.functions_of(name) + self._namesakes[name]


def _plain_functions(tool: BaseTool) -> Iterator[FunctionType]:
    for held in (vars(tool).get("func"), vars(tool).get("coroutine")):
        while isinstance(held, functools.partial | MethodType):
            held = held.func if isinstance(held, functools.partial) else held.__func__
        if isinstance(held, FunctionType) and _can_be_caught(held):
            yield held


def _can_be_caught(function: FunctionType) -> bool:
    """A library's function, such as `invoke`, serves others too, unless it was made for one tool."""
    code = _originals.get(function, function).__code__
    is_generator = code.co_flags & (inspect.CO_GENERATOR | inspect.CO_ASYNC_GENERATOR)
    return not is_generator and ("<locals>" in code.co_qualname or not is_installed(code.co_filename))


@contextmanager
def caught(function: FunctionType, before: Callable[[FunctionType], None]) -> Iterator[None]:
    """`before` is called ahead of the body, under whichever name or dispatch table the function is reached."""
    with _lock:
        if not _holders[function]:
            _catch(function, before)
        _holders[function] += 1
    try:
        yield
    finally:
        with _lock:
            _holders[function] -= 1
            if not _holders[function]:
                del _holders[function]
                _restore(function)


def _catch(function: FunctionType, before: Callable[[FunctionType], None]) -> None:
    code = function.__code__
    original = FunctionType(code, function.__globals__, function.__name__, function.__defaults__, function.__closure__)
    original.__kwdefaults__ = function.__kwdefaults__
    _originals[function] = functools.update_wrapper(original, function)  # type: ignore[assignment]
    del vars(original)["__wrapped__"]
    vars(original).update(vars(function))

    def catch() -> FunctionType:
        before(function)
        return original

    # LangChain reads the signature each time that it shows the function to a model.
    vars(function).setdefault("__wrapped__", original)
    function.__kwdefaults__ = {**(function.__kwdefaults__ or {}), "_caseflip_catch": catch}
    function.__code__ = _catching_code(code.co_freevars, bool(code.co_flags & inspect.CO_COROUTINE))


def _restore(function: FunctionType) -> None:
    original = _originals.pop(function)
    function.__code__ = original.__code__
    function.__kwdefaults__ = original.__kwdefaults__
    if vars(function)["__wrapped__"] is original:
        del vars(function)["__wrapped__"]


@functools.cache
def _catching_code(free: tuple[str, ...], is_async: bool) -> CodeType:
    kind, wait = ("async def", "await") if is_async else ("def", "")
    code: Any = compile(_CATCH.format(free=", ".join(free), kind=kind, wait=wait), __file__, "exec")
    for _ in ("enclosing", "catch"):
        code = next(constant for constant in code.co_consts if isinstance(constant, CodeType))
    return code  # type: ignore[no-any-return]
