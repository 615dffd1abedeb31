"""Two versions that the user already has, as graphs, builders or Targets."""

from contextlib import AbstractContextManager
from dataclasses import replace
from os import PathLike, fspath
from typing import Any

from caseflip._base.fingerprint import Fingerprint
from caseflip._graph.target import Target
from caseflip._investigate.versions.version import Conditions, LocalVersion, local_version, settings_digests
from caseflip._replay import Cassette
from caseflip._run.scoring import Scorers
from caseflip._run.targets import target_named
from caseflip._usercode.code_parts import code_parts


class InMemory:
    scores = True

    def __init__(self, target: Any, against: Any, conditions: Conditions, scorers: Scorers) -> None:
        self.names = {"old": "old", "new": "new"}
        self._given = {"old": against, "new": target}
        self._targets: dict[str, Target] = {}
        self._conditions = conditions
        self._scorers = scorers

    def open(self, side: str, cassette: Cassette | None) -> AbstractContextManager[LocalVersion]:
        return local_version(lambda: self._target(side), self._conditions, self._scorers, cassette)

    def replayed(self, side: str, cassette: Cassette) -> Cassette:
        return cassette

    def fingerprint(self, side: str, version: Any) -> Fingerprint:
        target = self._target(side)
        code = code_parts([version.sampler.built.source_graph, *filter(callable, [target.graph])])
        settings = {name: value for name, value in vars(target).items() if name != "graph"}
        # Which files a process happens to have imported is no difference.
        return Fingerprint(code | settings_digests(settings), optional=list(code))

    def _target(self, side: str) -> Target:
        if side not in self._targets:
            given = self._given[side]
            if isinstance(given, str | PathLike):
                given = target_named(fspath(given))
            elif not isinstance(given, Target):
                # A bare old graph meets the same user and setup, and is read in the same way.
                given = replace(self._target("new"), graph=given) if side == "old" else Target(given)
            self._targets[side] = given
        return self._targets[side]
