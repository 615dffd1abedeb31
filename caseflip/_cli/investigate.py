"""`caseflip investigate`"""

import argparse
import os
import sys
from contextlib import redirect_stdout
from typing import TYPE_CHECKING, Any

from caseflip._cli.compare import add_verdict_arguments, limits_of, show
from caseflip._cli.run_options import add_scoring_options, load_cassette, load_scorers
from caseflip._cli.set_options import add_set_options, load_set, say_fields
from caseflip._cli.target_options import add_target_options, command_of, load_user, target_settings

if TYPE_CHECKING:
    from caseflip._investigate.versions.processes import ChildVersion
    from caseflip._investigate.versions.recipe import Recipe


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.epilog = (
        "Reruns call real models, and real tools unless the cases are recorded turns. "
        "Exits 0 for pass, 1 for fail, 3 for undecided, and 2 for a mistake in the command or a file."
    )
    parser.add_argument(
        "--against", required=True, metavar="REVISION", help="the old version; a branch means its merge base with HEAD"
    )
    parser.add_argument(
        "-o", "--out", metavar="DIR", help="keep both runs and the reports here, and go on after an interruption"
    )
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    parser.add_argument(
        "--max-runs", type=int, metavar="N", help="the most reruns (default: as many as the first pass, at least 200)"
    )
    parser.add_argument("--no-bisect", action="store_true", help="do not look for the edit at fault")
    parser.add_argument("--baseline", metavar="RUN", help="a stored run of the old version, in place of its first pass")
    _add_remedies(parser)
    add_target_options(parser)
    add_scoring_options(parser)
    parser.add_argument("--concurrency", type=int, default=1, metavar="N", help="cases at once")
    parser.add_argument("--timeout", type=float, metavar="S", help="fail a case that takes more than S seconds")
    add_verdict_arguments(parser)
    add_set_options(parser)


def _add_remedies(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("making each version whole")
    group.add_argument("--prepare", metavar="COMMAND", help="build what git ignores, such as an index, in each copy")
    group.add_argument("--python", metavar="PATH", help="run the old version with this Python, which needs caseflip")
    group.add_argument("--old-target", metavar="FILE.py:NAME", help="the graph's name in the old version")
    group.add_argument(
        "--assume-same",
        metavar="PATH",
        nargs="+",
        action="extend",
        default=[],
        help="declare that the change to these files or folders makes no difference",
    )


def main(options: argparse.Namespace) -> int:
    from caseflip._compare.verdict.gate import Gate
    from caseflip._investigate.investigation import Investigation, Options
    from caseflip._investigate.versions.remedies import Remedies
    from caseflip._run.header import made_by

    def scorers_beside(today: "ChildVersion") -> Any:
        # As under `caseflip run`, where loading the graph has found the project's packages and its keys.
        os.environ.update(today.environment)
        sys.path[:] = today.search_path
        return load_scorers(options)

    limits, recipe = limits_of(options), _recipe(options)
    remedies = Remedies.of(options.prepare, options.python, options.old_target, options.assume_same)
    cassette = load_cassette(options)
    given = Options(
        options.out,
        options.max_runs,
        not options.no_bisect,
        options.concurrency,
        options.timeout,
        cassette,
        options.baseline,
        Gate.of(**limits),
    )
    evalset = load_set(options.set, options)
    say_fields(evalset)
    # What a scorer prints is no result.
    with redirect_stdout(sys.stderr), made_by(command_of(options)):
        comparison = Investigation(evalset, given).of_revision(recipe, options.against, remedies, scorers_beside)
    runs = [os.path.join(options.out, f"{side}.jsonl") for side in ("old", "new")] if options.out else []
    return show(comparison, limits, runs, as_json=options.json, out=options.out)


def _recipe(options: argparse.Namespace) -> "Recipe":
    from caseflip._investigate.versions.recipe import Recipe

    settings = target_settings(options)
    named = {"user": options.user, "setup": options.setup}
    if options.user and ":" not in options.user:
        settings["user"] = load_user(named.pop("user"))
    return Recipe(options.graph, settings, {part: reference for part, reference in named.items() if reference})
