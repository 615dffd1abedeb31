"""The options that `run` and `rescore` share, and what both print at the end."""

import argparse
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.text import one_line, visible

if TYPE_CHECKING:
    from caseflip._model.run_data import RunData
    from caseflip._replay import Cassette

_UNDECIDED = 3
_MODES = ("record", "update", "prune")


def add_run_options(parser: argparse.ArgumentParser, prune: bool = False) -> None:
    parser.add_argument("-o", "--out", required=True, metavar="RUN", help="the run file to write")
    add_scoring_options(parser, prune)


def add_scoring_options(parser: argparse.ArgumentParser, prune: bool = False) -> None:
    parser.add_argument(
        "--scorers", metavar="FILE.py:NAME", help="a scorer, or a list or dict of them (default: exact, or snapshot)"
    )
    parser.add_argument("--cassette", metavar="PATH", help="replay model calls from this file")
    mode = parser.add_mutually_exclusive_group()
    mode.add_argument("--record", action="store_true", help="call the models, and store every call in the cassette")
    mode.add_argument("--update", action="store_true", help="replay what still matches, and record the rest")
    if prune:
        mode.add_argument("--prune", action="store_true", help="replay, then drop the recordings that were not used")
    for flag, metavar, meaning in (
        ("--cassette-tools", "NAME", "record and replay these tools too; in a replay they do not run"),
        ("--cassette-ignore", "REGEX", "text that may differ in a request, such as a random id"),
    ):
        parser.add_argument(flag, nargs="+", action="extend", default=[], metavar=metavar, help=meaning)


def load_scorers(options: argparse.Namespace) -> Any:
    from caseflip._usercode.loading import load_object

    return load_object(options.scorers) if options.scorers else None


def load_cassette(options: argparse.Namespace) -> "Cassette | None":
    given = [name for name in (*_MODES, "cassette_tools", "cassette_ignore") if getattr(options, name, None)]
    if not options.cassette:
        if given:
            raise EvalError(f"--{given[0].replace('_', '-')} needs --cassette PATH.")
        return None
    from caseflip._replay import Cassette

    mode: Any = next((name for name in given if name in _MODES), "replay")
    return Cassette(options.cassette, mode, tools=options.cassette_tools, ignore=options.cassette_ignore)


def report(run: "RunData", path: str) -> int:
    """Print what the run came to, and return the exit code."""
    passed = sum(result.passed for result in run.results)
    outcome = f"{passed:,} of {len(run.results):,} passed ({run.accuracy:.1%}){run.unmeasured_clause()}"
    outcome += run.reused_clause()
    print(visible(f"{run.name}: {outcome}. Saved to {path}"))
    unmeasured = [result for result in run.results if result.unmeasured]
    for status in ("error", "timeout", "paused"):
        if ended := [result for result in run.results if result.status == status and not result.unmeasured]:
            print(visible(f"{status} ({len(ended):,}): {listing(dict.fromkeys(result.id for result in ended), 5)}"))
            print(f"  first: {one_line(ended[0].error, 300)}")
    if unmeasured:
        print(visible(f"unmeasured ({len(unmeasured):,}): {listing(dict.fromkeys(r.id for r in unmeasured), 5)}"))
        print("  first:", visible(str(unmeasured[0].unmeasured), keep="\n").replace("\n", "\n    "))
    return _UNDECIDED if unmeasured else 0
