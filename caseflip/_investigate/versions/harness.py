"""Giving an old version today's user and setup, even where they share a file with the agent.

Today's definitions are run inside the old modules. So a setup that resets a fake database resets the old version's.
"""

import ast
import functools
import inspect
import linecache
import re
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import decode_source, resolve_name
from pathlib import Path
from typing import Any

from langgraph.pregel import Pregel

from caseflip._base.errors import EvalError
from caseflip._base.ownership import own_modules
from caseflip._graph.target import Target
from caseflip._investigate.versions.recipe import HARNESS, packed, reference_to, unpacked
from caseflip._investigate.versions.relocating import Relocation
from caseflip._usercode.loading import load_object

_DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
_IMPORTS = (ast.Import, ast.ImportFrom)


@dataclass(frozen=True)
class Expression:
    """An expression, and today's text of the file in which it has its meaning. `file` is from the root."""

    file: str
    text: str
    expression: str


@dataclass
class Harness:
    # For the user and the setup, what to evaluate in turn, of which the last gives the value; or its pickle.
    parts: dict[str, list[Expression] | bytes] = field(default_factory=dict)
    # The files that it needs, which a version that lacks them may be given.
    needs: set[str] = field(default_factory=set)


def describe_harness(target: Target, held: Any, parts: Iterable[str], root: Path) -> Harness:
    """Runs in today's process. `held` is the object that the user named, from which `target` was made."""
    harness = Harness()
    home = _place(reference_to(held), root) if isinstance(held, Target) else None
    for part in parts:
        value = getattr(target, part)
        place = value and (_place(reference_to(value), root) or (home and _argument(root, *home, part)))
        if not place:
            harness.parts[part] = packed(value, f"the Target's {part}")
            continue
        places = dict.fromkeys(filter(None, [_definition(value, root), place]))
        harness.parts[part] = [Expression(file, _text(root / file), expression) for file, expression in places]
        harness.needs |= {name for file, _ in places for name in _with_imports(root, file)}
    if home and (graph := _place(reference_to(target.graph), root)) and graph[0] != home[0]:
        # This file only wraps a graph that is made elsewhere.
        harness.needs |= _with_imports(root, home[0]) - _with_imports(root, graph[0])
    else:
        made_in = home or _place(reference_to(target.graph), root)
        harness.needs -= {made_in[0]} if made_in else set()
    return harness


def _place(reference: str | None, root: Path) -> tuple[str, str] | None:
    file, _, name = (reference or "").rpartition(":")
    return (Path(file).relative_to(root).as_posix(), name) if Path(file).is_relative_to(root) else None


def _text(path: Path) -> str:
    return decode_source(path.read_bytes())


def _argument(root: Path, file: str, name: str, part: str) -> tuple[str, str] | None:
    """The expression after `user=` or `setup=` where the Target is made."""
    for statement in reversed(ast.parse(_text(root / file)).body):
        for node in ast.walk(statement) if name in _bound(statement) else ():
            if isinstance(node, ast.keyword) and node.arg == part:
                return file, ast.unparse(node.value)
    return None


def _definition(value: Any, root: Path) -> tuple[str, str] | None:
    """The top-level function or class that holds the code, such as the factory of a closure."""
    code = inspect.unwrap(value.func if isinstance(value, functools.partial) else value)
    code = code if inspect.isroutine(code) else type(code)
    name = code.__qualname__.partition(".")[0]
    file = getattr(sys.modules.get(code.__module__), "__file__", None)
    return _place(f"{file}:{name}", root) if name.isidentifier() and file and reference_to(_top(code, name)) else None


def _top(code: Any, name: str) -> Any:
    return getattr(sys.modules[code.__module__], name, object())


def _with_imports(root: Path, file: str) -> set[str]:
    """A file, and the project's files that it imports, directly or not."""
    modules = {name: _place(f"{vars(held).get('__file__')}:", root) for name, held in _modules().items()}
    files = {name: place[0] for name, place in modules.items() if place and place[0].endswith(".py")}
    reached, waiting = {file}, [name for name in files if files[name] == file]
    while waiting:
        name = waiting.pop()
        wanted = {name, *_imported(_text(root / files[name]), sys.modules[name].__package__)}
        with_parents = {found.rsplit(".", up)[0] for found in wanted for up in range(found.count(".") + 1)}
        waiting += (fresh := [found for found in with_parents & files.keys() if files[found] not in reached])
        reached |= {files[found] for found in fresh}
    return reached


def _modules() -> dict[str, Any]:
    return {name: sys.modules[name] for name in own_modules()}


def _imported(text: str, package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.parse(text)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)


def install_harness(harness: Harness, target: Target, relocation: Relocation) -> dict[str, Any]:
    """Runs in an old version's process, once `target` is loaded. Returns the user and the setup."""
    values = {}
    # Taken first: what the harness itself goes on to import is no part of the agent.
    words = {path: set(re.findall(r"\w+", _text(path))) for path in relocation.own_files() if path.suffix == ".py"}
    done: set[tuple[str, str]] = set()
    for part, sources in harness.parts.items():
        if isinstance(sources, bytes):
            values[part] = unpacked(sources)
            continue
        for source in sources:
            path = relocation.folder / source.file
            if not path.is_file():
                raise EvalError(f"It has no file {source.file}.")
            elsewhere = set().union(*(found for other, found in words.items() if other != path))
            values[part] = _transplanted(source, path, target, elsewhere, done)
    return values


def _transplanted(
    source: Expression, path: Path, target: Target, elsewhere: set[str], done: set[tuple[str, str]]
) -> Any:
    """`elsewhere` holds the names that the agent's other files mention. `done` holds the statements already run."""
    namespace = load_object(f"{path}:__dict__")
    old, today = ast.parse(_text(path)).body, ast.parse(source.text).body
    roots = _mentioned(ast.parse(source.expression))
    needed = _reached(today, roots)
    graphs = {name for name, held in namespace.items() if held is target.graph or isinstance(held, Pregel | Target)}
    apart = needed | _reached(old, roots)
    others = [statement for statement in old if _bound(statement) and _bound(statement).isdisjoint(apart)]
    agents = _reached(old, graphs.union(elsewhere - roots, *map(_mentioned, others))) & namespace.keys()
    if source.expression.isidentifier():
        agents.discard(source.expression)
    unchanged, renewed = set(map(ast.dump, old)), set[str]()
    label = f"<today's {source.file}>"
    linecache.cache[label] = (len(source.text), None, source.text.splitlines(keepends=True), label)
    for statement in today:
        bound, form = _bound(statement), ast.dump(statement)
        # A function looks its globals up when it is called, so it need not be made again when they are renewed.
        is_stale = not isinstance(statement, ast.FunctionDef) and not renewed.isdisjoint(_mentioned(statement))
        is_due = (source.file, form) not in done and (is_stale or form not in unchanged)
        is_the_evals = bool(bound & needed) and bound.isdisjoint(agents)
        if isinstance(statement, _IMPORTS):
            statement = _narrowed(statement, needed - agents)
        elif not (is_due and (is_the_evals or _fills(statement, renewed))):
            continue
        before = {name: namespace.get(name) for name in bound}
        exec(_compiled(statement, today, label), namespace)
        done.add((source.file, form))
        renewed |= {name for name in bound if namespace.get(name) is not before[name]}
    return eval(source.expression, namespace)


def _compiled(statement: ast.stmt, file: list[ast.stmt], label: str) -> Any:
    futures = [one for one in file if isinstance(one, ast.ImportFrom) and one.module == "__future__"]
    return compile(ast.fix_missing_locations(ast.Module([*futures, statement], [])), label, "exec", dont_inherit=True)


def _narrowed(statement: ast.Import | ast.ImportFrom, wanted: set[str]) -> ast.stmt:
    """Today's import may also name what only today's agent has."""
    names = [alias for alias in statement.names if _name_of(alias) in wanted]
    if not names:
        return ast.Pass()
    return (
        ast.Import(names)
        if isinstance(statement, ast.Import)
        else ast.ImportFrom(statement.module, names, statement.level)
    )


def _fills(statement: ast.stmt, renewed: set[str]) -> bool:
    """Whether it is like `TURNS.append(...)` or `TURNS["a"] = ...`, for a name that was just made anew."""
    node: Any = statement.targets[0] if isinstance(statement, ast.Assign) else statement
    while isinstance(node, ast.Expr | ast.Call | ast.Attribute | ast.Subscript):
        node = node.func if isinstance(node, ast.Call) else node.value
    return not _bound(statement) and isinstance(node, ast.Name) and node.id in renewed


def _reached(statements: list[ast.stmt], names: set[str]) -> set[str]:
    """These names, and all that their definitions mention in turn."""
    links = [(_bound(statement), _mentioned(statement)) for statement in statements]
    while more := set().union(*(mentioned for bound, mentioned in links if bound & names)) - names:
        names = names | more
    return names


def _mentioned(node: ast.AST) -> set[str]:
    """What is given as `user=` or `setup=` is left out, so that a Target does not claim it for the agent."""
    if isinstance(node, ast.keyword) and node.arg in HARNESS:
        return set()
    return {node.id} if isinstance(node, ast.Name) else set().union(*map(_mentioned, ast.iter_child_nodes(node)))


def _bound(node: ast.AST) -> set[str]:
    if isinstance(node, _DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {_name_of(node)}
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Store) else set()
    return set() if isinstance(node, ast.comprehension) else set().union(*map(_bound, ast.iter_child_nodes(node)))


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
