"""Finding a user's graph or scorers from `FILE.py:NAME` or `module:NAME`."""

import importlib
import importlib.util
import os
import sys
import traceback
from dataclasses import dataclass
from functools import reduce
from pathlib import Path
from types import ModuleType
from typing import Any

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import describe_error, digest


@dataclass(frozen=True)
class SourceFile:
    """A user's file with its text, so that a worker on another machine can load it too."""

    module: str
    path: Path
    import_root: Path
    source: bytes

    def load(self) -> ModuleType:
        if self.module in sys.modules and loaded_files.get(self.module) == self:
            return sys.modules[self.module]
        for folder in (self.import_root, self.path.parent):
            # To the front, ahead of any project that this process served before.
            sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
        module = ModuleType(self.module)
        module.__file__ = str(self.path)
        module.__package__ = self.module.rpartition(".")[0]
        # Registered first: LangGraph and pydantic look a state's annotations up by its module's name.
        sys.modules[self.module] = module
        try:
            exec(compile(self.source, self.path, "exec", dont_inherit=True), vars(module))
        except BaseException:
            del sys.modules[self.module]
            raise
        loaded_files[self.module] = self
        return module


loaded_files: dict[str, SourceFile] = {}


def load_object(reference: str) -> Any:
    where, colon, name = reference.rpartition(":")
    if not (colon and where and name.replace(".", "_").isidentifier()):
        raise EvalError(f'"{reference}" must be FILE.py:NAME or module:NAME, such as agent.py:graph.')
    # As under `python -m`, so that the project's own packages can be imported.
    if os.getcwd() not in sys.path:
        sys.path.insert(0, os.getcwd())
    module = _import(where)
    try:
        return reduce(getattr, name.split("."), module)
    except AttributeError:
        names = [held for held, value in vars(module).items() if not held.startswith("_") and _is_own(value, module)]
        raise EvalError(f'{where} has no "{name}". It has {listing(names, 20)}.{suggestion(name, names)}') from None


def _is_own(value: Any, module: ModuleType) -> bool:
    if isinstance(value, ModuleType | type):
        return False
    return not callable(value) or getattr(value, "__module__", None) in (module.__name__, "functools")


def _import(where: str) -> ModuleType:
    is_file = where.endswith(".py") or os.sep in where
    if is_file and not Path(where).is_file():
        raise EvalError(f"Cannot import {where}: there is no such file.")
    try:
        return _import_file(Path(where).resolve()) if is_file else importlib.import_module(where)
    except (Exception, SystemExit) as error:
        frames = [
            frame
            for frame in traceback.extract_tb(error.__traceback__)
            if Path(frame.filename).name == Path(where).name
        ]
        line = f", line {frames[-1].lineno}" if frames else ""
        raise EvalError(f"Cannot import {where}{line}: {describe_error(error)}") from error


def _import_file(path: Path) -> ModuleType:
    root, parts = path.parent, [path.stem]
    while (root / "__init__.py").is_file():
        root, parts = root.parent, [root.name, *parts]
    name = ".".join(parts)
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) == str(path) and name not in loaded_files:
        return sys.modules[name]
    if not _is_free(name, path):
        name = f"{name}_{digest(str(path))}"
    return SourceFile(name, path, root, path.read_bytes()).load()


def _is_free(name: str, path: Path) -> bool:
    """A file called `json.py` or `langgraph.py` must not take the place of the library."""
    if name in sys.modules:
        return getattr(sys.modules[name], "__file__", None) == str(path)
    found = None if "." in name else importlib.util.find_spec(name)
    return found is None or found.origin == str(path)
