"""Tables that hide nothing."""

from typing import TYPE_CHECKING

if TYPE_CHECKING:
    import pandas as pd
    from IPython.display import HTML


def table(frame: "pd.DataFrame") -> "HTML":
    """Show a DataFrame with no text cut short or taken for HTML or TeX. Long tables and texts fold."""
    import pandas as pd
    from IPython.display import HTML

    from caseflip._report.html import frame_html

    return HTML(frame_html(pd.DataFrame(frame)))
