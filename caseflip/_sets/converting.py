"""A table becomes a versioned set."""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, listing, warn
from caseflip._base.wrapping import inner
from caseflip._model.case import Case
from caseflip._sets.changes import changes
from caseflip._sets.evalset import EvalSet
from caseflip._sets.history import Snapshot
from caseflip._sets.source import option


def convert(table: EvalSet, out: Path, version: str, *, from_cells: bool) -> EvalSet:
    """Write `table` to `out`. What an earlier set there holds, and the table leaves blank, is kept.

    With `from_cells`, a dict was gathered from several columns, any of which may be blank.
    """
    if not version.strip():
        raise EvalError("--version is empty. Give one, such as 1 or 2026.10.1.")
    previous = _previous(out)
    cases = _merged(table, previous, from_cells) if previous else table.cases
    converted = EvalSet(sorted(cases, key=_natural_order), version=version.strip(), pins=table.pins)
    inner(converted).folder = inner(table).folder
    inner(converted).others = (inner(previous).others if previous else {}) | inner(table).others
    if previous:
        converted.name = previous.name
        if not table.pins:
            converted.pins, inner(converted).folder = previous.pins, inner(previous).folder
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


def _merged(table: EvalSet, previous: EvalSet, from_cells: bool) -> list[Case]:
    before = {case.id: case for case in previous}
    cases = [
        _filled(case, before.pop(case.id), from_cells, case.id in inner(table).said_running)
        if case.id in before
        else case
        for case in table
    ]
    for name, noun in (("input", "input"), ("expected", "expected value")):
        pairs = zip(table, cases, strict=True)
        if kept := [new.id for new, merged in pairs if getattr(new, name) is not getattr(merged, name)]:
            warn(
                f"The table leaves the {noun} of {listing(kept)} blank, in whole or in part, so the set keeps what "
                f"it had. If a column holds it, name that with {option(name)}. To remove it, edit the JSON."
            )
    # Retiring these unasked would let a deleted row pass the gate.
    if deleted := [id for id, case in before.items() if not case.retired]:
        warn(f"Deleted, since the table no longer has them: {listing(deleted)}. Retire a case instead.")
    return cases + [case for case in before.values() if case.retired]


def _filled(new: Case, old: Case, from_cells: bool, said_running: bool) -> Case:
    input, expected = new.input, old.expected if new.expected is None else new.expected
    if from_cells and isinstance(input, dict) and isinstance(old.input, dict):
        input = _with(input, {key: old.input[key] for key in input if not input[key] and old.input.get(key, "") != ""})
    if from_cells and isinstance(expected, dict) and isinstance(old.expected, dict):
        expected = _with(expected, {key: value for key, value in old.expected.items() if key not in expected})
    # A bare yes does not replace the reason.
    retired = new.retired if said_running or isinstance(new.retired, str) else old.retired or new.retired
    return replace(
        new,
        input=input,
        expected=expected,
        reason=new.reason or old.reason,
        tags=new.tags or old.tags,
        retired=retired,
        extra=old.extra | new.extra,
        recorded_tools=old.recorded_tools if new.recorded_tools is None else new.recorded_tools,
    )


def _with(parts: dict[str, Any], kept: dict[str, Any]) -> dict[str, Any]:
    return parts | kept if kept else parts


def _natural_order(case: Case) -> tuple[list[str], str]:
    """By id, with q2 before q10, so that sorting the table changes nothing in the file."""
    parts = re.split(r"([0-9]+)", case.id)
    return [part.zfill(20) if index % 2 else part for index, part in enumerate(parts)], case.id
