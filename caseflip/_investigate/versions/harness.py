"""Finding out, in today's process, what the eval's user and setup are made of. Every version gets today's."""

import ast
import functools
import inspect
import os
import sys
from collections.abc import Collection, Iterable, Iterator
from dataclasses import dataclass, field
from importlib.util import resolve_name
from pathlib import Path
from typing import Any, NamedTuple

from caseflip._base.ownership import own_modules
from caseflip._graph.target import Target
from caseflip._investigate.versions.recipe import HARNESS, packed, reference_to
from caseflip._investigate.versions.roles import is_of_tests
from caseflip._investigate.versions.statements import (
    DEFINITIONS,
    IMPORTS,
    agents_names,
    defined,
    defining,
    imported_names,
    mentioned,
    narrowed,
    reached,
    statements_of,
    text_of,
)
from caseflip._investigate.versions.watching import Callers

# A file from the root, and an expression that has its meaning there.
Place = tuple[str, str]


@dataclass(frozen=True)
class Source:
    """Today's text of a file, the expressions that the harness takes from it, and the names that the agent reads."""

    text: str
    expressions: list[str]
    agents: set[str]

    @property
    def roots(self) -> set[str]:
        return set().union(*(mentioned(ast.parse(expression)) for expression in self.expressions))


class Wrapper(NamedTuple):
    """A file whose Target only wraps a graph that is made elsewhere."""

    file: str
    # It and the files that it imports: those that the graph does not, and all.
    own: set[str]
    imported: set[str]


@dataclass
class Harness:
    # For each part of the Target, where its value comes from, or its pickle.
    parts: dict[str, Place | bytes] = field(default_factory=dict)
    live_tools: Collection[str] = ()
    # A file comes before those that import it.
    sources: dict[str, Source] = field(default_factory=dict)
    # The modules that it imports, which a version that lacks them is given.
    needs: set[str] = field(default_factory=set)
    # Those that hold only its data and helpers, which every version is given.
    fixtures: set[str] = field(default_factory=set)
    # Those that the agent imports too.
    agents_too: set[str] = field(default_factory=set)
    wrapper: Wrapper | None = None
    # For each file of today's that had another name, that name.
    renamed: dict[str, str] = field(default_factory=dict)
    # Set in an old version: what the harness takes from the agent, and the change altered.
    shared: list[Place] = field(default_factory=list)
    # Its lines in this process, by the file names that frames have, and their text.
    lines: dict[str, set[int] | None] = field(default_factory=dict)
    text: str = ""

    def claim(self, file: str, statements: Iterable[ast.stmt]) -> None:
        lines = self.lines[file] = set()
        for statement in statements:
            lines.update(range(statement.lineno, (statement.end_lineno or 0) + 1))
            self.text += ast.unparse(statement)

    def claims(self, path: str, callers: Callers) -> bool:
        """Whether it read this file: by itself, or by giving the file's name to some function of the agent's."""
        ours = [(lines := self.lines.get(file, set())) is None or line in lines for file, line in callers]
        return any(ours) and (ours[0] or os.path.basename(path) in self.text)


def describe_harness(target: Target, held: Any, parts: Iterable[str], root: Path, agent: Collection[Path]) -> Harness:
    """`held` is the object that the user named, from which `target` was made. Loading it loaded the `agent` files."""
    harness = Harness(live_tools=target.live_tools)
    home = _place(reference_to(held), root) if isinstance(held, Target) else None
    expressions: dict[str, list[str]] = {}
    for part in parts:
        value = getattr(target, part)
        place = callable(value) and (_place(reference_to(value), root) or (home and _argument(root, *home, part)))
        harness.parts[part] = place or packed(value, f"the Target's {part}")
        for file, expression in filter(None, [_definition(value, root), place]) if place else ():
            expressions.setdefault(file, []).append(expression)
    for value in filter(None, (getattr(target, part) for part in HARNESS)):
        if (code := getattr(_code_of(value), "__code__", None)) and not Path(code.co_filename).is_relative_to(root):
            harness.lines[code.co_filename] = None
    imports = _Imports(root)
    for file in sorted(expressions, key=lambda file: len(imports.closure([file]))):
        roots = Source("", expressions[file], set()).roots
        agents = agents_names(root / file, vars(imports.modules[file]), target, roots, agent) - set(expressions[file])
        harness.sources[file] = source = Source(text_of(root / file), expressions[file], agents)
        statements = statements_of(source.text)
        used = reached(statements, roots, agents)
        harness.claim(str(root / file), own := defining(statements, used - agents))
        harness.text += " ".join(source.expressions)
        harness.needs |= {file} | imports.closure(imports.by(file, own + _imports_of(statements, used)))
        rest = [one for one in statements if one not in own and not isinstance(one, IMPORTS)]
        not_ours = imported_names(statements) - (used - agents)
        imports.of_agent[file] = imports.by(file, rest + _imports_of(statements, not_ours))
    graph = _place(reference_to(target.graph), root)
    if tops := [place[0] for place in (home, graph) if place]:
        of_agent = imports.closure(tops, imports.of_agent)
        harness.agents_too = harness.needs & imports.closure([tops[-1]], imports.of_agent)
        alone = harness.needs - harness.sources.keys() - of_agent
        harness.fixtures = {file for file in alone if is_of_tests(file) or _is_data(root / file)}
        harness.lines |= {str(root / file): None for file in harness.fixtures}
    if home and graph and graph[0] != home[0]:
        every = imports.closure([home[0]])
        harness.wrapper = Wrapper(home[0], every - imports.closure([graph[0]]), every)
    return harness


def _imports_of(statements: list[ast.stmt], names: Collection[str]) -> list[ast.stmt]:
    return [narrowed(statement, names) for statement in statements if isinstance(statement, IMPORTS)]


def _is_data(path: Path) -> bool:
    return path.stem != "__init__" and not any(isinstance(one, DEFINITIONS) for one in statements_of(text_of(path)))


def _place(reference: str | None, root: Path) -> Place | None:
    file, _, name = (reference or "").rpartition(":")
    return (Path(file).relative_to(root).as_posix(), name) if Path(file).is_relative_to(root) else None


def _argument(root: Path, file: str, name: str, part: str) -> Place | None:
    """The expression after `user=` or `setup=` where the Target is made."""
    for statement in reversed(statements_of(text_of(root / file))):
        for node in ast.walk(statement) if name in defined(statement) else ():
            if isinstance(node, ast.keyword) and node.arg == part:
                return file, ast.unparse(node.value)
    return None


def _code_of(value: Any) -> Any:
    code = inspect.unwrap(value.func if isinstance(value, functools.partial) else value)
    return code if inspect.isroutine(code) else type(code)


def _definition(value: Any, root: Path) -> Place | None:
    """The top-level function or class that holds the code, such as the factory of a closure."""
    code = _code_of(value)
    name, module = code.__qualname__.partition(".")[0], sys.modules.get(code.__module__)
    file = getattr(module, "__file__", None)
    return _place(f"{file}:{name}", root) if file and reference_to(getattr(module, name, object())) else None


class _Imports:
    """Which of the project's loaded files import which."""

    def __init__(self, root: Path) -> None:
        self._root = root
        places = {name: _place(f"{vars(sys.modules[name]).get('__file__')}:", root) for name in own_modules()}
        self._files = {name: place[0] for name, place in places.items() if place and place[0].endswith(".py")}
        self.modules = {file: sys.modules[name] for name, file in self._files.items()}
        # For a file that also holds the harness, what the rest of it imports.
        self.of_agent: dict[str, set[str]] = {}
        self._all = functools.cache(lambda file: self.by(file, statements_of(text_of(root / file))))

    def by(self, file: str, statements: list[ast.stmt]) -> set[str]:
        module = self.modules[file]
        wanted = {module.__name__, *_imported(statements, module.__package__)}
        with_parents = {found.rsplit(".", up)[0] for found in wanted for up in range(found.count(".") + 1)}
        return {self._files[name] for name in with_parents & self._files.keys()} - {file}

    def closure(self, files: Iterable[str], instead: dict[str, set[str]] | None = None) -> set[str]:
        found, waiting = set(), set(files) & self.modules.keys()
        while waiting:
            found.add(file := waiting.pop())
            waiting |= (instead or {}).get(file, self._all(file)) - found
        return found


def _imported(statements: list[ast.stmt], package: str | None) -> Iterator[str]:
    for node in ast.walk(ast.Module(statements, [])):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom) and (package or not node.level):
            module = resolve_name("." * node.level + (node.module or ""), package)
            yield from (f"{module}.{alias.name}" for alias in node.names)
