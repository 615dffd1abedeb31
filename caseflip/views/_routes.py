"""The table of changed routes."""

import pandas as pd

from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import SHARED
from caseflip._summary.routes import detours, route_text
from caseflip.views._frames import frame, require


def paths(comparison: Comparison) -> pd.DataFrame:
    """The path changes by old and new route, crossed with outcome. [Brackets] mark what differs."""
    require(comparison, Comparison)
    rows = []
    for detour in detours(comparison):
        (old_marks, new_marks), outcomes = detour.differing(), detour.outcomes
        rows.append(
            {"old": route_text(detour.old, old_marks), "new": route_text(detour.new, new_marks)}
            | {"cases": len(detour.pairs), "ids": [pair.id for pair in detour.pairs]}
            | {outcome: outcomes[outcome] for outcome in SHARED}
        )
    return frame(rows, ["old", "new", "cases", *SHARED, "ids"], numbers=["cases", *SHARED])
