"""caseflip convert"""

import argparse
from pathlib import Path

from caseflip._base.errors import counted
from caseflip._base.text import visible
from caseflip._cli.set_options import add_set_options, load_set, say_fields


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("table", metavar="TABLE", help="a CSV, TSV or xlsx file, or any other that holds a set")
    parser.add_argument("-o", "--out", metavar="SET.json", type=Path, required=True, help="the set to write")
    parser.add_argument("--version", metavar="V", required=True, help="its version, such as 1 or 2026.10.1")
    add_set_options(parser)


def main(options: argparse.Namespace) -> int:
    from caseflip._sets.converting import convert
    from caseflip._sets.reading import TABLES

    from_cells = Path(options.table).suffix.lower() in TABLES
    table = load_set(options.table, options)
    evalset = convert(table, options.out, options.version, from_cells=from_cells)
    print(visible(f"Wrote {options.out}: {counted(len(evalset), 'case')}, version {evalset.version}."))
    say_fields(table)
    if unexplained := sum(not case.reason.strip() for case in evalset):
        print(f"`caseflip lint` will ask for a reason on {counted(unexplained, 'case')}.")
    return 0
