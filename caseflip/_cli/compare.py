"""`caseflip compare`"""

import argparse
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError
from caseflip._base.wrapping import inner

if TYPE_CHECKING:
    from caseflip._compare.comparison import Comparison


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = "Exits 0 for pass, 1 for fail, 3 for undecided, and 2 for a mistake in the command or a file."
    parser.add_argument("old", metavar="OLD", help="the baseline run: a file, or REVISION:PATH to read it from git")
    parser.add_argument("new", metavar="NEW", help="the run to judge")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument("--out", metavar="DIR", help="write the reports into this folder")
    add_verdict_arguments(parser)


def add_verdict_arguments(parser: argparse.ArgumentParser) -> None:
    several: dict[str, Any] = {"nargs": "+", "action": "extend", "default": []}
    gate = parser.add_argument_group("the verdict")
    gate.add_argument("--allow-broken", metavar="ID", help="accept that these cases got worse", **several)
    gate.add_argument("--max-drop", type=float, metavar="FRACTION", help="judge by the interval, such as 0.02")
    gate.add_argument("--min-accuracy", type=float, metavar="X", help="fail a new run below this, such as 0.9")
    gate.add_argument("--max-score-drop", metavar="NAME=X", help="how far a scorer's mean may fall", **several)
    gate.add_argument("--protect", metavar="LABEL", help="fail if a case with this tag or label did worse", **several)
    gate.add_argument("--max-cost-increase", metavar="COUNTER=FRACTION", help="such as money=0.1", **several)
    gate.add_argument("--same-paths", action="store_true", help="fail if any case took a different path")


def main(options: argparse.Namespace) -> int:
    from caseflip._base.memory import collector_paused
    from caseflip._compare.comparison import compare
    from caseflip._investigate.revisions import load_run

    limits = limits_of(options)
    with collector_paused():
        comparison = compare(load_run(options.old), load_run(options.new))
        return show(comparison, limits, [options.old, options.new], as_json=options.json, out=options.out)


def limits_of(options: argparse.Namespace) -> dict[str, Any]:
    """The arguments of `Comparison.verdict`, checked before any work is done."""
    from caseflip._compare.verdict.gate import Gate

    as_given = ("allow_broken", "max_drop", "min_accuracy", "protect", "same_paths")
    limits = {name: getattr(options, name) for name in as_given}
    limits["max_cost_increase"] = _numbers(
        options.max_cost_increase, "--max-cost-increase takes COUNTER=FRACTION, such as tokens=0.1"
    )
    limits["max_score_drop"] = _numbers(options.max_score_drop, "--max-score-drop takes NAME=X, such as quality=0.05")
    Gate.of(**limits)
    return limits


def _numbers(texts: list[str], usage: str) -> dict[str, float]:
    numbers = {}
    for text in texts:
        name, _, number = text.rpartition("=")
        try:
            numbers[name] = float(number if name else "")
        except ValueError:
            raise EvalError(f'{usage}; got "{text}".') from None
    return numbers


def show(comparison: "Comparison", limits: dict[str, Any], runs: list[str], *, as_json: bool, out: str | None) -> int:
    """Print the verdict, write the reports into `out`, and give the exit code. `runs` are the runs' files, if any."""
    from caseflip._compare.verdict.verdict import EXIT_CODES
    from caseflip._report.as_text import summary

    verdict = comparison.verdict(**limits)
    if out:
        comparison.write(out, verdict=verdict)
    if as_json:
        from caseflip._report.as_json import report_json

        print(report_json(inner(comparison), verdict), end="")
    else:
        print(summary(inner(comparison), verdict, runs))
    return EXIT_CODES[verdict.status]
