"""What each node did and spent."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from caseflip._base.errors import listing, warn
from caseflip._compare.comparison import Comparison
from caseflip._compare.money import AGENT, OTHER_SPENDERS, Charge, Spend, charges, spend, spend_by, unpriced
from caseflip._compare.prices import Prices, check_prices, price_date
from caseflip._model.run import Run
from caseflip._summary.node_counts import LEDGER, NodeCounts, node_changes
from caseflip.views._frames import CHANGE, Source, change, frame, require, require_choice, sides

NODE_COUNTERS = (*LEDGER, "tokens", "failing")


def ledger(run: Run) -> pd.DataFrame:
    """What each node that ran did, over all the results. Unknown tokens are <NA>."""
    data = require(run, Run)
    tally = NodeCounts([result] for result in data.results)
    rows = ({"node": node} | {name: tally.count(node, name) for name in LEDGER} for node in tally.nodes)
    return frame(rows, ["node", *LEDGER], index="node", numbers=LEDGER)


def by_node(comparison: Comparison, *, counter: str = "calls") -> pd.DataFrame:
    """One counter for each node in both runs, over the shared cases. The largest change is first."""
    data = require(comparison, Comparison)
    require_choice("counter", counter, NODE_COUNTERS)
    return _changes("node", node_changes(data.shared, [counter])[counter])


def _changes(index: str, values: Mapping[str, tuple[float | None, float | None]]) -> pd.DataFrame:
    rows: list[dict[str, Any]] = [{index: name} | change(*pair) for name, pair in values.items()]
    rows.sort(key=lambda row: (-abs(row["delta"] or 0), -(row["delta"] or 0), row[index]))
    return frame(rows, [index, *CHANGE], index=index, numbers=CHANGE)


def money(source: Source, prices: Prices | None = None, *, by: str = "node") -> pd.DataFrame:
    """What one pass over the cases costs, by the agent's `node` or `model`, or by `spender`. Unknown is <NA>.

    The prices are those that genai-prices lists for today, in US dollars; `attrs["price_date"]` has the date. `prices`
    overrides them: it maps a model's name to its prices for a million input and a million output tokens. The spenders
    are the agent, the judge and the user.
    """
    require_choice("by", by, ("node", "model", "spender"))
    prices = {} if prices is None else prices
    spenders = [AGENT, *OTHER_SPENDERS] if by == "spender" else [AGENT]
    runs = [{spender: list(charges(cases, spender)) for spender in spenders} for cases in sides(source).values()]
    _check_prices(prices, [charge for run in runs for its in run.values() for charge in its])
    table = _money_table([_spending(run, prices, by) for run in runs], by)
    table.attrs["price_date"] = price_date().isoformat()
    return table


def _money_table(runs: list[dict[str, Spend]], by: str) -> pd.DataFrame:
    if len(runs) == 1:
        rows = ({by: name, "money": spent.money} for name, spent in runs[0].items())
        return frame(rows, [by, "money"], index=by, numbers=["money"])
    old, new = ({name: spent.money for name, spent in run.items()} for run in runs)
    return _changes(by, {name: (old.get(name, 0.0), new.get(name, 0.0)) for name in {*old, *new}})


def _check_prices(prices: Prices, charged: list[Charge]) -> None:
    check_prices(prices, sorted({charge.model for charge in charged}))
    if lacking := unpriced(charged, prices):
        warn(
            f"No price is known for {listing(lacking.values())}, so that money is <NA>. For a million input and a "
            f'million output tokens, give prices={{"{next(iter(lacking))}": (0.15, 0.60)}} with your own numbers.'
        )


def _spending(charged: dict[str, list[Charge]], prices: Prices, by: str) -> dict[str, Spend]:
    if by == "spender":
        return {spender: spend(its, prices) for spender, its in charged.items() if its}
    return spend_by(by, charged[AGENT], prices)
