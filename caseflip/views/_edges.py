"""The tables of edges, and of what no case reached."""

import pandas as pd

from caseflip._compare.comparison import Comparison
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._summary.coverage import edge_traffic, unreached
from caseflip.views._frames import CHANGE, Source, change, frame, require


def edges(source: Source) -> pd.DataFrame:
    """Every edge that the graph declares or a case took, with how often it was taken."""
    data = require(source, Run, Comparison)
    numbers = ("traffic",) if isinstance(data, RunData) else CHANGE
    rows = (
        {"source": edge[0], "target": edge[1], **(change(*counts) if counts[1:] else {"traffic": counts[0]})}
        for edge, counts in edge_traffic(data).items()
    )
    return frame(rows, ["source", "target", *numbers], numbers=numbers)


def coverage(source: Source) -> pd.DataFrame:
    """The nodes and edges that no case reached. For a comparison, the new run's, added ones first."""
    data = require(source, Run, Comparison)
    flags = [] if isinstance(data, RunData) else ["added", "reached_before"]
    return frame((part._asdict() for part in unreached(data)), ["kind", "name", *flags], flags=flags)
