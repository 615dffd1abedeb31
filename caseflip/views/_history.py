"""Each case over many runs."""

from collections.abc import Callable, Iterable
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.figure import Figure
from matplotlib.patches import Patch

from caseflip._base.errors import counted, warn
from caseflip._base.text import one_line
from caseflip._compare.history import History
from caseflip._model.run import Run
from caseflip.views import _canvas
from caseflip.views._frames import frame, require_runs

_MOST_NAMED_CASES, _MOST_NAMED_RUNS = 30, 25
_PASS = "#cfe0f2"
_SHADES = LinearSegmentedColormap.from_list("passes", [_canvas.WORSE, "#efb8a8", _PASS]).with_extremes(bad="white")


def history(runs: Iterable[Run]) -> pd.DataFrame:
    """Pass rates: a row for each case of any run, and a column for each run. NaN where it was not run or measured."""
    return _rates(History(require_runs(runs, "history")))


def first_failures(runs: Iterable[Run]) -> pd.DataFrame:
    """The cases that used to pass and now fail, beyond noise, with the run and the commit at which each began."""
    found = _in_order(runs, "first_failures")
    rows = (
        {
            "id": id,
            "last_passed": found.names[old],
            "first_failed": found.names[new],
            "commit": found.headers[new].commit,
        }
        for id, old, new in found.falls["agent"]
    )
    return frame(rows, ["id", "last_passed", "first_failed", "commit"], index="id")


def plot_history(runs: Iterable[Run], *, ax: Axes | None = None) -> Axes:
    """`history` as a grid. The cases that changed come first, and the rest are summed up in a few rows."""
    return _draw(_in_order(runs, "plot_history"), lambda size: _canvas.axes(ax, *size))


def history_figure(found: History) -> Figure:
    """For a page, which must not choose a backend."""
    return _draw(found, lambda size: Figure(size, layout="constrained").subplots()).figure.canvas.figure


def _in_order(runs: Iterable[Run], view: str) -> History:
    found = History(require_runs(runs, view))
    for remark in found.disorder():
        warn(remark)
    return found


def _rates(found: History) -> pd.DataFrame:
    rates = np.full((len(found.cases), len(found.headers)), np.nan)
    for row, tries in zip(rates, found.cases.values(), strict=True):
        row[[one.place for one in tries]] = [one.passes / one.total for one in tries]
    return pd.DataFrame(rates, index=pd.Index(list(found.cases), name="id", dtype="object"), columns=found.names)


def _draw(found: History, axes: Callable[[tuple[float, float]], Axes]) -> Axes:
    labels, rows, named = _rows(found)
    runs = len(found.headers)
    ax = axes((3 + min(max(0.25 * runs, 2.4), 5.5), 2 + 0.23 * len(rows)))
    gaps = {"edgecolors": "white", "linewidth": 0.8} if runs <= 60 else {}
    ax.pcolormesh(np.array(rows).reshape(len(rows), runs), cmap=_SHADES, vmin=0, vmax=1, **gaps)  # type: ignore[arg-type]
    starts = [(fall.first_failed + 0.5, named[fall.id] + 0.5) for fall in found.falls["agent"] if fall.id in named]
    dots = ax.scatter([x for x, _ in starts], [y for _, y in starts], s=22, color="white", edgecolors="black")
    ax.set_yticks(np.arange(len(rows)) + 0.5, labels, fontsize=9, **_canvas.literal(labels))
    places = sorted(range(runs - 1, -1, -(1 + (runs - 1) // _MOST_NAMED_RUNS)))
    names = [one_line(found.names[place], 24) for place in places]
    ax.set_xticks(np.array(places) + 0.5, names, rotation=90, fontsize=9, **_canvas.literal(names))
    ax.set_ylim(max(len(rows), 1), 0)
    ax.tick_params(length=0)
    ax.spines[:].set_visible(False)
    keys = {"passes": Patch(color=_PASS), "fails": Patch(color=_canvas.WORSE)}
    keys["no result"] = Patch(facecolor="white", edgecolor=_canvas.OLD)
    handles, words = [*keys.values(), *[dots] * bool(starts)], [*keys, *["first failure"] * bool(starts)]
    spacing = {"columnspacing": 0.9, "handlelength": 1, "handletextpad": 0.4, "borderaxespad": 0}
    ax.legend(handles, words, loc="lower right", bbox_to_anchor=(1, 1), ncols=4, frameon=False, fontsize=9, **spacing)
    title = f"{counted(len(found.cases), 'case')} over {counted(runs, 'run')}"
    ax.set_title(title, loc="right", fontweight="bold", fontsize=11, pad=22)
    return ax


def _rows(found: History) -> tuple[list[str], list["pd.Series[float]"], dict[str, int]]:
    """Their labels, their pass rates, and the row of each case that has its own."""
    rates = _rates(found)
    lowest, highest = rates.min(axis=1), rates.max(axis=1)
    fallen = [fall.id for fall in found.falls["agent"]]
    # Of the others that changed, those that went down furthest come first.
    drop = highest - rates.ffill(axis=1).iloc[:, -1]
    varying = drop[lowest < highest].drop(fallen, errors="ignore").sort_values(ascending=False, kind="stable")
    steady = rates.index[~(lowest < highest)].difference(fallen, sort=False)
    changed = [*fallen, *varying.index]
    ids = [*changed, *steady] if len(rates) <= _MOST_NAMED_CASES else changed[:_MOST_NAMED_CASES]
    groups: dict[str, Any] = {
        "more that began to fail": fallen,
        "more that changed": varying.index,
        "that always fail": steady[highest[steady] == 0],
        "that always pass": steady[lowest[steady] == 1],
        "others": steady[~highest[steady].isin([0, 1])],
    }
    rest = {words: left for words, its in groups.items() if len(left := pd.Index(its).difference(ids))}
    labels = [one_line(id, 32) for id in ids] + [f"({len(its):,} {words})" for words, its in rest.items()]
    rows = [*(row for _, row in rates.loc[ids].iterrows()), *(rates.loc[its].mean() for its in rest.values())]
    return labels, rows, {id: row for row, id in enumerate(ids)}
