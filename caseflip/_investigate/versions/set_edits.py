"""What a change did to the set. Both versions run on today's, so nothing else would show it."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import JsonObject
from caseflip._base.wrapping import inner
from caseflip._compare.verdict.labels import labels_of
from caseflip._investigate.versions.snapshot import Snapshot
from caseflip._model.case import Case, case_digest, stored_case
from caseflip._sets.evalset import EvalSet, parse_set

_SUFFIXES = (".json", ".jsonl", ".yaml", ".yml", ".csv", ".tsv", ".xlsx")


def set_edits(evalset: EvalSet, name: str | None, snapshot: Snapshot) -> JsonObject | None:
    """`name` is the set's file. Each edited case comes with the tags and labels whose protection the edit lifts."""
    if name is None or name not in snapshot.changed or name not in snapshot.new:
        return None
    today = _cases(evalset, name, snapshot.new[name])
    if (old_name := snapshot.renamed.get(name, name)) not in snapshot.old:
        old = max(_deleted_sets(evalset, snapshot), key=lambda cases: len(cases.keys() & today), default={})
        old = old if old.keys() & today else {}
    else:
        try:
            old = _cases(evalset, old_name, snapshot.old[old_name])
        except EvalError as error:
            return {"file": name, "unreadable": str(error)}
    removed = {id: sorted(_labels(case)) for id, case in old.items() if id not in today}
    pairs = ((id, old[id], today[id]) for id in old if id in today)
    altered = {id: sorted(lifted) for id, then, now in pairs if (lifted := _lifted(then, now)) is not None}
    return {"file": name, "removed": removed, "altered": altered} if removed or altered else None


def _deleted_sets(evalset: EvalSet, snapshot: Snapshot) -> Iterator[dict[str, Case]]:
    """Git sees no rename in a set that was converted."""
    for name in snapshot.changed:
        if name not in snapshot.new and name.lower().endswith(_SUFFIXES):
            with suppress(EvalError, OSError):
                yield _cases(evalset, name, snapshot.old[name])


def _cases(evalset: EvalSet, name: str, path: Path) -> dict[str, Case]:
    """Those that run. `evalset` may be a selection, so it only says how the file is read."""
    whole = parse_set(path.read_bytes(), Path(name), name, **inner(evalset).options)
    return {case.id: case for case in whole if not case.retired}


def _lifted(then: Case, now: Case) -> set[str] | None:
    old, new = stored_case(then), stored_case(now)
    if case_digest(old) != case_digest(new) or any(
        new.get("extra", {}).get(k) != v for k, v in old.get("extra", {}).items()
    ):
        return _labels(then)
    return _labels(then) - _labels(now) or None


def _labels(case: Case) -> set[str]:
    return labels_of(case.tags, stored_case(case)["expected"])
