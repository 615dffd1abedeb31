"""How often an agent passes a case that it is given more than once."""

from math import comb
from statistics import fmean

import pandas as pd

from caseflip._model.run import Run
from caseflip._summary.node_counts import by_case
from caseflip.views._frames import frame, require

_COLUMNS = ("pass_all", "pass_any")


def reliability(run: Run) -> pd.DataFrame:
    """For each k, the chance that all of k repeats of a case pass (pass^k), and that at least one does (pass@k).

    An unmeasured repeat is left out, and a case counts at k only if it has k measured repeats.
    """
    data = require(run, Run)
    measured = ([result.passed for result in results if not result.unmeasured] for results in by_case(data).values())
    counts = [(sum(passes), len(passes)) for passes in measured]
    most = max((repeats for _, repeats in counts), default=0)
    rows = (_chances(counts, k) for k in range(1, most + 1))
    return frame(rows, ["k", *_COLUMNS], index="k", numbers=["k", *_COLUMNS])


def _chances(counts: list[tuple[int, int]], k: int) -> dict[str, float]:
    # Over every way to draw k of the repeats. A pass rate raised to the power k would be biased upwards.
    enough = [(passes, repeats) for passes, repeats in counts if repeats >= k]
    return {
        "k": k,
        "pass_all": fmean(comb(passes, k) / comb(repeats, k) for passes, repeats in enough),
        "pass_any": fmean(1 - comb(repeats - passes, k) / comb(repeats, k) for passes, repeats in enough),
    }
