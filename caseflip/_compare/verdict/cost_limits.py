"""Judging what the cases spent, and the paths that they took."""

from collections.abc import Iterator

from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.money import Charge, charges, dollars, money_by_name, money_of, spend, unpriced
from caseflip._compare.pairs import Pair, cost_of
from caseflip._compare.prices import price_note
from caseflip._compare.verdict.findings import Finding, about, finding, named
from caseflip._compare.verdict.gate import Gate

_OF_MODELS = ("model_calls", "tokens", "money")
_ROUNDING = 1e-9
_UNSTEADY = "A timeout, or an error beside parallel branches, left counts that depend on timing."
_CACHED = "LangChain's LLM cache answered some calls. Turn the cache off, and run again."
_NO_USAGE = "a model reported no usage."
_BY_NAME = (
    "an older release stored one run without the provider, model and tier that each reply named, "
    "and they decide the result. Run that version again."
)
_RETRIED = "only calls that failed take it over the limit, and the provider may be at fault. Run the new version again."
_UNSEEN = "the new run made no model call that caseflip can see. It sees none that another process makes."
_NOT_WATCHED = "an older release made one run, and did not count {}. Run that version again."
_STRAY = (
    "a thread that outlived its case called a model, and that call is counted nowhere. "
    "Wait for the thread in its node, or hand the work to a ThreadPoolExecutor."
)


def by_cost_and_path(comparison: ComparisonData, gate: Gate) -> Iterator[Finding]:
    if not (gate.max_cost_increase or gate.same_paths):
        return
    steady = [pair for pair in comparison.shared if pair.steady]
    ids = {pair.id for pair in steady}
    if steady:
        yield from (_by_cost(steady, counter, limit) for counter, limit in sorted(gate.max_cost_increase.items()))
    if gate.same_paths:
        moved = [change.id for change in comparison.path_changes if change.id in ids]
        # A report keeps its failures for the cases that did worse.
        yield from (found._replace(blamed=()) for found in about("fail", moved, "took a different path"))
    unsteady = [pair.id for pair in comparison.shared if pair.id not in ids]
    yield from about("pass" if steady else "undecided", unsteady, "left out of the limits on cost and paths", _UNSTEADY)


def _by_cost(pairs: list[Pair], counter: str, limit: float) -> Finding:
    cost = money_of(pairs) if counter == "money" else cost_of(pairs, counter)
    old, new = cost["old"], cost["new"]
    if old is None or new is None:
        charged = charges(side for pair in pairs for side in (pair.old, pair.new))
        if counter == "money" and (lacking := unpriced(charged)):
            return _unchecked(counter, "no price is known for ", named(*lacking.values()), ". Put the limit on tokens.")
        return _unchecked(counter, _NO_USAGE)
    over = _is_over(old, new, limit)
    if doubt := _uncounted(pairs, counter, over) or (counter in _OF_MODELS and _doubt(pairs, counter, limit, over)):
        return _unchecked(counter, doubt)
    growth = f" ({new / old - 1:+.1%})" if old else ""
    before, now = (dollars(spent) if counter == "money" else f"{round(spent, 1):,}" for spent in (old, new))
    side = "over" if over else "within"
    told = f"{counter} went from {before} to {now}{growth}, {side} the limit of +{limit * 100:g}%."
    dated = f" {price_note()}" if counter == "money" else ""
    return finding("fail" if over else "pass", told + dated)


def _is_over(old: float, new: float, limit: float) -> bool:
    return new > old * (1 + limit) * (1 + _ROUNDING)


def _uncounted(pairs: list[Pair], counter: str, over: bool) -> str:
    """What the run whose figure must not be too low may have spent unseen."""
    old, new = [one.watched for pair in pairs for one in pair.old], [one.watched for pair in pairs for one in pair.new]
    lower, other = (old, new) if over else (new, old)
    seen = {name for watched in other for name in watched or ()} if None in lower else set()
    if "sdk_calls" in seen and counter in _OF_MODELS:
        return _NOT_WATCHED.format("calls through a vendor's SDK or to an embedding model")
    if "remote_tools" in seen and counter in ("tool_calls", "money"):
        return _NOT_WATCHED.format("the tools that ran at a provider or in a deployed agent")
    return _STRAY if counter in _OF_MODELS and any("stray_calls" in (watched or ()) for watched in lower) else ""


def _doubt(pairs: list[Pair], counter: str, limit: float, over: bool) -> str:
    """Why the figures may mislead. Too low an old one could cause a false fail, and too low a new one a false pass."""
    old, new = [pair.old for pair in pairs], [pair.new for pair in pairs]
    lower = old if over else new
    if any(result.cache_hits for results in lower for result in results):
        return _CACHED
    if not over and not any(result.model_calls for results in new for result in results):
        return _UNSEEN
    if counter == "money" and (by_name := money_by_name(pairs)):
        was, became = by_name
        if was is None or became is None or _is_over(was, became, limit) != over:
            return _BY_NAME
    if counter != "model_calls":
        return _NO_USAGE if any(map(_reports_zero, charges(lower))) else ""
    # An outage that a retry overcame leaves failed calls behind, and they are no more the agent's doing than it is.
    before, now = spend(charges(old)), spend(charges(new))
    return _RETRIED if over and not _is_over(before.calls, now.calls - now.failed_calls, limit) else ""


def _reports_zero(charge: Charge) -> bool:
    """Some servers fill in zeros where they count nothing."""
    usage = charge.usage
    return usage.calls > usage.failed and usage.input_tokens == usage.output_tokens == 0


def _unchecked(counter: str, *why: str) -> Finding:
    return finding("undecided", f"The limit on {counter} cannot be checked: ", *why)
