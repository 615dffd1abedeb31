"""A turn becomes a case."""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

from caseflip._base.jsonform import Json, JsonObject, digest, exact_json_form
from caseflip._llm.secrets import is_credential
from caseflip._model.case import Case
from caseflip._traffic.messages import Message, text_in
from caseflip._traffic.redaction import Redactor
from caseflip._traffic.turns import Turn, paired

_REASON = "A real turn: the agent should still do what it did."
_ID_WORDS = 4
_ID_WIDTH = 28

Change = Callable[[Json], Json]


def cases_of(turns: list[Turn], redactor: Redactor, redact: bool) -> list[Case]:
    """Ordered by thread, so that sources that hold the same turns give the same set."""
    turns = sorted(turns, key=lambda turn: (turn.invocation.thread or "", turn.invocation.time or "", turn.asked))
    named = list(_named(turns, redactor))
    if redact:
        for id, turn in named:
            _case(id, turn, redactor.learn)
    return [_case(id, turn, redactor.redact if redact else lambda value: value) for id, turn in named]


def credentials_in(values: JsonObject) -> list[str]:
    """They are never kept. A stand-in would take the place of the key that the graph finds by itself."""
    return [name for name, value in values.items() if is_credential(name, value)]


def _named(turns: list[Turn], redactor: Redactor) -> Iterator[tuple[str, Turn]]:
    """An id is the user's first words and a digest of the conversation. Neither holds a private value."""
    uses: Counter[str] = Counter()
    seen = set()
    for turn in turns:
        said = [text_in(m) for m in turn.invocation.messages[: turn.asked + 1] if m["role"] == "user"]
        # Two sources may hold the same turn.
        if (whole := digest([turn.invocation.thread, said, turn.tools, turn.answer])) not in seen:
            seen.add(whole)
            masked = [redactor.masked(text) for text in (*said, turn.answer or "")]
            words = re.findall(r"[^\W_]+", masked[-2].casefold().replace("'", ""))[:_ID_WORDS]
            id = f"{'-'.join(words)[:_ID_WIDTH].rstrip('-') or 'turn'}-{digest([masked, turn.tools])[:6]}"
            uses[id] += 1
            yield id if uses[id] == 1 else f"{id}-{uses[id]}", turn


def _case(id: str, turn: Turn, change: Change) -> Case:
    source = turn.invocation

    def changed(value: Json) -> Json:
        return change(exact_json_form(value))

    def by_name(values: JsonObject) -> JsonObject:
        """The names of arguments and of state keys are the graph's own, and stay."""
        return dict(zip(values, (changed({name: value}).popitem()[1] for name, value in values.items()), strict=True))

    changes: dict[str, Change] = {"arguments": by_name, "update": by_name, "output": changed, "artifact": changed}
    calls = [{key: changes[key](part) if key in changes else part for key, part in call.items()} for call in turn.calls]
    snapshot: dict[str, Any] = {
        "tools": [{"name": call["name"], "arguments": call["arguments"]} for call in calls if "nested" not in call]
    }
    if turn.answer is not None:
        snapshot["answer"] = changed(turn.answer)
    extra = {
        "thread": changed(source.thread),
        "time": source.time,
        "feedback": changed(source.feedback),
        "state": by_name(_without_credentials(source.state)),
        "config": by_name(_without_credentials(source.config)),
        "replies": changed(source.replies),
    }
    return Case(
        id,
        _conversation(source.messages[: turn.asked + 1], changed, by_name),
        {"snapshot": snapshot},
        reason=_REASON,
        tags=dict.fromkeys(turn.tools),
        recorded_tools=calls,
        extra={name: value for name, value in extra.items() if value not in (None, {}, [])},
    )


def _without_credentials(values: JsonObject) -> JsonObject:
    hidden = credentials_in(values)
    return {name: value for name, value in values.items() if name not in hidden}


def _conversation(messages: list[Message], changed: Change, by_name: Change) -> list[Message]:
    """Providers refuse a call or a result with no id, so where the source has none, both get one."""
    ids = {}
    for number, (call, result) in enumerate(paired(messages), start=1):
        ids[id(call)] = ids[id(result)] = str(call["id"] or f"call_{number}")
    conversation = []
    for message in messages:
        kept = {key: message[key] for key in ("role", "name", "status") if message.get(key)}
        kept["content"] = changed(message["content"])
        if calls := message.get("tool_calls"):
            kept["tool_calls"] = [{**call, "args": by_name(call["args"]), "id": ids[id(call)]} for call in calls]
        if message["role"] == "tool":
            kept["tool_call_id"] = ids.get(id(message)) or str(message["tool_call_id"])
        conversation.append(kept)
    return conversation
