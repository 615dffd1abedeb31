"""Running two versions, rerunning what flipped until it is settled, and then looking for the edit at fault."""

import sys
import uuid
from collections import Counter
from collections.abc import Callable, Iterable
from contextlib import AbstractContextManager, ExitStack
from dataclasses import dataclass, replace
from numbers import Integral
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.files import StrPath, replacing
from caseflip._base.fingerprint import Fingerprint, file_digest
from caseflip._base.jsonform import JsonObject
from caseflip._base.text import visible
from caseflip._compare.comparison import Comparison, compare
from caseflip._compare.comparison_data import ComparisonData, check_comparable
from caseflip._compare.confirming import STRICTNESS, default_budget, next_round, runs_on_changed_turns
from caseflip._compare.verdict.gate import Gate
from caseflip._graph.tracing import tracing_allowed
from caseflip._investigate.baseline import Baseline
from caseflip._investigate.bisect.blaming import Blame, Search
from caseflip._investigate.bisect.rises import rises
from caseflip._investigate.bisect.undo_patch import UNDO_PATCH, undo_patch
from caseflip._investigate.samples import Samples, Supplier
from caseflip._investigate.saved_results import SAVED_RESULTS, SavedResults
from caseflip._investigate.versions.from_git import FromGit
from caseflip._investigate.versions.in_memory import InMemory
from caseflip._investigate.versions.recipe import Recipe
from caseflip._investigate.versions.remedies import Remedies
from caseflip._investigate.versions.version import Conditions, Deliver, Version, Wanted
from caseflip._model.case import Case, case_digest, stored_case
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData
from caseflip._model.run import Run, public_run
from caseflip._model.run_data import RunData
from caseflip._replay import Cassette
from caseflip._report import REPORTS, check_folder, remove_reports
from caseflip._run.arguments import active_cases, open_cassette, say_what_is_not_watched
from caseflip._run.header import occasion, set_fields
from caseflip._run.identity import ignore_state_changes
from caseflip._run.journal import check_replaceable
from caseflip._run.progress import EarlyWarning
from caseflip._run.scoring import Scorers, check_cases, name_scorers
from caseflip._sets.evalset import EvalSet

_SIDES = ("old", "new")


def investigate(
    target: Any,
    evalset: EvalSet | Iterable[Case],
    scorers: Scorers = None,
    *,
    against: Any,
    out: StrPath | None = None,
    max_runs: int | None = None,
    bisect: bool = True,
    concurrency: int = 1,
    timeout: float | None = None,
    cassette: Cassette | None = None,
    prepare: str | None = None,
    python: StrPath | None = None,
    old_target: str | None = None,
    assume_same: StrPath | Iterable[StrPath] = (),
    baseline: Run | StrPath | None = None,
) -> Comparison:
    """Run two versions, rerun the cases that flipped until it is clear which are real, and find the edit at fault.

    `target` is a graph, a builder, a Target or the text `FILE.py:NAME`. `against` is another graph, builder or
    Target, or a git revision. Only a revision can be bisected. `max_runs` limits the reruns, which call real models
    and tools. The folder `out` gets both runs and the reports, and lets an interrupted investigation go on.

    The rest need a revision. `prepare` is a shell command that builds what git ignores, such as an index, in each
    version's copy. `python` runs the old version in another environment. `old_target` is the graph's name in the old
    version. `assume_same` names files or folders whose change makes no difference. `baseline` is a stored run
    of that revision, which takes the place of its first pass.
    """
    options = Options(out, max_runs, bisect, concurrency, timeout, cassette, baseline)
    remedies = Remedies.of(prepare, python, old_target, assume_same)
    if not isinstance(against, str):
        remedies.refuse_without_revision(baseline=baseline)
        comparison = Investigation(evalset, options).of_graphs(target, against, scorers)
    else:
        investigation = Investigation(evalset, options)
        comparison = investigation.of_revision(Recipe.of(target), against, remedies, lambda today: scorers)
    if out is not None:
        comparison.write(out)
    return comparison


@dataclass(frozen=True)
class Options:
    out: StrPath | None
    max_runs: int | None
    bisect: bool
    concurrency: int
    timeout: float | None
    cassette: Cassette | None
    baseline: Run | StrPath | None = None
    # The command line knows the limits beforehand, so it can look for the edit behind a rise in cost.
    gate: Gate | None = None

    def __post_init__(self) -> None:
        if self.max_runs is not None and not (isinstance(self.max_runs, Integral) and self.max_runs >= 0):
            raise EvalError(f"max_runs must be a whole number, 0 or more, not {self.max_runs!r}.")
        if self.cassette is not None and not isinstance(self.cassette, Cassette):
            raise EvalError(f"cassette must be a Cassette, not {type(self.cassette).__name__}. Use Cassette(path).")
        if self.cassette and self.cassette.mode not in ("replay", "update"):
            raise EvalError(
                f'An investigation cannot use a cassette in the mode "{self.cassette.mode}": each version would '
                'erase the recordings of the other. Use mode="update", or --update.'
            )


class Investigation:
    _versions: FromGit | InMemory
    _samples: Samples
    _headers: dict[str, Header]

    def __init__(self, evalset: Any, options: Options) -> None:
        self._options = options
        self._evalset, cases = active_cases(evalset)
        self._conditions = Conditions(cases, options.concurrency, options.timeout)
        # Resolved now, since each version has a working folder of its own.
        self._out = None if options.out is None else Path(options.out).expanduser().resolve()
        self._cassette = options.cassette and _resolved(options.cassette)
        self._replays = self._cassette is not None and self._cassette.mode == "replay"
        self._saved = SavedResults(self._out and self._out / SAVED_RESULTS)
        self._stack = ExitStack()
        self._opened: dict[str, Version] = {}
        self._replayed: dict[str, Cassette | None] = {}
        self._results: dict[str, list[ResultData]] = {}
        self._reruns: dict[str, list[ResultData]] = {side: [] for side in _SIDES}
        self._baseline = None if options.baseline is None else Baseline.of(options.baseline)
        self._record: JsonObject = {"id": uuid.uuid4().hex, "confirm": not self._replays}
        self._record["strictness"] = STRICTNESS._asdict()

    def of_graphs(
        self, target: Any, against: Any, scorers: Scorers, kind: Callable[..., InMemory] = InMemory
    ) -> Comparison:
        """A notebook has a `kind` of its own, whose versions each have their modules and their working folder."""
        with self._stack:
            self._begin()
            named = name_scorers(scorers, self._conditions.cases)
            self._versions = kind(target, against, self._conditions, named)
            self._open()
            self._prepare(named)
            return self._finish(self._confirmed(), None)

    def of_revision(
        self, recipe: Recipe, revision: str, remedies: Remedies, scorers: Callable[[Any], Scorers]
    ) -> Comparison:
        """`scorers` is given today's version once that has loaded."""
        with self._stack:
            self._begin()
            self._versions = versions = FromGit(
                recipe, revision, remedies, self._evalset, self._conditions, self._outputs(), self._stack
            )
            self._record |= versions.record()
            if self._baseline:
                self._baseline.check_revision(self._record, versions.is_no_part_of_the_agent)
            self._open()
            self._prepare(scorers(versions.today))
            versions.go_on_from(self._saved.reads, self._saved.add_reads)
            if self._baseline:
                self._borrow(self._baseline, versions)
            if not self._record["changed"]:
                _say(f'The working tree has the same files as "{revision}", so only noise can differ.')
            comparison = self._confirmed()
            self._record |= versions.observed()
            self._closing_versions.close()
            return self._finish(comparison, self._blame(comparison, versions))

    def _begin(self) -> None:
        if self._out:
            check_folder(self._out)
            for side in _SIDES:
                check_replaceable(self._out / f"{side}.jsonl")
        self._stack.enter_context(self._saved.held())
        self._stack.enter_context(tracing_allowed(False))

    def _outputs(self) -> list[Path]:
        """And the stored files that it reads: none of them is part of the change."""
        names = [*(f"{side}.jsonl" for side in _SIDES), *REPORTS, UNDO_PATCH]
        given = [one.path for one in (self._cassette, self._baseline) if one and one.path]
        return [*(self._out / name for name in names if self._out), *given]

    def _open(self) -> None:
        """Both must load before either is paid for."""
        self._closing_versions = self._stack.enter_context(ExitStack())
        for side in reversed(_SIDES):
            cassette = self._versions.replayed(side, self._cassette) if self._cassette and self._replays else None
            self._replayed[side] = cassette
            opening: AbstractContextManager[Version] = self._versions.open(side, cassette)
            self._opened[side] = self._closing_versions.enter_context(opening)

    def _prepare(self, scorers: Scorers) -> None:
        cases = self._conditions.cases
        named = name_scorers(scorers, cases)
        check_cases(named, cases)
        say_what_is_not_watched(cases)
        stored = {case.id: stored_case(case) for case in cases}
        today = set_fields(self._evalset, {id: case_digest(case) for id, case in stored.items()}, named)
        self._stack.callback(ignore_state_changes, named, today["scorers"])
        names = self._versions.names
        # The old version is dated first, as a history should show it.
        self._headers = {
            side: replace(self._opened[side].header, name=names[side], **today, **occasion()) for side in _SIDES
        }
        # This refuses two Targets with different users.
        check_comparable(*(RunData(self._headers[side], []) for side in _SIDES))
        if self._baseline:
            self._baseline.check_alike(self._headers["old"])
        if edited := self._saved.start({side: self._fingerprint(side) for side in _SIDES}, stored):
            _say(f"Some earlier results are made again, since they were made before a change to {listing(edited, 5)}.")
        if self._saved.entries:
            _say(f"Going on from {counted(len(self._saved.entries), 'result')} in {self._saved.path}.")
        if self._out:
            # An interrupted investigation must not leave an earlier one's verdict to be read as its own.
            remove_reports(self._out)
            for path in (self._out / name for name in ("old.jsonl", "new.jsonl", UNDO_PATCH)):
                if not (self._baseline and path == self._baseline.path):
                    path.unlink(missing_ok=True)
        self._samples = Samples(self._saved, self._conditions, named, today["scorers"])

    def _borrow(self, baseline: Baseline, versions: FromGit) -> None:
        cases = {case.id: stored_case(case) for case in self._conditions.cases}
        self._samples.borrow(self._source("old"), baseline.first_pass(cases, self._headers["old"]))
        versions.take_old_reads(baseline.run.header.investigation)
        self._record["baseline"] = baseline.record(len(self._samples.borrowed))

    def _fingerprint(self, side: str) -> Fingerprint:
        own, header, cassette = (
            self._versions.fingerprint(side, self._opened[side]),
            self._headers[side],
            self._cassette,
        )
        shared = {"the timeout": self._conditions.timeout, "the pinned files": header.pins, **header.versions}
        played = cassette and (file_digest(cassette.path) if self._replays else cassette.mode)
        return Fingerprint({**own.parts, **shared, "the cassette": played}, own.optional)

    def _confirmed(self) -> ComparisonData:
        for side in reversed(_SIDES):
            self._first_pass(side)
        comparison = self._comparison()
        wanted = self._options.max_runs
        left = self._record["max_runs"] = (
            default_budget(comparison.old, comparison.new) if wanted is None else int(wanted)
        )
        if not (ids := next_round(comparison.flips, left)):
            return comparison
        rounds: Counter[str] = Counter()
        with self._samples.stage("confirming", "rerunning what flipped", 2 * len(ids)):
            while ids:
                rounds.update(ids)
                for side in _SIDES:
                    self._reruns[side] += self._samples.get(self._source(side), [(id, rounds[id]) for id in ids])
                left -= 2 * len(ids)
                comparison = self._comparison()
                uncounted = runs_on_changed_turns(comparison.flips, comparison.turns) if wanted is None else 0
                ids = next_round(comparison.flips, left + uncounted)
        return comparison

    def _first_pass(self, side: str) -> None:
        header, source = self._headers[side], self._source(side)
        if self._cassette and not self._replays:
            source = replace(source, run=lambda *asked: self._record_calls(side, *asked), cassette=self._cassette)
        wanted = [(case.id, 0) for case in self._conditions.cases]
        watch = EarlyWarning(len(wanted), header.target["answer"]).see
        with self._samples.stage("first_pass", header.name, len(wanted)):
            self._results[side] = self._samples.get(source, wanted, watch)

    def _record_calls(self, side: str, wanted: Wanted, deliver: Deliver) -> None:
        """A cassette has one writer at a time, so the version is opened for this alone."""
        with self._versions.open(side, self._cassette) as version:
            self._headers[side] = replace(self._headers[side], replayed_tools=version.header.replayed_tools)
            version.run(wanted, deliver)

    def _source(self, side: str) -> Supplier:
        return Supplier(side, self._opened[side].run, self._versions.scores, self._replayed[side])

    def _blame(self, comparison: ComparisonData, versions: FromGit) -> Blame | None:
        risen = dict(rises(comparison, self._options.gate)) if self._options.gate else {}
        if not (self._options.bisect and (comparison.regressions or risen)):
            return None
        files = versions.workspace.changed_files()
        with self._samples.stage("bisecting", "looking for the edit", 1), open_cassette(self._replayed["old"]):
            found = Search(versions, files, self._samples, self._replayed["old"]).blame(comparison, risen)
        if self._out and (patch := undo_patch(files, found.undone)):
            with replacing(self._out / UNDO_PATCH) as file:
                file.write(patch)
        return found

    def _comparison(self) -> ComparisonData:
        return ComparisonData(*self._runs())

    def _runs(self) -> list[RunData]:
        first_passes = {side: RunData(self._headers[side], self._results[side]) for side in _SIDES}
        return [run.with_reruns(self._reruns[side], dict(self._record)) for side, run in first_passes.items()]

    def _finish(self, confirmed: ComparisonData, found: Blame | None) -> Comparison:
        spend = {stage: self._samples.spent(stage) for stage in ("first_pass", "confirming", "bisecting")}
        spend["bisecting"]["versions"] = found.versions if found else 0
        self._record |= {"spend": spend, "reused": self._samples.reused}
        self._record |= found.record if found else {}
        # For `accept`, which is given only the new run.
        unsettled = {flip.pair.id for flip in confirmed.flips if flip.pair.open and not flip.is_fix}
        self._record |= {"confirmed": list(confirmed.regressions), "open": sorted(unsettled)}
        runs = self._runs()
        if self._out:
            for side, run in zip(_SIDES, runs, strict=True):
                run.save(self._out / f"{side}.jsonl")
        # What more runs or a provider's return could settle is still unfinished.
        if not (self._samples.met_an_outage or any(pair.open and not pair.new_rate for pair in confirmed.shared)):
            self._saved.remove()
        return compare(*map(public_run, runs))


def _resolved(cassette: Cassette) -> Cassette:
    return Cassette(cassette.path.resolve(), cassette.mode, tools=cassette.tools, ignore=cassette.ignore)


def _say(message: str) -> None:
    print(visible(message), file=sys.stderr)
