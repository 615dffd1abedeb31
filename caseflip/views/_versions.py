"""More than two runs."""

from collections import Counter
from collections.abc import Iterable
from typing import Any

import pandas as pd

from caseflip._base.errors import EvalError
from caseflip._base.wrapping import inner
from caseflip._compare.comparison import compare
from caseflip._compare.pairs import COUNTERS, Pair, cost_of
from caseflip._model.run import Run
from caseflip.views._frames import frame, require_choice

_FLIPS = ("newly_broken", "newly_fixed", "flaky")


def side_by_side(runs: Iterable[Run], *, by: str = "run") -> pd.DataFrame:
    """Several runs over the cases that they all share, each held against the first.

    `by="run"` gives a row of figures for each run. `by="case"` gives each case's pass rate in each run.
    """
    require_choice("by", by, ("run", "case"))
    runs = list(runs) if isinstance(runs, Iterable) else []
    if len(runs) < 2:
        raise EvalError("side_by_side takes a list of two or more Runs, with the baseline first.")
    # The baseline is held against itself, which gives it a row like the others.
    against = [inner(compare(runs[0], run)).shared for run in runs]
    common = set.intersection(*({pair.id for pair in pairs} for pairs in against))
    shared = {
        name: [pair for pair in pairs if pair.id in common]
        for name, pairs in zip(_distinct_names(runs), against, strict=True)
    }
    if by == "case":
        return _by_case(shared, sorted(common))
    columns = ["cases", "accuracy", *_FLIPS, *COUNTERS]
    rows = ({"run": name} | _figures(pairs) for name, pairs in shared.items())
    return frame(rows, ["run", *columns], index="run", numbers=columns)


def _distinct_names(runs: list[Run]) -> list[str]:
    names = [run.name for run in runs]
    return names if len(set(names)) == len(names) else [f"{n}: {name}" for n, name in enumerate(names, 1)]


def _figures(pairs: list[Pair]) -> dict[str, Any]:
    outcomes = Counter(pair.outcome for pair in pairs)
    return {
        "cases": len(pairs),
        "accuracy": sum(pair.new_rate for pair in pairs) / len(pairs) if pairs else None,
        **{outcome: outcomes[outcome] for outcome in _FLIPS},
        **{counter: cost_of(pairs, counter)["new"] for counter in COUNTERS},
    }


def _by_case(shared: dict[str, list[Pair]], ids: list[str]) -> pd.DataFrame:
    rates = {name: [pair.new_rate for pair in pairs] for name, pairs in shared.items()}
    table = pd.DataFrame(rates, index=pd.Index(ids, name="id", dtype="object"), dtype="float64")
    agreed = table.max(axis=1) == table.min(axis=1)
    return pd.concat([table[~agreed], table[agreed]])
