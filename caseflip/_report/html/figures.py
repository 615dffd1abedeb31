"""The pieces that a run's display and a comparison's both have."""

import base64

from markupsafe import Markup

from caseflip._compare.tally import Repeats
from caseflip._report.html.markup import NOTHING, fold, note, tag
from caseflip.views._frames import Source
from caseflip.views._picture import Picture

ESTIMATED = "tokens, estimated from the messages"
_MOST_NODES, _MOST_EDGES = 60, 150
_PHONE_WIDTH = 300  # in points


def estimated_tokens(cases: list[Repeats]) -> int:
    """For one pass over the cases. 0 where there is no estimate, or any real usage to show in its place."""
    if any(result.input_tokens for results in cases for result in results):
        return 0
    return round(sum((result.estimated_tokens or 0) / len(results) for results in cases for result in results))


def tile(figure: str, caption: str, tone: str = "") -> Markup:
    return tag("div", tag("b", figure, kind=tone), " ", tag("span", caption, kind="note"))


def section(title: str, count: int, *content: str) -> Markup:
    """Folded, and absent where there is nothing to count."""
    return fold(f"{title} ({count:,})", *content, kind="section") if count else NOTHING


def graph_picture(source: Source) -> Markup:
    picture = Picture(source)
    if len(picture.nodes) > _MOST_NODES or len(picture.flows) > _MOST_EDGES:
        return note("The graph is too large to draw here. See caseflip.views.plot_graph and views.edges.")
    # It shrinks to fit. With a tabindex, a tap or a click can show it at full size, with no script.
    image = Markup(
        '<img alt="The graph, with the traffic on each edge" tabindex="0" src="data:image/svg+xml;base64,{}">'
    )
    hint = tag("p", "Tap the picture to enlarge it.", kind="note on-phone") if picture.width > _PHONE_WIDTH else NOTHING
    return tag("div", image.format(base64.b64encode(picture.svg()).decode()), hint, kind="scroll")
