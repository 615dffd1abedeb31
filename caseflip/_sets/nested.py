"""Dotted names, such as `inputs.question`, which reach into a field."""

import json
from contextlib import suppress
from dataclasses import replace
from typing import Any

from caseflip._base.errors import EvalError, listing
from caseflip._sets.fields import Choices, names_in, plain
from caseflip._sets.records import Record, Records

_ABSENT = object()


def with_nested_fields(records: Records, choices: Choices) -> tuple[Records, set[str]]:
    """The records with a field for each dotted name that the user chose, and those names."""
    fields = set(map(plain, records.fields))
    chosen = [name for choice in vars(choices).values() for name in names_in(choice)]
    # A field whose own name has a dot in it comes first.
    dotted = [name for name in chosen if plain(name) not in fields and plain(name.partition(".")[0]) in fields]
    if not dotted or not records.numbered:
        return records, set()
    numbered = [(number, record | _reached(record, dotted)) for number, record in records.numbered]
    for name in dotted:
        if not any(name in record for _, record in numbered):
            raise EvalError(f'{records.source} has no field "{name}".{_nearest(records.numbered[0][1], name)}')
    return replace(records, fields=[*records.fields, *dotted], numbered=numbered), set(dotted)


def _reached(record: Record, names: list[str]) -> Record:
    return {name: value for name in names if (value := _at(record, name)) is not _ABSENT}


def _at(value: Any, name: str) -> Any:
    for key in name.split("."):
        parts = _parts(value)
        value = parts.get(key, next((parts[own] for own in parts if plain(own) == plain(key)), _ABSENT))
    return value


def _parts(value: Any) -> Record:
    if isinstance(value, str):
        # A table holds an object as JSON in one cell.
        with suppress(ValueError, RecursionError):
            value = json.loads(value)
    items = enumerate(value) if isinstance(value, list) else value.items() if isinstance(value, dict) else ()
    return {str(key): item for key, item in items}


def _nearest(record: Record, name: str) -> str:
    while name := name.rpartition(".")[0]:
        if parts := _parts(_at(record, name)):
            return f' In the first case, "{name}" holds {listing(parts)}.'
    return " In the first case, nothing is nested there."
