"""caseflip review"""

import argparse
from pathlib import Path

from caseflip._base.errors import EvalError, counted
from caseflip._base.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the run whose answers are read")
    task = parser.add_mutually_exclusive_group(required=True)
    task.add_argument("--sample", metavar="N", type=int, help="write a sheet of N passing and failing cases")
    task.add_argument("--read", metavar="SHEET", type=Path, help="compare a filled sheet with the scorers")
    parser.add_argument("-o", "--out", metavar="SHEET", type=Path, help="the sheet to write: .xlsx or .csv")
    parser.add_argument("--encoding", metavar="NAME", help="the encoding of a filled CSV sheet, if not UTF-8")


def main(options: argparse.Namespace) -> int:
    if options.read is None and (options.out is None or options.encoding is not None):
        raise EvalError("--sample needs -o SHEET, and takes no --encoding: a sheet is written in UTF-8.")
    if options.read is not None and options.out is not None:
        raise EvalError("--read prints its report and writes no file. Leave out -o.")
    for line in _write(options) if options.read is None else _read(options):
        print(visible(line))
    return 0


def _write(options: argparse.Namespace) -> list[str]:
    from caseflip._model.run_data import RunData
    from caseflip._review.sample import is_readable, sample
    from caseflip._review.sheet import write_sheet

    run = RunData.load(options.run)
    results = sample(run, options.sample)
    write_sheet(results, options.out)
    lines = [f"Wrote {options.out}: {counted(len(results), 'case')}."]
    if unread := sum(not is_readable(result) for result in run.results):
        lines.append(f"Not sampled, for want of an answer or a score: {counted(unread, 'result')}.")
    return [*lines, 'Write "pass" or "fail" in its verdict column, then run this command with --read SHEET.']


def _read(options: argparse.Namespace) -> list[str]:
    from caseflip._model.run_data import RunData
    from caseflip._review.agreement import report
    from caseflip._review.ratings import read_ratings

    return list(report(read_ratings(RunData.load(options.run), options.read, options.encoding)))
