"""Comparing two runs, as users see it."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import Any

from caseflip._base.errors import EvalError, warn
from caseflip._base.files import StrPath
from caseflip._base.memory import collector_paused
from caseflip._base.wrapping import Forwarded, inner, public_part
from caseflip._compare.answers import AnswerChange
from caseflip._compare.causes.causes import Cause
from caseflip._compare.comparison_data import ComparisonData, Culprit, PathChange, Worsened, check_comparable
from caseflip._compare.pairs import Count
from caseflip._compare.scores import ScoreChange
from caseflip._compare.verdict.gate import Gate
from caseflip._compare.verdict.verdict import Verdict, decide
from caseflip._model.run import Run


def compare(old: Run, new: Run) -> "Comparison":
    """What happened to each case between two runs that had the same scorers, user and pinned files."""
    for run in (old, new):
        if not isinstance(run, Run):
            raise EvalError(f"compare takes two Runs, not {type(run).__name__}. Read a stored one with Run.load(path).")
    check_comparable(inner(old), inner(new))
    comparison = Comparison(old, new)
    for message in inner(comparison).warnings:
        warn(message)
    return comparison


class Comparison:
    """Every id is in exactly one of the ten sorted lists.

    The figures cover the cases that both runs share unchanged; with none, the accuracies are None.
    """

    __module__ = "caseflip"

    newly_broken = Forwarded[list[str]]()
    newly_fixed = Forwarded[list[str]]()
    still_passing = Forwarded[list[str]]()
    still_failing = Forwarded[list[str]]()
    flaky = Forwarded[list[str]]()
    added = Forwarded[list[str]]()
    retired = Forwarded[list[str]]()
    missing = Forwarded[list[str]]()
    changed = Forwarded[list[str]]()
    unmeasured = Forwarded[list[str]]()

    worsened = Forwarded[list[Worsened]]()
    path_changes = Forwarded[list[PathChange]]()
    answer_changes = Forwarded[list[AnswerChange]]()
    culprits = Forwarded[list[Culprit]]()
    untested = Forwarded[list[str]]()
    old_accuracy = Forwarded[float | None]()
    new_accuracy = Forwarded[float | None]()
    p_value = Forwarded[float]()
    interval = Forwarded[tuple[float, float]]()
    method = Forwarded[str]()
    scores = Forwarded[dict[str, ScoreChange]]()
    cost = Forwarded[dict[str, dict[str, Count]]]()

    def __init__(self, old: Run, new: Run) -> None:
        self.old = old
        self.new = new
        self._data = ComparisonData(inner(old), inner(new))

    def __inner__(self) -> ComparisonData:
        return self._data

    @cached_property
    def causes(self) -> list[Cause]:
        """The newly broken cases, grouped by their leads. The firmest lead is first."""
        return [public_part(Cause, cause) for cause in self._data.causes]

    def case(self, id: str, *, repeat: int | None = None) -> Any:
        """One case in both versions, side by side. It shows itself in a notebook, and prints as text."""
        from caseflip._report import case_of

        return case_of(self._data, id, repeat)

    def verdict(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
        max_score_drop: Mapping[str, float] | None = None,
        min_accuracy: float | None = None,
    ) -> Verdict:
        """`pass`, `fail` or `undecided`, with the reasons.

        By default any newly broken or worsened case outside `allow_broken` fails. With `max_drop`, a fraction, the
        interval judges instead. A case with a tag or an expected label in `protect` fails whenever it did worse.
        `max_cost_increase` maps a counter, or `money`, to the fraction that it may grow by. `max_score_drop` maps a
        scorer to how far its mean may fall, in the score's own unit. `min_accuracy` fails a new run that is below it.
        """
        gate = Gate.of(
            allow_broken=allow_broken,
            max_drop=max_drop,
            protect=protect,
            max_cost_increase=max_cost_increase,
            same_paths=same_paths,
            max_score_drop=max_score_drop,
            min_accuracy=min_accuracy,
        )
        with collector_paused():
            return decide(self._data, gate)

    def check(
        self,
        *,
        allow_broken: Iterable[str] = (),
        max_drop: float | None = None,
        protect: Iterable[str] = (),
        max_cost_increase: Mapping[str, float] | None = None,
        same_paths: bool = False,
        max_score_drop: Mapping[str, float] | None = None,
        min_accuracy: float | None = None,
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
            min_accuracy=min_accuracy,
        )
        if verdict.status != "pass":
            raise AssertionError(self._summary(verdict))

    def write(self, directory: StrPath, *, verdict: Verdict | None = None) -> None:
        """Write eval_report.json, .md and .html, explore.html, cases.csv and junit.xml, under `verdict` if given."""
        from caseflip._report import write_reports

        write_reports(self._data, verdict or self.verdict(), directory)

    def _summary(self, verdict: Verdict) -> str:
        from caseflip._report.as_text import summary

        with collector_paused():
            return summary(self._data, verdict)

    def __str__(self) -> str:
        return self._summary(self.verdict())

    def __repr__(self) -> str:
        old, new = self._data.names
        return f"<Comparison {old!r} to {new!r}: {len(self.newly_broken):,} broken, {len(self.newly_fixed):,} fixed>"

    def _repr_html_(self) -> str:
        from caseflip._report.html import comparison_html

        return comparison_html(self._data, self.verdict())
