"""`caseflip run`"""

import argparse
import sys
from concurrent.futures import Executor
from contextlib import AbstractContextManager, nullcontext, redirect_stdout

from caseflip._base.errors import EvalError
from caseflip._base.wrapping import inner
from caseflip._cli.run_options import add_run_options, load_cassette, load_scorers, report
from caseflip._cli.set_options import add_set_options, load_set, say_fields
from caseflip._cli.target_options import add_target_options, command_of, load_target
from caseflip._run.parallel.pools import LocalPool, dask_executor


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_target_options(parser)
    add_run_options(parser, prune=True)
    parser.add_argument("--repeats", type=int, default=1, metavar="N", help="run each case N times")
    parser.add_argument("--concurrency", type=int, default=1, metavar="N", help="cases at once, in each process")
    parser.add_argument("--timeout", type=float, metavar="S", help="fail a case that takes more than S seconds")
    parser.add_argument("--resume", action="store_true", help="run only the cases that RUN lacks")
    parser.add_argument(
        "--retry-errors", action="store_true", help="with --resume, also rerun errors, timeouts and outages"
    )
    where = parser.add_mutually_exclusive_group()
    where.add_argument("--workers", type=int, metavar="N", help="run in N processes; NAME must be a builder")
    where.add_argument("--dask", metavar="ADDRESS", help="run on the Dask cluster with this scheduler")
    parser.add_argument("--tracing", action="store_true", help="let LangSmith trace, if the environment says so")
    add_set_options(parser)


def main(options: argparse.Namespace) -> int:
    from caseflip._graph.tracing import tracing_allowed
    from caseflip._run.arguments import open_cassette
    from caseflip._run.evaluate import evaluate
    from caseflip._run.header import made_by

    if options.retry_errors and not options.resume:
        raise EvalError("--retry-errors needs --resume.")
    evalset = load_set(options.set, options)
    say_fields(evalset)
    cassette = load_cassette(options)
    # What a graph prints is no result. And a file may call a model while it is imported.
    with (
        redirect_stdout(sys.stderr),
        tracing_allowed(options.tracing),
        _executor(options) as executor,
        open_cassette(cassette),
        made_by(command_of(options)),
    ):
        run = evaluate(
            load_target(options),
            evalset,
            load_scorers(options),
            out=options.out,
            resume="errors" if options.retry_errors else options.resume,
            repeats=options.repeats,
            concurrency=options.concurrency,
            timeout=options.timeout,
            cassette=cassette,
            executor=executor,
            tracing=options.tracing,
        )
    data = inner(run)
    code = report(data, options.out)
    if data.header.checkpointer == "added" and any(result.is_conversation for result in data.results):
        print("The graph has no checkpointer, so the conversations got one in memory.")
    return code


def _executor(options: argparse.Namespace) -> AbstractContextManager[Executor | None]:
    if options.dask:
        return dask_executor(options.dask)
    return nullcontext() if options.workers is None else LocalPool(options.workers)
