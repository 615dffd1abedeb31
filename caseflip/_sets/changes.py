"""What differs between two versions of a set, in the ways that need a new version."""

import json
from collections.abc import Iterator

from caseflip._base.jsonform import Json, canonical
from caseflip._base.text import excerpts
from caseflip._model.case import Case, record_of, script_of, stored_case
from caseflip._sets.history import Snapshot

_WIDTH = 100
_LEAD = 30


def changes(old: Snapshot, new: Snapshot) -> list[list[str]]:
    """For each change, a heading, and then any lines that show the old beside the new."""
    before = {case.id: case for case in old.evalset}
    now = {case.id for case in new.evalset}
    found = [change for case in new.evalset for change in _case_changes(before.get(case.id), case)]
    found += [[f'"{id}": deleted'] for id in before if id not in now]
    return found + list(_pin_changes(old, new))


def _case_changes(old: Case | None, new: Case) -> Iterator[list[str]]:
    if old is None:
        yield [f'"{new.id}": added']
        return
    if bool(old.retired) != bool(new.retired):
        why = f" ({new.retired})" if isinstance(new.retired, str) else ""
        yield [f'"{new.id}": retired{why}' if new.retired else f'"{new.id}": no longer retired']
    before, after = _guarded(old), _guarded(new)
    for field in before | after:
        if canonical(before.get(field)) != canonical(after.get(field)):
            yield [f'"{new.id}": {field} changed', *_side_by_side(before.get(field), after.get(field))]


def _guarded(case: Case) -> dict[str, Json]:
    stored = stored_case(case)
    return {"input": stored["input"], "expected": stored["expected"], "script": script_of(stored)} | record_of(stored)


def _side_by_side(old: Json, new: Json) -> list[str]:
    """Both values on a line each. Of long ones, the part where they begin to differ."""
    old_text, new_text = (json.dumps(value, ensure_ascii=False, sort_keys=True) for value in (old, new))
    old_text, new_text = excerpts(old_text, new_text, _WIDTH, _LEAD)
    return [f"old: {old_text}", f"new: {new_text}"]


def _pin_changes(old: Snapshot, new: Snapshot) -> Iterator[list[str]]:
    for pin in dict.fromkeys(old.evalset.pins + new.evalset.pins):
        before, after = old.pin_hashes.get(pin), new.pin_hashes.get(pin)
        if pin not in old.evalset.pins:
            yield [f"{pin}: now pinned"]
        elif pin not in new.evalset.pins:
            yield [f"{pin}: no longer pinned"]
        elif before and after and before != after:
            yield [
                f"{pin}: the pinned file changed",
                f"old: sha256 {before[:16]}",
                f"new: sha256 {after[:16]}",
            ]
