"""caseflip import"""

import argparse
from pathlib import Path

from caseflip._base.errors import EvalError, counted
from caseflip._base.text import visible


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "sources",
        metavar="SOURCE",
        nargs="+",
        help="LangGraph's checkpoints in SQLite, an export of LangSmith or Langfuse, OTLP JSON, or chat messages",
    )
    parser.add_argument("-o", "--out", metavar="SET.json", type=Path, required=True, help="the new set to write")
    parser.add_argument(
        "--limit", metavar="N", type=_limit, default=200, help='how many turns to keep, or "all" (default: 200)'
    )
    parser.add_argument("--messages", metavar="FIELD", help="the field or state key that holds the messages")
    redaction = parser.add_mutually_exclusive_group()
    redaction.add_argument(
        "--redact", metavar="REGEX", nargs="+", action="extend", default=[], help="also replace what these match"
    )
    redaction.add_argument(
        "--no-redact", action="store_true", help="keep mail addresses, phone numbers, card numbers and keys"
    )


def _limit(text: str) -> int | None:
    if text != "all" and not (text.isdecimal() and int(text)):
        raise argparse.ArgumentTypeError(f'"{text}" is neither a number of turns, 1 or more, nor "all"')
    return None if text == "all" else int(text)


def main(options: argparse.Namespace) -> int:
    from caseflip._traffic.importing import from_traffic

    out = options.out.expanduser()
    _check_new(out)
    redact = False if options.no_redact else options.redact
    evalset = from_traffic(*options.sources, limit=options.limit, messages=options.messages, redact=redact)
    # Reading may have taken minutes.
    _check_new(out)
    evalset.save(out)
    print(visible(f"Wrote {options.out}: {counted(len(evalset), 'case')}, version {evalset.version}."))
    return 0


def _check_new(out: Path) -> None:
    if out.exists():
        raise EvalError(f"{out} exists, and may hold accepted changes. Choose another name, or delete it first.")
    if out.suffix.lower() != ".json":
        raise EvalError(f"A set is saved as JSON, so {out} must end in .json.")
