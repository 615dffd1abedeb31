"""Finding out what a run's header says."""

import functools
import os
import platform
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from datetime import UTC, datetime
from importlib import metadata
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.git import git
from caseflip._base.jsonform import digest
from caseflip._model.header import Command, SetInfo
from caseflip._run.identity import identify
from caseflip._scorers.builtin import Scorer
from caseflip._sets.evalset import EvalSet, pin_hashes

_command: ContextVar[Command | None] = ContextVar("command", default=None)


def set_fields(evalset: EvalSet, fingerprints: Mapping[str, str], scorers: dict[str, Scorer]) -> dict[str, Any]:
    """The part of a header that rescoring replaces."""
    return {
        "set": SetInfo(str(evalset.name), evalset.version, len(fingerprints), digest(fingerprints)),
        "retired": {case.id: "" if case.retired is True else str(case.retired) for case in evalset if case.retired},
        "pins": pin_hashes(evalset),
        "scorers": {name: identify(scorer) for name, scorer in scorers.items()},
    }


def surroundings() -> dict[str, Any]:
    return {"versions": dict(_versions()), **checkout_state(Path()), **occasion()}


def occasion() -> dict[str, Any]:
    """The header's `created` and `command`."""
    return {"created": datetime.now(UTC).isoformat(timespec="microseconds"), "command": _command.get()}


@contextmanager
def made_by(command: Command) -> Iterator[None]:
    """Runs that are made inside store this command."""
    token = _command.set(command)
    try:
        yield
    finally:
        _command.reset(token)


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("caseflip", "langgraph", "langchain-core"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def checkout_state(folder: Path) -> dict[str, Any]:
    """The header's `commit` and `uncommitted`."""
    try:
        status = git(folder, "status", "--porcelain=v2", "--branch", "-z", "--untracked-files=no", "--no-renames")
    except EvalError:
        return {"commit": None}
    first, *entries = os.fsdecode(status).split("\0")
    commit = first.removeprefix("# branch.oid ")
    # A path follows 8 fields, or 10 where a merge left a conflict.
    edited = [entry.split(" ", 8 if entry[0] == "1" else 10)[-1] for entry in entries if entry[:1] in ("1", "u")]
    return {"commit": None} if commit == "(initial)" else {"commit": commit, "uncommitted": edited}
