"""Cases, with what went in and what came out."""

from collections.abc import Sequence

from markupsafe import Markup

from caseflip._comparing.compare import Comparison
from caseflip._comparing.pairs import Pair
from caseflip._comparing.sentences import why_it_failed
from caseflip._comparing.tally import Repeats
from caseflip._display.markup import NOTHING, Room, Table, join, tag, text
from caseflip._plaintext import as_text
from caseflip._records import Result
from caseflip.views._cases import shown_repeat, shown_results, why_retired


def pair_table(comparison: Comparison, pairs: Sequence[Pair], room: Room, unfolded: int = 0) -> Markup:
    table = Table(["Case", "Expected", *comparison._names], kind="cards", unfolded=unfolded)
    return table.of((_pair_row(comparison, pair) for pair in pairs), len(pairs), room, room.all_cases)


def run_table(cases: Sequence[Repeats], room: Room, unfolded: int = 0) -> Markup:
    def row(results: Repeats) -> list[Markup]:
        shown = shown_repeat(results)
        return [case_name(shown.id, [shown]), _expected([shown]), _ending(shown, results)]

    table = Table(["Case", "Expected", "Answer"], kind="cards", unfolded=unfolded)
    return table.of(map(row, cases), len(cases), room, room.all_cases)


def _pair_row(comparison: Comparison, pair: Pair) -> list[Markup]:
    old, new = shown_results(pair)
    ran = [result for result in (old, new) if result]
    retired = text(why_retired(comparison, pair.id) or "retired") if pair.outcome == "retired" else NOTHING
    return [
        case_name(pair.id, ran),
        _expected(ran),
        _ending(old, pair.old),
        retired or _ending(new, pair.new),
    ]


def case_name(id: str, results: list[Result]) -> Markup:
    # A case with no id of its own is named by its text, which need not stand there twice.
    is_named = any(as_text(result._row["case"]["input"]).split() != id.split() for result in results)
    return text(id) + (_aside(_old_and_new(results, "input")) if is_named else NOTHING)


def _expected(results: list[Result]) -> Markup:
    is_given = any(result._row["case"]["expected"] is not None for result in results)
    return _old_and_new(results, "expected") if is_given else NOTHING


def _old_and_new(results: list[Result], part: str) -> Markup:
    return Markup(" → ").join(dict.fromkeys(text(result._row["case"][part]) for result in results))


def _ending(shown: Result | None, results: Repeats) -> Markup:
    if shown is None:
        return NOTHING
    sign, tone = ("?", "") if shown.unmeasured else ("✓", "better") if shown.passed else ("✗", "worse")
    parts = [tag("span", sign, kind=tone), "\N{NO-BREAK SPACE}"]
    parts.append(text(shown.answer) if shown.status == "ok" else f"({shown.status})")
    if len(results) > 1:
        parts.append(_aside(f"passed {sum(result.passed for result in results)} of {len(results)}"))
    if why := why_it_failed(shown):
        parts.append(_aside(text(why)))
    return join(parts)


def _aside(content: str) -> Markup:
    return tag("div", content, kind="note")
