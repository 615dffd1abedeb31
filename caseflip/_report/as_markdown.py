"""eval_report.md: short enough for a comment on a pull request. The same runs give the same bytes."""

import re
from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, code_spans, one_line, parts_of
from caseflip._compare.answers import AnswerChange
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.findings import named
from caseflip._report.edits import ShownEdit
from caseflip._report.next_steps import next_steps
from caseflip._report.notes import passes
from caseflip._report.overview import LEADING, CaseList, Overview, Proof
from caseflip._summary.groups import Group
from caseflip._summary.picks import shown_results, why_retired
from caseflip._summary.routes import Route, route_text
from caseflip._summary.sentences import (
    ANSWERS_HEADING,
    CAUSES_HEADING,
    accuracy_sentence,
    both_answers,
    cause_sentence,
    cause_values,
    endings_in_words,
    in_turn,
    rates_sentence,
    where_they_differ,
    why_it_failed,
)

_MOST_CASES, _MOST_GROUPS, _MOST_ANSWERS = 10, 5, 3
_NAME, _VALUE, _SENTENCE = 100, 200, 600
# GitHub takes a comment of 65,536 characters. Bytes are never fewer, and a workflow may add a line of its own.
_MOST_BYTES = 64_000
_LEFT_OUT = "Some parts are left out, so that this fits in a comment. `eval_report.html` has them all."


def report_markdown(overview: Overview) -> str:
    comparison, verdict = overview.comparison, overview.verdict
    old, new = map(_code, overview.names)
    blocks = [
        f"## {verdict.status.upper()}: {old} → {new}",
        "\n".join(f"- {_prose(line)}" for line in (*verdict.reasons, overview.answers_sentence) if line),
        *(block for proof in overview.proofs[:_MOST_GROUPS] for block in _proof(proof)),
        _leads(overview.leads),
        *(f"{_prose(edit.title)}:\n\n{_patch(edit)}" for edit in overview.suspect_edits[:_MOST_GROUPS]),
        *(_cases(overview, cases) for cases in overview.lists(*LEADING, "retired", "added")),
        _answers(overview.other_answers),
        _troubles(overview),
        *map(_prose, [accuracy_sentence(comparison), *overview.sentences]),
        *(map(_prose, overview.costs.changes()) if comparison.shared else ()),
        *(f"{step.purpose}: {_code(step.command, _SENTENCE)}" for step in next_steps(overview)),
        "`explore.html` opens each case step by step.",
        _details_block(overview),
    ]
    return "\n\n".join(_fitted(list(filter(None, blocks)))) + "\n"


def _details_block(overview: Overview) -> str:
    comparison = overview.comparison
    blocks = [
        "<details><summary>Method, cost and paths</summary>",
        *map(_prose, overview.method),
        *(map(_prose, overview.costs.sentences()) if comparison.shared else ()),
        f"Not listed: {len(comparison.still_passing):,} still passing and {len(comparison.still_failing):,} "
        "still failing. A text that ends in … is cut.",
        _worst("Worst labels", overview.labels),
        _worst("Worst tags", overview.tags),
        _nodes(overview),
        _paths(overview),
        "</details>",
    ]
    return "\n\n".join(filter(None, blocks))


def _fitted(blocks: list[str]) -> list[str]:
    """The largest blocks go, whole, so that no fence is left open. The first is the verdict, and stays."""

    def size(block: str) -> int:
        return len(block.encode()) + 2

    kept = list(blocks)
    while sum(map(size, kept)) > _MOST_BYTES:
        kept.remove(max(kept[1:], key=size))
    return kept + [_LEFT_OUT] * (len(kept) < len(blocks))


def _fence(text: str, least: int) -> str:
    return "`" * max([least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(value: object, width: int = _NAME) -> str:
    """A code span: the one place where no character starts markup, a formula, a link or a mention."""
    line = one_line(value, width) or '""'
    padding = " " if line.strip() and line != line.strip("` ") else ""
    return f"{_fence(line, 1)}{padding}{line}{padding}{_fence(line, 1)}"


def _prose(sentence: str) -> str:
    return "".join(
        _code(part, _SENTENCE) if isinstance(part, Quoted) else _escaped(part) for part in parts_of(sentence)
    )


def _escaped(words: str) -> str:
    """Our own words, in which backticks mark code."""
    return "".join(f"`{part}`" if is_code else _plain(part) for part, is_code in code_spans(words))


def _plain(words: str) -> str:
    return re.sub(r"[\\`*_\[\]<>|~$&#!@]", r"\\\g<0>", one_line(words, _SENTENCE))


def _section(title: str, items: list[str], count: int) -> str:
    rest = [f"and {count - len(items):,} more"] if count > len(items) else []
    return f"### {title}\n\n" + "\n".join(f"- {item}" for item in items + rest) if items else ""


def _patch(edit: ShownEdit) -> str:
    lines = "\n".join(edit.lines)
    return f"{_fence(lines, 3)}diff\n{lines}\n{_fence(lines, 3)}"


def _proof(proof: Proof) -> Iterator[str]:
    yield f"### {_prose(proof.blame.sentence)}"
    yield from (f"{_code(edit.title, _VALUE)}\n\n{_patch(edit)}" for edit in proof.blame.edits[:_MOST_GROUPS])
    yield f"In {_prose(named(*proof.blame.ids))}."
    for cause in proof.effects[:_MOST_GROUPS]:
        yield f"With it, {_prose(cause_sentence(cause))}. {_example(cause)}"


def _leads(causes: list[CountedCause]) -> str:
    items = [
        f"**{counted(len(cause.ids), 'case')}**: {_prose(cause_sentence(cause))}. {rates_sentence(cause)}\n"
        f"  {_example(cause)}"
        for cause in causes[:_MOST_GROUPS]
    ]
    return _section(CAUSES_HEADING, items, len(causes))


def _example(cause: CountedCause) -> str:
    return f"In {_code(cause.example)}{in_turn(cause)}: {_code(where_they_differ(*cause_values(cause)), _VALUE)}"


def _answers(changes: list[AnswerChange]) -> str:
    items = [f"{_code(it.id)}: {_code(where_they_differ(it.old, it.new), _VALUE)}" for it in changes[:_MOST_ANSWERS]]
    return _section(f"{ANSWERS_HEADING} ({len(changes):,})", items, len(changes))


def _troubles(overview: Overview) -> str:
    items = [
        f"{_code(it.run)}{', in reruns' * it.in_reruns}, {counted(it.results, 'time')}: "
        f"{it.ending}: {_code(it.message, _VALUE)} in {_prose(named(*it.ids))}"
        for it in overview.troubles[:_MOST_GROUPS]
    ]
    return _section("Errors and timeouts", items, len(overview.troubles))


def _worst(title: str, groups: list[Group]) -> str:
    worse = [group for group in groups if group.newly_broken]
    items = [
        f"{_code(group.name)}: {group.newly_broken:,} broken and {group.newly_fixed:,} fixed of {group.cases:,}"
        for group in worse[:_MOST_GROUPS]
    ]
    return _section(title, items, len(worse))


def _nodes(overview: Overview) -> str:
    items = [
        f"{_code(node)}: {'; '.join(str(figure).lower() for figure in figures[:2])}"
        for node, figures in overview.nodes.items()
        if figures[0].delta
    ]
    return _section("Nodes whose calls changed", items[:_MOST_GROUPS], len(items))


def _paths(overview: Overview) -> str:
    items = []
    for route_change in overview.route_changes[:_MOST_GROUPS]:
        old, new = map(_route, (route_change.old, route_change.new), route_change.differing())
        outcomes = ", ".join(f"{n:,} {name.replace('_', ' ')}" for name, n in route_change.outcomes.most_common())
        items.append(f"{old} became {new}: {outcomes}")
    return _section(f"Changed paths ({len(overview.comparison.path_changes):,})", items, len(overview.route_changes))


def _route(route: Route, marked: set[int]) -> str:
    start = max(min(marked, default=0) - 3, 0)
    shown = route_text(route[start:], {place - start for place in marked})
    return _code(f"… {shown}" if start else shown)


def _cases(overview: Overview, cases: CaseList) -> str:
    items = []
    for pair in cases.pairs[:_MOST_CASES]:
        details = "; ".join(filter(None, _details(overview, pair, cases.outcome)))
        items.append(_code(pair.id) + (f": {details}" if details else ""))
    return _section(cases.title, items, len(cases.pairs))


def _details(overview: Overview, pair: Pair, outcome: str) -> Iterator[str]:
    results = [result for result in shown_results(pair) if result]
    if outcome == "retired" and (why := why_retired(overview.comparison, pair.id)):
        yield _code(why)
    elif outcome == "unmeasured":
        yield _code(next(filter(None, (result.unmeasured for result in reversed(results)))), _VALUE)
    elif outcome == "changed":
        yield _prose(pair.why_changed)
    elif outcome not in ("retired", "missing"):
        yield _prose(pair.how) if outcome == "worsened" else passes(pair)
        if outcome in ("newly_broken", "newly_fixed") and (answers := both_answers(*results)):
            yield _code(answers, _VALUE)
        if why := endings_in_words(pair.new) or (why_it_failed(results[-1]) if outcome != "flaky" else ""):
            yield _code(why, _VALUE)
