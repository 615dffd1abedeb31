"""`caseflip compare`"""

import argparse
from typing import Any

from caseflip._base.errors import EvalError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 for pass, 1 for fail, 3 for undecided, and 2 for a mistake in the command or a file."
    parser.add_argument("old", metavar="OLD", help="the baseline run")
    parser.add_argument("new", metavar="NEW", help="the run to judge")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", metavar="DIR", help="write the reports into this folder")
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    gate = parser.add_argument_group("the verdict")
    gate.add_argument("--allow-broken", metavar="ID", help="accept that these cases broke", **several)
    gate.add_argument("--max-drop", type=float, metavar="FRACTION", help="judge by the interval, such as 0.02")
    gate.add_argument("--protect", metavar="LABEL", help="fail if a case with this tag or label did worse", **several)
    gate.add_argument("--max-cost-increase", metavar="COUNTER=FRACTION", help="such as tokens=0.1", **several)
    gate.add_argument("--same-paths", action="store_true", help="fail if any case took a different path")


def main(options: argparse.Namespace) -> int:
    from caseflip._base.memory import collector_paused
    from caseflip._compare.comparison import compare
    from caseflip._compare.verdict import EXIT_CODES
    from caseflip._model.run import Run
    from caseflip._report.as_text import summary

    limits = dict(map(_limit, options.max_cost_increase))
    with collector_paused():
        comparison = compare(Run.load(options.old), Run.load(options.new))
        verdict = comparison.verdict(
            allow_broken=options.allow_broken,
            max_drop=options.max_drop,
            protect=options.protect,
            max_cost_increase=limits,
            same_paths=options.same_paths,
        )
        if options.out:
            comparison.write(options.out, verdict=verdict)
        if options.json:
            from caseflip._report.as_json import report_json

            print(report_json(comparison, verdict), end="")
        else:
            print(summary(comparison, verdict))
    return EXIT_CODES[verdict.status]


def _limit(text: str) -> tuple[str, float]:
    counter, _, fraction = text.partition("=")
    try:
        return counter, float(fraction)
    except ValueError:
        raise EvalError(f'--max-cost-increase takes COUNTER=FRACTION, such as tokens=0.1; got "{text}".') from None
