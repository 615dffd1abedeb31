"""The layout of a result as a run file holds it. A field that equals its default is left out."""

from typing import NotRequired, Required, TypedDict

from caseflip._base.jsonform import Json


class StoredCase(TypedDict):
    input: Json
    expected: Json
    reason: NotRequired[str]
    tags: NotRequired[list[str]]
    extra: NotRequired[dict[str, Json]]
    recorded_tools: NotRequired[list[Json]]


class StoredScore(TypedDict):
    value: float
    passed: bool
    note: NotRequired[str]


class StoredToolCall(TypedDict):
    name: str
    arguments: Json


class StoredToolUse(TypedDict, total=False):
    name: Required[str]
    arguments: Required[Json]
    status: Required[str]
    output: Json
    node: Required[str]
    nested: bool
    turn: int
    step: int


class StoredPause(TypedDict, total=False):
    node: Required[str]
    question: Json
    reply: Json
    turn: int
    step: int


class StoredRetrieval(TypedDict, total=False):
    query: Required[Json]
    documents: Required[list[dict[str, Json]]]
    node: Required[str]
    turn: int
    step: int
    after: int


class StoredStop(TypedDict, total=False):
    ended: Required[str]
    finish_reason: Required[str]
    refusal: str
    model: str
    node: str
    turn: int
    step: int


class Watched(TypedDict, total=False):
    """What was seen beyond LangChain's callbacks."""

    # How many of the model calls went through a vendor's SDK, or to an embedding model.
    sdk_calls: int
    # The names of the tool calls that ran at a provider or in a deployed agent.
    remote_tools: list[str]
    # Meanwhile, a thread that an earlier case had started called a model, and that call is counted nowhere.
    stray_calls: bool


class StoredTurn(TypedDict):
    input: Json
    answer: Json
    # How many of the result's `tools` are this turn's.
    tools: int


class StoredModelSetup(TypedDict):
    node: str
    model: str
    prompt: str | None
    tools: Json


class Bill(TypedDict):
    """What one reply said of its own cost, under the names that genai-prices uses."""

    # Each kind of token, and the tools that the provider ran. `input_tokens` and `output_tokens` include their kinds.
    units: dict[str, int]
    provider: NotRequired[str]
    # The model that answered.
    model: NotRequired[str]
    # Only where it was not billed in the usual way, as in {"service_tier": "priority"}.
    terms: NotRequired[dict[str, str]]


class StoredStep(TypedDict, total=False):
    node: Required[str]
    superstep: Required[int]
    depth: int
    turn: int
    # For a @task, its place among those that its caller asked for.
    asked: list[int]
    attempts: int
    wrote: dict[str, Json]
    # The writes that are stored as changes to earlier ones. See edits.py.
    edits: dict[str, Json]
    route: list[str]
    # The route was read from the next superstep.
    inferred: bool
    error: str
    # The call neither returned nor raised.
    cut_short: bool
    # For each model, the fields of its Usage in order.
    models: dict[str, list[Json]]
    # For each model, one for each reply that gave its usage. Releases before 0.3 stored none.
    bills: dict[str, list[Bill]]
    tool_calls: int


class StoredResult(TypedDict, total=False):
    id: str
    repeat: int
    case: StoredCase
    fingerprint: str
    status: str
    error: str | None
    state: Json
    # For each tool result among the state's messages, its call. See conversation.py.
    pairing: list[int | None]
    answer: Json
    no_answer: bool
    steps: list[StoredStep]
    # One for each step. They stand apart, so that equal steps are equal.
    microseconds: list[int]
    tools: list[StoredToolCall]
    # The first release kept no tool log, pauses or model setups. Without this mark they are unknown, not empty.
    logged: bool
    tool_log: list[StoredToolUse]
    pauses: list[StoredPause]
    model_setups: list[StoredModelSetup]
    # Releases before 0.3 kept none, so it is stored even where it is empty.
    retrievals: list[StoredRetrieval]
    # Releases before 0.3 saw none of this, and kept no stops. Without it they are unknown, not empty.
    watched: Watched
    stops: list[StoredStop]
    # For each tool that was answered from the case's record: the digest of each function behind it, with its file.
    answered_tools: dict[str, dict[str, str]]
    # Only with a user.
    turns: list[StoredTurn]
    # A simulated user spoke and ended in one message, and the last turn is that message.
    last_words: bool
    observed: Json
    # The keys of the case's `extra` that the Target's functions read.
    extra_read: list[str]
    # For `user` and `judge`, as in a step's `models`.
    side_usage: dict[str, dict[str, list[Json]]]
    side_bills: dict[str, dict[str, list[Bill]]]
    model_calls: int
    input_tokens: int | None
    output_tokens: int | None
    estimated_tokens: int
    unsteady: bool
    untrusted: bool
    # A judge or a user met an outage.
    outage: bool
    # The outage that a call of the agent's met, and no retry overcame.
    unmet_call: str
    # Only where a resumed run kept the result: the commit and the code that made it.
    origin: list[Json]
    scores: dict[str, StoredScore]
    passed: bool
    unmeasured: str
