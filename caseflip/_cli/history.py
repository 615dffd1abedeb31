"""`caseflip history`"""

import argparse
from pathlib import Path

from caseflip._base.errors import EvalError, listing
from caseflip._base.files import write_text
from caseflip._cli import say


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "It gives no verdict: it exits 0, or 2 if it finds no run."
    parser.add_argument("runs", metavar="RUN_OR_FOLDER", type=Path, nargs="+", help="stored runs, in any order")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", metavar="DIR", type=Path, help="write history.html into this folder")


def main(options: argparse.Namespace) -> int:
    from caseflip._base.memory import collector_paused
    from caseflip._compare.history import History
    from caseflip._model.run_folder import StoredRuns
    from caseflip._report.history import HistoryReport

    runs = StoredRuns(options.runs)
    with collector_paused():
        history = History(runs)
    if not history.headers:
        raise EvalError("\n".join([f"Found no run in {listing(options.runs)}.", *runs.remarks]))
    report = HistoryReport(history, runs.remarks)
    print(report.json().rstrip("\n") if options.json else report.text())
    if options.out:
        from caseflip._report.html import history_html

        write_text(page := options.out / "history.html", history_html(report))
        say(f"wrote {page}")
    return 0
