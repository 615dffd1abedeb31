"""The two temporary copies that versions run in. The old one later shows any mix of the two versions."""

from collections.abc import Callable, Collection, Iterable, Mapping, Sequence, Set
from pathlib import Path

from caseflip._base.fingerprint import file_digest
from caseflip._investigate.edits import ChangedFile, Edit, changed_files
from caseflip._investigate.versions.preparing import Preparation
from caseflip._investigate.versions.roles import is_settings
from caseflip._investigate.versions.snapshot import Snapshot
from caseflip._investigate.versions.surroundings import Entries, Surroundings, beside
from caseflip._investigate.versions.tree import Link, Text, Tree, covers, entry_of, folders_of
from caseflip._usercode.loading import load_object


class Workspace:
    """`prepare` runs the user's `command` in the copy of a side, or of the search if given None."""

    def __init__(
        self,
        root: Path,
        snapshot: Snapshot,
        scratch: Path,
        outputs: Collection[str],
        command: str | None,
        prepare: Callable[[str | None], None],
    ) -> None:
        self.root, self.snapshot = root, snapshot
        self.copies = {side: Tree(scratch / side / root.name) for side in ("new", "old")}
        self.surroundings = Surroundings(root, snapshot.ignored, {*snapshot.old, *snapshot.new, *outputs}, command)
        self.preparation = Preparation(self.surroundings, prepare) if command else None
        # Files that belong to the eval and not to the agent, so that every version has today's form.
        self.adopted: set[str] = set()
        self._aliases: dict[str, Text] = {}

    def build(self) -> None:
        sides = {"new": self.snapshot.new, "old": self.snapshot.old}
        files = {side: self._placed(sides[side]) for side in sides}
        if self.preparation:
            for side, copy in self.copies.items():
                self.preparation.discover(side, copy, files[side])
        for side, copy in self.copies.items():
            self._fill(side, copy, files[side])

    def watched(self, names: Iterable[str]) -> list[str]:
        """Of a copy's files, those that changed and those that no commit holds. What reads the rest is no news."""
        kept = self.snapshot
        return [name for name in names if kept.old.get(name) != kept.new.get(name) or name not in kept.new]

    def is_given(self, name: str) -> bool:
        """Whether it is a file that git ignores, of which both copies got the user's."""
        given = self.preparation.given if self.preparation else self.surroundings.ignored
        if name in self.snapshot.old or name in self.snapshot.new or covers(self.surroundings.environments, name):
            return False
        links = (isinstance(given.get(place), Link) for place in (name, *folders_of(name)))
        return isinstance(given.get(name), Path) or (any(links) and (self.root / name).exists())

    def settings_digests(self) -> dict[str, str | None]:
        """Of the ignored .env files, which often name the model."""
        return {name: file_digest(self.root / name) for name in self.snapshot.ignored if is_settings(name)}

    def adopt(self, names: set[str], renamed: set[str]) -> None:
        """Give the old version today's form of just these files, and today's name for the `renamed` modules."""
        kept, copy = self.snapshot, self.copies["old"]
        for name in self.adopted - names - kept.old.keys():
            copy.remove(name)
        files = {name: kept.new[name] for name in names - self.adopted}
        files |= {name: kept.old[name] for name in self.adopted - names if name in kept.old}
        aliases = {name: _alias(name, copy.root / kept.renamed[name]) for name in renamed - self._aliases.keys()}
        for name, entry in self._placed(aliases | files).items():
            copy.put(name, entry)
        self.adopted, self._aliases = set(names), self._aliases | aliases

    def changed_files(self) -> list[ChangedFile]:
        """What the search may undo."""
        kept = self.snapshot
        names = set(kept.changed) - self.adopted - {kept.renamed.get(name) for name in self.adopted}
        return changed_files(sorted(names), kept.old, kept.new, kept.renamed)

    def show(self, files: Sequence[ChangedFile], undone: Set[Edit]) -> None:
        """Make the old copy today's version with these edits undone."""
        mix: dict[str, Path | Text] = dict(self.snapshot.new)
        for file in files:
            mix.pop(file.name, None)
            content, is_executable = file.without(undone), file.is_executable_without(undone)
            if content is not None:
                mix[file.name_without(undone)] = content if isinstance(content, Path) else Text(content, is_executable)
        self._fill(None, self.copies["old"], self._placed({**self._aliases, **mix}))

    def _placed(self, files: Mapping[str, Path | Text]) -> Entries:
        entries = {name: entry_of(file) if isinstance(file, Path) else file for name, file in files.items()}
        return self.surroundings.placed(entries)

    def _fill(self, side: str | None, copy: Tree, files: Entries) -> None:
        if self.preparation:
            self.preparation.build(side, copy, files)
        else:
            copy.show(beside(files, self.surroundings.ignored))


def _alias(name: str, old: Path) -> Text:
    """A module that stands for the old one, so that today's setup and the old agent share its state."""
    source = f"import sys\nfrom {load_object.__module__} import load_object\n"
    source += f"_old = sys.modules[load_object({f'{old}:__name__'!r})]\n"
    # The old package itself would import its modules a second time, under today's names.
    source += "__getattr__ = _old.__getattribute__" if name.endswith("__init__.py") else "sys.modules[__name__] = _old"
    return Text(source.encode(), False)
