"""What the two versions shared, though the change should have made it differ. The verdict words it."""

import ast
import warnings
from collections.abc import Collection, Iterator
from pathlib import PurePosixPath

from caseflip._base.jsonform import JsonObject
from caseflip._investigate.versions.packages import Bump
from caseflip._investigate.versions.reads import AGENT, HARNESS, OUTSIDE, PREPARE, SOMEONE, Reads
from caseflip._investigate.versions.roles import may_be_a_product, may_be_a_source
from caseflip._investigate.versions.tree import covers, folders_of
from caseflip._investigate.versions.watching import PACKAGE_USED, PROGRAM, UNSET
from caseflip._investigate.versions.workspace import Workspace

_IN_A_CASE = (AGENT, HARNESS, SOMEONE)


class BlindSpots:
    """`evals` are the eval's own files, which nothing is built from."""

    def __init__(self, workspace: Workspace, reads: Reads, assumed: Collection[str], evals: Collection[str]) -> None:
        self._workspace, self._reads, self._assumed, self._evals = workspace, reads, assumed, evals
        self._kept = workspace.snapshot
        self._made = workspace.preparation.products() if workspace.preparation else set()

    def record(self, bumps: list[Bump], has_own_python: bool, set_file: str | None) -> JsonObject:
        return {
            # No version opens the set, and both ran on it.
            "untested": [name for name in self._unread(*_IN_A_CASE, PREPARE, OUTSIDE) if name != set_file],
            "started_programs": bool(self._reads.names(PROGRAM)),
            "ignored": self._ignored(),
            "packages": list(self._packages(bumps, has_own_python)),
            "outside": self._outside(),
            "unset": sorted(self._reads.names(UNSET)),
        }

    def _unread(self, *kinds: str) -> list[str]:
        """A renamed file is one file, under today's name."""
        kept, read = self._kept, self._reads.names(*kinds)
        read |= {folder for name in read for folder in folders_of(name)}
        names = set(kept.changed).difference(kept.renamed.values())
        return sorted(name for name in names if read.isdisjoint([name, kept.renamed.get(name)]))

    def _ignored(self) -> JsonObject | None:
        """The ignored files that both versions got and one read, and the changed files they may be built from."""
        read = self._reads.names(*_IN_A_CASE, OUTSIDE)
        given = {name for name in read if self._workspace.is_given(name) and may_be_a_product(name)}
        products = sorted(name for name in given if not covers(self._assumed, name))
        # Where nothing that the command built was read, what it read itself has not reached the agent.
        is_rebuilt = not self._made.isdisjoint(self._reads.names(*_IN_A_CASE))
        unread = self._unread(*_IN_A_CASE, *[PREPARE] * is_rebuilt)
        sources = list(filter(self._may_be_a_source, unread)) if products else []
        return {"read": products, "sources": sources, "rebuilt": is_rebuilt} if sources else None

    def _may_be_a_source(self, name: str) -> bool:
        is_candidate = may_be_a_source(name) and name not in self._evals and not covers(self._assumed, name)
        return is_candidate and not self._is_same_code(name)

    def _is_same_code(self, name: str) -> bool:
        kept = self._kept
        old, new = kept.old.get(kept.renamed.get(name, name)), kept.new.get(name)
        if not (old and new and name.endswith(".py")):
            return False
        try:
            with warnings.catch_warnings(action="ignore"):
                return ast.dump(ast.parse(old.read_bytes())) == ast.dump(ast.parse(new.read_bytes()))
        except (SyntaxError, ValueError, OSError):
            return False

    def _packages(self, bumps: list[Bump], has_own_python: bool) -> Iterator[JsonObject]:
        used = {(fact.side, fact.name): fact.detail for fact in self._reads.facts if fact.kind == PACKAGE_USED}
        for bump in bumps:
            old, new = (used.get((side, bump.name)) for side in ("old", "new"))
            files = [file for file in bump.files if not covers(self._assumed, file) and self._is_the_agents(file)]
            # A new limit on a package that the old version does without changes nothing for it.
            if files and (old or (new and bump.old)) and (old == new or not has_own_python):
                yield bump._replace(files=files)._asdict()

    def _is_the_agents(self, file: str) -> bool:
        """And not of another project in the same repository, of which no version read a file."""
        folder = PurePosixPath(file).parent
        read = self._reads.names(*_IN_A_CASE)
        return f"{folder}/pyproject.toml" not in self._kept.new or any(name.startswith(f"{folder}/") for name in read)

    def _outside(self) -> list[JsonObject]:
        differing = [name for name in (*self._kept.changed, *sorted(self._made)) if not covers(self._assumed, name)]
        ways: dict[str, JsonObject] = {}
        for fact in sorted(fact for fact in self._reads.facts if fact.kind == OUTSIDE):
            # A folder that was named to a program stands for what it may hold.
            below = [name for name in differing if covers([fact.name], name) and self._may_be_a_source(name)]
            for name in [fact.name] if fact.name in differing else below:
                ways[name] = {"file": name, "side": fact.side, "how": fact.detail}
        return [ways[name] for name in sorted(ways)]
