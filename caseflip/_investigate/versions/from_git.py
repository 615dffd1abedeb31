"""The working tree and a git revision, each run from a copy in a process of its own."""

import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, warn
from caseflip._base.fingerprint import Fingerprint
from caseflip._base.jsonform import JsonObject, digest
from caseflip._base.wrapping import inner
from caseflip._investigate.git import Repository
from caseflip._investigate.versions.blind_spots import BlindSpots
from caseflip._investigate.versions.child import Order
from caseflip._investigate.versions.environments import preparing_environment, with_python
from caseflip._investigate.versions.fixtures import Fixtures
from caseflip._investigate.versions.packages import bumps
from caseflip._investigate.versions.processes import ChildVersion, Launcher, Processes
from caseflip._investigate.versions.reads import AGENT, HARNESS, PREPARE, SOMEONE, Fact, Reads
from caseflip._investigate.versions.recipe import SETTINGS, Recipe, file_in, packed
from caseflip._investigate.versions.remedies import Remedies
from caseflip._investigate.versions.roles import is_housekeeping
from caseflip._investigate.versions.set_edits import set_edits
from caseflip._investigate.versions.snapshot import Snapshot
from caseflip._investigate.versions.tree import covers
from caseflip._investigate.versions.version import Conditions, VersionFailed, settings_digests
from caseflip._investigate.versions.watching import Sighting
from caseflip._investigate.versions.workspace import Workspace
from caseflip._replay import Cassette
from caseflip._replay.store import storage
from caseflip._run.header import checkout_state
from caseflip._sets.evalset import EvalSet
from caseflip._usercode.loading import loaded_files

_REMEDY = (
    "Install what it needs, or give it an environment of its own with --python. "
    "If the graph had another name, give that with --old-target."
)


class FromGit:
    """Open and run the new version first: only it can say what today's user and setup are, and what they read."""

    # A scorer must not use the old version's modules, so the parent scores.
    scores = False

    def __init__(
        self,
        recipe: Recipe,
        revision: str,
        remedies: Remedies,
        evalset: EvalSet,
        conditions: Conditions,
        outputs: list[Path],
        stack: ExitStack,
    ) -> None:
        entry = recipe.entry
        if not entry.exists():
            raise EvalError(f"Cannot load {recipe.reference}: there is no such file.")
        self._repository = repository = Repository.around(entry if entry.is_dir() else entry.parent)
        self.commit = repository.starting_point(revision)
        self.names = {"old": revision, "new": "working tree"}
        self._checkout = checkout_state(repository.root)
        self._recipe = recipe = recipe.with_hash_seed(int(self.commit[:7], 16))
        self._remedies = remedies
        self.assumed = remedies.assumed_in(repository, self.commit)
        self._processes = processes = Processes(recipe.environment, stack)
        self._launchers = dict.fromkeys(("new", "old"), Launcher(processes, sys.executable, stack))
        if remedies.python:
            self._launchers["old"] = Launcher(processes, remedies.python, stack)

        self._written = written = set(filter(None, map(repository.name_of, [*outputs, processes.scratch])))
        self._snapshot = kept = Snapshot(repository, self.commit, processes.scratch / "kept", written, self.assumed)
        self.workspace = Workspace(repository.root, kept, processes.scratch, written, remedies.prepare, self._prepare)
        self.reads = Reads(repository, self.commit, self.workspace.copies, processes.scratch)
        self._bumps = bumps(kept.changed, kept.old, kept.new)
        set_file = repository.name_of(path) if (path := inner(evalset).path) else None
        self._set_file, self._set_edits = set_file, set_edits(evalset, set_file, kept)
        self._fixtures = Fixtures(self.workspace, self.reads, set_file)
        self._order = Order(
            recipe.without_settings(),
            [recipe.reference],
            packed(recipe.settings, "the Target's settings"),
            packed(conditions, "the set's cases"),
            root=repository.root,
            folder=self.workspace.copies["new"].root,
            cassette=None,
            harness=None,
            parts=SETTINGS if remedies.old_target else ("user", "setup"),
            packages=[bump.name for bump in self._bumps],
        )
        self.workspace.build()
        for side, copy in self.workspace.copies.items():
            self.reads.watch(side, self.workspace.watched(copy.mark_unread()))
        self.today: ChildVersion
        self._warned: set[str] = set()

    def open(self, side: str, cassette: Cassette | None) -> AbstractContextManager[ChildVersion]:
        return self._open_today(cassette) if side == "new" else self._open_old(cassette)

    @contextmanager
    def open_copy(self, cassette: Cassette | None) -> Iterator[ChildVersion]:
        """Whatever mix the workspace now shows. Its warnings are about code that the user never wrote."""
        references = list(dict.fromkeys([self._recipe.reference, self._old_reference()]))
        order = replace(self._of_old_copy(cassette), references=references, packages=None)
        with self._launchers["new"].version(order, lambda message: None, lambda sightings: None) as version:
            yield version

    def replayed(self, side: str, cassette: Cassette) -> Cassette:
        """The old version plays the recordings that were committed with it, and today's where those lack a call."""
        name = self._repository.name_of(cassette.path) or ""
        committed = self._snapshot.old.get(name)
        if side != "old" or committed is None or committed == self._snapshot.new.get(name):
            return cassette
        then, now = storage.read(committed), storage.read(cassette.path)
        calls = {key: then.calls.get(key, []) + now.calls.get(key, []) for key in then.calls | now.calls}
        both = self._processes.scratch / "recordings" / cassette.path.name
        storage.write(both, storage.Recordings(calls, now.embedded | then.embedded))
        return Cassette(both, tools=cassette.tools, ignore=cassette.ignore)

    def fingerprint(self, side: str, version: Any) -> Fingerprint:
        recipe, kept = self._recipe, self._snapshot
        shared: dict[str, Any] = {"the graph's name": recipe.reference, "the commit": self.commit, **recipe.named}
        shared |= settings_digests(recipe.settings) | self.workspace.settings_digests()
        shared |= {f"--{name.replace('_', '-')}": value for name, value in self._built_with().items() if value}
        if side == "new":
            left_by_a_run = [name for name in kept.changed if name not in kept.tracked and not name.endswith(".py")]
            return Fingerprint(shared | {name: kept.digest(name) for name in kept.changed}, optional=left_by_a_run)
        shared |= {file: digest(source.text) for file, source in self.today.harness.sources.items()}
        return Fingerprint(shared | {name: kept.digest(name) for name in self._fixtures.modules})

    def record(self) -> JsonObject:
        """What is known before any case runs."""
        known = {"against": self.names["old"], "commit": self.commit, "assume_same": list(self.assumed)}
        return known | self._built_with() | {"changed": list(self._snapshot.changed), "set_edits": self._set_edits}

    def observed(self) -> JsonObject:
        """What both versions read, and shared. Ask before the search rewrites the old copy."""
        for side in self.names:
            self.reads.poll(side)
        own = {self._set_file, *self._fixtures.own_files(), *map(self._repository.name_of, self._evals_files())}
        spots = BlindSpots(self.workspace, self.reads, self.assumed, set(filter(None, own)))
        found = spots.record(self._bumps, bool(self._remedies.python), self._set_file)
        found |= self._fixtures.record(self.assumed)
        return found | {"old_reads": sorted(self.reads.names(AGENT, HARNESS, PREPARE, SOMEONE, side="old"))}

    def is_no_part_of_the_agent(self, name: str) -> bool:
        """As far as its name or the user says."""
        is_for_people = is_housekeeping(name) and name.endswith((".md", ".rst"))
        return is_for_people or name == self._set_file or name in self._written or covers(self.assumed, name)

    def take_old_reads(self, record: Mapping[str, Any] | None) -> None:
        """Of an earlier investigation, whose old run stands for the old version's first pass."""
        self.reads.add(Fact("old", SOMEONE, name) for name in (record or {}).get("old_reads", ()))

    def go_on_from(self, facts: Any, keep: Callable[[Any], None]) -> None:
        """`facts` are what the results of an interrupted investigation read. `keep` is to store all others."""
        self.reads.add(Fact(*fact) for fact in facts)
        keep(self.reads.facts)
        self.reads.keep = keep
        self._fixtures.give()

    @staticmethod
    def _evals_files() -> list[Path]:
        """Those that this process loaded for its scorers, and the script that it runs."""
        script = getattr(sys.modules.get("__main__"), "__file__", None)
        return [Path(file).resolve() for file in [*(one.path for one in loaded_files.values()), script] if file]

    def _built_with(self) -> JsonObject:
        # A command may hold a key.
        prepare, python, old_target = self._remedies.prepare, self._remedies.python, self._remedies.old_target
        return {"prepare": prepare and digest(prepare), "python": python and digest(python), "old_target": old_target}

    @contextmanager
    def _open_today(self, cassette: Cassette | None) -> Iterator[ChildVersion]:
        with ExitStack() as stack:
            try:
                version = stack.enter_context(self._version("new", replace(self._order, cassette=cassette)))
            except VersionFailed as error:
                raise EvalError(self._as_from_root(str(error))) from None
            version.header = replace(version.header, **self._checkout)
            version.explain = lambda error: EvalError(self._as_from_root(str(error)))
            # For the scorers, which are loaded from the working tree.
            version.environment = {name: self._as_from_root(value) for name, value in version.environment.items()}
            version.search_path = list(map(self._as_from_root, version.search_path))
            if not self._fixtures.harness:
                self.today = version
                self._fixtures.take(version.harness)
            yield version

    @contextmanager
    def _open_old(self, cassette: Cassette | None) -> Iterator[ChildVersion]:
        name = f'The old version, "{self.names["old"]}" at {self.commit[:12]},'
        order = replace(self._of_old_copy(cassette), references=[self._old_reference()])
        if python := self._remedies.python:
            recipe = replace(order.recipe, environment=with_python(order.recipe.environment, python))
            order = replace(order, recipe=recipe, is_other_python=True)
        with ExitStack() as stack:
            while True:
                try:
                    version = stack.enter_context(self._version("old", order))
                    break
                except VersionFailed as error:
                    if not self._fixtures.give_up_modules():
                        raise EvalError(f"{name} does not load. {self._as_from_root(str(error))}\n{_REMEDY}") from None
            self._fixtures.shared |= set(version.harness.shared)
            version.header = replace(version.header, commit=self.commit, uncommitted=[], user=self.today.header.user)
            version.explain = lambda error: EvalError(f"{name} cannot be run. {self._as_from_root(str(error))}")
            yield version

    def _version(self, side: str, order: Order) -> AbstractContextManager[ChildVersion]:
        return self._launchers[side].version(order, self._warn, partial(self._see, side))

    def _see(self, side: str, sightings: list[Sighting]) -> None:
        self.reads.take(side, sightings, self.today.environment if self._fixtures.harness else self._recipe.environment)
        if side == "new" and sightings:
            self._fixtures.give()

    def _of_old_copy(self, cassette: Cassette | None) -> Order:
        folder = self.workspace.copies["old"].root
        return replace(self._order, folder=folder, cassette=cassette, harness=self._fixtures.harness)

    def _old_reference(self) -> str:
        """Under the name that git says the graph's file had."""
        reference, renamed = self._recipe.reference, self._snapshot.renamed
        if self._remedies.old_target:
            return self._remedies.old_target
        if not (where := file_in(reference)):
            where = reference.rpartition(":")[0]
            endings = tuple(f"/{where.replace('.', '/')}{end}" for end in (".py", "/__init__.py"))
            name = next((name for name in renamed if f"/{name}".endswith(endings)), None)
        else:
            name = self._repository.name_of(self._recipe.entry)
        return (
            f"{self._repository.root / renamed[name]}{reference.removeprefix(where)}" if name in renamed else reference
        )

    def _prepare(self, side: str | None) -> None:
        """`side` is None for a mix of the two versions, which lies in the old copy."""
        copy = self.workspace.copies[side or "old"]
        python = self._remedies.python if side == "old" else None
        environment = preparing_environment(self._recipe, python, self._repository.root, copy.root)
        files = copy.mark_unread()
        failure = self._processes.failure_of(str(self._remedies.prepare), shell=True, cwd=copy.root, env=environment)
        if side:
            self.reads.watch(side, self.workspace.watched(files))
            self.reads.poll(side, PREPARE)
        if failure:
            what = f'--prepare ended with exit code {failure[0]} in the copy of "{self.names[side or "new"]}".'
            raise VersionFailed(f"{what}\n{self._as_from_root(failure[1])}".strip())

    def _as_from_root(self, text: str) -> str:
        """The copies are gone by the time that anyone reads this."""
        old, new = (str(self.workspace.copies[side].root) for side in ("old", "new"))
        return text.replace(old, f"<{self.names['old']}>").replace(new, str(self._repository.root))

    def _warn(self, message: str) -> None:
        if (message := self._as_from_root(message)) not in self._warned:
            self._warned.add(message)
            warn(message)
