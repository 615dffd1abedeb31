"""A table becomes a versioned set."""

import re
from dataclasses import replace
from pathlib import Path

from caseflip._cases import Case
from caseflip._errors import EvalError, listing, warn
from caseflip._evalset import EvalSet
from caseflip._sets.changes import changes
from caseflip._sets.history import Snapshot


def convert(table: EvalSet, out: Path, version: str) -> EvalSet:
    """Write `table` to `out`. What an earlier set there holds, and the table has no place for, is kept."""
    if not version.strip():
        raise EvalError("--version is empty. Give one, such as 1 or 2026.10.1.")
    previous = _previous(out)
    cases = _merged(table, previous) if previous else table.cases
    converted = EvalSet(sorted(cases, key=_natural_order), version=version.strip(), pins=table.pins)
    converted._folder = table._folder
    if previous:
        converted.name = previous.name
        if not table.pins:
            converted.pins, converted._folder = previous.pins, previous._folder
        if converted.version == previous.version and changes(Snapshot(previous, {}), Snapshot(converted, {})):
            warn(f'The cases changed, and the version is still "{previous.version}". Give a new --version.')
    converted.save(out)
    return converted


def _previous(out: Path) -> EvalSet | None:
    if out.suffix.lower() != ".json" or not out.is_file() or not out.stat().st_size:
        return None
    try:
        return EvalSet.load(out)
    except EvalError as error:
        raise EvalError(f"{out} exists and was left as it is, since it cannot be read as a set: {error}") from None


def _merged(table: EvalSet, previous: EvalSet) -> list[Case]:
    before = {case.id: case for case in previous}
    unused = [name for name in ("reason", "tags", "retired") if not any(getattr(c, name) for c in table)]
    columns = {key for case in table for key in case.extra}
    cases = []
    for case in table:
        if old := before.pop(case.id, None):
            extra = {key: value for key, value in old.extra.items() if key not in columns} | case.extra
            case = replace(case, extra=extra, **{name: getattr(old, name) for name in unused})
        cases.append(case)
    # Retiring these unasked would let a deleted row pass the gate.
    if deleted := [id for id, case in before.items() if not case.retired]:
        warn(f"Deleted, since the table no longer has them: {listing(deleted)}. Retire a case instead.")
    return cases + [case for case in before.values() if case.retired]


def _natural_order(case: Case) -> tuple[list[str], str]:
    """By id, with q2 before q10, so that sorting the table changes nothing in the file."""
    parts = re.split(r"([0-9]+)", case.id)
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(parts)], case.id
