"""What stands above a transcript: what the case is, and how each version ended."""

from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.text import one_line, visible
from caseflip._compare.money import AGENT, OTHER_SPENDERS, Spend, charges, dollars, spend
from caseflip._model.result_data import ResultData
from caseflip._model.score import Score
from caseflip._report.case.entries import Entry, Fields, fields_of, readable, said
from caseflip._summary.routes import route_of, route_text


def about(result: ResultData) -> list[Entry]:
    case = result.case
    # Without a user, and with a scripted one, the transcript holds the input. A simulated one has a brief.
    has_brief = result.is_conversation and not isinstance(case.input, list)
    facts = {"Input": case.input if has_brief else None, "Expected": case.expected}
    facts |= {"Tags": ", ".join(case.tags) or None, "Reason": case.reason or None}
    return [Entry("fact", name, fields_of(value)) for name, value in facts.items() if value is not None]


def ending(result: ResultData) -> str:
    """`passed`, `failed`, `unmeasured`, `error`, `timeout` or `paused`."""
    if result.unmeasured:
        return "unmeasured"
    return result.status if result.status != "ok" else "passed" if result.passed else "failed"


def ending_in_words(result: ResultData) -> str:
    why = result.unmeasured or result.error
    return ending(result) + (f": {one_line(why, 200)}" if why else "")


def facts(result: ResultData) -> Iterator[Entry]:
    why = result.unmeasured or result.error
    yield Entry("fact", "Result", said(ending(result) + (f": {why}" if why else "")), failed=not result.passed)
    if result.status == "ok":
        yield Entry("fact", "Answer", fields_of(result.answer))
    if result.observed is not None:
        yield Entry("fact", "Observed", fields_of(result.observed))
    # A case that did not end well reached no scorer.
    for name, score in result.scores.items() if result.status == "ok" else ():
        yield Entry("fact", f"Scorer {visible(name)}", said(_score(score)), failed=not score.passed)
    yield Entry("fact", "Path", said(route_text(route_of(result)) or "no node ran"))
    yield Entry("fact", "Cost", _cost(result))
    if origin := result.origin:
        yield Entry("fact", "Reused", said(f"from an earlier run, at commit {origin.commit or 'unknown'}"))


def _score(score: Score) -> str:
    value = "" if score.value == score.passed else f" ({score.value:.4g})"
    return f"{'pass' if score.passed else 'fail'}{value}" + (f": {score.note}" if score.note else "")


def _cost(result: ResultData) -> Fields:
    own = [_spent(spend(charges([[result]], AGENT)))] if result.model_calls else []
    own += [counted(result.tool_calls, "tool call")] if result.tool_calls else []
    own += [counted(result.count("calls") or 0, "node call")]
    own += [counted(len(result.stored["turns"]), "turn")] if result.is_conversation else []
    others = [
        (spender, _spent(spend(charges([[result]], spender))))
        for spender in OTHER_SPENDERS
        if spender in result.side_usage
    ]
    return ((AGENT if others else "", readable(", ".join(own))), *others)


def _spent(spent: Spend) -> str:
    calls = counted(int(spent.calls), "model call") + (
        f" ({spent.failed_calls:,} failed)" if spent.failed_calls else ""
    )
    if spent.tokens is None:
        return f"tokens unknown, {calls}"
    money = "price unknown" if spent.money is None else dollars(spent.money)
    return f"{counted(int(spent.tokens), 'token')}, {money}, {calls}"
