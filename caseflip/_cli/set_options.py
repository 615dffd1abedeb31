"""The flags of every command that reads an eval set."""

import argparse
import csv
import sys
from typing import TYPE_CHECKING, Any

from caseflip._base.files import StrPath
from caseflip._base.text import visible
from caseflip._base.wrapping import inner

if TYPE_CHECKING:
    from caseflip._sets.evalset import EvalSet


def add_set_options(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("reading the set")
    for role, meaning in (("input", "the input"), ("expected", "the expected value")):
        group.add_argument(
            f"--{role}-field",
            metavar="NAME",
            type=_names,
            action="extend",
            help=f"the field that holds {meaning}, such as a or a.b; names with commas between them make a dict",
        )
    group.add_argument("--id-field", metavar="NAME", help="the field that holds each case's id")
    group.add_argument("--columns", metavar="A,B", type=_names, help="the columns of a table with no header")
    group.add_argument("--encoding", metavar="NAME", help="the file's encoding, if not UTF-8: cp949, gbk, ...")


def load_arguments(options: argparse.Namespace) -> dict[str, Any]:
    """The keyword arguments of `EvalSet.load` that the flags stand for."""
    return {
        "input": _one_or_several(options.input_field),
        "expected": _one_or_several(options.expected_field),
        "id": options.id_field,
        "encoding": options.encoding,
        "columns": options.columns,
    }


def load_set(path: StrPath, options: argparse.Namespace) -> "EvalSet":
    from caseflip._sets.evalset import EvalSet

    return EvalSet.load(path, **load_arguments(options))


def say_fields(evalset: "EvalSet") -> None:
    """On stderr, since a script may read a command's result from stdout."""
    if inner(evalset).fields_read:
        print(visible(inner(evalset).fields_read), file=sys.stderr)


def _names(text: str) -> list[str]:
    # As a line of CSV, so that a name with a comma in it can be quoted.
    return [name.strip() for row in csv.reader(text.splitlines(), skipinitialspace=True) for name in row]


def _one_or_several(names: list[str] | None) -> str | list[str] | None:
    return names[0] if names and len(names) == 1 else names or None
