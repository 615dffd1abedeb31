"""Finding out what a run's header says."""

import functools
import platform
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.git import git
from caseflip._base.jsonform import digest
from caseflip._model.header import SetInfo
from caseflip._run.identity import identify
from caseflip._scorers.builtin import Scorer
from caseflip._sets.evalset import EvalSet, pin_hashes


def set_fields(evalset: EvalSet, fingerprints: Mapping[str, str], scorers: dict[str, Scorer]) -> dict[str, Any]:
    """The part of a header that rescoring replaces."""
    return {
        "set": SetInfo(str(evalset.name), evalset.version, len(fingerprints), digest(fingerprints)),
        "retired": {case.id: "" if case.retired is True else str(case.retired) for case in evalset if case.retired},
        "pins": pin_hashes(evalset),
        "scorers": {name: identify(scorer) for name, scorer in scorers.items()},
    }


def surroundings() -> dict[str, Any]:
    return {"versions": dict(_versions()), "commit": _git_commit()}


@functools.cache
def _versions() -> dict[str, str]:
    versions = {"python": platform.python_version()}
    for package in ("caseflip", "langgraph", "langchain-core"):
        with suppress(metadata.PackageNotFoundError):
            versions[package] = metadata.version(package)
    return versions


def _git_commit() -> str | None:
    try:
        return git(Path(), "rev-parse", "HEAD").decode().strip()
    except EvalError:
        return None
