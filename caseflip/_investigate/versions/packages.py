"""The packages whose version a change alters, by its lock files, pyproject.toml and requirements files."""

import functools
import json
import re
import tomllib
from collections.abc import Iterable, Iterator, Mapping
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from caseflip._investigate.versions.roles import is_lock_file, is_requirements_file

_PINS = re.compile(r"==|<|~=|@")
_OPTIONS = re.compile(r"(^|\s)(#|--hash|\\$).*")

# For each package, the files that ask for it and what each asks for.
_Asked = dict[str, dict[str, set[str]]]


class Bump(NamedTuple):
    name: str
    old: str
    new: str
    files: list[str]


def bumps(changed: Iterable[str], old: Mapping[str, Path], new: Mapping[str, Path]) -> list[Bump]:
    """`old` and `new` say where each file lies. `old` is empty in a Bump of a package that had no limit."""
    locks = list(filter(is_lock_file, changed := list(changed)))
    lists = [name for name in changed if is_requirements_file(name) or PurePosixPath(name).name == "pyproject.toml"]
    found = []
    for files in (locks, lists):
        before, now = _asked(files, old), _asked(files, new)
        for name in sorted(now.keys() - {"caseflip"}):
            edited = [file for file in files if before.get(name, {}).get(file) != now[name].get(file)]
            if files is lists:
                edited = [file for file in edited if not _is_settled(name, file, locks, old, new)]
            was, asked = (_spelled(side.get(name, {}), edited) for side in (before, now))
            is_new_limit = files is lists and name not in before and _PINS.search(asked) and old.keys() & edited
            if asked and (was or is_new_limit) and was != asked:
                found.append(Bump(name, was, asked, edited))
    return found


def _is_settled(name: str, file: str, locks: list[str], *sides: Mapping[str, Path]) -> bool:
    """A lock file that was made again says which version a range in pyproject.toml means."""
    above = [lock for lock in locks if PurePosixPath(file).is_relative_to(PurePosixPath(lock).parent)]
    return file.endswith(".toml") and all(name in _asked(above, side) for side in sides)


def _spelled(asked: dict[str, set[str]], files: list[str]) -> str:
    return " or ".join(sorted({version for file in files for version in asked.get(file, ())}))


def _asked(files: Iterable[str], side: Mapping[str, Path]) -> _Asked:
    asked: _Asked = {}
    for file in files:
        # No installer could have read it either.
        with suppress(OSError, ValueError, LookupError, TypeError, AttributeError):
            for name, version in _entries(PurePosixPath(file).name, side[file].read_bytes()):
                asked.setdefault(canonicalize_name(name), {}).setdefault(file, set()).add(version)
    return asked


@functools.lru_cache(maxsize=8)
def _entries(file: str, content: bytes) -> list[tuple[str, str]]:
    # PowerShell saves the output of `pip freeze` as UTF-16.
    text = content.decode("utf-16" if content.startswith(b"\xff\xfe") else "utf-8-sig", errors="replace")
    if file == "Pipfile.lock":
        groups = (group for name, group in json.loads(text).items() if name != "_meta")
        return [(name, one.get("version") or one.get("ref", "")) for group in groups for name, one in group.items()]
    if file == "pyproject.toml":
        return list(_declared(tomllib.loads(text)))
    if is_lock_file(file) and not is_requirements_file(file):
        lock = tomllib.loads(text)
        return [(one["name"], _locked(one)) for one in lock.get("package") or lock.get("packages", ())]
    return list(_required(_OPTIONS.sub("", line) for line in text.splitlines()))


def _locked(package: dict[str, Any]) -> str:
    """A package from git keeps its version from one commit to the next."""
    source = package.get("source") or package.get("vcs") or package
    commit = next(filter(None, map(source.get, ("resolved_reference", "commit-id", "revision", "git"))), "")
    return f"{package.get('version', '')} {commit}".strip()


def _declared(settings: dict[str, Any]) -> Iterator[tuple[str, str]]:
    project, tools = settings.get("project", {}), settings.get("tool", {})
    uv, poetry = tools.get("uv", {}), tools.get("poetry", {})
    groups = [*project.get("optional-dependencies", {}).values(), *settings.get("dependency-groups", {}).values()]
    groups += [project.get("dependencies", ()), *(uv[key] for key in uv if key.endswith("-dependencies"))]
    yield from _required(line for group in groups for line in group if isinstance(line, str))
    for group in (poetry, *poetry.get("group", {}).values()):
        for name, asked in group.get("dependencies", {}).items():
            yield name, str(asked.get("version") or asked if isinstance(asked, dict) else asked)


def _required(lines: Iterable[str]) -> Iterator[tuple[str, str]]:
    for line in lines:
        with suppress(InvalidRequirement):
            asked = Requirement(line.strip())
            yield asked.name, f"@ {asked.url}" if asked.url else str(asked.specifier) or "any"
