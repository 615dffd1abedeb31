"""What the models' calls came to, in tokens and in money. What is not known is None, never 0."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import NamedTuple

from caseflip._compare.pairs import Count, Pair, tidy
from caseflip._compare.prices import NoPrice, Prices, price_of
from caseflip._model.result_data import ResultData
from caseflip._model.step import ModelUsage

AGENT = "agent"
# Neither one's calls count as the agent's.
OTHER_SPENDERS = ("judge", "user")


class Charge(NamedTuple):
    """The calls of one step to one model, in one of a case's `repeats`."""

    node: str
    model: str
    usage: ModelUsage
    repeats: int
    # Where usage is lacking: `unknown`, or `refused` if the case ended there. Empty if nothing was billed.
    gap: str


class Spend(NamedTuple):
    """For one pass over the cases. `money` is in US dollars, or in the unit of the user's own prices."""

    calls: int | float
    failed_calls: int | float
    tokens: Count
    money: float | None


def charges(cases: Iterable[list[ResultData]], spender: str = AGENT) -> Iterator[Charge]:
    for results in cases:
        for result in results:
            for node, model, usage in _calls(result, spender):
                if usage.calls:
                    yield Charge(node, model, usage, len(results), _gap(usage, result, spender))


def _calls(result: ResultData, spender: str) -> list[tuple[str, str, ModelUsage]]:
    if spender != AGENT:
        return [(spender, *used) for used in result.side_usage.get(spender, {}).items()]
    return (
        [(step.node, *used) for step in result.outlines for used in step.models.items()] if result.model_calls else []
    )


def _has_tokens(usage: ModelUsage) -> bool:
    return usage.input_tokens is not None and usage.output_tokens is not None


def _gap(usage: ModelUsage, result: ResultData, spender: str) -> str:
    if _has_tokens(usage):
        return ""
    if spender != AGENT:
        return "refused" if usage.failed == usage.calls else "unknown"
    # Where the case's total is known all the same, this call was refused and another stood in for it.
    return "" if result.count("tokens") is not None else "unknown" if result.status == "ok" else "refused"


def spend(charged: Iterable[Charge], prices: Prices | None = None) -> Spend:
    charged = list(charged)
    calls, failed = _one_pass(charged, lambda one: one.usage.calls), _one_pass(charged, lambda one: one.usage.failed)
    billed, gaps = [charge for charge in charged if _has_tokens(charge.usage)], {charge.gap for charge in charged}
    # As in Comparison.cost: one case that a provider refused must not make all the others unknown.
    if "unknown" in gaps or ("refused" in gaps and not billed):
        return Spend(calls, failed, None, None)
    tokens = _one_pass(billed, lambda one: (one.usage.input_tokens or 0) + (one.usage.output_tokens or 0))
    try:
        return Spend(calls, failed, tokens, _money(billed, prices or {}))
    except NoPrice:
        return Spend(calls, failed, tokens, None)


def _money(billed: Iterable[Charge], prices: Prices) -> float:
    groups: dict[tuple[str, int], list[ModelUsage]] = defaultdict(list)
    for charge in billed:
        groups[charge.model, charge.repeats].append(charge.usage)
    return math.fsum(price_of(model, usages, prices) / repeats for (model, repeats), usages in groups.items())


def _one_pass(charged: list[Charge], count: Callable[[Charge], int]) -> int | float:
    sums: dict[int, int] = defaultdict(int)
    for charge in charged:
        sums[charge.repeats] += count(charge)
    return tidy(sum(sums[repeats] / repeats for repeats in sorted(sums)))


def spend_by(key: str, charged: Iterable[Charge], prices: Prices | None = None) -> dict[str, Spend]:
    """`key` is `node` or `model`."""
    groups: dict[str, list[Charge]] = defaultdict(list)
    for charge in charged:
        groups[getattr(charge, key)].append(charge)
    return {name: spend(groups[name], prices) for name in sorted(groups)}


def money_of(pairs: list[Pair]) -> dict[str, float | None]:
    """`old`, `new` and `delta` for one pass over the cases, at the listed prices."""
    old, new = (spend(charges(getattr(pair, side) for pair in pairs)).money for side in ("old", "new"))
    return {"old": old, "new": new, "delta": None if old is None or new is None else new - old}


def money_by_name(pairs: list[Pair]) -> list[float | None]:
    """The old and the new as an older release priced them. Empty unless it stored some of the calls and not all."""
    sides = [list(charges(getattr(pair, side) for pair in pairs)) for side in ("old", "new")]
    if len({bool(charge.usage.bills) for side in sides for charge in side if _has_tokens(charge.usage)}) < 2:
        return []
    return [spend(one._replace(usage=replace(one.usage, bills=())) for one in side).money for side in sides]


def unpriced(charged: Iterable[Charge], prices: Prices | None = None) -> dict[str, str]:
    """For each model whose tokens are known and whose money is not, what lacks a price."""
    billed, lacking = [charge for charge in charged if _has_tokens(charge.usage)], {}
    for model in sorted({charge.model for charge in billed}):
        try:
            _money((charge for charge in billed if charge.model == model), prices or {})
        except NoPrice as missing:
            lacking[model] = str(missing)
    return lacking


def dollars(money: float | None, signed: bool = False) -> str:
    """To the cent, or to three significant digits where that is finer."""
    if money is None:
        return "unknown"
    digits = max(2, 2 - math.floor(math.log10(abs(money)))) if money else 2
    sign = "-" if money < 0 else "+" if signed and money else ""
    return f"{sign}${abs(money):,.{min(digits, 8)}f}"
