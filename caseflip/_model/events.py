"""What happened within a case, besides its steps."""

from dataclasses import dataclass, field
from typing import NamedTuple

from caseflip._base.jsonform import Json


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json


@dataclass(frozen=True, kw_only=True)
class ToolUse:
    """A tool call that ran or was asked for. `status` is `ok`, `error` or `not_run`; `nested` means by a tool."""

    name: str
    arguments: Json
    status: str
    output: Json = None
    node: str
    nested: bool = False


@dataclass(frozen=True, kw_only=True)
class LoggedToolUse(ToolUse):
    turn: int = 0
    # Its place among the result's steps: the step that ran it, or else the one that asked for it.
    step: int | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class Pause:
    """The graph waited for a person. `question` is None at a static pause, and `reply` where none was left."""

    node: str
    question: Json = None
    reply: Json = None


@dataclass(frozen=True, kw_only=True)
class LoggedPause(Pause):
    turn: int = 0
    # Among the result's steps, the place of the call that asked or was waited for.
    step: int | None = field(default=None, compare=False)


@dataclass(frozen=True, kw_only=True)
class RetrievedDocument:
    """A document that a LangChain retriever returned, and the node in which it did."""

    text: str
    metadata: Json
    node: str


@dataclass(frozen=True, kw_only=True)
class Retrieval:
    """One call of a retriever. Each document is a dict of `text` and `metadata`."""

    query: Json
    documents: list[dict[str, Json]]
    node: str
    turn: int = 0
    step: int | None = field(default=None, compare=False)
    # How many of that step's tool calls had started before it.
    after: int = 0


@dataclass(frozen=True)
class Stop:
    """A reply that its model did not finish. `ended` is `cut off`, `filtered`, `refused` or `malformed`."""

    ended: str
    # In the provider's own word.
    finish_reason: str
    refusal: str = ""
    model: str = ""
    node: str = ""
    turn: int = 0
    step: int | None = field(default=None, compare=False)

    def __str__(self) -> str:
        return f"{self.ended}: {self.refusal}" if self.refusal else f"{self.ended} ({self.finish_reason})"


@dataclass(frozen=True)
class Turn:
    """One input from the user, and what the agent did with it."""

    input: Json
    answer: Json
    path: list[str]
    tools: list[ToolCall]


@dataclass(frozen=True)
class ModelSetup:
    """What a node sent to a model, besides the conversation: its system prompt and the tools' schemas."""

    node: str
    model: str
    prompt: str | None
    tools: Json


class Origin(NamedTuple):
    commit: str | None
    # For each part of the user's code that has been edited since, the digest that it had then.
    code: dict[str, str]
