"""`caseflip rescore`"""

import argparse
import sys
from contextlib import redirect_stdout

from caseflip._cli.run_options import add_run_options, load_cassette, load_scorers, report
from caseflip._cli.set_options import add_set_options, load_set


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the stored run")
    parser.add_argument("set", metavar="SET", help="the eval set, with today's expectations")
    add_run_options(parser)
    add_set_options(parser)


def main(options: argparse.Namespace) -> int:
    from caseflip._run import Run
    from caseflip._running.journal import Journal
    from caseflip._running.rescore import rescore

    stored = Run.load(options.run)
    evalset = load_set(options.set, options)
    with redirect_stdout(sys.stderr), Journal(options.out).held(resume=False):
        run = rescore(stored, evalset, load_scorers(options), cassette=load_cassette(options))
        run.save(options.out)
    return report(run, options.out)
