"""Several variants of an agent, on the cases that they share."""

import math
from collections import Counter
from collections.abc import Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import FuncFormatter, MaxNLocator, PercentFormatter

from caseflip._base.errors import EvalError, counted, listing, warn
from caseflip._base.text import one_line
from caseflip._base.wrapping import inner
from caseflip._compare.comparison import compare
from caseflip._compare.history import distinct_names
from caseflip._compare.money import charges, spend
from caseflip._compare.pairs import COUNTERS, Pair, cost_of
from caseflip._compare.prices import Prices, check_prices
from caseflip._compare.stats import wilson_interval
from caseflip._model.run import Run
from caseflip._summary.sentences import amount
from caseflip.views import _canvas
from caseflip.views._frames import frame, require_choice

_FLIPS = ("newly_broken", "newly_fixed", "flaky")


def side_by_side(runs: Iterable[Run], *, by: str = "run", prices: Prices | None = None) -> pd.DataFrame:
    """Several runs over the cases that they all share, each held against the first. It warns of those left out.

    `by="run"` gives a row of figures for each run. `by="case"` gives each case's pass rate in each run.
    `prices` is as for `money`.
    """
    require_choice("by", by, ("run", "case"))
    shared = _shared(runs, "side_by_side")
    return _by_case(shared) if by == "case" else _by_run(shared, prices)


def plot_tradeoff(
    runs: Iterable[Run], *, cost: str = "money", prices: Prices | None = None, ax: Axes | None = None
) -> Axes:
    """Accuracy, with its 95% interval, against `cost`. The runs that no other beats on both are marked."""
    require_choice("cost", cost, ("money", *COUNTERS))
    table = _by_run(_shared(runs, "plot_tradeoff"), prices)
    # Where no model call was seen, the money and the tokens are not known to be zero.
    is_known = table[cost].notna() & (table["model_calls"] > 0 if cost in ("money", "tokens") else True)
    drawn, cases = table[is_known & (table["cases"] > 0)], int(table["cases"].iloc[0])
    points = {one_line(name, 30): (float(row[cost]), float(row["accuracy"])) for name, row in drawn.iterrows()}
    ax = _canvas.axes(ax, 5.6, 4.2)
    _draw_points(ax, points, cases)
    words = cost.replace("_", " ")
    notes = [f"{words.capitalize()} for {counted(cases, 'case')}"]
    for name, accuracy in table["accuracy"].drop(drawn.index).items():
        known = "" if pd.isna(accuracy) else f", accuracy {accuracy:.0%}"
        notes.append(f"Not drawn: {one_line(name, 30)} ({words} unknown{known})")
    if not points:
        notes.append('Choose another cost, such as cost="tokens" or cost="calls".')
    ax.set_xlabel("\n".join(notes), **_canvas.literal(notes))
    _mark_costs(ax, cost == "money")
    ax.yaxis.set_major_formatter(PercentFormatter(1, decimals=0))
    ax.spines[["top", "right"]].set_visible(False)
    ax.set_title(f"Accuracy against {words}, with 95% intervals", loc="left", fontweight="bold", fontsize=11, pad=22)
    return ax


def _mark_costs(ax: Axes, is_money: bool) -> None:
    def label(value: float, _: int | None) -> str:
        if not is_money:
            return amount(int(value) if value.is_integer() else value)
        first, second = ax.get_xticks()[:2]
        return rf"\${value:,.{max(2, math.ceil(round(-math.log10(second - first), 6)))}f}"

    ax.xaxis.set_major_locator(MaxNLocator(5, steps=[1, 2, 5, 10], integer=not is_money))
    ax.xaxis.set_major_formatter(FuncFormatter(label))


def _draw_points(ax: Axes, points: dict[str, tuple[float, float]], cases: int) -> None:
    def is_beaten(own: tuple[float, float]) -> bool:
        return any(other != own and other[0] <= own[0] and other[1] >= own[1] for other in points.values())

    for label, beaten, color in (("no other beats it on both", False, _canvas.NEW), ("beaten", True, _canvas.QUIET)):
        if own := sorted(point for point in points.values() if is_beaten(point) == beaten):
            costs, shares = zip(*own, strict=True)
            lows, highs = zip(*(wilson_interval(share, cases) for share in shares), strict=True)
            ax.vlines(costs, lows, highs, color, alpha=0.5)
            fill = "white" if beaten else color
            ax.scatter(costs, shares, 55, fill, edgecolors=color, label=label, zorder=3, clip_on=False)
    for point in set(points.values()):
        names = [name for name in points if points[name] == point]
        look: dict[str, Any] = {"xytext": (7, 0), "textcoords": "offset points", "va": "center", "fontsize": 9}
        ax.annotate("\n".join(names), point, **look, **_canvas.literal(names))
    if points:
        ax.set_xlim(0, 1.3 * max(point[0] for point in points.values()) or 1)
        # Above the axes, where its marks cannot be taken for runs.
        spacing = {"borderaxespad": 0, "borderpad": 0.2, "handletextpad": 0.1}
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=9, **spacing)


def _shared(runs: Iterable[Run], view: str) -> dict[str, list[Pair]]:
    runs = list(runs) if isinstance(runs, Iterable) else []
    if len(runs) < 2 or not all(isinstance(run, Run) for run in runs):
        raise EvalError(f"{view} takes a list of two or more Runs, with the baseline first. Run.load(path) reads one.")
    # The baseline is held against itself, which gives it a row like the others.
    against = [inner(compare(runs[0], run)).shared for run in runs]
    common = set.intersection(*({pair.id for pair in pairs} for pairs in against))
    if left_out := sorted({result.id for run in runs for result in run.results} - common):
        warn(
            f"{view} leaves out {counted(len(left_out), 'case')} that some run lacks, has edited or could not measure: "
            f"{listing(left_out, 5)}. views.history keeps every case."
        )
    names = distinct_names([run.name for run in runs])
    return {name: [pair for pair in pairs if pair.id in common] for name, pairs in zip(names, against, strict=True)}


def _by_run(shared: dict[str, list[Pair]], prices: Prices | None) -> pd.DataFrame:
    charged = {name: list(charges(pair.new for pair in pairs)) for name, pairs in shared.items()}
    if prices is not None:
        check_prices(prices, sorted({charge.model for its in charged.values() for charge in its}))
    columns = ["cases", "accuracy", *_FLIPS, *COUNTERS, "money", "median_ms", "p95_ms"]
    rows = ({"run": name, "money": spend(charged[name], prices).money} | _figures(shared[name]) for name in shared)
    return frame(rows, ["run", *columns], index="run", numbers=columns)


def _figures(pairs: list[Pair]) -> dict[str, Any]:
    outcomes = Counter(pair.outcome for pair in pairs)
    times = [1000 * result.seconds for pair in pairs for result in pair.new]
    return {
        "cases": len(pairs),
        "accuracy": sum(pair.new_rate for pair in pairs) / len(pairs) if pairs else None,
        **{outcome: outcomes[outcome] for outcome in _FLIPS},
        **{counter: cost_of(pairs, counter)["new"] for counter in COUNTERS},
        **({"median_ms": float(np.median(times)), "p95_ms": float(np.percentile(times, 95))} if times else {}),
    }


def _by_case(shared: dict[str, list[Pair]]) -> pd.DataFrame:
    rates = {name: [pair.new_rate for pair in pairs] for name, pairs in shared.items()}
    ids = [pair.id for pair in next(iter(shared.values()))]
    table = pd.DataFrame(rates, index=pd.Index(ids, name="id", dtype="object"), dtype="float64")
    agreed = table.max(axis=1) == table.min(axis=1)
    return pd.concat([table[~agreed], table[agreed]])
