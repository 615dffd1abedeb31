"""Judging what the cases spent, and the paths that they took."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from caseflip._compare.findings import Finding, about, finding
from caseflip._compare.gate import Gate
from caseflip._compare.pairs import Pair, cache_hits, cost_of

if TYPE_CHECKING:
    from caseflip._compare.comparison import Comparison

_OF_MODELS = ("model_calls", "tokens", "money")
_ROUNDING = 1e-9
_UNSTEADY = "A timeout, or an error beside parallel branches, left counts that depend on timing."
_CACHED = "LangChain's LLM cache answered some calls. Turn the cache off, and run again."
_UNSEEN = "the new run made no model call that caseflip can see. Only calls through a LangChain model are counted."


def by_cost_and_path(comparison: "Comparison", gate: Gate) -> Iterator[Finding]:
    if not (gate.max_cost_increase or gate.same_paths):
        return
    steady = [pair for pair in comparison._shared if pair.steady]
    ids = {pair.id for pair in steady}
    if steady:
        yield from (_by_cost(steady, counter, limit) for counter, limit in sorted(gate.max_cost_increase.items()))
    if gate.same_paths:
        moved = [change.id for change in comparison.path_changes if change.id in ids]
        # A report keeps its failures for the cases that did worse.
        yield from (found._replace(blamed=()) for found in about("fail", moved, "took a different path"))
    unsteady = [pair.id for pair in comparison._shared if pair.id not in ids]
    yield from about("pass" if steady else "undecided", unsteady, "left out of the limits on cost and paths", _UNSTEADY)


def _by_cost(pairs: list[Pair], counter: str, limit: float) -> Finding:
    cost = cost_of(pairs, counter)
    old, new = cost["old"], cost["new"]
    if old is None or new is None:
        return _unchecked(counter, "a model reported no usage.")
    over = new > old * (1 + limit) + _ROUNDING
    if counter in _OF_MODELS and (doubt := _doubt(pairs, over)):
        return _unchecked(counter, doubt)
    growth = f" ({new / old - 1:+.1%})" if old else ""
    told = f"{counter} went from {round(old, 1):,} to {round(new, 1):,}{growth}"
    return finding(
        "fail" if over else "pass", f"{told}, {'over' if over else 'within'} the limit of +{limit * 100:g}%."
    )


def _doubt(pairs: list[Pair], over: bool) -> str:
    """Why the figures may mislead. Too low an old one could cause a false fail, and too low a new one a false pass."""
    results = [result for pair in pairs for result in (pair.old if over else pair.new)]
    if any(map(cache_hits, results)):
        return _CACHED
    return "" if over or any(result.model_calls for result in results) else _UNSEEN


def _unchecked(counter: str, why: str) -> Finding:
    return finding("undecided", f"The limit on {counter} cannot be checked: {why}")
