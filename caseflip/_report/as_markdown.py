"""eval_report.md: short enough for a comment on a pull request. The same runs give the same bytes."""

import re
from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import one_line
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import Count, Pair
from caseflip._compare.picks import shown_results, why_retired
from caseflip._compare.routes import Route, detours, route_text
from caseflip._compare.sentences import (
    accuracy_sentence,
    amount,
    cause_sentence,
    cause_values,
    caveats,
    pass_counts,
    rates_sentence,
    repeats_sentence,
)
from caseflip._compare.tally import node_changes
from caseflip._compare.verdict import Verdict
from caseflip._report.as_text import where_they_differ

_LISTED = ("newly_broken", "unmeasured", "changed", "missing", "newly_fixed", "flaky", "retired", "added")
_MOST_CASES, _MOST_GROUPS = 10, 5
_NAME, _SENTENCE = 100, 600


def report_markdown(comparison: Comparison, verdict: Verdict) -> str:
    old, new = map(_code, comparison._names)
    blocks = [
        f"## {verdict.status.upper()}: {old} → {new}",
        "\n".join(f"- {_prose(reason)}" for reason in verdict.reasons),
        *map(_prose, [repeats_sentence(comparison), accuracy_sentence(comparison), *caveats(comparison)]),
        _totals(comparison),
        _causes(comparison),
        _nodes(comparison),
        _paths(comparison),
        *(_cases(comparison, outcome) for outcome in _LISTED),
        f"Not listed: {len(comparison.still_passing):,} still passing and {len(comparison.still_failing):,} "
        "still failing. A text that ends in … is cut. `cases.csv` has every case in full, and "
        "`eval_report.html` has the tables and the graph.",
    ]
    return "\n\n".join(filter(None, blocks)) + "\n"


def _code(value: object, width: int = _NAME) -> str:
    """A code span: the one place where no character starts markup, a formula, a link or a mention."""
    line = one_line(value, width) or '""'
    fence = "`" * (1 + max(map(len, re.findall("`+", line)), default=0))
    padding = " " if line.strip() and line != line.strip("` ") else ""
    return f"{fence}{padding}{line}{padding}{fence}"


def _prose(sentence: str) -> str:
    """One of the product's sentences. Users' texts stand in it between quotes, and may hold quotes."""
    first, last = sentence.find('"'), sentence.rfind('"') + 1
    if first < 0:
        return _escaped(sentence)
    return _escaped(sentence[:first]) + _code(sentence[first:last], _SENTENCE) + _escaped(sentence[last:])


def _escaped(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#!@]", r"\\\g<0>", one_line(words, _SENTENCE))


def _section(title: str, items: list[str], count: int) -> str:
    rest = [f"and {count - len(items):,} more"] if count > len(items) else []
    return f"### {title}\n\n" + "\n".join(f"- {item}" for item in items + rest) if items else ""


def _moved(old: Count, new: Count) -> str:
    delta = "" if old is None or new is None else f" ({amount(new - old, signed=True)})"
    return f"{amount(old)} → {amount(new)}{delta}"


def _totals(comparison: Comparison) -> str:
    costs = [
        f"{counter.replace('_', ' ')} {_moved(cost['old'], cost['new'])}"
        for counter, cost in comparison.cost.items()
        if (cost["old"], cost["new"]) != (0, 0)
    ]
    return f"Cost: {', '.join(costs)}." if costs else ""


def _causes(comparison: Comparison) -> str:
    items = [
        f"**{counted(len(cause.ids), 'case')}**: {_code(cause_sentence(cause), 2 * _NAME)}. "
        f"{rates_sentence(cause)}\n"
        f"  In {_code(cause.example)}: {_code(where_they_differ(*cause_values(cause)), 2 * _NAME)}"
        for cause in comparison.causes[:_MOST_GROUPS]
    ]
    return _section("Where the runs first part (a lead, not a proof)", items, len(comparison.causes))


def _nodes(comparison: Comparison) -> str:
    changes = node_changes(comparison._shared, ["calls", "failing"])
    items = [
        f"{_code(node)}: calls {_moved(*calls)}; failing cases through it {_moved(*failing)}"
        for (node, calls), failing in zip(changes["calls"].items(), changes["failing"].values(), strict=True)
        if calls[0] != calls[1]
    ]
    return _section("Nodes whose calls changed", items[:_MOST_GROUPS], len(items))


def _paths(comparison: Comparison) -> str:
    found = detours(comparison)
    items = []
    for detour in found[:_MOST_GROUPS]:
        old, new = map(_route, (detour.old, detour.new), detour.differing())
        outcomes = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in detour.outcomes.most_common())
        items.append(f"{old} became {new}: {outcomes}")
    return _section(f"Changed paths ({len(comparison.path_changes):,})", items, len(found))


def _route(route: Route, marked: set[int]) -> str:
    start = max(min(marked, default=0) - 3, 0)
    shown = route_text(route[start:], {place - start for place in marked})
    return _code(f"… {shown}" if start else shown)


def _cases(comparison: Comparison, outcome: str) -> str:
    pairs = comparison._by_outcome[outcome]
    items = [": ".join([_code(pair.id), *_detail(comparison, pair)]) for pair in pairs[:_MOST_CASES]]
    return _section(f"{outcome.replace('_', ' ').capitalize()} ({len(pairs):,})", items, len(pairs))


def _detail(comparison: Comparison, pair: Pair) -> Iterator[str]:
    results = [result for result in shown_results(pair) if result]
    if pair.outcome == "retired" and (why := why_retired(comparison, pair.id)):
        yield _code(why)
    elif pair.outcome == "unmeasured":
        yield _code(next(filter(None, (result.unmeasured for result in reversed(results)))))
    elif pair.outcome == "flaky":
        yield f"passed {pass_counts(pair)}"
    elif pair.outcome in ("newly_broken", "newly_fixed"):
        endings = [r.answer if r.status == "ok" else f"({r.status}) {r.error or ''}".strip() for r in results]
        yield _code(where_they_differ(*endings), 2 * _NAME)
