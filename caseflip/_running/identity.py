"""Telling whether two runs used the same scorer.

A user's scorer is known by its syntax tree, so comments, layout and the Python version do not count. The values
and the helper functions of the user's own that it reads count too: a threshold is as much the scorer as its body.
"""

import ast
import dis
import functools
import linecache
import re
import site
import sysconfig
from collections.abc import Iterator, Mapping
from contextlib import suppress
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from caseflip._builtin import Builtin, Scorer
from caseflip._jsonform import Json, digest, exact_json_form

_LIBRARY_FOLDERS = (sysconfig.get_path("stdlib"), site.getusersitepackages(), *site.getsitepackages(), "<frozen")
_MUTATORS = frozenset({"add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update", "write"})
_NOT_BEHAVIOUR = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "decorator_list"})
_MAX_DEPTH = 30

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def identify(scorer: Scorer) -> dict[str, Json]:
    if isinstance(scorer, Builtin):
        arguments = {name: digest(_describe(value, ())) for name, value in scorer.arguments.items()}
        return {"builtin": scorer.name, "revision": scorer.revision, "arguments": arguments}
    return {"source": digest(_describe(scorer, ()))}


def _describe(value: Any, within: tuple[int, ...]) -> Json:
    if value is None or type(value) in (str, int, bool):
        return value
    if id(value) in within or len(within) > _MAX_DEPTH:
        return "<recursion>"
    within = (*within, id(value))
    if isinstance(value, Builtin):
        return identify(value)
    if isinstance(value, functools.partial):
        return _describe([value.func, value.args, value.keywords], within)
    if isinstance(value, FunctionType):
        return _describe_function(value, within)
    if isinstance(value, MethodType):
        return _describe([value.__func__, value.__self__], within)
    if isinstance(value, ModuleType):
        return value.__name__
    if isinstance(value, re.Pattern):
        return [exact_json_form(value.pattern), int(value.flags)]
    if isinstance(value, list | tuple):
        return [_describe(item, within) for item in value]
    if isinstance(value, Mapping):
        return {str(key): _describe(item, within) for key, item in value.items()}
    if isinstance(value, type):
        return _describe(_own_members(value), within) or value.__qualname__
    if hasattr(value, "__wrapped__"):
        return _describe(value.__wrapped__, within)
    return _describe_instance(value, within)


def _describe_instance(value: Any, within: tuple[int, ...]) -> Json:
    members = _own_members(type(value))
    # A LangChain model says itself which of its settings matter, and leaves out its key and its client.
    if isinstance(settings := getattr(value, "_identifying_params", None), Mapping):
        return [type(value).__name__, exact_json_form(dict(settings))]
    if not members:
        return exact_json_form(value)
    methods = [member for name, member in members.items() if isinstance(member, FunctionType) and name != "__init__"]
    changing = {name for method in methods if (tree := _definition(method.__code__)) for name in _changed(tree)}
    held = {name: item for name, item in getattr(value, "__dict__", {}).items() if f"self.{name}" not in changing}
    return _describe([members, held], within)


def _own_members(kind: type) -> dict[str, Any]:
    """The methods and constants of the user's own classes among `kind` and its bases."""
    members: dict[str, Any] = {}
    for base in reversed(kind.__mro__):
        held = {name: getattr(item, "__func__", getattr(item, "fget", item)) for name, item in _written(base)}
        methods = {name: item for name, item in held.items() if isinstance(item, FunctionType) and _is_users(item)}
        if methods:
            members |= methods | {name: item for name, item in held.items() if not name.startswith("_")}
    return members


def _written(kind: type) -> Iterator[tuple[str, Any]]:
    for name, item in vars(kind).items():
        # What dataclasses generate differs between Python versions.
        if not (isinstance(item, FunctionType) and name.startswith("__") and name not in ("__init__", "__call__")):
            yield name, item


def _is_users(function: FunctionType) -> bool:
    file = function.__code__.co_filename
    generated = file == "<string>" and function.__name__ == "__init__"
    return (
        not generated and not file.startswith(_LIBRARY_FOLDERS) and not str(function.__module__).startswith("caseflip.")
    )


def _describe_function(function: FunctionType, within: tuple[int, ...]) -> Json:
    code = function.__code__
    # A library's function is named, not read, so that upgrading it keeps runs comparable; unless it is the scorer.
    if not _is_users(function) and len(within) > 1:
        return [function.__qualname__, _describe(getattr(function, "__wrapped__", None), within)]
    tree = _definition(code)
    changing = _changed(tree) if tree else set()
    reads = {name: value for name, value in _free_values(function).items() if name not in changing}
    body = _tree_form([tree.args, tree.body]) if tree else _bytecode_form(code)
    return [body, _describe([function.__defaults__, function.__kwdefaults__, reads], within)]


def _free_values(function: FunctionType) -> dict[str, Any]:
    code = function.__code__
    names = {name for inner in _code_objects(code) for name in inner.co_names}
    values = {name: function.__globals__[name] for name in names & _global_names(code) & function.__globals__.keys()}
    for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    for name, module in list(values.items()):
        file = getattr(module, "__file__", None) if isinstance(module, ModuleType) else None
        if file and not file.startswith(_LIBRARY_FOLDERS) and not module.__name__.startswith("caseflip"):
            values |= {f"{name}.{used}": vars(module)[used] for used in names & vars(module).keys()}
    return values


def _global_names(code: CodeType) -> set[str]:
    instructions = (step for inner in _code_objects(code) for step in dis.get_instructions(inner))
    return {step.argval for step in instructions if step.opname in ("LOAD_GLOBAL", "LOAD_NAME")}


def _code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _code_objects(constant)


def _definition(code: CodeType) -> _Definition | None:
    """The syntax tree that `code` was compiled from, if its source is still to be had."""
    linecache.checkcache(code.co_filename)
    candidates = [
        node
        for node in _definitions("".join(linecache.getlines(code.co_filename)))
        if getattr(node, "name", "<lambda>") == code.co_name
        and min(part.lineno for part in [node, *getattr(node, "decorator_list", [])]) == code.co_firstlineno
    ]
    # Several lambdas may share a line: take the last one whose body starts before any of this code does.
    starts = [(line, column) for line, _, column, end in code.co_positions() if line and column is not None and end]
    if len(candidates) > 1 and starts:
        places = [(node.body.lineno, node.body.col_offset, node) for node in candidates if isinstance(node, ast.Lambda)]
        before = [place for place in places if place[:2] <= min(starts)]
        return max(before, key=lambda place: place[:2])[2] if before else None
    return candidates[0] if len(candidates) == 1 else None


@functools.lru_cache(maxsize=16)
def _definitions(source: str) -> list[_Definition]:
    try:
        return [node for node in ast.walk(ast.parse(source)) if isinstance(node, _Definition)]
    except SyntaxError:
        return []


def _changed(tree: ast.AST) -> set[str]:
    """What the code writes to, such as a log or a memo. That is its state, and differs after every run."""
    changed: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            changed.update(node.names)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed.update((ast.unparse(node), ast.unparse(node.value)))
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
            changed.add(ast.unparse(node.value))
    return changed


def _tree_form(node: Any) -> Json:
    """Empty fields are left out, since each Python version adds some."""
    if isinstance(node, list):
        return [_tree_form(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return [_tree_form(part) for part in node.values if getattr(part, "value", None) != ""]
    if not isinstance(node, ast.AST):
        return node
    fields = {
        name: held for name, held in ast.iter_fields(node) if name not in _NOT_BEHAVIOUR and held not in (None, [])
    }
    return [type(node).__name__, {name: _tree_form(held) for name, held in fields.items()}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def _bytecode_form(code: CodeType) -> Json:
    """For a function typed into a plain prompt, which keeps no source. It holds for one Python version."""
    return [
        [step.opname, "<code>" if isinstance(step.argval, CodeType) else exact_json_form(step.argval)]
        for inner in _code_objects(code)
        for step in dis.get_instructions(inner)
    ]
