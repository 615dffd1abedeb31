"""Reading a function's code in a form that comments, layout and the Python version do not change."""

import ast
import dis
import functools
import linecache
from collections.abc import Iterator
from types import CodeType
from typing import Any

from caseflip._base.jsonform import Json, exact_json_form

_MUTATORS = frozenset({"add", "append", "appendleft", "extend", "insert", "put", "setdefault", "update", "write"})
_NOT_BEHAVIOUR = frozenset({"annotation", "returns", "type_comment", "type_params", "kind", "decorator_list"})

_Definition = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda


def imported_modules(tree: ast.AST) -> Iterator[str]:
    """What the code imports in its own body. A relative name keeps its dots."""
    for node in ast.walk(tree):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            module = "." * node.level + (node.module or "")
            yield module
            yield from (f"{module.removesuffix('.') if not node.module else module}.{a.name}" for a in node.names)


def global_names(code: CodeType) -> set[str]:
    return {name for operation, name in _named_operations(code) if operation in ("LOAD_GLOBAL", "LOAD_NAME")}


def assigned_names(code: CodeType) -> set[str]:
    """The globals and the variables of closures that the code binds."""
    return {name for operation, name in _named_operations(code) if operation in ("STORE_GLOBAL", "STORE_DEREF")}


@functools.lru_cache(maxsize=1024)
def _named_operations(code: CodeType) -> frozenset[tuple[str, str]]:
    steps = (step for inner in code_objects(code) for step in dis.get_instructions(inner))
    return frozenset((step.opname, step.argval) for step in steps if isinstance(step.argval, str))


def code_objects(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from code_objects(constant)


def definition(code: CodeType) -> _Definition | None:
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


@functools.lru_cache(maxsize=1024)
def changed_names(tree: ast.AST) -> frozenset[str]:
    """What the code writes to, such as a log or a memo. That is its state, and differs after every run."""
    changed: set[str] = set()
    for node in ast.walk(tree):
        if isinstance(node, ast.Global | ast.Nonlocal):
            changed.update(node.names)
        elif isinstance(node, ast.Subscript | ast.Attribute) and not isinstance(node.ctx, ast.Load):
            changed.update((ast.unparse(node), ast.unparse(node.value)))
        elif isinstance(node, ast.Attribute) and node.attr in _MUTATORS:
            changed.add(ast.unparse(node.value))
    return frozenset(changed)


def tree_form(node: Any) -> Json:
    """Empty fields are left out, since each Python version adds some."""
    if isinstance(node, list):
        return [tree_form(item) for item in node if not _is_docstring(item)]
    if isinstance(node, ast.Constant):
        return ascii(node.value)
    if isinstance(node, ast.JoinedStr):
        return [tree_form(part) for part in node.values if getattr(part, "value", None) != ""]
    if not isinstance(node, ast.AST):
        return node
    fields = {
        name: held for name, held in ast.iter_fields(node) if name not in _NOT_BEHAVIOUR and held not in (None, [])
    }
    return [type(node).__name__, {name: tree_form(held) for name, held in fields.items()}]


def _is_docstring(node: Any) -> bool:
    return isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)


def bytecode_form(code: CodeType) -> Json:
    """For a function typed into a plain prompt, which keeps no source. It holds for one Python version."""
    return [
        [step.opname, "<code>" if isinstance(step.argval, CodeType) else exact_json_form(step.argval)]
        for inner in code_objects(code)
        for step in dis.get_instructions(inner)
    ]
