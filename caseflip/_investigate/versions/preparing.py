"""Building each version's own index with the user's command.

The working tree may hold an index that some version built, and a command may add to that or skip its work. So the
command first runs without the ignored files, to show what it makes. No copy is given the user's form of those.
"""

from collections.abc import Callable
from contextlib import suppress

from caseflip._investigate.versions.roles import is_settings, may_be_a_product
from caseflip._investigate.versions.surroundings import Entries, Surroundings, beside
from caseflip._investigate.versions.tree import Tree, folders_of
from caseflip._investigate.versions.version import VersionFailed


class Preparation:
    def __init__(self, surroundings: Surroundings, run: Callable[[str | None], None]) -> None:
        self._surroundings, self._run = surroundings, run
        # The user's ignored files that a copy is given.
        self.given = dict(surroundings.ignored)
        # For each side, the files and folders that the command wrote.
        self.made: dict[str | None, set[str]] = {}
        self._started_from: dict[str | None, Entries] = {}

    def discover(self, side: str, copy: Tree, files: Entries) -> None:
        bare = {name: entry for name, entry in self.given.items() if self._is_always_given(name)}
        # It may need ignored data, which `build` gives it.
        with suppress(VersionFailed):
            self._withhold(self._attempt(side, copy, files, bare), set())

    def build(self, side: str | None, copy: Tree, files: Entries) -> None:
        alone = self._tops_of(self.made.get(side, set()))
        while side is None or self._started_from.get(side) != self.given:
            made = self._attempt(side, copy, files, self.given)
            # It took a folder's mere presence for a finished index.
            skipped = alone - self._tops_of(made)
            if not self._withhold(made, skipped):
                return

    def products(self) -> set[str]:
        """What the command wrote for either version."""
        return set(filter(may_be_a_product, self.made.get("old", set()) | self.made.get("new", set())))

    def _attempt(self, side: str | None, copy: Tree, files: Entries, ignored: Entries) -> set[str]:
        copy.show(beside(files, ignored))
        self._run(side)
        self._started_from[side], self.made[side] = dict(ignored), copy.differences()
        return self.made[side]

    def _withhold(self, made: set[str], whole: set[str]) -> bool:
        """Returns whether any of it was given so far. An outermost ignored folder may hold data too, unless `whole`."""
        whole = whole | {name for name in made if not self._surroundings.tops.isdisjoint(folders_of(name))}
        names = [name for name in self.given if name in made or not whole.isdisjoint([name, *folders_of(name)])]
        products = [name for name in names if may_be_a_product(name) and not self._is_always_given(name)]
        for name in products:
            del self.given[name]
        return bool(products)

    def _tops_of(self, names: set[str]) -> set[str]:
        return self._surroundings.tops.intersection(folder for name in names for folder in folders_of(name))

    def _is_always_given(self, name: str) -> bool:
        return is_settings(name) or not self._surroundings.environments.isdisjoint(folders_of(name))
