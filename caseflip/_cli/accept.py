"""`caseflip accept`"""

import argparse
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("run", metavar="RUN", type=Path, help="a stored run, or the folder of an investigation")
    parser.add_argument("set", metavar="SET", type=Path, help="the JSON set, which is rewritten")
    parser.add_argument(
        "--case", metavar="ID", nargs="+", action="extend", help="only these cases (default: those that changed)"
    )
    parser.add_argument("--reason", metavar="TEXT", required=True, help="why the change is intended")


def main(options: argparse.Namespace) -> int:
    from caseflip._model.run import Run
    from caseflip._review.accepting import accept
    from caseflip._sets.evalset import EvalSet

    if options.set.suffix.lower() != ".json":
        raise EvalError(f"Only a JSON set can be rewritten. Run `caseflip convert` on {options.set} first.")
    run = Run.load(options.run / "new.jsonl" if options.run.is_dir() else options.run)
    evalset = EvalSet.load(options.set)
    accepted = accept(run, evalset, ids=options.case, reason=options.reason)
    if accepted.version != evalset.version:
        accepted.save(options.set)
        print(visible(f"Wrote {options.set}."))
    return 0
