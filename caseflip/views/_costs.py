"""What each node did and spent."""

import math
from collections.abc import Mapping, Sequence
from numbers import Real
from typing import Any

import pandas as pd

from caseflip._base.errors import EvalError, listing
from caseflip._compare.comparison import Comparison
from caseflip._compare.tally import TOKENS, Tally, node_changes
from caseflip._model.run import Run
from caseflip.views._frames import CHANGE, Source, change, frame, require, require_choice, sides

LEDGER = ("calls", "attempts", "written", "errors", "model_calls", "tool_calls", *TOKENS, "ms")
NODE_COUNTERS = (*LEDGER, "tokens", "failing")

Prices = Mapping[str, Sequence[float]]
_PRICED_TOKENS = 1_000_000


def ledger(run: Run) -> pd.DataFrame:
    """What each node that ran did, over all the results. Unknown tokens are <NA>."""
    require(run, Run)
    tally = Tally([result] for result in run.results)
    rows = ({"node": node} | {name: tally.count(node, name) for name in LEDGER} for node in tally.nodes)
    return frame(rows, ["node", *LEDGER], index="node", numbers=LEDGER)


def by_node(comparison: Comparison, *, counter: str = "calls") -> pd.DataFrame:
    """One counter for each node in both runs, over the shared cases. The largest change is first."""
    require(comparison, Comparison)
    require_choice("counter", counter, NODE_COUNTERS)
    return _changes("node", node_changes(comparison._shared, [counter])[counter])


def _changes(index: str, values: Mapping[str, tuple[float | None, float | None]]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = [{index: name} | change(*pair) for name, pair in values.items()]
    rows.sort(key=lambda row: (-abs(row["delta"] or 0), -(row["delta"] or 0), row[index]))
    return frame(rows, [index, *CHANGE], index=index, numbers=CHANGE)


def money(source: Source, prices: Prices, *, by: str = "node") -> pd.DataFrame:
    """What one pass over the cases costs, by `node` or by `model`.

    `prices` maps each model's name to its two prices, for a million input and a million output tokens.
    """
    require_choice("by", by, ("node", "model"))
    tallies = [Tally(cases) for cases in sides(source).values()]
    _check_prices(prices, sorted({model for tally in tallies for _, model in tally.models}))
    bills = [_bill(tally, prices, by) for tally in tallies]
    if isinstance(source, Run):
        rows = ({by: name, "money": bills[0][name]} for name in sorted(bills[0]))
        return frame(rows, [by, "money"], index=by, numbers=["money"])
    old, new = bills
    return _changes(by, {name: (old.get(name, 0.0), new.get(name, 0.0)) for name in {*old, *new}})


def _check_prices(prices: Any, models: list[str]) -> None:
    form = 'such as {"my-model": (0.15, 0.60)} for a million input and a million output tokens'
    if not isinstance(prices, Mapping):
        raise EvalError(f"prices maps each model to two prices, {form}.")
    if unpriced := [model for model in models if model not in prices]:
        raise EvalError(f"prices has no entry for {listing(unpriced)}. Give every model two prices, {form}.")
    for model in models:
        pair = prices[model]
        if not (isinstance(pair, list | tuple) and len(pair) == 2 and all(map(_is_price, pair))):
            raise EvalError(f'The prices of "{model}" are {pair!r}. Give two numbers, 0 or more, {form}.')


def _is_price(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def _bill(tally: Tally, prices: Prices, by: str) -> dict[str, float | None]:
    items: dict[str, list[float | None]] = {}
    for node, model in tally.models:
        for counter, price in zip(TOKENS, prices[model], strict=True):
            tokens = tally.count(node, counter, model)
            item = None if tokens is None else tokens * float(price) / _PRICED_TOKENS
            items.setdefault(node if by == "node" else model, []).append(item)
    return {name: None if None in its else math.fsum(filter(None, its)) for name, its in items.items()}
