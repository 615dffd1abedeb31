"""Which files belong to the eval's user and setup, so that the old version is given today's form of them."""

from collections.abc import Collection
from dataclasses import replace

from caseflip._base.jsonform import JsonObject
from caseflip._investigate.edits import is_same
from caseflip._investigate.versions.harness import Harness, Place
from caseflip._investigate.versions.reads import AGENT, HARNESS, Reads
from caseflip._investigate.versions.roles import is_of_tests
from caseflip._investigate.versions.tree import covers
from caseflip._investigate.versions.workspace import Workspace


class Fixtures:
    def __init__(self, workspace: Workspace, reads: Reads, set_file: str | None) -> None:
        self._workspace, self._reads, self._set_file = workspace, reads, set_file
        self._kept = workspace.snapshot
        self._changed = set(self._kept.changed).intersection(self._kept.new)
        self.harness: Harness | None = None
        # The Python files among them. They are known before any case runs.
        self.modules: set[str] = set()
        # What the harness and the agent both use, and the change altered: a file, with a name in it or none.
        self.shared: set[Place] = set()
        self._renamed: set[str] = set()

    def take(self, today: Harness) -> None:
        kept = self._kept
        self.harness = replace(today, renamed=kept.renamed)
        lacking = self._changed - kept.old.keys() - kept.renamed.keys()
        needs, imported = set(today.needs), set(today.needs)
        if today.wrapper and today.wrapper.file in lacking:
            needs |= today.wrapper.own | {self._set_file or ""}
            imported |= today.wrapper.imported
        self.modules = needs & lacking | today.fixtures & self._changed
        self._renamed = imported.intersection(kept.renamed) - self.modules
        self.shared |= {(file, "") for file in today.agents_too & lacking if not file.endswith("__init__.py")}
        self.give()

    def give(self) -> None:
        """Again whenever today's version has been seen to read more."""
        if self.harness:
            self._workspace.adopt(self.modules | self._data(), self._renamed)

    def give_up_modules(self) -> bool:
        """Today's helpers may import what the old agent lacks. Returns whether any has gone back to its old form."""
        if altered := self.modules.intersection(self._kept.old):
            self.modules -= altered
            self.shared |= {(file, "") for file in altered}
            self.give()
        return bool(altered)

    def own_files(self) -> set[str]:
        return self._workspace.adopted | {self._kept.renamed.get(name, name) for name in self._workspace.adopted}

    def record(self, assumed: Collection[str]) -> JsonObject:
        """A setup may hand the agent its prompt as well as a seed. Outside the folders of tests, nothing says which."""
        kept, adopted = self._kept, self._workspace.adopted
        before = {name: kept.old.get(kept.renamed.get(name, name)) for name in adopted}
        altered = {name for name, old in before.items() if old and not is_same(old, kept.new[name])}
        both = self._changed & self._reads.names(HARNESS) & self._reads.names(AGENT)
        doubtful = self.shared | {(file, "") for file in both | {name for name in altered if not is_of_tests(name)}}
        shared = [list(place) for place in sorted(doubtful) if not covers(assumed, place[0])]
        return {"fixtures": sorted(altered), "shared_with_setup": shared}

    def _data(self) -> set[str]:
        return self._changed & self._reads.names(HARNESS, side="new") - self._reads.names(AGENT, side="new")
