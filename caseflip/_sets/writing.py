"""The JSON file of a set. Keys come in one order, so that an edit is a small diff."""

import json
from collections.abc import Sequence

from caseflip._base.files import FORMAT
from caseflip._base.jsonform import Json, exact_json_form
from caseflip._model.case import Case
from caseflip._sets.fields import FALLBACK_NAMES, KNOWN_NAMES, plain
from caseflip._sets.records import RECORDED_FORMAT

_RIVALS = KNOWN_NAMES.union(FALLBACK_NAMES["expected"])


def set_text(cases: Sequence[Case], *, name: str, version: str, pins: list[str], others: dict[str, Json]) -> str:
    about = {key: value for key, value in {"name": name, "version": version, "pins": pins}.items() if value}
    format = RECORDED_FORMAT if any(case.recorded_tools is not None for case in cases) else FORMAT
    records = [_record(case, format) for case in cases]
    document = {"format": format, **about, **exact_json_form(others), "cases": records}
    return json.dumps(document, ensure_ascii=False, indent=2) + "\n"


def _record(case: Case, format: int) -> Json:
    record: dict[str, object] = {"id": case.id, "input": case.input}
    if case.expected is not None:
        record["expected"] = case.expected
    if case.recorded_tools is not None:
        record["recorded_tools"] = case.recorded_tools
    # The reason is written even when empty, to show where it goes.
    record["reason"] = case.reason
    if case.tags:
        record["tags"] = case.tags
    if case.retired:
        record["retired"] = case.retired
    # Beside the case's own fields, one called "label" or "name" would compete with them on loading.
    ours = ("extra", "recorded_tools") if format == RECORDED_FORMAT else ("extra",)
    rivals = {k: v for k, v in case.extra.items() if plain(str(k)) in _RIVALS or k in ours}
    record |= {key: value for key, value in case.extra.items() if key not in rivals}
    return exact_json_form(record | {"extra": rivals} if rivals else record)
