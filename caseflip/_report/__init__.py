"""The files that `Comparison.write` and `compare --out` make."""

from pathlib import Path

from caseflip._comparing.compare import Comparison
from caseflip._comparing.verdict import Verdict
from caseflip._files import StrPath, write_text
from caseflip._run import collector_paused


def write_reports(comparison: Comparison, verdict: Verdict, directory: StrPath) -> None:
    # Here, since `compare --json` imports this package and must not wait for pandas and matplotlib.
    from caseflip._report import as_csv, as_json, as_junit, as_markdown, as_page

    # All are made before any is written, so that a failure to make one leaves no mix of old and new.
    with collector_paused():
        files = {
            "eval_report.json": as_json.report_json(comparison, verdict),
            "eval_report.md": as_markdown.report_markdown(comparison, verdict),
            "eval_report.html": as_page.report_page(comparison, verdict),
            "cases.csv": as_csv.cases_csv(comparison),
            "junit.xml": as_junit.junit_xml(comparison, verdict),
        }
    for name, text in files.items():
        write_text(Path(directory).expanduser() / name, text)
