"""The table of changed routes."""

import pandas as pd

from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import SHARED
from caseflip._summary.routes import route_changes, route_text
from caseflip.views._frames import frame, require


def paths(comparison: Comparison) -> pd.DataFrame:
    """The path changes by old and new route, crossed with outcome. [Brackets] mark what differs."""
    data = require(comparison, Comparison)
    rows = []
    for route_change in route_changes(data):
        (old_marks, new_marks), outcomes = route_change.differing(), route_change.outcomes
        rows.append(
            {"old": route_text(route_change.old, old_marks), "new": route_text(route_change.new, new_marks)}
            | {"cases": len(route_change.pairs), "ids": [pair.id for pair in route_change.pairs]}
            | {outcome: outcomes[outcome] for outcome in SHARED}
        )
    return frame(rows, ["old", "new", "cases", *SHARED, "ids"], numbers=["cases", *SHARED])
