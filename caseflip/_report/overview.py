"""The one view model of a comparison. The text, the Markdown, the JSON and both pages are all made from it."""

from functools import cached_property
from itertools import chain
from typing import NamedTuple

from caseflip._base.errors import counted
from caseflip._compare.answers import AnswerChange
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import COUNTERS, Pair
from caseflip._compare.verdict.verdict import Verdict
from caseflip._report.costs import Costs, Figure
from caseflip._report.edits import ShownCulprit, ShownEdit, blames, edit_of
from caseflip._report.endings import Trouble, endings_sentence, troubles
from caseflip._report.notes import (
    CaseNotes,
    checkpointer_sentences,
    investigation_sentences,
    is_same_set,
    outcome_words,
    run_sentences,
    set_sentence,
)
from caseflip._summary.groups import NO_LABEL, NO_TAG, Group, label_groups, tag_groups
from caseflip._summary.node_counts import node_changes
from caseflip._summary.picks import covered_cases
from caseflip._summary.prompts import SetupChange, setup_changes
from caseflip._summary.routes import RouteChange, route_changes
from caseflip._summary.sentences import repeats_sentence, score_sentences, size_warning, statistics_sentence

# What a reader looks at first comes first. `worsened` is no outcome: its cases stay in their own lists too.
LEADING = ("newly_broken", "worsened", "unmeasured", "changed", "missing", "flaky", "newly_fixed")
TRAILING = ("retired", "added", "still_failing", "still_passing")
_NODE_COUNTERS = {
    "calls": "Calls",
    "failing": "Failing cases through it",
    "errors": "Errors",
    "model_calls": "Model calls",
    "tool_calls": "Tool calls",
    "tokens": "Tokens",
}


class CaseList(NamedTuple):
    outcome: str
    pairs: list[Pair]
    words: str

    @property
    def title(self) -> str:
        return f"{self.words} ({len(self.pairs):,})"


class Proof(NamedTuple):
    """An edit that was proved, and the leads of its cases, which say what it did to them."""

    blame: ShownCulprit
    effects: list[CountedCause]


class Overview:
    """Each part is worked out when a report first asks for it."""

    def __init__(self, comparison: ComparisonData, verdict: Verdict) -> None:
        self.comparison = comparison
        self.verdict = verdict
        self.names = comparison.names
        self.runs = dict(zip(self.names, (comparison.old, comparison.new), strict=True))
        self.notes = CaseNotes(comparison)

    @property
    def title(self) -> str:
        return f"{self.verdict.status.upper()}: {' → '.join(self.names)}"

    @cached_property
    def sentences(self) -> list[str]:
        """What moved, but for accuracy and cost, and the caveats that bear on this verdict."""
        comparison = self.comparison
        found = ["" if is_same_set(comparison) else set_sentence(comparison), *comparison.warnings]
        found += [*score_sentences(comparison), endings_sentence(self.runs), *run_sentences(self.runs)]
        return list(filter(None, [*found, *investigation_sentences(comparison)]))

    @cached_property
    def method(self) -> list[str]:
        """What a hurried reader can do without."""
        comparison = self.comparison
        found = [set_sentence(comparison) if is_same_set(comparison) else "", repeats_sentence(comparison)]
        found += [statistics_sentence(comparison), size_warning(comparison), *checkpointer_sentences(self.runs)]
        return list(filter(None, found))

    @cached_property
    def other_answers(self) -> list[AnswerChange]:
        """The changed answers that no list of cases shows."""
        listed = {pair.id for cases in self.lists(*LEADING) for pair in cases.pairs}
        return [change for change in self.comparison.answer_changes if change.id not in listed]

    @property
    def answers_sentence(self) -> str:
        """To stand under the verdict."""
        changed, others = len(self.comparison.answer_changes), len(self.other_answers)
        if not changed:
            return ""
        which = "" if others == changed else f" {others:,} of them"
        unseen = f",{which} with no change in passing" if others else ""
        return f"{counted(changed, 'answer')} changed beyond wording{unseen}."

    @cached_property
    def costs(self) -> Costs:
        cost = self.comparison.cost
        counters = {counter: (cost[counter]["old"], cost[counter]["new"]) for counter in COUNTERS}
        return Costs(list(covered_cases(self.comparison).values()), counters)

    @cached_property
    def proofs(self) -> list[Proof]:
        return [
            Proof(blame, [] if blame.is_of_cost else [it for it in self._clear_causes if it.example in blame.ids])
            for blame in blames(self.comparison)
        ]

    @cached_property
    def leads(self) -> list[CountedCause]:
        """Those that are not just the detail of a proved edit."""
        return [cause for cause in self._clear_causes if not self._proved.issuperset(cause.ids)]

    @cached_property
    def suspect_edits(self) -> list[ShownEdit]:
        """Changed prompts, tools and models. Once every loss has its proof, they would only repeat it."""
        return [] if self._proved and self._proved.issuperset(self.comparison.regressions) else self.edits

    @cached_property
    def _proved(self) -> set[str]:
        return {id for culprit in self.comparison.culprits if not culprit.counter for id in culprit.ids}

    @property
    def _clear_causes(self) -> list[CountedCause]:
        return [cause for cause in self.comparison.causes if cause.kind != "unclear"]

    @cached_property
    def first_case(self) -> str | None:
        """The one to open first. None where nothing needs a look."""
        if self.verdict.status == "pass":
            return next((change.id for change in self.other_answers), None)
        worst = (pair.id for cases in self.lists(*LEADING[:2]) for pair in cases.pairs)
        crashed = (trouble.ids[0] for trouble in self.troubles if trouble.run == self.names[1])
        rest = (pair.id for cases in self.lists(*LEADING[2:]) for pair in cases.pairs)
        return next(chain(worst, crashed, rest), None)

    @cached_property
    def setup_changes(self) -> list[SetupChange]:
        return setup_changes(self.comparison.shared)

    @cached_property
    def edits(self) -> list[ShownEdit]:
        return list(map(edit_of, self.setup_changes))

    @cached_property
    def troubles(self) -> list[Trouble]:
        return troubles(self.runs)

    @cached_property
    def route_changes(self) -> list[RouteChange]:
        return route_changes(self.comparison)

    @cached_property
    def nodes(self) -> dict[str, list[Figure]]:
        """Those whose calls moved most come first. A counter that is 0 at every node is left out."""
        changes = node_changes(self.comparison.shared, list(_NODE_COUNTERS))
        used = [
            name for name in _NODE_COUNTERS if name == "calls" or any(it != (0, 0) for it in changes[name].values())
        ]
        return {node: [Figure(_NODE_COUNTERS[name], changes[name][node]) for name in used] for node in changes["calls"]}

    @cached_property
    def tags(self) -> list[Group]:
        groups = tag_groups(self.comparison)
        return groups if any(group.name != NO_TAG for group in groups) else []

    @cached_property
    def labels(self) -> list[Group]:
        """Expected values that hardly repeat are free text, and counting by them only lists the cases again."""
        groups = label_groups(self.comparison)
        are_labels = any(group.name != NO_LABEL for group in groups) and 2 * len(groups) <= len(self.comparison.shared)
        return groups if are_labels else []

    def lists(self, *outcomes: str) -> list[CaseList]:
        """Those that have any case."""
        pairs = self.comparison.by_outcome | {"worsened": self.comparison.worsened_pairs}
        return [CaseList(outcome, pairs[outcome], self.words(outcome)) for outcome in outcomes if pairs[outcome]]

    def words(self, outcome: str) -> str:
        return outcome_words(self.comparison, outcome)
