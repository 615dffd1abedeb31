"""Which of the repository's files each version read, and what follows for a comparison of the two."""

import functools
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from caseflip._base.errors import EvalError
from caseflip._investigate.git import Repository
from caseflip._investigate.saved_results import FIXTURE
from caseflip._investigate.versions.tree import Tree, records_access
from caseflip._investigate.versions.watching import BY_HARNESS, IMPORTED, OPENED, PASSED, Sighting

# Who read a file. The file system does not say who.
AGENT, HARNESS, PREPARE, SOMEONE = "agent", FIXTURE, "prepare", "someone"
OUTSIDE = "outside"

_VERBS = {OPENED: "opened", IMPORTED: "imported", PASSED: "named to another program"}
# More files than this are looked at once, at the end, and not after every result.
_MOST_POLLED = 2_000


class Fact(NamedTuple):
    side: str
    kind: str
    # A file from the repository's root, a package or a variable.
    name: str
    detail: str = ""


class Reads:
    """`keep` is given each new fact, so that it lasts as long as the results that it belongs to."""

    def __init__(self, repository: Repository, commit: str, copies: Mapping[str, Tree], scratch: Path) -> None:
        self._repository, self._commit, self._copies = repository, commit, copies
        self._has_times = records_access(scratch)
        self.facts: set[Fact] = set()
        self.keep: Callable[[Collection[Fact]], None] = lambda facts: None
        self._unread: dict[str, set[str]] = {side: set() for side in copies}
        self._checkout = functools.cache(self._find_checkout)

    def names(self, *kinds: str, side: str | None = None) -> set[str]:
        return {fact.name for fact in self.facts if fact.kind in kinds and side in (None, fact.side)}

    def watch(self, side: str, names: Iterable[str]) -> None:
        """Any process's read of these files in the copy shows in their time of access, where the system keeps it."""
        self._unread[side] = set(names) if self._has_times else set()

    def poll(self, side: str, kind: str = SOMEONE) -> None:
        read = set(self._copies[side].accessed(self._unread[side]))
        self._unread[side] -= read
        self.add(Fact(side, kind, name) for name in read)

    def take(self, side: str, sightings: Iterable[Sighting], environment: Mapping[str, str]) -> None:
        if len(self._unread[side]) <= _MOST_POLLED:
            self.poll(side)
        self.add(fact for sighting in sightings for fact in self._facts(side, sighting, environment))

    def add(self, facts: Iterable[Fact]) -> None:
        if fresh := set(facts) - self.facts:
            self.facts |= fresh
            self.keep(fresh)

    def _facts(self, side: str, sighting: Sighting, environment: Mapping[str, str]) -> list[Fact]:
        how, path, detail = sighting
        if how not in (OPENED, IMPORTED, PASSED):
            return [Fact(side, *sighting)]
        copy, real = self._copies[side].root, Path(os.path.realpath(path))
        who = HARNESS if detail == BY_HARNESS else AGENT
        names = {place.relative_to(copy).as_posix() for place in (Path(path), real) if place.is_relative_to(copy)}
        # A file that was only named to a program need not have been read.
        facts = [Fact(side, who, name) for name in names if how != PASSED or who == HARNESS]
        if not real.is_relative_to(copy) and (checkout := self._checkout(real if real.is_dir() else real.parent)):
            name = real.relative_to(checkout).as_posix()
            is_todays = checkout == self._repository.root
            if who == HARNESS and is_todays:
                return [*facts, Fact(side, SOMEONE, name)]
            where = "in the working tree" if is_todays else f"in another checkout, {checkout}"
            route = "through a link" if names else f"by an absolute path{_variable_for(path, checkout, environment)}"
            facts += [Fact(side, OUTSIDE, name, f"{_VERBS[how]} {where}, {route}")]
        return facts

    def _find_checkout(self, folder: Path) -> Path | None:
        """The nearest that holds this folder, of this repository."""
        if folder == self._repository.root:
            return folder
        with suppress(EvalError):
            if os.path.exists(folder / ".git") and self._repository.shares_history(Repository(folder), self._commit):
                return folder
        return None if folder == folder.parent else self._checkout(folder.parent)


def _variable_for(path: str, checkout: Path, environment: Mapping[str, str]) -> str:
    leads = [
        (len(part), name)
        for name, value in environment.items()
        for part in value.split(os.pathsep)
        if name not in ("PWD", "OLDPWD") and os.path.isabs(part) and Path(path).is_relative_to(part)
        if Path(os.path.realpath(part)).is_relative_to(checkout)
    ]
    return f" that ${max(leads)[1]} leads to" if leads else ""
