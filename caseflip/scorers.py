"""Built-in scorers. `exact` is a scorer; each of the others is called with its options and returns one."""

from caseflip._scorers.conversation import each_turn, pauses
from caseflip._scorers.equality import exact
from caseflip._scorers.grounded import grounded
from caseflip._scorers.judge import judge
from caseflip._scorers.no_worse import no_worse
from caseflip._scorers.numbers import number
from caseflip._scorers.sequences import path, tools
from caseflip._scorers.snapshot import snapshot
from caseflip._scorers.sources import citations, covers_points, must_cite
from caseflip._scorers.texts import contains, matches, well_formed
from caseflip._scorers.when import when

__all__ = [
    "citations",
    "contains",
    "covers_points",
    "each_turn",
    "exact",
    "grounded",
    "judge",
    "matches",
    "must_cite",
    "no_worse",
    "number",
    "path",
    "pauses",
    "snapshot",
    "tools",
    "well_formed",
    "when",
]
