"""How another process can make the Target that the user named or passed."""

import importlib
import inspect
import io
import os
import pickle
import sys
from dataclasses import dataclass, field, fields, replace
from pathlib import Path
from types import FunctionType, ModuleType
from typing import Any

import cloudpickle

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._base.ownership import is_installed, own_modules
from caseflip._graph.target import Target
from caseflip._usercode.project import split_project

# The parts of a Target that belong to the eval, so that every version gets today's.
HARNESS = ("user", "setup")
# An old graph that is no Target gets all of them.
SETTINGS = tuple(one.name for one in fields(Target) if one.name != "graph")


@dataclass(frozen=True)
class Recipe:
    """`settings` take the place of the Target's own. `named` gives a user or a setup as FILE.py:NAME."""

    reference: str
    settings: dict[str, Any] = field(default_factory=dict, repr=False)
    named: dict[str, str] = field(default_factory=dict)
    # As they are now: importing today's code may change them.
    environment: dict[str, str] = field(default_factory=lambda: dict(os.environ), repr=False)
    search_path: list[str] = field(default_factory=lambda: list(sys.path))
    working_folder: str = field(default_factory=os.getcwd)

    @classmethod
    def of(cls, target: Any) -> "Recipe":
        if isinstance(target, str | os.PathLike):
            return cls(os.fspath(target))
        if reference := reference_to(target):
            return cls(reference)
        if not (isinstance(target, Target) and (reference := reference_to(target.graph))):
            raise EvalError(
                "To run an old version from git, caseflip must know which file makes this graph, and no imported "
                'file holds it under a name. Pass it as text, such as "agent.py:graph".'
            )
        settings = {name: getattr(target, name) for name in SETTINGS}
        named = {part: found for part in HARNESS if settings[part] and (found := reference_to(settings[part]))}
        return cls(reference, {name: value for name, value in settings.items() if name not in named}, named)

    @property
    def entry(self) -> Path:
        """The file that the reference names, or the working folder for `module:NAME`."""
        return Path(self.working_folder, file_in(self.reference) or "").resolve()

    @property
    def own_search_path(self) -> list[str]:
        """Without the folders of the Python that runs this."""
        return [place for place in self.search_path if not is_installed(place) and not place.endswith(".zip")]

    def with_hash_seed(self, seed: int) -> "Recipe":
        """The order of a set may decide an answer. The user's own seed stays."""
        if self.environment.get("PYTHONHASHSEED", "").isdigit():
            return self
        return replace(self, environment=self.environment | {"PYTHONHASHSEED": str(seed)})

    def without_settings(self) -> "Recipe":
        return replace(self, settings={})


def file_in(reference: str) -> str | None:
    where = reference if reference.endswith(".json") else reference.rpartition(":")[0]
    return where if split_project(reference) or where.endswith(".py") or os.sep in where else None


def reference_to(value: Any) -> str | None:
    """FILE.py:NAME of a value that a file of the user's holds. The first file to hold it is the one that made it."""
    for _, held in _own_namespaces():
        for name in [name for name, found in held.items() if found is value]:
            return f"{held['__file__']}:{name}"
    return None


def _own_namespaces() -> list[tuple[str, dict[str, Any]]]:
    return [(name, held) for name in own_modules() if (held := dict(vars(sys.modules[name]))).get("__file__")]


def packed(value: Any, what: str) -> bytes:
    file = io.BytesIO()
    try:
        _Packer(file).dump(value)
    except Exception as error:
        raise EvalError(
            f"Cannot send {what} to the process that runs each version: {describe_error(error)}. "
            "Make it in a file of the project, under a name of its own, and import it from there."
        ) from error
    return file.getvalue()


def unpacked(data: bytes) -> Any:
    return _Unpacker(io.BytesIO(data)).load()


class _Packer(cloudpickle.Pickler):  # type: ignore[misc]
    """A notebook's setup that resets the project's fake database must reset each version's own, and no copy."""

    def __init__(self, file: io.BytesIO) -> None:
        super().__init__(file)
        self._shared: dict[int, tuple[str, str]] = {}
        # Only what a function reads as a global is shared. A setting's own value travels as it is today.
        self._read: set[int] = set()
        for module, held in reversed(_own_namespaces()):
            names = [name for name, value in held.items() if _has_state(value) and not name.startswith("__")]
            self._shared |= {id(held[name]): (module, name) for name in names}

    def reducer_override(self, value: Any) -> Any:
        if isinstance(value, FunctionType):
            self._read |= {id(found) for found in value.__globals__.values()}
            self._read |= {id(found) for found in inspect.getclosurevars(value).nonlocals.values()}
        return super().reducer_override(value)

    def persistent_id(self, value: Any) -> tuple[str, str] | None:
        return self._shared.get(id(value)) if id(value) in self._read else None


def _has_state(value: Any) -> bool:
    return not (value is None or callable(value) or isinstance(value, str | bytes | int | float | tuple | ModuleType))


class _Unpacker(pickle.Unpickler):
    def persistent_load(self, place: tuple[str, str]) -> Any:
        return getattr(importlib.import_module(place[0]), place[1])
