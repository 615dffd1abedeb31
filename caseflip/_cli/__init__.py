"""The command line. Each command is a module with `add_arguments` and `main`.

A command imports what it needs inside `main`, so that `--help` answers at once.
"""

import argparse
import importlib
import io
import keyword
import os
import sys
import traceback
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from caseflip._base.errors import EvalError, EvalWarning
from caseflip._base.text import visible
from caseflip._model.active import work_abandoned

_COMMANDS = {
    "init": "copy the notebooks and the examples into a folder",
    "import": "make a set of real turns from checkpoints, traces or chat logs",
    "run": "run a graph on an eval set and store the run",
    "compare": "compare two runs by name and give a verdict",
    "investigate": "tell real regressions from noise against a git revision, and find the edit at fault",
    "accept": "make what a run did the new snapshot of the turns that changed",
    "show": "show one case of a run, or of two runs side by side",
    "history": "say since when each case has failed, from a folder of runs",
    "rescore": "apply today's expectations and scorers to a stored run",
    "convert": "turn a table into a versioned JSON set",
    "lint": "check a set against the three rules",
    "review": "write a sheet of cases for a person to judge, or read it back",
}
_USER_MISTAKE = 2
_OUR_FAULT = 70
_INTERRUPTED = 130
_BROKEN_PIPE = 141


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="caseflip",
        description="See which cases a change to your LangGraph agent broke or fixed, where, and at what cost.",
        allow_abbrev=False,
    )
    commands = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for name, summary in _COMMANDS.items():
        module = importlib.import_module(f"{__name__}.{name}{'_' if keyword.iskeyword(name) else ''}")
        # An abbreviation that works today would stop working when a flag is added.
        command = commands.add_parser(name, help=summary, description=summary, allow_abbrev=False)
        module.add_arguments(command)
        command.set_defaults(main=module.main)
    return parser


def say(message: object) -> None:
    """Tell the user something, on stderr."""
    print("caseflip:", visible(str(message), keep="\n"), file=sys.stderr)


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    usual_warning = warnings.showwarning

    def show_warning(message: Warning | str, category: type[Warning], *where: Any, **named: Any) -> None:
        if issubclass(category, EvalWarning):
            say(f"warning: {message}")
        else:
            usual_warning(message, category, *where, **named)

    try:
        with warnings.catch_warnings():
            warnings.showwarning = show_warning
            return int(options.main(options))
    except EvalError as error:
        say(error)
        return _USER_MISTAKE
    except KeyboardInterrupt as interrupt:
        work_abandoned.set()
        say(" ".join(["Interrupted.", *getattr(interrupt, "__notes__", [])]))
        return _INTERRUPTED


def console() -> NoReturn:
    if isinstance(sys.stdout, io.TextIOWrapper):
        # A file or a pipe gets UTF-8 on every system; a terminal gets escapes for what it cannot show.
        sys.stdout.reconfigure(encoding=None if sys.stdout.isatty() else "utf-8", errors="backslashreplace")
    try:
        code = main()
        sys.stdout.flush()
    except BrokenPipeError:
        os._exit(_BROKEN_PIPE)
    except Exception:
        # Python would exit with 1, which CI would read as a verdict.
        traceback.print_exc()
        code = _OUR_FAULT
    if work_abandoned.is_set():
        # A node that never returned sits in a thread pool, and a normal exit would wait for it for ever.
        sys.stderr.flush()
        os._exit(code)
    sys.exit(code)
