"""Loading a graph as a langgraph.json describes it: its file, the local packages beside it, and its environment."""

import json
import os
import sys
from pathlib import Path
from typing import Any

from dotenv import load_dotenv

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import describe_error
from caseflip._usercode.loading import load_object, put_first_on_path


def split_project(reference: str) -> tuple[Path, str | None] | None:
    """The file and the graph's name in `langgraph.json[:NAME]`. None for any other reference."""
    if reference.endswith(".json"):
        return Path(reference), None
    file, colon, name = reference.rpartition(":")
    # `package.json:NAME` may also name a module.
    is_file = Path(file).is_file() or Path(file).name.startswith("langgraph")
    return (Path(file), name) if colon and file.endswith(".json") and is_file else None


def load_served(file: Path, name: str | None) -> tuple[str, Any]:
    """The graph's name in the file, and the graph or its factory."""
    settings = _read(file)
    name = _choose(file, settings["graphs"], name)
    where, _, attribute = _path_of(file, name, settings["graphs"][name]).rpartition(":")
    folder = file.resolve().parent
    _set_environment(folder, settings.get("env"))
    _put_on_path(folder, settings.get("dependencies"))
    if where.endswith((".ts", ".mts", ".js", ".mjs")):
        raise EvalError(f"{file}: {where} is a JavaScript graph, and caseflip runs only Python ones.")
    if where.endswith(".py"):
        where = os.path.normpath(file.parent / where)
    return name, load_object(f"{where}:{attribute}")


def _read(file: Path) -> dict[str, Any]:
    try:
        settings = json.loads(file.read_bytes())
    except OSError as error:
        raise EvalError(f"Cannot read {file}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        raise EvalError(f"{file} is not valid JSON: {error}.") from error
    if not (isinstance(settings, dict) and isinstance(settings.get("graphs"), dict) and settings["graphs"]):
        raise EvalError(f'{file} has no "graphs", so it is not a langgraph.json. The graph comes first, then the set.')
    return settings


def _choose(file: Path, graphs: dict[str, Any], name: str | None) -> str:
    if name is None and len(graphs) > 1:
        raise EvalError(f"{file} has the graphs {listing(graphs)}. Name one, as in {file}:{next(iter(graphs))}.")
    if name is not None and name not in graphs:
        raise EvalError(f'{file} has no graph "{name}". It has {listing(graphs)}.{suggestion(name, graphs)}')
    return next(iter(graphs)) if name is None else name


def _path_of(file: Path, name: str, entry: Any) -> str:
    path = entry.get("path") if isinstance(entry, dict) else entry
    if not isinstance(path, str) or ":" not in path:
        raise EvalError(f'{file}: the graph "{name}" needs a path such as "./src/agent/graph.py:graph".')
    return path


def _set_environment(folder: Path, env: Any) -> None:
    """What the shell has set wins, so that CI's key is not replaced by one from a developer's file."""
    if isinstance(env, dict):
        for name, value in env.items():
            os.environ.setdefault(name, str(value))
    elif isinstance(env, str):
        try:
            load_dotenv(folder / env, encoding="utf-8-sig")
        except (OSError, ValueError) as error:
            raise EvalError(f"Cannot read {folder / env}: {describe_error(error)}. Save it as UTF-8.") from error


def _put_on_path(folder: Path, dependencies: Any) -> None:
    """Each dependency that is a folder. The others are packages, which the user has installed."""
    named = [name for name in dependencies if isinstance(name, str)] if isinstance(dependencies, list) else []
    local = [(folder / name).resolve() for name in named if os.path.isdir(folder / name)]
    packages = [place for place in local if (place / "__init__.py").is_file()]
    roots = [root for place in local for root in ([place.parent] if place in packages else [place / "src", place])]
    for root in filter(Path.is_dir, reversed([*roots, folder])):
        put_first_on_path(root)
    # The server also imports from within a package. Last, so that its types.py does not hide the standard one.
    sys.path.extend(place for place in map(str, packages) if place not in sys.path)
