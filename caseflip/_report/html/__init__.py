"""Runs, comparisons, cases and DataFrames as HTML that loads nothing. Only explore.html runs a script."""

from dataclasses import replace
from typing import TYPE_CHECKING

from caseflip._base.memory import collector_paused
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.verdict.verdict import Verdict
from caseflip._model.run_data import RunData
from caseflip._report.case.view import CaseView
from caseflip._report.history import HistoryReport
from caseflip._report.html.explore import explore_data
from caseflip._report.html.figures import history_chart
from caseflip._report.html.of_comparison import ComparisonPage
from caseflip._report.html.of_run import RunPage
from caseflip._report.html.rendering import render
from caseflip._report.html.room import EXPLORE, NOTEBOOK, PAGE
from caseflip._report.overview import Overview

if TYPE_CHECKING:
    import pandas as pd


def pages(overview: Overview) -> tuple[str, str]:
    """eval_report.html and explore.html."""
    page = ComparisonPage(overview)
    data = explore_data(overview)
    return render("eval_report.html", page=page, room=PAGE), render("explore.html", page=page, room=EXPLORE, data=data)


def comparison_html(comparison: ComparisonData, verdict: Verdict) -> str:
    room = replace(NOTEBOOK, has_parameter_cell=comparison.new.has_parameter_cell)
    with collector_paused():
        return render("comparison.html", page=ComparisonPage(Overview(comparison, verdict)), room=room)


def run_html(run: RunData) -> str:
    with collector_paused():
        return render("run.html", page=RunPage(run), room=NOTEBOOK)


def history_html(report: HistoryReport) -> str:
    return render("history.html", report=report, chart=history_chart(report.history))


def case_html(case: CaseView) -> str:
    return render("case.html", case=case)


def frame_html(frame: "pd.DataFrame") -> str:
    # Here, since no report needs pandas.
    from caseflip._report.html.frames import frame_sheet

    return render("frame.html", frame=frame_sheet(frame, NOTEBOOK.rows), room=NOTEBOOK)
