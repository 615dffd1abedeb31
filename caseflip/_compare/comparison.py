"""Comparing two runs, case by case."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from functools import cached_property

from caseflip._base.errors import EvalError, warn
from caseflip._base.files import StrPath
from caseflip._base.memory import collector_paused
from caseflip._compare import stats
from caseflip._compare.causes import Cause, find_causes
from caseflip._compare.pairs import COUNTERS, SHARED, UNSHARED, Count, Pair, changed_path, cost_of, pair_up
from caseflip._compare.verdict import Gate, Verdict, decide
from caseflip._model.mismatch import pin_differences, scorer_differences
from caseflip._model.run import Run


@dataclass(frozen=True)
class PathChange:
    id: str
    old: list[str]
    new: list[str]


def compare(old: Run, new: Run) -> "Comparison":
    """What happened to each case between two runs that had the same scorers and pinned files."""
    for run in (old, new):
        if not isinstance(run, Run):
            raise EvalError(f"compare takes two Runs, not {type(run).__name__}. Read a stored one with Run.load(path).")
    if differences := pin_differences(old._header, new._header):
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
        with collector_paused():
            self._pairs = pair_up(old, new)
        self._by_outcome: dict[str, list[Pair]] = {outcome: [] for outcome in SHARED + UNSHARED}
        for pair in self._pairs:
            self._by_outcome[pair.outcome].append(pair)
        self._shared = [pair for pair in self._pairs if pair.outcome in SHARED]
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
            return stats.sign_flip_test(self._changes)
        return stats.mcnemar_exact(len(self.newly_broken), len(self.newly_fixed))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """For new accuracy minus old."""
        return self._interval_with(len(self._shared)) if self._shared else (-1.0, 1.0)

    def _interval_with(self, cases: int) -> tuple[float, float]:
        """The interval that a set of this size would give, at the rates seen."""
        if self._repeated:
            return stats.paired_t_interval(self._changes, cases)
        table = (self.still_passing, self.newly_broken, self.newly_fixed, self.still_failing)
        return stats.newcombe_interval(*(len(ids) * cases / len(self._shared) for ids in table))

    @cached_property
    def _changes(self) -> list[float]:
        return [pair.new_rate - pair.old_rate for pair in self._shared]

    @cached_property
    def cost(self) -> dict[str, dict[str, Count]]:
        """For each counter, `old`, `new` and `delta`. Tokens are None where a model reported no usage."""
        with collector_paused():
            return {counter: cost_of(self._shared, counter) for counter in COUNTERS}

    @cached_property
    def path_changes(self) -> list[PathChange]:
        with collector_paused():
            found = ((pair.id, changed_path(pair)) for pair in self._shared)
            return [PathChange(id, shown[0].path, shown[1].path) for id, shown in found if shown]

    @cached_property
    def causes(self) -> list[Cause]:
        """The newly broken cases, grouped by where the two runs first part. The largest group is first."""
        with collector_paused():
            return find_causes(self._by_outcome["newly_broken"], self._by_outcome["still_passing"])

    @property
    def _names(self) -> tuple[str, str]:
        return (self.old.name, self.new.name) if self.old.name != self.new.name else ("old", "new")

    @property
    def _warnings(self) -> list[str]:
        old, new = (run._header.versions.get("langgraph") for run in (self.old, self.new))
        if old == new:
            return []
        return [f"The runs were made on langgraph {old} and {new}, which can count calls differently."]

    def verdict(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
    ) -> Verdict:
        """`pass`, `fail` or `undecided`, with the reasons.

        By default any newly broken case outside `allow_broken` fails. With `max_drop`, a fraction, the interval
        judges instead. A case with a tag or an expected label in `protect` fails whenever it did worse.
        `max_cost_increase` maps a counter to the fraction that it may grow by.
        """
        return decide(self, Gate.of(allow_broken, max_drop, protect, max_cost_increase, same_paths))

    def check(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
    ) -> None:
        """Raise an AssertionError that names the cases, unless the verdict is `pass`."""
        __tracebackhide__ = True
        verdict = decide(self, Gate.of(allow_broken, max_drop, protect, max_cost_increase, same_paths))
        if verdict.status != "pass":
            raise AssertionError(self._summary(verdict))

    def write(self, directory: StrPath, *, verdict: Verdict | None = None) -> None:
        """Write eval_report.json, .md and .html, cases.csv and junit.xml, under `verdict` or the default one."""
        from caseflip._report import write_reports

        write_reports(self, verdict or self.verdict(), directory)

    def _summary(self, verdict: Verdict) -> str:
        from caseflip._report.as_text import summary

        return summary(self, verdict)

    def __str__(self) -> str:
        return self._summary(self.verdict())

    def __repr__(self) -> str:
        old, new = self._names
        return f"<Comparison {old!r} to {new!r}: {len(self.newly_broken):,} broken, {len(self.newly_fixed):,} fixed>"

    def _repr_html_(self) -> str:
        from caseflip._report.html import comparison_html

        return comparison_html(self, self.verdict())
