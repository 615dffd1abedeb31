"""Which of a file's top-level statements belong to the eval's user and setup, and which to the agent."""

import ast
import re
from collections.abc import Collection, Iterable, Mapping
from importlib.util import decode_source
from pathlib import Path
from typing import Any

from langgraph.pregel import Pregel

from caseflip._graph.target import Target
from caseflip._investigate.versions.recipe import HARNESS

DEFINITIONS = (ast.FunctionDef, ast.AsyncFunctionDef, ast.ClassDef)
IMPORTS = (ast.Import, ast.ImportFrom)


def text_of(path: Path) -> str:
    return decode_source(path.read_bytes())


def statements_of(text: str) -> list[ast.stmt]:
    """Those that an import runs."""
    return [one for one in ast.parse(text).body if not (isinstance(one, ast.If) and "__name__" in mentioned(one.test))]


def agents_names(
    path: Path, namespace: Mapping[str, Any], target: Target, roots: set[str], files: Collection[Path]
) -> set[str]:
    """What the agent may read of a module. `roots` are the harness's names, and `files` those that the agent loaded."""
    name = re.escape(path.parent.name if path.stem == "__init__" else path.stem)
    imports = re.compile(
        rf"^\s*(from\s[\w.\s]*\b{name}\b|(from\s+\S+\s+)?import\s(\([^)]*|.*)\b{name}\b)", re.MULTILINE
    )
    importers = [
        text for file in files if file != path and file.suffix == ".py" if imports.search(text := text_of(file))
    ]
    if not importers and path not in files:
        return set()
    statements = statements_of(text_of(path))
    graphs = graphs_in(namespace, target)
    apart, imported = reached(statements, roots), imported_names(statements)
    others = [one for one in statements if (defined(one) - imported).isdisjoint(apart)]
    if graphs and not importers:
        # Nothing can use the rest of this file, such as its scorers, unless it runs or registers itself.
        others = [one for one in others if not defined(one) - imported or getattr(one, "decorator_list", None)]
    elsewhere = {word for text in importers for word in re.findall(r"\w+", text)} - roots
    return reached(statements, graphs.union(elsewhere, *map(mentioned, others))) & namespace.keys()


def graphs_in(namespace: Mapping[str, Any], target: Target) -> set[str]:
    return {name for name, held in namespace.items() if held is target.graph or isinstance(held, Pregel | Target)}


def reached(statements: list[ast.stmt], names: set[str], stop: Collection[str] = ()) -> set[str]:
    """These names, and all that their definitions mention in turn, but for the definitions of `stop`."""
    imported = imported_names(statements)
    links = [(defined(statement).difference(stop, imported), mentioned(statement)) for statement in statements]
    while more := set().union(*(found for bound, found in links if bound & names)) - names:
        names = names | more
    return names


def defining(statements: list[ast.stmt], names: Collection[str]) -> list[ast.stmt]:
    """But for imports. `os.environ["A"] = "b"` does not define `os`."""
    wanted = set(names) - imported_names(statements)
    return [statement for statement in statements if defined(statement) & wanted]


def imported_names(statements: Iterable[ast.stmt]) -> set[str]:
    return {name for statement in statements if isinstance(statement, IMPORTS) for name in defined(statement)}


def narrowed(statement: ast.Import | ast.ImportFrom, wanted: Collection[str]) -> ast.stmt:
    """An import may also name what only the agent needs."""
    names = [alias for alias in statement.names if _name_of(alias) in wanted]
    if not names:
        return ast.Pass()
    if isinstance(statement, ast.Import):
        return ast.Import(names)
    return ast.ImportFrom(statement.module, names, statement.level)


def mentioned(node: ast.AST) -> set[str]:
    """What is given as `user=` or `setup=` is left out, so that a Target does not claim it for the agent."""
    if isinstance(node, ast.keyword) and node.arg in HARNESS:
        return set()
    return {node.id} if isinstance(node, ast.Name) else set().union(*map(mentioned, ast.iter_child_nodes(node)))


def defined(node: ast.AST) -> set[str]:
    """The names that it binds, or fills as `TURNS.append(...)` and `TURNS["a"] = ...` do."""
    if isinstance(node, DEFINITIONS):
        return {node.name}
    if isinstance(node, ast.alias):
        return {_name_of(node)}
    is_method_call = isinstance(node, ast.Expr) and isinstance(getattr(node.value, "func", None), ast.Attribute)
    if (
        is_method_call
        or isinstance(getattr(node, "ctx", None), ast.Store)
        and not isinstance(node, ast.Tuple | ast.List)
    ):
        while isinstance(node, ast.Expr | ast.Call | ast.Attribute | ast.Subscript | ast.Starred):
            node = node.func if isinstance(node, ast.Call) else node.value
        return {node.id} if isinstance(node, ast.Name) else set()
    return set() if isinstance(node, ast.comprehension) else set().union(*map(defined, ast.iter_child_nodes(node)))


def _name_of(alias: ast.alias) -> str:
    return alias.asname or alias.name.partition(".")[0]
