"""The pieces that a run's display and a comparison's both have."""

import base64
import io
from collections.abc import Iterator
from typing import NamedTuple

from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.history import History
from caseflip._model.run_data import RunData
from caseflip._report.costs import Costs

_MOST_NODES, _MOST_EDGES = 60, 150
_PHONE_WIDTH = 300  # in points


class Tile(NamedTuple):
    """A click on it shows the cases of `outcome`, if it has one."""

    figure: str
    caption: str
    tone: str = ""
    outcome: str = ""


class Drawing(NamedTuple):
    base64: str
    is_wide: bool


def cost_tiles(costs: Costs) -> Iterator[Tile]:
    if estimates := costs.estimated_tokens:
        yield Tile(" → ".join(f"≈{tokens:,}" for tokens in estimates), "tokens, estimated from the messages")
    yield from (Tile(it.text, it.label) for it in costs.totals if not (estimates and it.label == "tokens"))


def drawing(source: RunData | ComparisonData) -> Drawing | None:
    """None where the graph is too large to draw."""
    # Here, since matplotlib takes a second to load, and one case is shown without it.
    from caseflip.views._picture import Picture

    picture = Picture(source)
    if len(picture.nodes) > _MOST_NODES or len(picture.flows) > _MOST_EDGES:
        return None
    return Drawing(base64.b64encode(picture.svg()).decode(), picture.width > _PHONE_WIDTH)


def history_chart(history: History) -> str:
    """An SVG, in base 64."""
    from caseflip.views._history import history_figure

    history_figure(history).savefig(svg := io.BytesIO(), format="svg", metadata={"Date": None})
    return base64.b64encode(svg.getvalue()).decode()
