"""A set as it was: in another file, or at a git revision."""

import io
import os
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.git import GitFailed, git
from caseflip._base.wrapping import inner
from caseflip._sets.evalset import EvalSet, parse_set
from caseflip._sets.pins import content_hash, pin_hash
from caseflip._sets.source import is_lfs_pointer, read_bytes


@dataclass(frozen=True)
class Snapshot:
    evalset: EvalSet
    # Only of the pinned files that could be read.
    pin_hashes: Mapping[str, str]


def on_disk(evalset: EvalSet) -> Snapshot:
    hashes = {}
    for pin in evalset.pins:
        with suppress(EvalError):
            hashes[pin] = pin_hash(inner(evalset).folder / pin)
    return Snapshot(evalset, hashes)


def earlier(path: Path, against: str, options: Mapping[str, Any]) -> Snapshot | None:
    """The set in the file `against`, or else `path` at that revision. None if it did not exist then."""
    # A repeated id in the past must not block the change that fixes it.
    lenient = {**options, "on_repeat": lambda message: None}
    if os.path.isfile(against):
        return on_disk(parse_set(read_bytes(Path(against)), Path(against), against, **lenient))
    file = path.resolve()
    commit = _commit(file.parent, against)
    content = _committed(file.parent, commit, file.name)
    if content is None:
        return None
    evalset = parse_set(content, file, f"{path} at {against}", **lenient)
    pinned = {pin: _committed(file.parent, commit, _past_links(pin, file.parent)) for pin in evalset.pins}
    # Of a large file, git holds only a pointer.
    known = {pin: held for pin, held in pinned.items() if held is not None and not is_lfs_pointer(held)}
    return Snapshot(evalset, {pin: content_hash(io.BytesIO(held)) for pin, held in known.items()})


def _past_links(pin: str, folder: Path) -> str:
    """Of a symbolic link, git holds only where it points."""
    return Path(os.path.relpath(os.path.realpath(folder / pin), folder)).as_posix()


def _commit(folder: Path, revision: str) -> str:
    try:
        found = git(folder, "rev-parse", "--verify", "--quiet", "--end-of-options", f"{revision}^{{commit}}")
    except GitFailed as error:
        why = error.said.partition("\n")[0]
        advice = f"git says: {why}" if why else "In a shallow clone, fetch that revision first."
        raise EvalError(f"--against {revision} is neither a file nor a git revision. {advice}") from None
    except EvalError as error:
        raise EvalError(f"--against {revision} is not a file. {error}") from None
    return found.decode().strip()


def _committed(folder: Path, commit: str, name: str) -> bytes | None:
    try:
        return git(folder, "cat-file", "blob", f"{commit}:./{name}")
    except GitFailed:
        return None
