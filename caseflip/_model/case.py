"""A case: one input, what is expected of it, and why it is in the set."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import Json, digest, exact_json_form
from caseflip._model.stored import StoredCase

# The fields of a recorded turn's `extra` that the graph is given.
GIVEN_WITH_A_TURN = {"state": dict, "config": dict, "replies": list}


@dataclass(frozen=True, init=False)
class Case:
    """One input for the graph.

    `reason` says what the case guards. `retired` says why it is no longer run. `extra` holds any other
    fields, such as the `script` that a ScriptedModel plays.

    `recorded_tools` makes it a recorded turn: a list of {"name", "arguments", "output"}, from which tool calls are
    answered. Unless it is None, no tool runs, and the graph gets the `state`, `config` and `replies` in `extra`.
    """

    __module__ = "caseflip"

    id: str
    input: Any
    expected: Any
    reason: str
    tags: tuple[str, ...]
    retired: str | bool | None
    extra: dict[str, Any]
    recorded_tools: list[dict[str, Any]] | None = field(default=None, repr=False)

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
        recorded_tools: Iterable[Mapping[str, Any]] | None = None,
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
            recorded_tools=None if recorded_tools is None else _checked_record(str(id), recorded_tools, extra or {}),
        )

    def __hash__(self) -> int:
        return hash(self.id)


def _checked_record(id: str, calls: Any, extra: Mapping[str, Any]) -> list[dict[str, Any]]:
    wanted = 'a list such as [{"name": "find", "arguments": {"order": "11"}, "output": "shipped"}]'
    if isinstance(calls, str | Mapping) or not isinstance(calls, Iterable):
        raise EvalError(f'The recorded_tools of case "{id}" must be {wanted}.')
    calls = list(calls)
    for number, call in enumerate(calls, start=1):
        fields = call if isinstance(call, Mapping) else {}
        if missing := [key for key in ("name", "arguments", "output") if key not in fields]:
            raise EvalError(f'Recorded call {number} of case "{id}" has no {listing(missing)}. Give {wanted}.')
    for name, kind in GIVEN_WITH_A_TURN.items():
        if not isinstance(extra.get(name), kind | None):
            raise EvalError(f'The "{name}" of case "{id}" goes to the graph, and must be a {kind.__name__}.')
    return [dict(call) for call in calls]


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
    if case.recorded_tools is not None:
        stored["recorded_tools"] = exact_json_form(case.recorded_tools)  # type: ignore[typeddict-unknown-key, unused-ignore]
    return stored


def case_digest(stored: StoredCase) -> str:
    """What must be equal for two results to be about the same case."""
    return digest([stored["input"], stored["expected"], script_of(stored), *record_of(stored).values()])


def record_of(stored: StoredCase) -> dict[str, Json]:
    """What a recorded turn gives the graph besides its input. Empty for any other case."""
    if "recorded_tools" not in stored:
        return {}
    given = {name: stored.get("extra", {}).get(name) for name in GIVEN_WITH_A_TURN}
    return {"recorded_tools": stored["recorded_tools"], **given}  # type: ignore[typeddict-item, unused-ignore]


def script_of(stored: StoredCase) -> Json:
    return stored["extra"].get("script") if "extra" in stored else None
