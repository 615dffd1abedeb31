"""A stored run that takes the place of the old version's first pass."""

import os
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import JsonObject
from caseflip._base.wrapping import inner
from caseflip._investigate.revisions import load_run
from caseflip._model.case import case_digest
from caseflip._model.draft import of_case
from caseflip._model.header import Header
from caseflip._model.mismatch import pin_differences, scorer_differences, shape_differences, user_differences
from caseflip._model.result_data import ResultData
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._model.stored import StoredCase

# The agent is given none of these, so a stored answer outlives a change to them.
_FOR_SCORERS = ("expected", "reason", "tags")
_BUILT_WITH = {"prepare": "--prepare", "python": "--python", "old_target": "--old-target"}


@dataclass(frozen=True)
class Baseline:
    run: RunData
    name: str
    path: Path | None

    @classmethod
    def of(cls, given: Any) -> "Baseline":
        if isinstance(given, Run):
            return cls(inner(given), given.name, None)
        if not isinstance(given, str | os.PathLike):
            raise EvalError(f"baseline must be a Run or the path of one, not {type(given).__name__}.")
        path = Path(given).expanduser()
        return cls(inner(load_run(str(path))), os.fspath(given), path.resolve())

    def check_revision(self, record: JsonObject, is_harmless: Callable[[str], bool]) -> None:
        """`record` is today's investigation. `is_harmless` says whose uncommitted edits make no difference."""
        header, wanted = self.run.header, f'"{record["against"]}" at {str(record["commit"])[:12]}'
        if header.commit != record["commit"]:
            made = f"at the commit {header.commit[:12]}" if header.commit else "outside a git repository"
            raise self._refusal(f"it was made {made}, and the old version is {wanted}")
        earlier = header.investigation
        if earlier is not None and header.name != earlier.get("against"):
            raise self._refusal("it is an investigation's new version. That investigation's old.jsonl may serve")
        if edited := [name for name in header.uncommitted or () if not is_harmless(name)]:
            raise self._refusal(f"it was made with uncommitted edits to {listing(edited, 5)}")
        if earlier is not None and (
            other := [flag for key, flag in _BUILT_WITH.items() if earlier.get(key) != record.get(key)]
        ):
            raise self._refusal(f"its old version was built with another {other[0]}")

    def check_alike(self, old: Header) -> None:
        """`old` is of the old version, as it has loaded just now."""
        stored = self.run.header
        found = [*shape_differences(stored, old), *pin_differences(stored, old), *user_differences(stored, old)]
        found += [f"it read another {key} key" for key, name in old.target.items() if stored.target.get(key) != name]
        if bool(stored.replayed) != bool(old.replayed):
            found.append(f"only {'it' if stored.replayed else 'this investigation'} replays a cassette")
        if found:
            raise self._refusal(f"it differs from the old version: {'; '.join(found)}")

    def first_pass(self, cases: Mapping[str, StoredCase], today: Header) -> Iterator[tuple[ResultData, bool]]:
        """Each result that answers one of today's cases, and whether its scores are today's too."""
        same_scorers = not scorer_differences(self.run.header, today)
        for result in self.run.results:
            case, before = cases.get(result.id), result.stored["case"]
            if case and result.repeat == 0 and _given(case) == _given(before) and self._is_evidence(result):
                yield of_case(result, result.id, 0, case, case_digest(case)), same_scorers and case == before

    def _is_evidence(self, result: ResultData) -> bool:
        origin = result.origin
        is_of_other_code = origin is not None and (bool(origin.code) or origin.commit != self.run.header.commit)
        # The first release logged no tool calls or pauses, and a loss of either would go unseen.
        return result.is_logged and not (result.unmeasured or is_of_other_code)

    def record(self, results: int) -> JsonObject:
        header = self.run.header
        known_clean = header.uncommitted is not None or header.investigation is not None
        return {"name": self.name, "results": results, "known_clean": known_clean}

    def _refusal(self, why: str) -> EvalError:
        return EvalError(f"The baseline {self.name} cannot serve: {why}. Without a baseline, the old version runs.")


def _given(case: StoredCase) -> dict[str, Any]:
    return {name: value for name, value in case.items() if name not in _FOR_SCORERS}
