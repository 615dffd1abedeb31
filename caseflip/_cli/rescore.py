"""`caseflip rescore`"""

import argparse
import sys
from contextlib import redirect_stdout
from pathlib import Path

from caseflip._base.errors import EvalError, listing
from caseflip._base.wrapping import inner
from caseflip._cli.run_options import add_run_options, load_cassette, load_scorers, report
from caseflip._cli.set_options import add_set_options, load_set, say_fields


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", help="the stored run")
    parser.add_argument("set", metavar="SET", help="the eval set, with today's expectations")
    add_run_options(parser)
    add_set_options(parser)


def main(options: argparse.Namespace) -> int:
    from caseflip._model.run import Run
    from caseflip._run.journal import Journal
    from caseflip._run.rescore import rescore

    stored = Run.load(options.run)
    scored_by = list(inner(stored).header.scorers)
    if not options.scorers and scored_by != ["exact"] and Path(options.run).resolve() == Path(options.out).resolve():
        raise EvalError(
            f"{options.run} was scored by {listing(scored_by)}, and those scores would be lost. "
            "Name the scorers with --scorers; the default one is caseflip.scorers:exact."
        )
    evalset = load_set(options.set, options)
    say_fields(evalset)
    with redirect_stdout(sys.stderr), Journal(options.out).held(resume=False):
        run = rescore(stored, evalset, load_scorers(options), cassette=load_cassette(options))
        run.save(options.out)
    return report(inner(run), options.out)
