"""Bisection on real versions: each is written into the workspace, loaded in a process, and run on a few cases."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from itertools import chain

from caseflip._base.errors import listing
from caseflip._base.jsonform import JsonObject, digest
from caseflip._compare.aspects import Aspect
from caseflip._compare.comparison_data import ComparisonData
from caseflip._investigate.bisect.bisection import Bisection, Cure, Outcome
from caseflip._investigate.bisect.probes import PassCount, Prober, Undone
from caseflip._investigate.bisect.rises import Ceiling
from caseflip._investigate.edits import ChangedFile, Edit, patch_of, span_of
from caseflip._investigate.samples import Samples, Supplier
from caseflip._investigate.versions.from_git import FromGit
from caseflip._investigate.versions.processes import ChildVersion
from caseflip._investigate.versions.version import Deliver, VersionFailed, Wanted
from caseflip._model.result_data import ResultData
from caseflip._replay import Cassette

# Above the repeats of any rerun, since a setup may seed its world by the repeat.
_FIRST_REPEAT = 100

# For each case, what must hold of it again.
Goals = Mapping[str, Aspect | Ceiling]


@dataclass(frozen=True)
class Blame:
    """`record` is in the form that a run's header stores. `undone` is every edit that it names."""

    record: JsonObject
    undone: Undone
    versions: int


class Search:
    """For the edits behind the regressions, and then for those behind each cost that is over its limit."""

    def __init__(
        self, versions: FromGit, files: Sequence[ChangedFile], samples: Samples, replayed: Cassette | None
    ) -> None:
        self._versions, self._files, self._samples, self._replayed = versions, files, samples, replayed
        self._named: set[Edit] = set()
        self._loads: set[Undone] = set()

    def blame(self, comparison: ComparisonData, rises: Mapping[str, Mapping[str, Ceiling]]) -> Blame:
        outcome = self._bisect(comparison, comparison.regressions)
        culprits, unexplained_rises = self._culprits(outcome.findings), []
        for counter, ceilings in rises.items():
            cures = self._bisect(comparison, ceilings).findings
            unexplained_rises += [counter] * (not cures)
            fresh = [cure for cure in cures if not self._named.issuperset(chain(*cure.hunks))]
            culprits += [culprit | {"counter": counter} for culprit in self._culprits(fresh)]
        record: JsonObject = {"culprits": culprits, "not_isolated": _not_isolated(outcome)}
        record |= {"rises_not_isolated": unexplained_rises} if unexplained_rises else {}
        return Blame(record, frozenset(self._named), len(self._loads))

    def _bisect(self, comparison: ComparisonData, goals: Goals) -> Outcome:
        seen = {}
        for pair in (pair for pair in comparison.shared if pair.id in goals):
            sides = ([*pair.old, *pair.old_reruns], [*pair.new, *pair.new_reruns])
            seen[pair.id] = (_tally(goals[pair.id], sides[0]), _tally(goals[pair.id], sides[1]))
        with ExitStack() as stack:
            trials = _Trials(self._versions, self._files, self._samples, goals, self._replayed, stack)
            prober = Prober(trials, seen, steady=self._replayed is not None)
            outcome = Bisection(self._files, prober).run(goals)
        self._loads.update(prober.loads)
        return outcome

    def _culprits(self, cures: Iterable[Cure]) -> list[JsonObject]:
        """The edits that explain the most cases are first."""
        cures = sorted(cures, key=lambda cure: (-len(cure.ids), min(cure.ids)))
        self._named.update(edit for cure in cures for hunk in cure.hunks for edit in hunk)
        return [
            {"file": hunk[0].file, "lines": list(span_of(hunk)), "patch": patch_of(hunk), "ids": sorted(cure.ids)}
            for cure in cures
            for hunk in cure.hunks
        ]


class _Trials:
    """The last version stays loaded, since the next trial is often on the same."""

    def __init__(
        self,
        versions: FromGit,
        files: Sequence[ChangedFile],
        samples: Samples,
        goals: Goals,
        replayed: Cassette | None,
        stack: ExitStack,
    ) -> None:
        self._versions, self._files, self._samples = versions, files, samples
        self._goals, self._replayed, self._stack = goals, replayed, stack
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
        return [_holds(self._goals[result.id], result) for result in results]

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
    return digest(sorted(repr((edit.file, edit.line, edit.old, edit.new, edit.remark)) for edit in undone))


def _holds(goal: Aspect | Ceiling, result: ResultData) -> bool | None:
    return None if result.unmeasured else goal.holds(result)


def _tally(goal: Aspect | Ceiling, results: Iterable[ResultData]) -> PassCount:
    tally = PassCount()
    for result in results:
        tally.add(_holds(goal, result))
    return tally


def _not_isolated(outcome: Outcome) -> JsonObject | None:
    by_reason: dict[str, list[str]] = {}
    for id, why in sorted(outcome.unexplained.items()):
        by_reason.setdefault(why, []).append(id)
    one_reason = "it" if len(outcome.unexplained) == 1 else "them"
    reasons = [why.format(one_reason if len(by_reason) == 1 else listing(ids, 3)) for why, ids in by_reason.items()]
    return {"ids": sorted(outcome.unexplained), "why": " ".join(reasons)} if reasons else None
