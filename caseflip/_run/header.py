"""A run's first line: what was run on what, so that later runs can be checked against it."""

import functools
import platform
import subprocess
from collections.abc import Mapping
from contextlib import suppress
from importlib import metadata

from caseflip._base.jsonform import digest
from caseflip._model.result import Row
from caseflip._run.identity import identify
from caseflip._scorers.builtin import Scorer
from caseflip._sets.evalset import EvalSet


def set_fields(evalset: EvalSet, fingerprints: Mapping[str, str], scorers: dict[str, Scorer]) -> Row:
    """The part of a header that rescoring replaces."""
    return {
        "set": {
            "name": str(evalset.name),
            "version": evalset.version,
            "cases": len(fingerprints),
            "digest": digest(fingerprints),
        },
        "retired": {case.id: "" if case.retired is True else str(case.retired) for case in evalset if case.retired},
        "pins": evalset._pin_hashes(),
        "scorers": {name: identify(scorer) for name, scorer in scorers.items()},
    }


def surroundings() -> Row:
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
        asked = subprocess.run(["git", "rev-parse", "HEAD"], capture_output=True, text=True, check=True)
    except (OSError, subprocess.CalledProcessError):
        return None
    return asked.stdout.strip()
