"""The files that `Comparison.write` and `compare --out` make."""

from pathlib import Path

from caseflip._compare import Comparison
from caseflip._files import StrPath, write_text
from caseflip._report.as_json import report_json
from caseflip._verdict import Verdict


def write_reports(comparison: Comparison, verdict: Verdict, directory: StrPath) -> None:
    write_text(Path(directory, "eval_report.json"), report_json(comparison, verdict))
