"""What happened in one result, in order: messages, tool calls, documents, other writes, pauses and errors."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice
from typing import Any, NamedTuple

from caseflip._base.jsonform import ABSENT, Json, canonical
from caseflip._base.text import as_text, visible
from caseflip._model.events import LoggedPause, LoggedToolUse, Retrieval, Stop, ToolCall
from caseflip._model.messages import is_message, messages_in, text_of
from caseflip._model.result_data import ResultData
from caseflip._model.step import END, RETURNED, START, Step, is_call
from caseflip._report.case.entries import Entry, Fields, Kind, fields_of, output_fields, said

Message = dict[str, Any]

_KINDS: dict[str, Kind] = {"ai": "model", "assistant": "model", "system": "system", "developer": "system"}
_ENDINGS = {"error": "Ends in an error", "timeout": "Times out", "paused": "Stays paused"}


class _Call(NamedTuple):
    """A step, with what the result holds about it elsewhere."""

    step: Step
    tools: list[ToolCall]
    uses: list[LoggedToolUse]
    pauses: list[LoggedPause]
    retrievals: list[Retrieval]
    stops: list[Stop]
    encloses: bool
    cut_short: bool


def transcript(result: ResultData) -> list[Entry]:
    return list(_Teller(result).entries())


class _Teller:
    def __init__(self, result: ResultData) -> None:
        self._result = result
        # Each message so far, and the last value of each key, so that one handed on is not told twice.
        self._told: set[str] = set()
        self._held: dict[str, Json] = {}
        self._input: Json = ABSENT
        self._errors: set[str] = set()
        # The tools that a model asked for, and that have not answered.
        self._asked: list[str] = []

    def entries(self) -> Iterator[Entry]:
        result = self._result
        calls = _in_order(result)
        inputs = [turn["input"] for turn in result.stored.get("turns", ())] or [result.stored["case"]["input"]]
        for turn in range(max([len(inputs), *(call.step.turn + 1 for call in calls)])):
            if turn < len(inputs):
                yield from self._given(inputs[turn], turn + 1 if result.is_conversation else 0)
            for call in calls:
                if call.step.turn == turn:
                    yield from self._step(call)
        if result.status != "ok" and (result.error or "") not in self._errors:
            yield Entry("error", _ENDINGS.get(result.status, result.status), said(result.error or ""), failed=True)

    def _given(self, input: Json, turn: int) -> Iterator[Entry]:
        self._input = input
        self._held |= input if isinstance(input, dict) else {}
        if isinstance(input, str):
            input = [{"role": "user", "content": input}]
        messages = messages_in([input] if is_message(input) else input)
        for message in messages:
            self._told.add(_identity(message))
            yield from (e._replace(turn=turn) if e.kind == "user" else e for e in self._message(message))
        rest = {key: input[key] for key in input if key != "messages"} if isinstance(input, dict) else None
        if not messages or (rest and not is_message(input)):
            yield Entry("user", "Input", fields_of(rest if messages else input), turn=0 if messages else turn)

    def _step(self, call: _Call) -> Iterator[Entry]:
        step = call.step
        messages, writes = self._news(call)
        entries = [_pause(pause) for pause in call.pauses]
        entries += map(_documents, call.retrievals)
        entries += self._tools_outside_messages(call, messages)
        entries += [entry for message in messages for entry in self._message(message)]
        entries += map(_stop, call.stops)
        unrun = (use.name for use in call.uses if use.status == "not_run")
        entries += [Entry("error", f"{visible(name)} is not run as a tool") for name in unrun]
        if writes:
            entries.append(Entry("write", ", ".join(writes), fields_of(writes)))
        if step.error and not (call.encloses and step.error in self._errors):
            self._errors.add(step.error)
            entries.append(Entry("error", "Raises an error", said(step.error), failed=True))
        elif call.cut_short and not (call.encloses or call.pauses):
            entries.append(Entry("error", "Does not finish", failed=True))
        if not entries and not call.encloses:
            entries.append(Entry("step") if is_call(step.node) else Entry("fact", "Starts"))
        node = step.node.replace(START, "start")
        route = tuple(target.replace(END, "end") for target in step.route)
        for place, entry in enumerate(entries, 1):
            yield entry._replace(node=node, route=route if place == len(entries) else ())

    def _news(self, call: _Call) -> tuple[list[Message], dict[str, Json]]:
        """The messages and the other values that a step wrote, without those that it only handed on."""
        messages: list[Message] = []
        writes: dict[str, Json] = {}
        wrote = call.step.wrote
        for key, value in wrote.items():
            before, self._held[key] = self._held.get(key, ABSENT), value
            label = "returned" if key == RETURNED else key
            if written := _as_messages(key, value):
                messages += self._untold(written, call.encloses)
            elif (call.encloses or len(wrote) > 1) and _is_same(value, self._input if before is ABSENT else before):
                continue
            elif isinstance(value, list) and isinstance(before, list) and _extends(value, before):
                writes[f"{label} (added)"] = value[len(before) :]
            else:
                writes[label] = value
        return messages, writes

    def _untold(self, messages: list[Message], encloses: bool) -> list[Message]:
        # A model may well say the same twice. A node that hands on the history starts with what the user said.
        opening = messages[0]
        is_history = _speaker(opening) == "remove" or (
            _identity(opening) in self._told and _speaker(opening) in ("user", "system")
        )
        repeated = self._told if encloses or is_history else ()
        fresh = [one for one in messages if _speaker(one) != "remove" and _identity(one) not in repeated]
        self._told.update(map(_identity, fresh))
        return fresh

    def _message(self, message: Message) -> Iterator[Entry]:
        speaker, text = _speaker(message), text_of(message)
        if speaker == "result":
            name = str(message.get("name") or next(iter(self._asked), "A tool"))
            self._answered(name)
            output = text or message["content"]
            yield Entry("result", visible(name), output_fields(output), failed=message.get("status") == "error")
            return
        requests = list(_requests(message))
        if text or not requests:
            yield Entry("user" if speaker == "remove" else speaker, fields=fields_of(text or message["content"] or ""))
        for name, arguments in requests:
            self._asked.append(name)
            yield Entry("call", visible(name), _arguments(arguments))

    def _answered(self, name: str) -> bool:
        if was_asked := name in self._asked:
            self._asked.remove(name)
        return was_asked

    def _tools_outside_messages(self, call: _Call, messages: list[Message]) -> Iterator[Entry]:
        """Those that a node or another tool called itself, and those whose result never became a message."""
        told = Counter(message.get("name") for message in messages if _speaker(message) == "result")
        ran = [use for use in call.uses if use.status != "not_run"]
        # A deployed agent's messages hold both the request and its result.
        asked = [*self._asked, *(name for message in messages for name, _ in _requests(message))]
        for tool in call.tools:
            named = [use for use in ran if use.name == tool.name]
            if use := next((use for use in named if use.arguments == tool.arguments), named[0] if named else None):
                ran.remove(use)
            nameless = tool.name in asked and not told[tool.name]
            if told[key := None if nameless else tool.name] > 0:
                told[key] -= 1
                continue
            if not self._answered(tool.name):
                yield Entry("call", visible(tool.name), _arguments(tool.arguments))
            if use:
                yield Entry("result", visible(tool.name), output_fields(use.output), failed=use.status == "error")


def _in_order(result: ResultData) -> list[_Call]:
    """A subgraph's node writes when its inner nodes are done, so it follows them."""
    steps, tools = result.steps, iter(result.tools)
    pauses = _pauses_by_step(result, steps)
    uses: dict[int | None, list[LoggedToolUse]] = {}
    for use in result.tool_log or ():
        uses.setdefault(use.step, []).append(use)
    retrievals, stops = result.retrievals or [], result.stops
    ordered: list[_Call] = []
    waiting: list[_Call] = []
    for place, (step, outline) in enumerate(zip(steps, result.outlines, strict=True)):
        while waiting and waiting[-1].step.depth >= step.depth:
            ordered.append(waiting.pop())
        encloses = place + 1 < len(steps) and steps[place + 1].depth > step.depth
        own = list(islice(tools, step.tool_calls))
        found = [one for one in retrievals if (one.step or 0) == place]
        stopped = [stop for stop in stops if (stop.step or 0) == place]
        events = uses.get(place, []), pauses.get(place, []), found, stopped
        waiting.append(_Call(step, own, *events, encloses, outline.cut_short))
    return ordered + waiting[::-1]


def _pauses_by_step(result: ResultData, steps: list[Step]) -> dict[int, list[LoggedPause]]:
    found: dict[int, list[LoggedPause]] = {}
    for pause in result.pauses or ():
        named = (place for place, step in enumerate(steps) if (step.node, step.turn) == (pause.node, pause.turn))
        found.setdefault(next(named, len(steps) - 1) if pause.step is None else pause.step, []).append(pause)
    return found


def _pause(pause: LoggedPause) -> Entry:
    parts = {"question": pause.question, "reply": pause.reply}
    return Entry("pause", fields=_arguments({name: part for name, part in parts.items() if part is not None}))


def _stop(stop: Stop) -> Entry:
    parts = {"model": stop.model, "finish_reason": stop.finish_reason, "refusal": stop.refusal}
    if stop.refusal:
        # OpenAI gives a refusal the reason of a finished reply.
        del parts["finish_reason"]
    return Entry("error", f"The reply is {stop.ended}", fields_of({k: v for k, v in parts.items() if v}), failed=True)


def _documents(found: Retrieval) -> Entry:
    parts = {"query": found.query} | ({} if found.documents else {"documents": "none"})
    for number, document in enumerate(found.documents, 1):
        parts[f"document {number}"] = document["text"]
        parts |= {f"metadata {number}": document["metadata"]} if document["metadata"] else {}
    return Entry("documents", fields=fields_of(parts))


def _as_messages(key: str, value: Json) -> list[Message]:
    """Under another key, a user's own records may have a "type" and a "content" too."""
    items = [value] if is_message(value) or not isinstance(value, list) else value
    if key == "messages":
        items = [["user", item] if isinstance(item, str) else item for item in items]
    messages = messages_in(items)
    known = ("human", "user", "tool", "remove", *_KINDS)
    is_talk = len(messages) == len(items) and all(key == "messages" or _role(one) in known for one in messages)
    return messages if is_talk else []


def _role(message: Message) -> str:
    return as_text(message.get("role") or message.get("type"))


def _speaker(message: Message) -> Any:
    role = _role(message)
    return "result" if role in ("tool", "function") else role if role == "remove" else _KINDS.get(role, "user")


def _identity(message: Message) -> str:
    return canonical([_speaker(message), text_of(message), list(_requests(message))])


def _requests(message: Message) -> Iterator[tuple[str, Json]]:
    for field in ("tool_calls", "invalid_tool_calls"):
        for request in message[field] if isinstance(message.get(field), list) else ():
            if isinstance(request, dict):
                # In OpenAI's own form, the name and the arguments stand under "function".
                named = request["function"] if isinstance(request.get("function"), dict) else request
                yield str(named.get("name")), named.get("args", named.get("arguments"))


def _arguments(arguments: Json) -> Fields:
    if isinstance(arguments, dict):
        return fields_of(arguments) if arguments else ()
    return output_fields(arguments)


def _is_same(value: Json, other: Json) -> bool:
    return value == other and canonical(value) == canonical(other)


def _extends(items: list[Json], before: list[Json]) -> bool:
    return 0 < len(before) < len(items) and items[: len(before)] == before
