"""Bisection on real versions: each is written into the workspace, loaded in a process, and run on a few cases."""

from collections import Counter
from collections.abc import Iterable, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass

from caseflip._base.errors import listing
from caseflip._base.jsonform import JsonObject, digest
from caseflip._compare.aspects import Aspect
from caseflip._compare.comparison_data import ComparisonData
from caseflip._investigate.bisect.bisection import Bisection, Outcome
from caseflip._investigate.bisect.probes import PassCount, Prober, Undone
from caseflip._investigate.edits import ChangedFile, patch_of, span_of
from caseflip._investigate.samples import Samples, Supplier
from caseflip._investigate.versions.from_git import FromGit
from caseflip._investigate.versions.processes import ChildVersion, VersionFailed
from caseflip._investigate.versions.version import Deliver, Wanted
from caseflip._model.result_data import ResultData
from caseflip._replay import Cassette

# Above the repeats of any rerun, since a setup may seed its world by the repeat.
_FIRST_REPEAT = 100


@dataclass(frozen=True)
class Blame:
    """In the form that a run's header stores."""

    culprits: list[JsonObject]
    not_isolated: JsonObject | None
    versions: int


def blame(
    comparison: ComparisonData,
    versions: FromGit,
    files: Sequence[ChangedFile],
    samples: Samples,
    replayed: Cassette | None,
) -> Blame:
    aspects = comparison.regressions
    seen = {}
    for pair in (pair for pair in comparison.shared if pair.id in aspects):
        sides = ([*pair.old, *pair.old_reruns], [*pair.new, *pair.new_reruns])
        seen[pair.id] = (_tally(aspects[pair.id], sides[0]), _tally(aspects[pair.id], sides[1]))
    with ExitStack() as stack:
        prober = Prober(_Trials(versions, files, samples, aspects, replayed, stack), seen, steady=replayed is not None)
        outcome = Bisection(files, prober).run(aspects)
    return Blame(_culprits(outcome), _not_isolated(outcome), len(prober.loads))


class _Trials:
    """The last version stays loaded, since the next trial is often on the same."""

    def __init__(
        self,
        versions: FromGit,
        files: Sequence[ChangedFile],
        samples: Samples,
        aspects: dict[str, Aspect],
        replayed: Cassette | None,
        stack: ExitStack,
    ) -> None:
        self._versions, self._files, self._samples = versions, files, samples
        self._aspects, self._replayed, self._stack = aspects, replayed, stack
        self._loaded: dict[Undone, ChildVersion] = {}
        self._taken: Counter[tuple[Undone, str]] = Counter()

    def __call__(self, undone: Undone, ids: Sequence[str]) -> list[bool | None] | None:
        def run(wanted: Wanted, deliver: Deliver) -> None:
            self._version(undone).run(wanted, deliver)

        source = Supplier("new", run, scores=False, cassette=self._replayed, undone=_name(undone))
        try:
            results = self._samples.get(source, [(id, self._next_repeat(undone, id)) for id in ids])
        except VersionFailed:
            self._unload()
            return None
        return [_holds(self._aspects[result.id], result) for result in results]

    def _next_repeat(self, undone: Undone, id: str) -> int:
        self._taken[undone, id] += 1
        return 0 if self._replayed else _FIRST_REPEAT + self._taken[undone, id]

    def _version(self, undone: Undone) -> ChildVersion:
        if undone not in self._loaded:
            self._unload()
            self._versions.workspace.show(self._files, undone)
            self._loaded[undone] = self._stack.enter_context(self._versions.open_copy(self._replayed))
        return self._loaded[undone]

    def _unload(self) -> None:
        self._loaded.clear()
        with suppress(VersionFailed):
            self._stack.close()


def _name(undone: Undone) -> str:
    return digest(sorted(repr((edit.file, edit.line, edit.old, edit.new)) for edit in undone))


def _holds(aspect: Aspect, result: ResultData) -> bool | None:
    return None if result.unmeasured else aspect.holds(result)


def _tally(aspect: Aspect, results: Iterable[ResultData]) -> PassCount:
    tally = PassCount()
    for result in results:
        tally.add(_holds(aspect, result))
    return tally


def _culprits(outcome: Outcome) -> list[JsonObject]:
    """The finding that explains the most cases is first."""
    findings = sorted(outcome.findings, key=lambda finding: (-len(finding.ids), min(finding.ids)))
    return [
        {"file": hunk[0].file, "lines": list(span_of(hunk)), "patch": patch_of(hunk), "ids": sorted(finding.ids)}
        for finding in findings
        for hunk in finding.hunks
    ]


def _not_isolated(outcome: Outcome) -> JsonObject | None:
    by_reason: dict[str, list[str]] = {}
    for id, why in sorted(outcome.unexplained.items()):
        by_reason.setdefault(why, []).append(id)
    one_reason = "it" if len(outcome.unexplained) == 1 else "them"
    reasons = [why.format(one_reason if len(by_reason) == 1 else listing(ids, 3)) for why, ids in by_reason.items()]
    return {"ids": sorted(outcome.unexplained), "why": " ".join(reasons)} if reasons else None
