"""The reports: terminal, Markdown, JSON, CSV, JUnit and HTML. They word and lay out, and decide nothing.

Others import the names below, `as_text`, `as_json` and `html`. Read `overview.py` first: every report is made from
it. A sentence for all of them is worded in `_summary/sentences.py`, or in `notes.py` if it is about how the runs were
made, and is listed in the `Overview`.
"""

import re
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath, cannot_write, write_text
from caseflip._base.memory import collector_paused
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.verdict.verdict import Verdict
from caseflip._report.case.view import CaseView, case_of, case_of_run
from caseflip._report.overview import Overview

__all__ = ["REPORTS", "CaseView", "case_of", "case_of_run", "check_folder", "remove_reports", "write_reports"]

REPORTS = ("eval_report.json", "eval_report.md", "eval_report.html", "explore.html", "cases.csv", "junit.xml")
_OWN_SHEET = re.compile(rb"\W*id\W+outcome\W")


def write_reports(comparison: ComparisonData, verdict: Verdict, directory: StrPath) -> None:
    # Here, since `compare --json` imports this package and must not wait for Jinja and matplotlib.
    from caseflip._report import as_csv, as_json, as_junit, as_markdown, html

    folder = Path(directory).expanduser()
    check_folder(folder)
    # All are made before any is written, so that a failure to make one leaves no mix of old and new.
    with collector_paused():
        overview = Overview(comparison, verdict)
        texts = [
            as_json.json_of(overview),
            as_markdown.report_markdown(overview),
            *html.pages(overview),
            as_csv.cases_csv(comparison),
            as_junit.junit_xml(overview),
        ]
    for name, text in zip(REPORTS, texts, strict=True):
        write_text(folder / name, text)


def check_folder(folder: Path) -> None:
    if _is_someone_elses(folder / "cases.csv"):
        raise EvalError(f"{folder / 'cases.csv'} is not a report, and would be lost. Choose another folder.")


def _is_someone_elses(path: Path) -> bool:
    """People call their eval sets cases.csv too. A spreadsheet may have saved ours again, with other quoting."""
    if path.suffix != ".csv" or not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return not _OWN_SHEET.match(file.read(100))
    except OSError as error:
        raise cannot_write(path, error) from error


def remove_reports(directory: Path) -> None:
    for path in (directory / name for name in REPORTS):
        try:
            if path.is_file() and not _is_someone_elses(path):
                path.resolve().unlink()
        except OSError as error:
            raise cannot_write(path, error) from error
