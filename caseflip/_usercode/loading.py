"""Finding a user's graph or scorers from `FILE.py:NAME` or `module:NAME`."""

import importlib
import importlib.util
import os
import re
import sys
import traceback
from dataclasses import dataclass
from functools import reduce
from importlib.machinery import ModuleSpec, SourceFileLoader
from itertools import takewhile
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import describe_error, digest
from caseflip._base.ownership import is_installed, own_modules
from caseflip._usercode.fresh import forget_modules

_PROJECT_MARKS = ("pyproject.toml", "setup.py", "langgraph.json", ".git")
_RELATIVE_IMPORT = re.compile(rb"^[ \t]*from +(\.+)[\w.]* +import\b", re.MULTILINE)


@dataclass(frozen=True)
class SourceFile:
    """A user's file with its text, so that a worker on another machine can load it too."""

    module: str
    # Texts, since the paths of one system cannot be unpickled on another.
    path: str
    import_root: str
    source: bytes

    def load(self) -> ModuleType:
        """Import it as `import package.module` would, so the package's `__init__` runs first and may import it."""
        if self.module in sys.modules and loaded_files.get(self.module) == self:
            return sys.modules[self.module]
        put_first_on_path(self.import_root)
        # For `import sibling`, as in a script. Last, or a package's `types.py` would hide the library.
        if (folder := os.path.dirname(self.path)) not in sys.path:
            sys.path.append(folder)
        sys.modules.pop(self.module, None)
        sys.meta_path.insert(0, self)
        try:
            module = importlib.import_module(self.module)
        finally:
            sys.meta_path.remove(self)
        loaded_files[self.module] = self
        return module

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if name == self.module:
            return importlib.util.spec_from_file_location(name, self.path, loader=_TextLoader(self))
        if self.module.startswith(f"{name}.") and not Path(self.import_root, *name.split(".")).is_dir():
            return self._absent_package(name, path)
        return None

    def _absent_package(self, name: str, path: Any) -> ModuleSpec:
        """On another machine, the package may be elsewhere or nowhere. A file that needs none of it still loads."""
        finders = [finder for finder in sys.meta_path if finder is not self]
        found = next(filter(None, (finder.find_spec(name, path) for finder in finders)), None)
        return found or ModuleSpec(name, None, is_package=True)


class _TextLoader(SourceFileLoader):
    def __init__(self, file: SourceFile) -> None:
        super().__init__(file.module, file.path)
        self._source = file.source

    def get_code(self, fullname: str) -> CodeType:
        return compile(self._source, self.path, "exec", dont_inherit=True)


def put_first_on_path(folder: str | Path) -> None:
    """Ahead of any project that this process served before."""
    sys.path[:] = [str(folder), *(entry for entry in sys.path if entry != str(folder))]
    importlib.invalidate_caches()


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
        raise EvalError(f"Cannot import {where}{_line_of(error, where)}: {describe_error(error)}") from error


def _line_of(error: BaseException, where: str) -> str:
    """The last line of the user's that the error passed through. In a package, that may be in another file."""
    frames = traceback.extract_tb(error.__traceback__)
    own = [frame for frame in frames if os.path.isabs(frame.filename) and not is_installed(frame.filename)]
    if not own:
        return ""
    file = Path(own[-1].filename)
    return f", line {own[-1].lineno}" if file == Path(where).resolve() else f" ({file.name}, line {own[-1].lineno})"


def _import_file(path: Path) -> ModuleType:
    source = path.read_bytes()
    root = _import_root(path, source)
    parts = path.relative_to(root).with_suffix("").parts
    top, *rest = parts[:-1] if parts[-1] == "__init__" and len(parts) > 1 else parts
    name = ".".join([top, *rest])
    if name in sys.modules and getattr(sys.modules[name], "__file__", None) == str(path) and name not in loaded_files:
        return sys.modules[name]
    place = root / top if len(parts) > 1 else path
    if place.is_dir() and top in own_modules() and not _is_free(top, place):
        # Another checkout of the same package, whose modules must not serve this one.
        forget_modules([held for held in own_modules() if held.partition(".")[0] == top])
    if not _is_free(top, place):
        name = f"{path.stem.replace('.', '_')}_{digest(str(path))}"
    return SourceFile(name, str(path), str(root), source).load()


def _import_root(path: Path, source: bytes) -> Path:
    """The folder from which Python would import the file."""
    root = path.parent
    while (root / "__init__.py").is_file():
        root = root.parent
    # A package needs no __init__.py. Then only the usual layout, or a relative import, shows where it starts.
    for folder in takewhile(lambda inner: not _is_project(inner), [root, *root.parents]):
        if folder.name == "src" and _is_project(folder.parent) and not (folder / "__init__.py").is_file():
            root = folder
    levels = max(map(len, _RELATIVE_IMPORT.findall(source)), default=0)
    return min(root, path.parents[min(levels, len(path.parents) - 1)], key=lambda folder: len(folder.parts))


def _is_project(folder: Path) -> bool:
    return folder == Path.cwd() or any((folder / name).exists() for name in _PROJECT_MARKS)


def _is_free(name: str, place: Path) -> bool:
    """A file called `json.py` or `langgraph.py` must not take the place of the library."""
    if name in sys.modules:
        module = sys.modules[name]
        places = [getattr(module, "__file__", None), *getattr(module, "__path__", ())]
        return place in [Path(held).resolve() for held in places if held]
    if place.is_dir():
        # An installed copy of the user's own package gives way to the one that they named.
        return name not in sys.stdlib_module_names
    found = None if "." in name else importlib.util.find_spec(name)
    return "." not in name and (found is None or found.origin == str(place))
