"""What every reader gives, and how that is cut into turns."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, replace
from typing import Any

from caseflip._base.jsonform import Json, JsonObject
from caseflip._traffic.messages import Message, Unreadable, text_in

CUT_OFF = "cut off"
HIDDEN = "hidden by the tracer"
FAILED = "ended in an error"
PAUSED = "paused, and never resumed"
NO_REPLY = "no reply"
NO_MESSAGES = "no messages in the state"
REMOVED = "the user's message is gone from the state"

_HIDDEN_MARK = "__REDACTED__"
_CUT_MARK = "[TRUNCATED: Field exceeded size limit]"


@dataclass(frozen=True)
class ToolRun:
    """A tool that the source saw running, whether or not the thread's messages show it."""

    name: str
    arguments: Json
    result: Message
    # What it wrote to the state, besides its message.
    update: JsonObject = field(default_factory=dict)
    # It ran inside another tool, such as a subagent.
    nested: bool = False


@dataclass
class Invocation:
    """One call of the graph, with those that resumed it. From a source that has only messages, a whole thread."""

    messages: list[Message] = field(default_factory=list)
    # Where the user's message is. With None, every message of the user's starts a turn.
    asked: int | None = None
    thread: str | None = None
    time: str | None = None
    feedback: Json = None
    state: JsonObject = field(default_factory=dict)
    config: JsonObject = field(default_factory=dict)
    replies: list[Json] = field(default_factory=list)
    tool_runs: list[ToolRun] = field(default_factory=list)
    # Why its last turn cannot be used.
    flaw: str | None = None


@dataclass(frozen=True)
class Turn:
    """Turns share their thread's list of messages: a copy for each would take the square of its length."""

    invocation: Invocation
    asked: int
    calls: list[dict[str, Any]]
    answer: str | None

    @property
    def question(self) -> str:
        return text_in(self.invocation.messages[self.asked])

    @property
    def tools(self) -> tuple[str, ...]:
        return tuple(call["name"] for call in self.calls if not call.get("nested"))


def turns_in(invocations: Iterable[Invocation], skipped: Counter[str]) -> Iterator[Turn]:
    """The turns that can be used. The others are counted in `skipped`, by reason."""
    for invocation in invocations:
        messages = invocation.messages
        starts = user_places(messages) if invocation.asked is None else [invocation.asked]
        if invocation.flaw or not starts:
            skipped[invocation.flaw or "no message from a user"] += 1
        ends = [*starts[1:], *([] if invocation.flaw else [len(messages)])]
        spoiled, checked = None, 0
        for start, end in zip(starts, ends, strict=False):
            # A turn's input is all that came before it, so a gap spoils the later turns too.
            spoiled, checked = spoiled or _gap(messages[checked:end]), end
            try:
                if spoiled:
                    raise Unreadable(spoiled)
                yield _turn(invocation, start, end)
            except Unreadable as reason:
                skipped[str(reason)] += 1


def user_places(messages: list[Message]) -> list[int]:
    return [place for place, message in enumerate(messages) if message["role"] == "user"]


def place_of(asked: Message, messages: list[Message]) -> int | None:
    """Where a message of the user's is. A graph may add others in the user's role, so the last need not be it."""
    places = user_places(messages)[::-1]
    by_id = (place for place in places if asked["id"] and messages[place]["id"] == asked["id"])
    by_text = (place for place in places if text_in(messages[place]) == text_in(asked))
    return next(by_id, next(by_text, None))


def _gap(messages: list[Message]) -> str | None:
    for message in messages:
        if message["content"] == _HIDDEN_MARK:
            return HIDDEN
        if text_in(message).endswith(_CUT_MARK):
            return CUT_OFF
        if any(call["name"] is None for call in message.get("tool_calls", ())):
            return "a tool call cannot be read"
    return None


def _turn(invocation: Invocation, start: int, end: int) -> Turn:
    replies = [message for message in invocation.messages[start + 1 : end] if message["role"] != "user"]
    runs = _with_unlisted(_answered_calls(replies), invocation.tool_runs)
    answer = text_in(replies[-1]) if replies and replies[-1]["role"] == "assistant" else ""
    if not runs and not answer.strip():
        raise Unreadable(NO_REPLY)
    return Turn(invocation, start, [_recorded(run) for run in runs], answer if answer.strip() else None)


def paired(messages: list[Message]) -> Iterator[tuple[dict[str, Any], Message | None]]:
    """Each call in order, with its result. Ids may be missing, or come again later in a thread."""
    pairs: list[list[Any]] = []
    waiting: list[list[Any]] = []
    for message in messages:
        if calls := message.get("tool_calls"):
            asked = [[call, None] for call in calls]
            pairs += asked
            waiting = asked + waiting
        elif message["role"] == "tool":
            key, value = ("id", message["tool_call_id"]) if message["tool_call_id"] else ("name", message["name"])
            place = next((place for place, (call, _) in enumerate(waiting) if value in (None, call[key])), None)
            if place is not None:
                waiting.pop(place)[1] = message
    return ((call, result) for call, result in pairs)


def _answered_calls(replies: list[Message]) -> list[ToolRun]:
    runs = []
    for call, result in paired(replies):
        if result is None:
            raise Unreadable("a tool call has no result")
        runs.append(ToolRun(call["name"], call["args"], result))
    if len(runs) < sum(message["role"] == "tool" for message in replies):
        raise Unreadable("a tool's result has no call")
    return runs


def _with_unlisted(listed: list[ToolRun], seen: list[ToolRun]) -> list[ToolRun]:
    """The calls that the messages list, with their updates. A node's or a subagent's own calls go between them."""
    groups: list[list[ToolRun]] = [[], *([run] for run in listed)]
    unseen, latest = dict(enumerate(listed, start=1)), 0
    for run in seen:
        place = next((place for place, other in unseen.items() if _is_same(run, other)), None)
        if place is not None:
            groups[place][0] = replace(unseen.pop(place), update=run.update)
            latest = max(latest, place)
        elif not any(_is_same(run, other) for other in listed):
            groups[latest].append(run)
    return [run for group in groups for run in group]


def _is_same(seen: ToolRun, listed: ToolRun) -> bool:
    id = seen.result["tool_call_id"]
    return not seen.nested and seen.name == listed.name and (not id or id == listed.result["tool_call_id"])


def _recorded(run: ToolRun) -> dict[str, Any]:
    call = {"name": run.name, "arguments": run.arguments, "output": run.result["content"]}
    call |= {key: run.result[key] for key in ("status", "artifact") if key in run.result}
    return call | {key: value for key, value in (("update", run.update), ("nested", run.nested)) if value}
