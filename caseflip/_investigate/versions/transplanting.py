"""Giving an old version today's user and setup, even where they share a file with the agent.

Today's definitions run in a layer over the old module, which keeps all of its own names. What the agent reads shows
through the layer. So a setup that resets a fake database resets the old version's.
"""

import ast
import builtins
import linecache
from collections.abc import Collection
from itertools import takewhile
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._graph.target import Target
from caseflip._investigate.versions.harness import Harness, Source
from caseflip._investigate.versions.recipe import HARNESS, unpacked
from caseflip._investigate.versions.relocating import Relocation
from caseflip._investigate.versions.statements import (
    IMPORTS,
    agents_names,
    defined,
    defining,
    graphs_in,
    mentioned,
    narrowed,
    reached,
    statements_of,
    text_of,
)
from caseflip._usercode.loading import load_object

_BELOW = "__below__"


def install_harness(harness: Harness, target: Target, relocation: Relocation) -> dict[str, Any]:
    """Runs in an old version's process, once `target` is loaded. Returns the parts of the Target that are today's."""
    is_bare = vars(target) == vars(Target(target.graph))
    # Taken first: what the harness itself goes on to import is no part of the agent.
    installer = _Installer(harness, target, relocation.folder, relocation.own_files())
    harness.lines |= {str(relocation.folder / file): None for file in harness.fixtures}
    layers = {file: installer.layer(file, source) for file, source in harness.sources.items()}
    return {
        part: unpacked(made)
        if isinstance(made, bytes)
        else eval(compile(made[1], _label(made[0]), "eval"), layers[made[0]])
        for part, made in harness.parts.items()
        if is_bare or part in HARNESS
    }


class _Layer(dict[str, Any]):
    def __missing__(self, name: str) -> Any:
        return self[_BELOW][name]


class _View:
    """An old module as the harness sees it when it imports it."""

    def __init__(self, layer: _Layer) -> None:
        vars(self)[_BELOW] = layer

    def __getattr__(self, name: str) -> Any:
        try:
            return vars(self)[_BELOW][name]
        except KeyError:
            raise AttributeError(name) from None

    def __setattr__(self, name: str, value: Any) -> None:
        layer = vars(self)[_BELOW]
        (layer if name in layer else layer[_BELOW])[name] = value


class _Installer:
    def __init__(self, harness: Harness, target: Target, folder: Path, agent: Collection[Path]) -> None:
        self._harness, self._target, self._folder, self._agent = harness, target, folder, agent
        self._views: dict[int, _View] = {}

    def layer(self, file: str, source: Source) -> _Layer:
        path, below = self._old_module(file, source)
        old, today = statements_of(text_of(path)) if below else [], statements_of(source.text)
        agents = agents_names(path, below, self._target, source.roots, self._agent) if below else set()
        agents -= set(source.expressions)
        used = reached(today, source.roots, agents)
        own = used - agents
        altered = {name for name in used if _forms(old, name) != _forms(today, name)}
        shared = altered & (agents | source.agents) - graphs_in(below, self._target)
        self._harness.shared += [(file, name) for name in sorted(shared)]
        self._harness.claim(str(path), defining(old, reached(old, source.roots | own, agents) - agents))
        self._harness.lines[_label(file)] = None

        # A class body looks its names up among the builtins, and never in `__missing__`.
        layer = _Layer({_BELOW: below, "__builtins__": vars(builtins) | below | {"__import__": self._import}})
        layer |= {name: below.get(name) for name in ("__name__", "__package__")}
        if not below or path != self._folder / file:
            # Today's paths and relative imports start from today's place.
            place = self._folder / file
            layer |= {"__file__": str(place), "__name__": below.get("__name__", path.stem)}
            layer["__package__"] = _package_of(place)
        linecache.cache[_label(file)] = (len(source.text), None, source.text.splitlines(keepends=True), _label(file))
        for statement in today:
            if isinstance(statement, IMPORTS):
                exec(_compiled(narrowed(statement, own), today, file), layer)
        renewed = altered & own | {name for name in used & layer.keys() if layer[name] is not below.get(name)}
        statements = [one for one in defining(today, own) if defined(one).isdisjoint(agents)]
        while stale := set().union(*(defined(one) for one in statements if mentioned(one) & renewed)) - renewed:
            renewed |= stale
        for statement in defining(statements, renewed):
            exec(_compiled(_Rebinding(renewed).visit(statement), today, file), layer)
        self._views[id(below)] = _View(layer)
        return layer

    def _old_module(self, file: str, source: Source) -> tuple[Path, dict[str, Any]]:
        paths = [self._folder / name for name in (self._harness.renamed.get(file, file), file)]
        if not (path := next(filter(Path.is_file, paths), None)):
            raise EvalError(f"It has no file {file}.")
        try:
            return path, load_object(f"{path}:__dict__")
        except EvalError:
            # Today's own file may import what only today's agent has, and the harness does not need.
            if text_of(path) != source.text:
                raise
            return path, {}

    def _import(self, *arguments: Any, **named: Any) -> Any:
        module = builtins.__import__(*arguments, **named)
        return self._views.get(id(getattr(module, "__dict__", None)), module)


class _Rebinding(ast.NodeTransformer):
    """Makes `global DB` mean the old module's, unless the layer has a `DB` of its own."""

    def __init__(self, renewed: Collection[str]) -> None:
        self._renewed, self._below = renewed, set[str]()

    def visit_FunctionDef(self, node: ast.AST) -> ast.AST:
        outer = self._below
        declared = {name for one in ast.walk(node) if isinstance(one, ast.Global) for name in one.names}
        self._below = declared.difference(self._renewed)
        self.generic_visit(node)
        self._below = outer
        return node

    visit_AsyncFunctionDef = visit_FunctionDef  # noqa: N815

    def visit_Name(self, node: ast.Name) -> ast.AST:
        if node.id not in self._below:
            return node
        return ast.copy_location(ast.Subscript(ast.Name(_BELOW, ast.Load()), ast.Constant(node.id), node.ctx), node)


def _forms(statements: list[ast.stmt], name: str) -> list[str]:
    return [ast.dump(statement) for statement in defining(statements, [name])]


def _package_of(path: Path) -> str:
    packages = takewhile(lambda folder: (folder / "__init__.py").is_file(), path.parents)
    return ".".join(reversed([folder.name for folder in packages]))


def _label(file: str) -> str:
    return f"<today's {file}>"


def _compiled(statement: ast.stmt, whole: list[ast.stmt], file: str) -> Any:
    futures = [one for one in whole if isinstance(one, ast.ImportFrom) and one.module == "__future__"]
    return compile(
        ast.fix_missing_locations(ast.Module([*futures, statement], [])), _label(file), "exec", dont_inherit=True
    )
