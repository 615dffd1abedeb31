"""The working tree and a git revision, each run in a process of its own."""

import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, warn
from caseflip._base.fingerprint import Fingerprint, file_digest
from caseflip._base.jsonform import digest
from caseflip._investigate.git import Repository
from caseflip._investigate.versions.child import Order
from caseflip._investigate.versions.harness import Harness
from caseflip._investigate.versions.processes import ChildVersion, Launcher, VersionFailed
from caseflip._investigate.versions.recipe import Recipe, packed
from caseflip._investigate.versions.remedies import Remedies
from caseflip._investigate.versions.version import Conditions, settings_digests
from caseflip._investigate.versions.workspace import Workspace
from caseflip._replay import Cassette
from caseflip._replay.store import storage

_REMEDY = (
    "It runs in today's environment, under today's name for the graph. Install what it needs, or choose a later "
    "revision. If the graph has moved, run the old version with `caseflip run`, and use `caseflip compare`."
)


class FromGit:
    """Open the new version first: only it can say what today's user and setup are."""

    # A scorer must not use the old version's modules, so the parent scores.
    scores = False

    def __init__(
        self,
        recipe: Recipe,
        revision: str,
        remedies: Remedies,
        conditions: Conditions,
        outputs: list[Path],
        stack: ExitStack,
    ) -> None:
        entry = recipe.entry
        if not entry.exists():
            raise EvalError(f"Cannot load {recipe.reference}: there is no such file.")
        repository = Repository.around(entry if entry.is_dir() else entry.parent)
        self.commit = repository.starting_point(revision)
        self.names = {"old": revision, "new": "working tree"}
        self._recipe = recipe
        self._order = Order(
            recipe.without_settings(),
            packed(recipe.settings, "the Target's settings"),
            packed(conditions, "the set's cases"),
            root=repository.root,
            folder=repository.root,
            cassette=None,
            harness=None,
        )
        folder = stack.enter_context(tempfile.TemporaryDirectory(prefix="caseflip-", ignore_cleanup_errors=True))
        self._scratch = Path(folder).resolve()
        self._launcher = Launcher(self._scratch, recipe.environment, stack)
        self.workspace = Workspace(repository, self.commit, self._scratch, outputs)
        self.assumed = remedies.assumed_in(repository.root, {*repository.tracked()})
        self.today: ChildVersion
        self._harness: Harness | None = None
        self._warned: set[str] = set()

    @contextmanager
    def open(self, side: str, cassette: Cassette | None) -> Iterator[ChildVersion]:
        if side == "new":
            with self._launcher.version(replace(self._order, cassette=cassette), self._warn) as version:
                self._take_harness(version)
                yield version
            return
        with ExitStack() as stack:
            name = f'The old version, "{self.names["old"]}" at {self.commit[:12]},'
            try:
                version = stack.enter_context(self._launcher.version(self._of_copy(cassette), self._warn))
            except VersionFailed as error:
                raise EvalError(f"{name} does not load. {self._from_root(error)}\n{_REMEDY}") from None
            version.header = replace(version.header, commit=self.commit, user=self.today.header.user)
            version.explain = lambda error: EvalError(f"{name} cannot be run. {self._from_root(error)}")
            yield version

    @contextmanager
    def open_copy(self, cassette: Cassette | None) -> Iterator[ChildVersion]:
        """Whatever mix the workspace now shows. Its warnings are about code that the user never wrote."""
        with self._launcher.version(self._of_copy(cassette), lambda message: None) as version:
            yield version

    def replayed(self, side: str, cassette: Cassette) -> Cassette:
        """The old version plays the recordings that were committed with it, and today's where those lack a call."""
        committed = self.workspace.old_form_of(cassette.path) if side == "old" else None
        if committed is None:
            return cassette
        then, now = storage.read(committed), storage.read(cassette.path)
        calls = {key: then.calls.get(key, []) + now.calls.get(key, []) for key in then.calls | now.calls}
        both = self._scratch / "recordings" / cassette.path.name
        storage.write(both, storage.Recordings(calls, now.embedded | then.embedded))
        return Cassette(both, tools=cassette.tools, ignore=cassette.ignore)

    def fingerprint(self, side: str, version: Any) -> Fingerprint:
        recipe, workspace, harness = self._recipe, self.workspace, self.today.harness
        shared: dict[str, Any] = {"the graph's name": recipe.reference, "the commit": self.commit, **recipe.named}
        shared |= settings_digests(recipe.settings) | workspace.settings_digests()
        if side == "new":
            return Fingerprint(shared | workspace.digests(), optional=workspace.may_be_made_by_a_run())
        sources = [source for part in harness.parts.values() if isinstance(part, list) for source in part]
        shared |= {source.file: digest(source.text) for source in sources}
        return Fingerprint(shared | {name: file_digest(workspace.root / name) for name in workspace.adopted})

    def _take_harness(self, version: ChildVersion) -> None:
        if self._harness is None:
            self.today, self._harness = version, version.harness
            self.workspace.adopt(filter(self.workspace.lacks, version.harness.needs))

    def _of_copy(self, cassette: Cassette | None) -> Order:
        return replace(self._order, folder=self.workspace.copy, cassette=cassette, harness=self._harness)

    def _from_root(self, error: EvalError) -> str:
        """The copy is gone by the time that anyone reads this."""
        return str(error).replace(str(self.workspace.copy), f"<{self.names['old']}>")

    def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            warn(message)
