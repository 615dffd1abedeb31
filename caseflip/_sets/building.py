"""Records become cases."""

import re
from collections.abc import Callable
from typing import Any, NamedTuple

from caseflip._base.errors import EvalError, listing, warn
from caseflip._base.text import one_line
from caseflip._sets.cells import list_in
from caseflip._sets.fields import FALLBACK_NAMES, Choice, Choices, assign, described, names_in, plain
from caseflip._sets.ids import derive_ids
from caseflip._sets.nested import with_nested_fields
from caseflip._sets.records import Record, Records, clean
from caseflip._sets.source import option

_BLANK = frozenset({"", "-", "–", "—", "n/a", "#n/a", "na", "nan", "none", "null"})
_NO = frozenset({"no", "n", "false", "0", "0.0", "active", "live", "in use", "not retired", "아니오", "아니요", "否"})
_YES = frozenset({"yes", "y", "true", "1", "1.0", "retired", "예", "네", "是"})
_LANGFUSE_FIELDS = frozenset({"expectedoutput", "datasetid", "dataset_id", "datasetname", "dataset_name"})


class _Fault(Exception):
    """What is wrong with one record. The caller knows where the record is."""


def refuse(message: str) -> None:
    raise EvalError(message)


class Built(NamedTuple):
    # The arguments of each Case, in order.
    cases: list[dict[str, Any]]
    # Which fields were read, for a person.
    fields: str


def build(records: Records, choices: Choices, on_repeat: Callable[[str], None] = refuse) -> Built:
    """A case whose id was given before is left out, and `on_repeat` is told."""
    records, nested = with_nested_fields(records, choices)
    roles = assign(records.fields, choices, records.source, records.advice)
    if records.doubt and choices.input is None:
        raise EvalError(f"{records.doubt} If the file is right as it is, name its input field with {option('input')}.")
    if not records.numbered:
        raise EvalError(f"{records.source} has no cases.{records.advice}")
    if not records.has_recorded_turns and _seems_recorded(records):
        warn(
            f'{records.source}: "recorded_tools" is read only from a JSON or YAML set that says "format": 2. '
            "As it is, the real tools will run."
        )
    # A scorer may read such a field from `extra`, so a guess does not take it away from there.
    kept = set() if choices.expected else set(FALLBACK_NAMES["expected"])
    return Built(_cases(records, _Reader(roles, records, nested, kept), on_repeat), described(roles, records.fields))


def _seems_recorded(records: Records) -> bool:
    has_field = "recorded_tools" in records.fields
    return has_field and any(isinstance(list_in(record.get("recorded_tools")), list) for _, record in records.numbered)


def _cases(records: Records, reader: "_Reader", on_repeat: Callable[[str], None]) -> list[dict[str, Any]]:
    cases = []
    first_places: dict[str, object] = {}
    for number, record in records.numbered:
        try:
            case = reader.arguments(record)
        except _Fault as fault:
            raise EvalError(f"{records.place(number)}: {fault}") from None
        if (id := case["id"]) in first_places:
            on_repeat(
                f'{records.place(number)}: the id "{id}" is also that of {records.unit} {first_places[id]}. '
                "Give each case its own id."
            )
            continue
        if id:
            first_places[id] = number
        cases.append(case)
    unnamed = [case for case in cases if not case["id"]]
    for case, id in zip(unnamed, derive_ids(unnamed, first_places), strict=True):
        case["id"] = id
    return cases


class _Reader:
    def __init__(self, roles: dict[str, Choice], records: Records, nested: set[str], kept: set[str]) -> None:
        self._roles = roles
        self._keys = {role: _keys(names_in(roles[role]), nested) for role in ("input", "expected")}
        self._plain = {name: plain(name) for name in records.fields}
        used = {plain(name) for choice in roles.values() for name in names_in(choice)} - kept
        self._others = {name for name in records.fields if plain(name) not in used}
        self._has_recorded_turns = records.has_recorded_turns
        if records.has_recorded_turns:
            self._others.discard("recorded_tools")
        self._single = {role: plain(choice) for role, choice in roles.items() if isinstance(choice, str)}
        # A table has no way to leave a field out, so there an empty part of an input is an empty text.
        self._blank = "" if records.unit == "row" else None

    def arguments(self, record: Record) -> dict[str, Any]:
        values = {self._plain[name]: value for name, value in record.items()}
        if len(values) < len(record):
            same = [a for a in record if sum(self._plain[a] == self._plain[b] for b in record) > 1]
            if not self._others.issuperset(same):
                raise _Fault(f"{listing(same)} are the same field. Keep one.")
        case = {role: values.get(name) for role, name in self._single.items()}
        input = case["input"] if "input" in case else _gather(values, self._keys["input"], self._blank)
        if input is None:
            raise _Fault(
                f"the input, {listing(names_in(self._roles['input']))}, is missing. Fill it in or delete the "
                'case. To test an empty input, write "" in a JSON or YAML set.'
            )
        return {
            "id": _id(case.get("id")),
            "input": input,
            "expected": case["expected"] if "expected" in case else _gather(values, self._keys["expected"]),
            "reason": _reason(case.get("reason")),
            "tags": _tags(case.get("tags")),
            "retired": _retired(case.get("retired", _archived(values))),
            "extra": _extra({k: v for k, v in record.items() if k in self._others}) if self._others else {},
            "recorded_tools": record.get("recorded_tools") if self._has_recorded_turns else None,
        }


def _keys(names: tuple[str, ...], nested: set[str]) -> dict[str, str]:
    """For a dict of several fields, each key's field. A nested one goes by its own name, unless two share that."""
    short = {name.rpartition(".")[2] if name in nested else name: plain(name) for name in names}
    return short if len(short) == len(names) else {name: plain(name) for name in names}


def _gather(values: Record, keys: dict[str, str], blank: str | None = None) -> Record | None:
    held = {key: values[name] for key, name in keys.items() if name in values}
    if not held:
        return None
    return held if blank is None else {key: held.get(key, blank) for key in keys}


def _id(id: Any) -> str:
    if id is None:
        return ""
    # A column of whole numbers with a gap in it reaches us as floats.
    if isinstance(id, float) and id.is_integer():
        id = int(id)
    if isinstance(id, bool) or not isinstance(id, str | int):
        raise _Fault(f"the id {one_line(repr(id), 40)} is not a text or a whole number. Put it in quotes.")
    return str(id) if str(id).strip() else ""


def _reason(reason: Any) -> str:
    if isinstance(reason, list | dict):
        raise _Fault('"reason" must be a text. Put it in quotes.')
    return "" if reason is None else str(reason)


def _tags(tags: Any) -> list[str]:
    if tags is None:
        return []
    tags = list_in(tags)
    if isinstance(tags, str):
        return [tag for tag in map(clean, re.split("[,;，；、\n]", tags)) if tag]
    listed = tags if isinstance(tags, list | tuple) else [tags]
    if not all(isinstance(tag, str | int | float) for tag in listed):
        raise _Fault('"tags" must be a list of texts, such as ["billing", "urgent"].')
    return [str(tag) for tag in listed]


def _archived(values: Record) -> str | None:
    # In a set from elsewhere, a status may be what the case is about.
    is_archived = values.get("status") == "ARCHIVED" and not _LANGFUSE_FIELDS.isdisjoint(values)
    return "archived in Langfuse" if is_archived else None


def _retired(retired: Any) -> str | bool | None:
    """The reason or True; False where the record says no, and None where it says nothing."""
    if isinstance(retired, list | dict):
        raise _Fault('"retired" must be the reason as a text, or true.')
    word = str(retired).strip().casefold()
    if word in _BLANK:
        return None
    return word in _YES if word in _YES or word in _NO else str(retired)


def _extra(others: Record) -> Record:
    extra = {}
    for name, value in others.items():
        if name == "extra" and isinstance(value, dict):
            extra.update(value)
        elif plain(name) == "script":
            extra["script"] = list_in(value)
        else:
            extra[name] = value
    return extra
