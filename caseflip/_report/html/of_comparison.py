"""What the templates of a comparison ask for, beyond its Overview."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

from caseflip._base.errors import counted
from caseflip._compare.answers import AnswerChange
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.pairs import COUNTERS, SHARED, Pair
from caseflip._report.costs import Figure
from caseflip._report.html.case_rows import CaseRow, asked_in, is_named_by, pair_row
from caseflip._report.html.figures import Drawing, Tile, cost_tiles, drawing
from caseflip._report.html.room import Excerpt, Room, diverging, excerpt
from caseflip._report.html.sheets import Sheet, sheet
from caseflip._report.next_steps import NextStep, next_steps, opening_step
from caseflip._report.overview import LEADING, TRAILING, CaseList, Overview
from caseflip._summary.coverage import Unreached, edge_traffic, unreached
from caseflip._summary.groups import Group, Mistake, changed_mistakes
from caseflip._summary.lookalikes import told_apart
from caseflip._summary.picks import cheaper_pairs, differently_failing_pairs, rerouted_pairs
from caseflip._summary.sentences import (
    accuracy_note,
    accuracy_sentence,
    cause_sentence,
    cause_values,
    in_turn,
    rates_sentence,
)


class CauseCard(NamedTuple):
    # Its place among the comparison's causes, by which explore.html filters.
    number: int
    sentence: str
    rates: str
    example: str
    turn: str
    values: list[tuple[str, Excerpt]]
    pairs: list[Pair]


class ComparisonPage:
    def __init__(self, overview: Overview) -> None:
        self.overview = overview
        self.comparison = overview.comparison
        self.has_shared_cases = bool(self.comparison.shared)
        self.leading: list[CaseList] = overview.lists(*LEADING)

    def row(self, pair: Pair) -> CaseRow:
        return pair_row(self.overview, pair)

    def tiles(self) -> Iterator[Tile]:
        comparison = self.comparison
        tones = {"newly_broken": "worse", "worsened": "worse", "newly_fixed": "better", "flaky": "", "unmeasured": ""}
        for outcome, tone in tones.items():
            if (count := len(getattr(comparison, outcome))) or outcome.startswith("newly"):
                yield Tile(f"{count:,}", self.overview.words(outcome).lower(), tone if count else "", outcome)
        yield Tile(f"{comparison.old_accuracy:.1%} → {comparison.new_accuracy:.1%}", "accuracy")
        if comparison.path_changes:
            yield Tile(f"{len(comparison.path_changes):,}", "changed path", outcome="changed_path")
        yield from cost_tiles(self.overview.costs)

    def card(self, cause: CountedCause) -> CauseCard:
        return CauseCard(
            self.comparison.causes.index(cause),
            cause_sentence(cause),
            rates_sentence(cause),
            cause.example,
            in_turn(cause),
            self._example(cause, self._pairs[cause.example]),
            [self._pairs[id] for id in cause.ids],
        )

    @cached_property
    def _pairs(self) -> dict[str, Pair]:
        return {pair.id: pair for pair in self.comparison.shared}

    def answers(self, change: AnswerChange) -> tuple[Excerpt, Excerpt]:
        return diverging(*told_apart([change.old, change.new]))

    def next_steps(self, room: Room) -> list[NextStep]:
        """A page links to its cases, and a notebook must say how to open one."""
        opening = opening_step(self.overview, None, room.command("caseflip show")) if room.is_notebook else ()
        return [*opening, *next_steps(self.overview, in_python=room.is_notebook)]

    @property
    def accuracy_note(self) -> str:
        return accuracy_note(self.comparison) if self.has_shared_cases else accuracy_sentence(self.comparison)

    def _example(self, cause: CountedCause, pair: Pair) -> list[tuple[str, Excerpt]]:
        # The sentence above has already named a lone key.
        is_lone = cause.kind == "wrote" and len(cause.keys) == 1
        values = (cause.old[cause.keys[0]], cause.new[cause.keys[0]]) if is_lone else cause_values(cause)
        input = asked_in(pair.new[0].case)
        given = [] if is_named_by(pair.id, input) else [("input", excerpt(input))]
        return [*given, *zip(self.overview.names, diverging(*told_apart(values)), strict=True)]

    @cached_property
    def suspects(self) -> set[str]:
        return {cause.node for cause in self.comparison.causes} & self.overview.nodes.keys()

    @property
    def nodes(self) -> list[tuple[str, list[Figure]]]:
        return sorted(self.overview.nodes.items(), key=lambda item: item[0] not in self.suspects)

    @property
    def route_change_outcomes(self) -> list[str]:
        present = {pair.outcome for route_change in self.overview.route_changes for pair in route_change.pairs}
        return [outcome for outcome in SHARED if outcome in present]

    @cached_property
    def drawing(self) -> Drawing | None:
        return drawing(self.comparison)

    def groups(self) -> Iterator[tuple[str, Sheet]]:
        for kind, groups in (("label", self.overview.labels), ("tag", self.overview.tags)):
            if flipped := [group for group in groups if group.newly_broken or group.newly_fixed]:
                title = f"{counted(len(flipped), kind)} with a broken or fixed case, worst first"
                yield title, sheet([kind, *Group._fields[1:]], flipped, f"by_{kind}", filters=kind)

    def further_sheets(self) -> Iterator[tuple[str, Sheet]]:
        comparison = self.comparison
        if self.overview.labels:
            mistakes = sheet(Mistake._fields, changed_mistakes(comparison), "mistakes")
            yield "Mistakes that became more or less common", mistakes
        parts = unreached(comparison)
        title = "Not reached by any case" + ", some of it new in this version" * any(part.added for part in parts)
        yield title, sheet(Unreached._fields, parts, "coverage")
        edges = [(*edge, old, new, new - old) for edge, (old, new) in edge_traffic(comparison).items()]
        yield "Edges", sheet(["source", "target", "old", "new", "delta"], edges, "edges")

    def further_cases(self) -> Iterator[tuple[str, list[Pair]]]:
        for counter in COUNTERS:
            yield f"Broken, with fewer {counter.replace('_', ' ')}", cheaper_pairs(self.comparison, counter)
        yield "Same answer by a different path", rerouted_pairs(self.comparison)
        yield "Still failing, with a different answer", differently_failing_pairs(self.comparison)
        yield from ((cases.words, cases.pairs) for cases in self.overview.lists(*TRAILING))
