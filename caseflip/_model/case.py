"""A case: one input, what is expected of it, and why it is in the set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import Json, digest, exact_json_form
from caseflip._model.stored import StoredCase


@dataclass(frozen=True, init=False)
class Case:
    """One input for the graph.

    `reason` says what the case guards. `retired` says why it is no longer run. `extra` holds any other
    fields, such as the `script` that a ScriptedModel plays.
    """

    __module__ = "caseflip"

    id: str
    input: Any
    expected: Any
    reason: str
    tags: tuple[str, ...]
    retired: str | bool | None
    extra: dict[str, Any]

    def __init__(
        self,
        id: str | int,
        input: Any,
        expected: Any = None,
        *,
        reason: str = "",
        tags: Iterable[str] = (),
        retired: str | bool | None = None,
        extra: Mapping[str, Any] | None = None,
    ) -> None:
        if isinstance(id, bool) or not isinstance(id, str | int) or not str(id).strip():
            raise EvalError(f"A case's id must be a text that is not empty, or a whole number, not {id!r}.")
        vars(self).update(
            id=str(id),
            input=input,
            expected=expected,
            reason=reason,
            tags=(tags,) if isinstance(tags, str) else tuple(map(str, tags)),
            retired=retired or None,
            extra=dict(extra or {}),
        )

    def __hash__(self) -> int:
        return hash(self.id)


def with_fields(case: Case, **fields: Any) -> Case:
    """A copy with other values, which are taken as they are."""
    other = object.__new__(Case)
    vars(other).update(vars(case), **fields)
    return other


def stored_case(case: Case) -> StoredCase:
    """The case as a run stores it: JSON forms, without the id and the empty fields."""
    stored: StoredCase = {"input": exact_json_form(case.input), "expected": exact_json_form(case.expected)}
    if case.reason:
        stored["reason"] = exact_json_form(case.reason)
    if case.tags:
        stored["tags"] = list(case.tags)
    if case.extra:
        stored["extra"] = exact_json_form(case.extra)
    return stored


def case_digest(stored: StoredCase) -> str:
    """What must be equal for two results to be about the same case."""
    return digest([stored["input"], stored["expected"], script_of(stored)])


def script_of(stored: StoredCase) -> Json:
    return stored["extra"].get("script") if "extra" in stored else None
