"""The JSON file of a set. Keys come in one order, so that an edit is a small diff."""

import json
from collections.abc import Iterable

from caseflip._base.files import FORMAT
from caseflip._base.jsonform import Json, exact_json_form
from caseflip._model.case import Case
from caseflip._sets.fields import FALLBACK_NAMES, KNOWN_NAMES, plain

_RIVALS = KNOWN_NAMES.union(FALLBACK_NAMES["expected"])


def set_text(cases: Iterable[Case], *, name: str, version: str, pins: list[str], others: dict[str, Json]) -> str:
    about = {key: value for key, value in {"name": name, "version": version, "pins": pins}.items() if value}
    document = {"format": FORMAT, **about, **exact_json_form(others), "cases": [_record(case) for case in cases]}
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _record(case: Case) -> Json:
    record: dict[str, object] = {"id": case.id, "input": case.input}
    if case.expected is not None:
        record["expected"] = case.expected
    # The reason is written even when empty, to show where it goes.
    record["reason"] = case.reason
    if case.tags:
        record["tags"] = case.tags
    if case.retired:
        record["retired"] = case.retired
    # Beside the case's own fields, one called "label" or "name" would compete with them on loading.
    rivals = {k: v for k, v in case.extra.items() if plain(str(k)) in _RIVALS or k == "extra"}
    record |= {key: value for key, value in case.extra.items() if key not in rivals}
    return exact_json_form(record | {"extra": rivals} if rivals else record)
