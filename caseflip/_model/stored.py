"""The layout of a result as a run file holds it. A field that equals its default is left out."""

from typing import NotRequired, Required, TypedDict

from caseflip._base.jsonform import Json


class StoredCase(TypedDict):
    input: Json
    expected: Json
    reason: NotRequired[str]
    tags: NotRequired[list[str]]
    extra: NotRequired[dict[str, Json]]


class StoredScore(TypedDict):
    value: float
    passed: bool
    note: NotRequired[str]


class StoredToolCall(TypedDict):
    name: str
    arguments: Json


class StoredStep(TypedDict, total=False):
    node: Required[str]
    superstep: Required[int]
    depth: int
    # For a @task, its place among those that its caller asked for.
    asked: list[int]
    attempts: int
    wrote: dict[str, Json]
    # The writes that are stored as changes to earlier ones. See edits.py.
    edits: dict[str, Json]
    route: list[str]
    error: str
    # The call neither returned nor raised.
    cut_short: bool
    # For each model, the fields of its Usage in order.
    models: dict[str, list[Json]]
    tool_calls: int


class StoredResult(TypedDict, total=False):
    id: str
    repeat: int
    case: StoredCase
    fingerprint: str
    status: str
    error: str | None
    state: Json
    answer: Json
    no_answer: bool
    steps: list[StoredStep]
    # One for each step. They stand apart, so that equal steps are equal.
    microseconds: list[int]
    tools: list[StoredToolCall]
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    estimated_tokens: int
    unsteady: bool
    untrusted: bool
    scores: dict[str, StoredScore]
    passed: bool
    unmeasured: str
