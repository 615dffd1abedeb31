"""What `Comparison.case`, `Run.case` and `caseflip show` give."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any, NamedTuple

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._report.case.alignment import Row, first_that_matters, rows
from caseflip._report.case.entries import Entry
from caseflip._report.case.facts import about, ending, ending_in_words, facts
from caseflip._report.case.transcript import transcript
from caseflip._report.edits import ShownEdit, edit_of
from caseflip._report.notes import CaseNotes, in_words, outcome_words
from caseflip._summary.node_counts import by_case
from caseflip._summary.picks import shown_repeat, shown_results
from caseflip._summary.prompts import setup_changes

# A fold that hides a row or two saves nothing.
_LEAST_FOLDED = 3


class Stretch(NamedTuple):
    """Rows that follow one another. `start` is the place of the first."""

    start: int
    rows: list[Row]
    folded: bool


@dataclass(frozen=True, kw_only=True, repr=False)
class CaseView:
    """One case. It shows itself in a notebook, and prints as text. Its fields are no promise to users."""

    id: str
    outcome: str
    # One for each version that ran the case, with the repeat that is shown.
    names: list[str]
    about: list[Entry]
    facts: list[Row]
    rows: list[Row]
    first: int | None = None
    notes: list[str] = field(default_factory=list)
    edits: list[ShownEdit] = field(default_factory=list)
    # For each version with repeats, how each ended.
    repeats: dict[str, list[str]] = field(default_factory=dict)

    @property
    def is_paired(self) -> bool:
        return len(self.names) == 2

    def stretches(self) -> Iterator[Stretch]:
        """Equal rows fold, but for one on each side of a difference. With no difference, nothing folds."""
        near = {at + by for at, row in enumerate(self.rows) if not row.same for by in (-1, 0, 1)}
        for is_far, group in groupby(range(len(self.rows)), lambda at: bool(near) and at not in near):
            places = list(group)
            yield Stretch(places[0], [self.rows[at] for at in places], is_far and len(places) >= _LEAST_FOLDED)

    def __str__(self) -> str:
        from caseflip._report.case.as_text import case_text

        return case_text(self)

    __repr__ = __str__

    def _repr_html_(self) -> str:
        from caseflip._report.html import case_html

        return case_html(self)


def case_of(comparison: ComparisonData, id: Any, repeat: Any = None) -> CaseView:
    """`repeat` is a Result's `repeat`, or one for each version. By default, those that show the outcome best."""
    pairs = {pair.id: pair for pair in comparison.pairs}
    pair = pairs[_known_id(id, pairs, "Neither run has")]
    asked = repeat if isinstance(repeat, tuple | list) and len(repeat) == 2 else (repeat, repeat)
    every = [*pair.old, *pair.old_reruns], [*pair.new, *pair.new_reruns]
    sides = zip(comparison.names, every, asked, shown_results(pair), strict=True)
    ran = [(name, results, _chosen(name, results, wanted, best)) for name, results, wanted, best in sides if best]
    shown = [result for _, _, result in ran]
    notes = CaseNotes(comparison)
    found = _side_by_side([transcript(result) for result in shown], renamed_nodes(comparison))
    return CaseView(
        id=pair.id,
        outcome=outcome_words(comparison, pair.outcome),
        names=[_name(name, results, result) for name, results, result in ran],
        about=about(shown[-1]) if shown else [],
        facts=_side_by_side([list(facts(result)) for result in shown], ()),
        rows=found,
        first=first_that_matters(found, notes.causes.get(pair.id), all(result.passed for result in shown)),
        notes=notes.of(pair),
        edits=list(map(edit_of, setup_changes([Pair(pair.id, shown[:1], shown[1:])]))) if len(shown) == 2 else [],
        repeats={name: _endings(results) for name, results, _ in ran if len(results) > 1},
    )


def case_of_run(run: RunData, id: Any, repeat: Any = None) -> CaseView:
    cases = by_case(run)
    if str(id) in run.header.retired and str(id) not in cases:
        raise EvalError(f'The case "{id}" is retired, so "{run.name}" did not run it.')
    results = cases[_known_id(id, cases, f'The run "{run.name}" does not have')]
    result = _chosen(run.name, results, repeat, shown_repeat(results))
    return CaseView(
        id=result.id,
        outcome=in_words(ending(result)),
        names=[_name(run.name, results, result)],
        about=about(result),
        facts=_side_by_side([list(facts(result))], ()),
        rows=_side_by_side([transcript(result)], ()),
        repeats={run.name: _endings(results)} if len(results) > 1 else {},
    )


def renamed_nodes(comparison: ComparisonData) -> set[str]:
    return set(comparison.old.header.graph.nodes) ^ set(comparison.new.header.graph.nodes)


def _side_by_side(sides: Sequence[list[Entry]], renamed: Collection[str]) -> list[Row]:
    if len(sides) == 2:
        return rows(sides[0], sides[1], renamed)
    return [Row(entry, entry, True) for side in sides for entry in side]


def _known_id(id: Any, known: dict[str, Any], lacks: str) -> str:
    if str(id) not in known:
        hint = suggestion(str(id), known) or f" The first ids are {listing(known, 5)}."
        raise EvalError(f'{lacks} the case "{id}".{hint}')
    return str(id)


def _chosen(name: str, results: list[ResultData], repeat: Any, best: ResultData) -> ResultData:
    by_repeat = {result.repeat: result for result in results}
    if repeat is None:
        return best
    if type(repeat) is not int or repeat not in by_repeat:
        known = ", ".join(map(str, sorted(by_repeat)))
        raise EvalError(f'"{name}" has no repeat {repeat!r} of the case "{best.id}". Its repeats are: {known}.')
    return by_repeat[repeat]


def _name(name: str, results: list[ResultData], shown: ResultData) -> str:
    return f"{name}, repeat {shown.repeat}" if len(results) > 1 else name


def _endings(results: list[ResultData]) -> list[str]:
    """Repeats that ended alike share a line."""
    alike: dict[str, list[str]] = {}
    for result in results:
        alike.setdefault(ending_in_words(result), []).append(str(result.repeat))
    return [f"repeat{'s' * (len(its) > 1)} {', '.join(its)} {words}" for words, its in alike.items()]
