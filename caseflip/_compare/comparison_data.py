"""What happened to each case between two runs, and the figures that follow from that."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.memory import collector_paused
from caseflip._compare import stats
from caseflip._compare.answers import AnswerChange, answer_change
from caseflip._compare.aspects import Aspect
from caseflip._compare.causes.causes import CountedCause, find_causes
from caseflip._compare.confirming import Flip, Strictness, confirm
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
from caseflip._compare.snapshots import recorded_turns
from caseflip._model.mismatch import pin_differences, scorer_differences, user_differences
from caseflip._model.run_data import RunData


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
    """An edit without which the cases in `ids` pass again. `lines` are its first and last in the working tree.

    With a `counter`, the edit raised that cost in those cases, and need not have broken them.
    """

    file: str
    lines: tuple[int, int]
    patch: str
    ids: list[str]
    counter: str | None = None


def check_comparable(old: RunData, new: RunData) -> None:
    if differences := pin_differences(old.header, new.header) + user_differences(old.header, new.header):
        raise EvalError(f"These runs cannot be compared: {'; '.join(differences)}. Run the old version again.")
    if differences := scorer_differences(old.header, new.header):
        raise EvalError(
            f"These runs cannot be compared: {'; '.join(differences)}. Rescore the old run with the new scorers."
        )


class ComparisonData:
    """The inside of a Comparison. The verdict, the views and the reports all read this."""

    def __init__(self, old: RunData, new: RunData) -> None:
        self.old = old
        self.new = new
        self.investigation = _investigation_of(old, new)
        self.confirming = self.investigation is not None and self.investigation.get("confirm", True)
        self.strictness = Strictness(**(self.investigation or {}).get("strictness", {}))
        self.flips: list[Flip] = []
        with collector_paused():
            self.pairs = settle(pair_up(old, new))
            self.shared = [pair for pair in self.pairs if pair.outcome in SHARED]
        self.turns = recorded_turns(self.shared, new)
        if self.confirming:
            _add_reruns(self.shared, old, new)
            self.flips = confirm(self.shared, self.turns, self.strictness)
        self.by_outcome: dict[str, list[Pair]] = {outcome: [] for outcome in SHARED + UNSHARED}
        for pair in self.pairs:
            self.by_outcome[pair.outcome].append(pair)
        self.repeated = old.header.repeats > 1 or new.header.repeats > 1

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

        self.worsened_pairs = [pair for pair in self.shared if pair.lost and pair.outcome != "newly_broken"]
        self.worsened = [Worsened(pair.id, pair.how) for pair in self.worsened_pairs]

        shared = len(self.shared)
        self.old_accuracy = sum(pair.old_rate for pair in self.shared) / shared if shared else None
        self.new_accuracy = sum(pair.new_rate for pair in self.shared) / shared if shared else None

    def _ids(self, outcome: str) -> list[str]:
        return [pair.id for pair in self.by_outcome[outcome]]

    @property
    def method(self) -> str:
        """How `p_value` and `interval` were made."""
        if self.repeated:
            return "seeded sign-flip test and paired t interval (95%) on per-case means"
        return "McNemar's exact test and Newcombe's paired interval (95%)"

    @cached_property
    def p_value(self) -> float:
        if self.repeated:
            return stats.sign_flip_test(self._rates.changes)
        return stats.mcnemar_exact(self._rates.changes.count(-1), self._rates.changes.count(1))

    @cached_property
    def interval(self) -> tuple[float, float]:
        """For new accuracy minus old."""
        return self._rates.interval() if self.shared else (-1.0, 1.0)

    @cached_property
    def _rates(self) -> PairedValues:
        old, new = [pair.old_rate for pair in self.shared], [pair.new_rate for pair in self.shared]
        return PairedValues(old, new, shares=True, repeated=self.repeated)

    @cached_property
    def scores(self) -> dict[str, ScoreChange]:
        """For each scorer, `old`, `new`, `delta` and the 95% `interval` of its mean value."""
        return {name: values.summary() for name, values in self.paired_scores.items()}

    @cached_property
    def paired_scores(self) -> dict[str, PairedValues]:
        with collector_paused():
            return paired_scores(self.shared, self.repeated)

    @cached_property
    def culprits(self) -> list[Culprit]:
        """The edits at fault. Empty unless an investigation found them."""
        found = (self.investigation or {}).get("culprits", ())
        # After rescoring, a case may no longer be broken.
        still = ((one, [id for id in one["ids"] if id in self.regressions or "counter" in one]) for one in found)
        return [Culprit(**one | {"lines": tuple(one["lines"]), "ids": ids}) for one, ids in still if ids]

    @property
    def untested(self) -> list[str]:
        """The changed files that no version was seen to read. Empty unless an investigation ran a git revision."""
        return list((self.investigation or {}).get("untested", ()))

    @cached_property
    def regressions(self) -> dict[str, Aspect]:
        """For each broken or worsened case, the chief aspect that it lost."""
        return {pair.id: pair.lost[0] for pair in self.shared if pair.lost}

    @cached_property
    def cost(self) -> dict[str, dict[str, Count]]:
        """For each counter, `old`, `new` and `delta`. Tokens are None where a model reported no usage."""
        with collector_paused():
            return {counter: cost_of(self.shared, counter) for counter in COUNTERS}

    @cached_property
    def path_changes(self) -> list[PathChange]:
        with collector_paused():
            found = ((pair.id, changed_path(pair)) for pair in self.shared)
            return [PathChange(id, both[0].path, both[1].path, turn_of_change(*both)) for id, both in found if both]

    @cached_property
    def answer_changes(self) -> list[AnswerChange]:
        """The cases whose answers differ beyond wording, even where both pass."""
        with collector_paused():
            return list(filter(None, map(answer_change, self.shared)))

    @cached_property
    def causes(self) -> list[CountedCause]:
        """The newly broken cases, grouped by their leads. The firmest lead is first."""
        with collector_paused():
            return find_causes(self.by_outcome["newly_broken"], self.by_outcome["still_passing"], self.shared)

    @property
    def names(self) -> tuple[str, str]:
        return (self.old.name, self.new.name) if self.old.name != self.new.name else ("old", "new")

    @cached_property
    def warnings(self) -> list[str]:
        old, new = (run.header.versions.get("langgraph") for run in (self.old, self.new))
        found = [f"The runs were made on langgraph {old} and {new}, which can count calls differently."] * (old != new)
        for name, run in zip(self.names, (self.old, self.new), strict=True):
            if run.header.repeats > 1 and any(result.cache_hits for result in run.results):
                found.append(
                    f'LangChain\'s LLM cache answered in the run "{name}", so its repeats are copies of each other. '
                    "Turn the cache off, and run it again."
                )
        return found


def _investigation_of(old: RunData, new: RunData) -> dict[str, Any] | None:
    """Only of two runs that one investigation made: beside any other run, its reruns answer another question."""
    before, now = old.header.investigation, new.header.investigation
    return now if before is not None and now is not None and before.get("id") == now.get("id") else None


def _add_reruns(shared: list[Pair], old: RunData, new: RunData) -> None:
    pairs = {pair.id: pair for pair in shared}
    for side, run in (("old_reruns", old), ("new_reruns", new)):
        for result in run.reruns:
            if pair := pairs.get(result.id):
                setattr(pair, side, (*getattr(pair, side), result))
