"""Comparing two runs, case by case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from caseflip._base.errors import EvalError, warn
from caseflip._base.files import StrPath
from caseflip._base.memory import collector_paused
from caseflip._compare import stats
from caseflip._compare.aspects import Aspect
from caseflip._compare.causes.causes import Cause, find_causes
from caseflip._compare.confirming import Flip, confirm
from caseflip._compare.movement import settle
from caseflip._compare.pairs import (
    COUNTERS,
    SHARED,
    UNSHARED,
    Count,
    Pair,
    changed_path,
    cost_of,
    pair_up,
    turn_of_change,
)
from caseflip._compare.scores import PairedValues, ScoreChange, paired_scores
from caseflip._compare.verdict.gate import Gate
from caseflip._compare.verdict.verdict import Verdict, decide
from caseflip._model.mismatch import pin_differences, scorer_differences, user_differences
from caseflip._model.run import Run


@dataclass(frozen=True)
class PathChange:
    id: str
    old: list[str]
    new: list[str]
    # In a conversation, the first turn that took another path, from 0.
    turn: int | None = None


@dataclass(frozen=True)
class Worsened:
    """A case that got worse without being newly broken."""

    id: str
    how: str


@dataclass(frozen=True)
class Culprit:
    """An edit without which the cases in `ids` pass again. `lines` are its first and last in the working tree."""

    file: str
    lines: tuple[int, int]
    patch: str
    ids: list[str]


def compare(old: Run, new: Run) -> "Comparison":
    """What happened to each case between two runs that had the same scorers, user and pinned files."""
    for run in (old, new):
        if not isinstance(run, Run):
            raise EvalError(f"compare takes two Runs, not {type(run).__name__}. Read a stored one with Run.load(path).")
    if differences := pin_differences(old._header, new._header) + user_differences(old._header, new._header):
        raise EvalError(f"These runs cannot be compared: {'; '.join(differences)}. Run the old version again.")
    if differences := scorer_differences(old._header, new._header):
        raise EvalError(
            f"These runs cannot be compared: {'; '.join(differences)}. Rescore the old run with the new scorers."
        )
    comparison = Comparison(old, new)
    for message in comparison._warnings:
        warn(message)
    return comparison


class Comparison:
    """Every id is in exactly one of the ten sorted lists.

    The figures cover the cases that both runs share unchanged; with none, the accuracies are None.
    """

    __module__ = "caseflip"

    def __init__(self, old: Run, new: Run) -> None:
        self.old = old
        self.new = new
        self._investigation = _investigation_of(old, new)
        self._confirming = self._investigation is not None and self._investigation.get("confirm", True)
        self._flips: list[Flip] = []
        with collector_paused():
            self._pairs = pair_up(old, new)
            self._shared = [pair for pair in self._pairs if not pair.outcome]
            settle(self._shared)
        if self._confirming:
            _add_reruns(self._shared, old, new)
            self._flips = confirm(self._shared)
        self._by_outcome: dict[str, list[Pair]] = {outcome: [] for outcome in SHARED + UNSHARED}
        for pair in self._pairs:
            self._by_outcome[pair.outcome].append(pair)
        self._repeated = old._header.repeats > 1 or new._header.repeats > 1

        self.newly_broken = self._ids("newly_broken")
        self.newly_fixed = self._ids("newly_fixed")
        self.still_passing = self._ids("still_passing")
        self.still_failing = self._ids("still_failing")
        self.flaky = self._ids("flaky")
        self.added = self._ids("added")
        self.retired = self._ids("retired")
        self.missing = self._ids("missing")
        self.changed = self._ids("changed")
        self.unmeasured = self._ids("unmeasured")

        self._worsened_pairs = [pair for pair in self._shared if pair.lost and pair.outcome != "newly_broken"]
        self.worsened = [Worsened(pair.id, pair.how) for pair in self._worsened_pairs]

        shared = len(self._shared)
        self.old_accuracy = sum(pair.old_rate for pair in self._shared) / shared if shared else None
        self.new_accuracy = sum(pair.new_rate for pair in self._shared) / shared if shared else None

    def _ids(self, outcome: str) -> list[str]:
        return [pair.id for pair in self._by_outcome[outcome]]

    @property
    def method(self) -> str:
        """How `p_value` and `interval` were made."""
        if self._repeated:
            return "seeded sign-flip test and paired t interval (95%) on per-case means"
        return "McNemar's exact test and Newcombe's paired interval (95%)"

    @cached_property
    def p_value(self) -> float:
        if self._repeated:
            return stats.sign_flip_test(self._rates.changes)
        return stats.mcnemar_exact(self._rates.changes.count(-1), self._rates.changes.count(1))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """For new accuracy minus old."""
        return self._rates.interval() if self._shared else (-1.0, 1.0)

    @cached_property
    def _rates(self) -> PairedValues:
        old, new = [pair.old_rate for pair in self._shared], [pair.new_rate for pair in self._shared]
        return PairedValues(old, new, shares=True, repeated=self._repeated)

    @cached_property
    def scores(self) -> dict[str, ScoreChange]:
        """For each scorer, `old`, `new`, `delta` and the 95% `interval` of its mean value."""
        return {name: values.summary() for name, values in self._paired_scores.items()}

    @cached_property
    def _paired_scores(self) -> dict[str, PairedValues]:
        with collector_paused():
            return paired_scores(self._shared, self._repeated)

    @cached_property
    def culprits(self) -> list[Culprit]:
        """The edits at fault. Empty unless an investigation found them."""
        found = (self._investigation or {}).get("culprits", ())
        return [Culprit(one["file"], tuple(one["lines"]), one["patch"], list(one["ids"])) for one in found]

    @property
    def _regressions(self) -> dict[str, Aspect]:
        """For each broken or worsened case, the chief aspect that it lost."""
        return {pair.id: pair.lost[0] for pair in self._shared if pair.lost}

    @cached_property
    def cost(self) -> dict[str, dict[str, Count]]:
        """For each counter, `old`, `new` and `delta`. Tokens are None where a model reported no usage."""
        with collector_paused():
            return {counter: cost_of(self._shared, counter) for counter in COUNTERS}

    @cached_property
    def path_changes(self) -> list[PathChange]:
        with collector_paused():
            found = ((pair.id, changed_path(pair)) for pair in self._shared)
            return [PathChange(id, both[0].path, both[1].path, turn_of_change(*both)) for id, both in found if both]

    @cached_property
    def causes(self) -> list[Cause]:
        """The newly broken cases, grouped by their leads. The firmest lead is first."""
        with collector_paused():
            return find_causes(self._by_outcome["newly_broken"], self._by_outcome["still_passing"], self._shared)

    @property
    def _names(self) -> tuple[str, str]:
        return (self.old.name, self.new.name) if self.old.name != self.new.name else ("old", "new")

    @cached_property
    def _warnings(self) -> list[str]:
        old, new = (run._header.versions.get("langgraph") for run in (self.old, self.new))
        found = [f"The runs were made on langgraph {old} and {new}, which can count calls differently."] * (old != new)
        for name, run in zip(self._names, (self.old, self.new), strict=True):
            if run._header.repeats > 1 and any(result._cache_hits for result in run.results):
                found.append(
                    f'LangChain\'s LLM cache answered in the run "{name}", so its repeats are copies of each other. '
                    "Turn the cache off, and run it again."
                )
        return found

    def case(self, id: str, *, repeat: int | None = None) -> Any:
        """One case in both versions, side by side. It shows itself in a notebook, and prints as text."""
        from caseflip._report import case_of

        return case_of(self, id, repeat)

    def verdict(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
        max_score_drop: Mapping[str, float] | None = None,
    ) -> Verdict:
        """`pass`, `fail` or `undecided`, with the reasons.

        By default any newly broken or worsened case outside `allow_broken` fails. With `max_drop`, a fraction, the
        interval judges instead. A case with a tag or an expected label in `protect` fails whenever it did worse.
        `max_cost_increase` maps a counter, or `money`, to the fraction that it may grow by. `max_score_drop` maps a
        scorer to how far its mean may fall, in the score's own unit.
        """
        with collector_paused():
            return decide(self, Gate.of(allow_broken, max_drop, protect, max_cost_increase, same_paths, max_score_drop))

    def check(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
        max_score_drop: Mapping[str, float] | None = None,
    ) -> None:
        """Raise an AssertionError that names the cases, unless the verdict is `pass`."""
        __tracebackhide__ = True
        verdict = self.verdict(
            allow_broken=allow_broken,
            max_drop=max_drop,
            protect=protect,
            max_cost_increase=max_cost_increase,
            same_paths=same_paths,
            max_score_drop=max_score_drop,
        )
        if verdict.status != "pass":
            raise AssertionError(self._summary(verdict))

    def write(self, directory: StrPath, *, verdict: Verdict | None = None) -> None:
        """Write eval_report.json, .md and .html, explore.html, cases.csv and junit.xml, under `verdict` if given."""
        from caseflip._report import write_reports

        write_reports(self, verdict or self.verdict(), directory)

    def _summary(self, verdict: Verdict) -> str:
        from caseflip._report.as_text import summary

        with collector_paused():
            return summary(self, verdict)

    def __str__(self) -> str:
        return self._summary(self.verdict())

    def __repr__(self) -> str:
        old, new = self._names
        return f"<Comparison {old!r} to {new!r}: {len(self.newly_broken):,} broken, {len(self.newly_fixed):,} fixed>"

    def _repr_html_(self) -> str:
        from caseflip._report.html import comparison_html

        return comparison_html(self, self.verdict())


def _investigation_of(old: Run, new: Run) -> dict[str, Any] | None:
    """Only of two runs that one investigation made: beside any other run, its reruns answer another question."""
    before, now = old._header.investigation, new._header.investigation
    return now if before is not None and now is not None and before.get("id") == now.get("id") else None


def _add_reruns(shared: list[Pair], old: Run, new: Run) -> None:
    pairs = {pair.id: pair for pair in shared}
    for side, run in (("old_reruns", old), ("new_reruns", new)):
        for result in run._reruns:
            if pair := pairs.get(result.id):
                setattr(pair, side, (*getattr(pair, side), result))
