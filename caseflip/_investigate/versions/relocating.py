"""Making a process import the project from one folder, however the project is installed."""

import json
import os
import pickle
import re
import sys
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from importlib import metadata
from importlib.machinery import ModuleSpec, PathFinder, SourceFileLoader
from importlib.util import spec_from_file_location
from pathlib import Path
from types import CodeType
from typing import Any
from urllib.parse import urlparse
from urllib.request import url2pathname

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json
from caseflip._base.ownership import is_installed
from caseflip._model.draft import Draft
from caseflip._model.result_data import ResultData

_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


class Relocation:
    """`root` is the working tree. `folder` is the copy that holds the version to run."""

    def __init__(self, root: Path, folder: Path) -> None:
        self.root, self.folder = root, folder
        self._sources: list[Path] = []
        self._installed: set[str] = set()
        self._own_path, self._started = re.compile(re.escape(str(folder)) + r"""([^\s"',;)]*)"""), time.time()

    def enter(self, working_folder: str, search_path: Sequence[str], entry: Path) -> None:
        """`entry` is the file or folder that the user named, in the working tree."""
        os.makedirs(here := self.moved(working_folder), exist_ok=True)
        os.chdir(here)
        sys.path[:] = [self.moved(os.path.join(working_folder, place)) for place in search_path]
        # For the programs that the agent starts, such as an MCP server.
        os.environ |= {"PYTHONPATH": self.python_path(os.environ, sys.path), "PWD": here}
        self._sources = self.sources(entry)
        sys.dont_write_bytecode = True
        sys.path_importer_cache.clear()
        sys.meta_path.insert(0, self)

    def python_path(self, environment: Mapping[str, str], search_path: Iterable[str]) -> str:
        inherited = [self.moved(place) for place in environment.get("PYTHONPATH", "").split(os.pathsep) if place]
        own = [place for place in map(self.moved, search_path) if Path(place).is_relative_to(self.folder)]
        return os.pathsep.join(dict.fromkeys(inherited + own))

    def sources(self, entry: Path) -> list[Path]:
        """The folders of the copy that may hold the project's packages."""
        projects = [place for place in (entry, *entry.parents) if any((place / n).is_file() for n in _PROJECT_FILES)]
        for project, names in self._installations():
            projects.append(project)
            self._installed |= names
        inside = [project for project in projects if project.is_relative_to(self.root)]
        return [Path(self.moved(str(place))) for project in inside for place in (project / "src", project)]

    def moved(self, place: str) -> str:
        """Where a path of the working tree is in this version. Any other path stays."""
        path = Path(os.path.realpath(place))
        if not path.is_relative_to(self.root) or is_installed(str(path)) or path.is_relative_to(self.folder):
            return place
        return str(self.folder / path.relative_to(self.root))

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if name.partition(".")[0] in ("caseflip", *sys.stdlib_module_names):
            return None
        finders = [finder for finder in sys.meta_path if finder is not self and hasattr(finder, "find_spec")]
        found = next(filter(None, (finder.find_spec(name, path, target) for finder in finders)), None)
        spec = self._own_copy(name, found) if path is None else None
        spec = spec or (found and self._moved_spec(found))
        if spec and type(spec.loader) is SourceFileLoader and Path(str(spec.origin)).is_relative_to(self.folder):
            spec.loader = spec.loader if is_installed(str(spec.origin)) else _SourceOnly(name, str(spec.origin))
        return spec

    def _own_copy(self, name: str, found: ModuleSpec | None) -> ModuleSpec | None:
        """The project's package, where Python would take one that was installed from it or from another clone."""
        place = found and (found.origin or next(iter(found.submodule_search_locations or ()), None))
        if place and Path(place).is_relative_to(self.folder) and not is_installed(place):
            return None
        spec = PathFinder.find_spec(name, list(map(str, self._sources)))
        if spec is None or name in self._installed:
            return spec
        # Any folder can pass for a package, and a loose file may share a library's name by chance.
        return spec if spec.origin and (spec.submodule_search_locations or not found) else None

    def _moved_spec(self, spec: ModuleSpec) -> ModuleSpec:
        folders = spec.submodule_search_locations
        if not (spec.has_location and spec.origin):
            if folders and (moved := list(map(self.moved, folders))) != list(folders):
                spec.submodule_search_locations = moved
            return spec
        if (origin := self.moved(spec.origin)) == spec.origin:
            return spec
        # A module may have become a package since, or the other way round.
        beside = Path(origin).parents[1 if folders else 0]
        own = spec_from_file_location(spec.name, origin) if os.path.exists(origin) else None
        if own := own or PathFinder.find_spec(spec.name, [str(beside)]):
            return own
        raise ModuleNotFoundError(f"No module named {spec.name!r}", name=spec.name)

    def _installations(self) -> Iterator[tuple[Path, set[str]]]:
        """Each folder of the repository that pip has installed, with the top-level names that it copied."""
        for distribution in metadata.distributions():
            with suppress(ValueError, KeyError):
                address = urlparse(json.loads(distribution.read_text("direct_url.json") or "")["url"])
                project = Path(os.path.realpath(url2pathname(address.path)))
                if address.scheme == "file" and project.is_dir() and project.is_relative_to(self.root):
                    tops = {file.parts[0].removesuffix(".py") for file in distribution.files or ()}
                    yield project, {top for top in tops if top.isidentifier() and not top.startswith("_")}

    def as_from_root(self, result: ResultData) -> ResultData:
        """A document's source or an error must not differ between the versions only by the folder of their copies."""
        if os.fsencode(self.folder) not in pickle.dumps(result.stored):
            return result
        (draft := Draft.of(result)).rewrite_texts(self._rooted)
        return draft.result

    def _rooted(self, form: Json) -> Json:
        if isinstance(form, dict):
            return {name: self._rooted(item) for name, item in form.items()}
        if isinstance(form, list):
            return list(map(self._rooted, form))
        return self._own_path.sub(self._in_root, form) if isinstance(form, str) else form

    def _in_root(self, found: re.Match[str]) -> str:
        with suppress(OSError, ValueError):
            # A scorer may open what the agent has written.
            if os.stat(found[0].rstrip(".")).st_mtime > self._started:
                return found[0]
        return f"{self.root}{found[1]}"

    def own_files(self) -> list[Path]:
        return [path for _, path in _loaded() if path.is_relative_to(self.folder) and not is_installed(str(path))]

    def check(self) -> None:
        """An old version that runs today's code would pass anything."""
        for name, path in _loaded():
            if name.partition(".")[0] in self._installed - {"caseflip"} and is_installed(str(path)):
                raise EvalError(
                    f'The module "{name}" came from {path}, a copy that was installed from this repository, and '
                    "caseflip cannot find its source. Install the project with `pip install -e`."
                )
        if not self.own_files():
            raise EvalError(f"None of the graph's code came from {self.root}. Name the graph by its file there.")


def _loaded() -> list[tuple[str, Path]]:
    files = ((name, getattr(module, "__dict__", {}).get("__file__")) for name, module in list(sys.modules.items()))
    return [(name, Path(file)) for name, file in files if isinstance(file, str) and _may_be_the_projects(name, file)]


def _may_be_the_projects(name: str, file: str) -> bool:
    return os.path.isabs(file) and name.partition(".")[0] not in sys.stdlib_module_names


class _SourceOnly(SourceFileLoader):
    """A compiled file is matched by the second and the size, so it would hide a quick, small edit."""

    def get_code(self, fullname: str) -> CodeType:
        return compile(self.get_data(self.path), self.path, "exec", dont_inherit=True)
