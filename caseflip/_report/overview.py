"""The one view model of a comparison. The text, the Markdown, the JSON and both pages are all made from it."""

from functools import cached_property
from typing import NamedTuple

from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import COUNTERS, Pair
from caseflip._compare.verdict.verdict import Verdict
from caseflip._report.costs import Costs, Figure
from caseflip._report.edits import ShownCulprit, ShownEdit, blames, edit_of
from caseflip._report.endings import Trouble, endings_sentence, troubles
from caseflip._report.notes import CaseNotes, in_words, investigation_sentences, run_sentences, set_sentence
from caseflip._summary.groups import NO_LABEL, NO_TAG, Group, label_groups, tag_groups
from caseflip._summary.node_counts import node_changes
from caseflip._summary.picks import covered_cases
from caseflip._summary.prompts import SetupChange, setup_changes
from caseflip._summary.routes import RouteChange, route_changes
from caseflip._summary.sentences import accuracy_sentence, caveats, repeats_sentence, score_sentences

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

    @property
    def title(self) -> str:
        return f"{in_words(self.outcome)} ({len(self.pairs):,})"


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
    def set(self) -> str:
        return set_sentence(self.comparison)

    @cached_property
    def sentences(self) -> list[str]:
        """What the runs came to, but for their cost."""
        comparison = self.comparison
        found = [repeats_sentence(comparison), accuracy_sentence(comparison), *caveats(comparison)]
        found += [*score_sentences(comparison), endings_sentence(self.runs), *run_sentences(self.runs)]
        return list(filter(None, [*found, *investigation_sentences(comparison)]))

    @cached_property
    def costs(self) -> Costs:
        cost = self.comparison.cost
        counters = {counter: (cost[counter]["old"], cost[counter]["new"]) for counter in COUNTERS}
        return Costs(list(covered_cases(self.comparison).values()), counters)

    @cached_property
    def blames(self) -> list[ShownCulprit]:
        return list(blames(self.comparison))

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
        return [CaseList(outcome, pairs[outcome]) for outcome in outcomes if pairs[outcome]]
