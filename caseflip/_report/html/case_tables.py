"""Cases, with what went in and what came out."""

from collections.abc import Sequence

from markupsafe import Markup

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text
from caseflip._compare.comparison import Comparison
from caseflip._compare.lookalikes import told_apart
from caseflip._compare.pairs import Pair
from caseflip._compare.picks import shown_repeat, shown_results, why_retired
from caseflip._compare.sentences import why_it_failed
from caseflip._compare.tally import Repeats
from caseflip._model.result import Result
from caseflip._report.html.markup import NOTHING, Room, Table, join, tag, text


def pair_table(comparison: Comparison, pairs: Sequence[Pair], room: Room, unfolded: int = 0) -> Markup:
    table = Table(["Case", "Expected", *comparison._names], kind="cards", unfolded=unfolded)
    return table.of((_pair_row(comparison, pair) for pair in pairs), len(pairs), room, room.all_cases)


def run_table(cases: Sequence[Repeats], room: Room, unfolded: int = 0) -> Markup:
    def row(results: Repeats) -> list[Markup]:
        shown = shown_repeat(results)
        expected, answer = told_apart([shown.case.expected, shown.answer])
        return [_case_name(shown.id, [shown]), _expected([expected]), _ending(shown, answer, results)]

    table = Table(["Case", "Expected", "Answer"], kind="cards", unfolded=unfolded)
    return table.of(map(row, cases), len(cases), room, room.all_cases)


def _pair_row(comparison: Comparison, pair: Pair) -> list[Markup]:
    old, new = shown_results(pair)
    ran = [result for result in (old, new) if result]
    retired = text(why_retired(comparison, pair.id) or "retired") if pair.outcome == "retired" else NOTHING
    answers = [result.answer if result else None for result in (old, new)]
    old_answer, new_answer, *expected = told_apart([*answers, *(result.case.expected for result in ran)])
    return [
        _case_name(pair.id, ran),
        _expected(expected),
        _ending(old, old_answer, pair.old),
        retired or _ending(new, new_answer, pair.new),
    ]


def is_named_by(id: str, input: Json) -> bool:
    """A case with no id of its own is named by its text, which need not stand there twice."""
    return as_text(input).split() == id.split()


def _case_name(id: str, results: list[Result]) -> Markup:
    inputs = [result.case.input for result in results]
    is_said = all(is_named_by(id, input) for input in inputs)
    return text(id) + (NOTHING if is_said else _aside(_old_and_new(told_apart(inputs))))


def _expected(values: list[Json]) -> Markup:
    return _old_and_new(values) if any(value is not None for value in values) else NOTHING


def _old_and_new(values: list[Json]) -> Markup:
    return Markup(" → ").join(dict.fromkeys(map(text, values)))


def _ending(shown: Result | None, answer: Json, results: Repeats) -> Markup:
    if shown is None:
        return NOTHING
    sign, tone = ("?", "") if shown.unmeasured else ("✓", "better") if shown.passed else ("✗", "worse")
    parts = [tag("span", sign, kind=tone), "\N{NO-BREAK SPACE}"]
    parts.append(text(answer) if shown.status == "ok" else f"({shown.status})")
    if len(results) > 1:
        parts.append(_aside(f"passed {sum(result.passed for result in results)} of {len(results)}"))
    if why := why_it_failed(shown):
        parts.append(_aside(text(why)))
    return join(parts)


def _aside(content: str) -> Markup:
    return tag("div", content, kind="note")
