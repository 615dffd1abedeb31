"""`caseflip show`"""

import argparse

from caseflip._base.errors import EvalError
from caseflip._base.wrapping import inner


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "With two runs, rows that differ start with ! and the words that differ are in angle quotes."
    parser.add_argument("run", metavar="RUN", help="a stored run, or REVISION:PATH; with NEW_RUN, the baseline")
    parser.add_argument("new", metavar="NEW_RUN", nargs="?", help="a second run, to show beside the first")
    parser.add_argument("--case", metavar="ID", required=True, help="the id of the case")
    parser.add_argument("--repeat", metavar="N", type=int, nargs="+", help="from 0; or two, one for each run")
    parser.add_argument("--full", action="store_true", help="fold no equal entries and no long texts")


def main(options: argparse.Namespace) -> int:
    from caseflip._compare.comparison import compare
    from caseflip._investigate.revisions import load_run
    from caseflip._report import case_of, case_of_run
    from caseflip._report.case.as_text import case_text

    runs = [load_run(path) for path in (options.run, options.new) if path is not None]
    repeats = options.repeat or [None]
    if len(repeats) > len(runs):
        raise EvalError("--repeat takes one number, or one for each of two runs.")
    if len(runs) == 1:
        case = case_of_run(inner(runs[0]), options.case, repeats[0])
    else:
        case = case_of(inner(compare(*runs)), options.case, (repeats[0], repeats[-1]))
    print(case_text(case, options.full))
    return 0
