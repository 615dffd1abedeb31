"""caseflip lint"""

import argparse
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING

from caseflip._base.errors import counted
from caseflip._base.text import visible
from caseflip._base.wrapping import inner
from caseflip._cli.set_options import add_set_options, load_arguments

if TYPE_CHECKING:
    from caseflip._sets.linting import Findings


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("set", metavar="SET", type=Path, help="the eval set to check")
    parser.add_argument(
        "--against",
        metavar="FILE_OR_GIT_REVISION",
        help="the set as it was, to check that changes have a new version and that no case was deleted",
    )
    parser.add_argument("--run", metavar="RUN", help="a run of the set, to warn if every case passes")
    add_set_options(parser)


def main(options: argparse.Namespace) -> int:
    from caseflip._model.run_data import RunData
    from caseflip._sets.linting import lint

    run = None if options.run is None else RunData.load(options.run)
    found = lint(options.set, load_arguments(options), options.against, run)
    for line in _lines(found, options.set, options.against):
        print(visible(line))
    return 1 if found.errors else 0


def _lines(found: "Findings", path: Path, against: str | None) -> Iterator[str]:
    if found.changes:
        yield f"Changes since {against}:"
        for heading, *details in found.changes:
            yield f"  {heading}"
            yield from (f"    {detail}" for detail in details)
    yield from (f"error: {error}" for error in found.errors)
    yield from (f"warning: {warning}" for warning in found.warnings)
    version = f", version {found.evalset.version}" if found.evalset.version else ""
    yield (
        f"{path}{version}: {counted(len(found.evalset), 'case')}, {counted(len(found.errors), 'error')}, "
        f"{counted(len(found.warnings), 'warning')}."
    )
    if inner(found.evalset).fields_read:
        yield inner(found.evalset).fields_read
    if against is None:
        yield "Changed and deleted cases were not looked for: add --against FILE_OR_GIT_REVISION."
