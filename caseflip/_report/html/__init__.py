"""A run, a comparison or a DataFrame as HTML that runs no script and loads nothing."""

import pandas as pd

from caseflip._base.memory import collector_paused
from caseflip._compare.comparison import Comparison
from caseflip._compare.verdict import Verdict
from caseflip._model.run import Run
from caseflip._report.case.view import CaseView
from caseflip._report.html.frames import frame_table
from caseflip._report.html.markup import Room, display
from caseflip._report.html.of_comparison import comparison_sections
from caseflip._report.html.of_run import run_sections
from caseflip._report.html.rendering import render

# A notebook keeps every display in its file, so it gets less than a page does.
NOTEBOOK = Room(rows=500, characters=250_000, all_cases="caseflip.views.cases")
PAGE = Room(rows=5_000, characters=3_000_000, all_cases="cases.csv")


def run_html(run: Run) -> str:
    with collector_paused():
        return display(*run_sections(run, NOTEBOOK))


def comparison_html(comparison: Comparison, verdict: Verdict, room: Room = NOTEBOOK) -> str:
    with collector_paused():
        return display(*comparison_sections(comparison, verdict, room))


def frame_html(frame: pd.DataFrame) -> str:
    return display(frame_table(frame, NOTEBOOK, "the DataFrame itself"))


def case_html(case: CaseView) -> str:
    return render("case.html", case=case)
