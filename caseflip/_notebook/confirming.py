"""An investigation of a notebook's two versions: what flipped runs again, until chance is ruled out."""

import functools
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.fingerprint import Fingerprint
from caseflip._investigate.investigation import Investigation, Options
from caseflip._investigate.versions.in_memory import InMemory
from caseflip._investigate.versions.version import LocalVersion
from caseflip._model.run import Run
from caseflip._notebook.provenance import Provenance
from caseflip._notebook.side import Side
from caseflip._replay import Cassette

_DEFAULTS: dict[str, Any] = {"max_runs": None, "concurrency": 1, "timeout": None, "cassette": None}


def confirmed_runs(
    versions: dict[str, Side], names: dict[str, str], cases: Any, folder: Path, options: dict[str, Any]
) -> tuple[Run, Run]:
    """Both are saved in `folder`, each with its reruns."""
    investigation = Investigation(cases, _options(folder, options))
    with ExitStack() as stack:
        fingerprints = {
            side: stack.enter_context(_fingerprinted(version, cases, folder / f"{side}.jsonl"))
            for side, version in versions.items()
        }
        kind = functools.partial(_KeptApart, versions, names, fingerprints)
        old, new = versions["old"], versions["new"]
        comparison = investigation.of_graphs(new.target, old.target, new.scorers, kind)
    return comparison.old, comparison.new


def _options(folder: Path, given: dict[str, Any]) -> Options:
    # An investigation always goes on from what an interrupt left.
    given = {name: value for name, value in given.items() if name != "resume" or value is False}
    if given.pop("repeats", 1) != 1:
        raise EvalError("CONFIRM reruns only the cases that flipped, as often as each needs. Set REPEATS = 1.")
    if unknown := sorted(given.keys() - _DEFAULTS.keys()):
        raise EvalError(f"With CONFIRM, two_runs does not take {listing(unknown)}. It takes {listing(_DEFAULTS)}.")
    return Options(out=folder, bisect=False, **_DEFAULTS | given)


@contextmanager
def _fingerprinted(version: Side, cases: Any, results: Path) -> Iterator[Fingerprint]:
    """The fingerprint stays the same for as long as the results of an interrupted attempt still hold."""
    parts, earlier = version.parts(cases), Provenance.beside(results)
    provenance = earlier if earlier and not earlier.change(parts) else Provenance(parts)
    with provenance.kept_beside(results, version.files):
        yield Fingerprint({f"{version.graph.name}, its files or the set": provenance.id})


class _KeptApart(InMemory):
    """The versions take turns, and a node that imports as it runs must get its own version's file."""

    def __init__(
        self, versions: dict[str, Side], names: dict[str, str], fingerprints: dict[str, Fingerprint], *given: Any
    ):
        super().__init__(*given)
        self._versions, self.names, self._fingerprints = versions, names, fingerprints

    @contextmanager
    def open(self, side: str, cassette: Cassette | None) -> Iterator[LocalVersion]:
        version = self._versions[side]
        with ExitStack() as stack:
            with version.entered():
                opened = stack.enter_context(super().open(side, cassette))
            opened.run = version.entered()(opened.run)  # type: ignore[method-assign]
            yield opened

    def fingerprint(self, side: str, version: Any) -> Fingerprint:
        return self._fingerprints[side]
