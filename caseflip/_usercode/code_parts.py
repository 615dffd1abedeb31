"""The parts of the user's code that a fingerprint holds, so that an edit can be told.

A difference makes a verdict undecided, so nothing counts that a run may change by itself: no log, counter or flag.
"""

import functools
import itertools
import os
import re
import sys
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from types import CodeType, FunctionType, MethodType
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.fingerprint import file_digest
from caseflip._base.functions import free_values
from caseflip._base.git import git
from caseflip._base.jsonform import digest, is_instance
from caseflip._base.ownership import is_installed, own_modules
from caseflip._base.volatile import steady_prompt
from caseflip._usercode import syntax

GRAPH = "the graph's functions and prompts"

_PROMPT_SUFFIXES = (".txt", ".md", ".j2", ".jinja", ".jinja2", ".prompt", ".yaml", ".yml", ".toml")
# A graph is a few hundred objects. Past this, the walk has strayed into the user's data.
_MOST_OBJECTS = 20_000
_LARGEST_CONTAINER, _DEEPEST = 500, 4
_EMPTYING = frozenset({"pop", "popitem", "remove", "discard", "clear"})
_SECRET_NAME = re.compile(r"(^|_)(api_?key|key|token|secret|password)$", re.IGNORECASE)
# What an agent reads and writes as it runs, and what holds its connections.
_NOT_CODE = ("langgraph.checkpoint", "langgraph.store", "langgraph.cache", "langchain_core.vectorstores")
_WORDING = {
    ("langchain_core.messages.system", "SystemMessage"): ("content",),
    ("langchain_core.prompts.prompt", "PromptTemplate"): ("template",),
    ("langchain_core.tools.base", "BaseTool"): ("description",),
}
_MODEL_SETTINGS = ("model", "model_name", "model_id", "temperature")


def code_parts(subjects: Iterable[object]) -> dict[str, str]:
    """A digest for each of the user's imported files, for each prompt file that they name, and for `subjects`.

    The last covers code that has no file of its own, as in a notebook.
    """
    sources = own_files()
    return _digests(sources | _prompt_files(sources.values())) | _Walk(subjects).parts()


def own_files() -> dict[str, Path]:
    """The user's imported files. Each is named by its import and not by its folder, which differs between checkouts."""
    found = {}
    for name in own_modules():
        if file := vars(sys.modules[name]).get("__file__"):
            path = Path(file)
            found["/".join(path.parts[-name.count(".") - 1 - (path.stem == "__init__") :])] = path
    return found


def _digests(files: dict[str, Path]) -> dict[str, str]:
    return {name: found for name, path in sorted(files.items()) if (found := file_digest(path))}


def _prompt_files(sources: Iterable[Path]) -> dict[str, Path]:
    """Those that git tracks or that say what they are: any other text file may be the agent's own log."""
    candidates = {name: Path(name) for name in _tracked_files()}
    quoted: set[str] = set()
    folders = set()
    for source in sources:
        with suppress(OSError):
            quoted.update(re.findall(r"(?<![\w.-])[\w.-]++(?=[\"'])", source.read_text("utf-8", "replace")))
            folders.add(source.parent)
    for folder in folders:
        for path in [*folder.glob("*prompt*"), *folder.glob("*prompt*/*")]:
            candidates[path.relative_to(folder.parent).as_posix()] = path
    found: dict[Path, tuple[str, Path]] = {}
    for name, path in candidates.items():
        if path.suffix in _PROMPT_SUFFIXES and (path.name in quoted or "prompt" in name.lower()):
            found.setdefault(path.resolve(), (name, path))
    return dict(found.values())


def _tracked_files() -> list[str]:
    try:
        listed = git(Path(), "ls-files", "-z", *(f"*{suffix}" for suffix in _PROMPT_SUFFIXES))
    except EvalError:
        return []
    return listed.decode(errors="replace").split("\0")


class _Walk:
    """From a graph through LangGraph's and LangChain's objects, by their attributes, so no private name is needed."""

    def __init__(self, subjects: Iterable[object]) -> None:
        self._waiting = list(subjects)
        # Each is held, so that its id stays its own.
        self._seen: dict[int, object] = {}
        self._found: set[str] = set()
        # By name, the numbers and texts that the functions read, and the names that any of them writes to.
        self._values: dict[str, set[str]] = defaultdict(set)
        self._written: set[str] = set()

    def parts(self) -> dict[str, str]:
        while self._waiting and len(self._seen) < _MOST_OBJECTS:
            value = self._waiting.pop()
            if not isinstance(value, str | int | float | None) and id(value) not in self._seen:
                self._seen[id(value)] = value
                self._waiting += self._within(value)
        steady = sorted(self._values.keys() - self._written)
        values = {f"the value of {name}": digest(sorted(self._values[name])) for name in steady}
        return {GRAPH: digest(sorted(self._found))} | values

    def _within(self, value: Any) -> Iterable[object]:
        if isinstance(value, FunctionType):
            return self._read(value)
        if isinstance(value, MethodType):
            return value.__func__, value.__self__
        if isinstance(value, functools.partial):
            self._note_values({"an argument": value.args, **value.keywords})
            return self._noting_prose([value.func, *value.args, *value.keywords.values()])
        if isinstance(value, list | tuple | dict):
            items = list(value.values() if isinstance(value, dict) else value)
            return items if len(items) <= _LARGEST_CONTAINER else ()
        return self._open(value)

    def _open(self, value: Any) -> Iterable[object]:
        module = type(value).__module__
        if is_instance(value, "langchain_core.language_models.chat_models", "BaseChatModel"):
            self._found.add(repr([vars(value).get(name) for name in _MODEL_SETTINGS]))
            return ()
        for kind, names in _WORDING.items():
            if is_instance(value, *kind):
                self._noting_prose(texts := [str(getattr(value, name)) for name in names])
                self._note_values({"a prompt": texts})
        if str(module).startswith(("langgraph", "langchain")) and not module.startswith(_NOT_CODE):
            slots = [getattr(value, name, None) for name in getattr(type(value), "__slots__", ()) if name[0] != "_"]
            return [*getattr(value, "__dict__", {}).values(), *slots]
        return [member for member in vars(type(value)).values() if _is_own_function(member)]

    def _read(self, function: FunctionType) -> Iterable[object]:
        code = function.__code__
        if not _is_own_function(function):
            is_framework = str(function.__globals__.get("__name__")).startswith(("langgraph", "langchain"))
            return [*(free_values(function, ()).values() if is_framework else ()), vars(function).get("__wrapped__")]
        self._found.add(digest([_instructions(inner) for inner in syntax.code_objects(code)]))
        assigned = syntax.assigned_names(code)
        read = free_values(function, syntax.global_names(code))
        self._written |= assigned | _filled_by(code, read)
        self._note_values(read | {"a default": function.__defaults__} | (function.__kwdefaults__ or {}))
        held = [value for name, value in read.items() if name not in assigned]
        # A list or a dict that the function fills as it runs is its state. One of functions is its code.
        held = [_functions_in(value) if isinstance(value, list | dict) else value for value in held]
        return self._noting_prose([*held, *(function.__defaults__ or ()), *(function.__kwdefaults__ or {}).values()])

    def _note_values(self, values: dict[str, Any]) -> None:
        for name, value in values.items():
            if not _SECRET_NAME.search(name) and (constants := list(_constants_in(value))):
                self._values[name].add(digest(constants))

    def _noting_prose(self, values: list[Any]) -> list[Any]:
        # Without digits, as run files hold this digest. `_note_values` has them.
        self._found.update(re.sub(r"\d", "", value) for value in values if isinstance(value, str) and " " in value)
        return values


def _constants_in(value: Any, depth: int = 0) -> Iterator[str]:
    """Without the clock, fresh ids, folders and addresses, which differ from one process to the next."""
    if type(value) in (int, float) or (type(value) is str and not os.path.isabs(value) and "://" not in value[:12]):
        yield steady_prompt(str(value))
    elif type(value) in (list, tuple, dict, set, frozenset) and len(value) <= _LARGEST_CONTAINER and depth < _DEEPEST:
        items = value.items() if isinstance(value, dict) else value
        found = [list(_constants_in(item, depth + 1)) for item in items]
        # A flag's name says nothing without its value.
        found = [item for item in found if len(item) > isinstance(value, dict)]
        yield from itertools.chain(*(sorted(found) if isinstance(value, set | frozenset) else found))


def _filled_by(code: CodeType, read: dict[str, Any]) -> set[str]:
    """The containers that this code may change. Where its source is gone, that is any of them."""
    tree = syntax.definition(code)
    if tree and _EMPTYING.isdisjoint(code.co_names):
        return {re.split(r"\W", name)[0] for name in syntax.changed_names(tree)}
    return {name for name, value in read.items() if isinstance(value, list | dict | set)}


def _is_own_function(value: Any) -> bool:
    return isinstance(value, FunctionType) and not is_installed(value.__code__.co_filename)


def _functions_in(container: list[Any] | dict[Any, Any]) -> list[Any]:
    items = list(container.values() if isinstance(container, dict) else container)[:_LARGEST_CONTAINER]
    return [item for item in items if callable(item) or is_instance(item, "langchain_core.runnables.base", "Runnable")]


def _instructions(code: CodeType) -> list[Any]:
    """From what is loaded and not from the file, which may have been edited since."""
    constants = [sorted(map(repr, held)) if isinstance(held, frozenset) else held for held in code.co_consts]
    return [code.co_code.hex(), code.co_names, [repr(held) for held in constants if not isinstance(held, CodeType)]]
