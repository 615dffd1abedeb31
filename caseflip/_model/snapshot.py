"""What an agent did in one turn, in the form of `expected["snapshot"]`: its tool calls and its answer."""

from collections.abc import Iterator
from itertools import groupby

from caseflip._base.jsonform import JsonObject
from caseflip._model.events import LoggedToolUse
from caseflip._model.messages import messages_in, reply_text
from caseflip._model.result_data import ResultData


def no_record(tool: str) -> str:
    """What a call is told where the case has no output for it. A result shows such a call by this text."""
    return f'Error: the tool "{tool}" was not run, and the case has no recorded output for this call.'


def call_groups(result: ResultData) -> list[list[JsonObject]]:
    """The calls that were asked for, in order. Those of one group ran side by side, and have no order."""
    steps = result.outlines

    def moment(use: LoggedToolUse) -> tuple[str, int]:
        return use.node.rpartition("/")[0], 0 if use.step is None else steps[use.step].superstep

    # What a live tool calls is its own affair, unless the record could not answer it.
    uses = [use for use in result.tool_log or () if not use.nested or use.output == no_record(use.name)]
    # A node that is retried, or resumed after a pause, makes its calls again.
    restarted = {pause.step for pause in result.pauses or ()} | {n for n, step in enumerate(steps) if step.attempts > 1}
    uses = [use for n, use in enumerate(uses) if use.step not in restarted or use not in uses[:n]]
    groups = [list(map(_call, group)) for _, group in groupby(uses, moment)]
    return groups + list(_structured_response(result, {use.name for use in uses}))


def _call(use: LoggedToolUse) -> JsonObject:
    mark = {"recorded": False} if use.output == no_record(use.name) else {}
    return {"name": use.name, "arguments": use.arguments, **mark}


def _structured_response(result: ResultData, logged: set[str]) -> Iterator[list[JsonObject]]:
    """create_agent asks for one as a tool call. The log leaves that out, and recorded messages hold it."""
    if isinstance(result.state, dict) and result.state.get("structured_response") is not None:
        for message in messages_in(result.state)[-2:-1]:
            calls = [call for call in message.get("tool_calls") or () if call["name"] not in logged]
            yield from ([{"name": call["name"], "arguments": call["args"]}] for call in calls)


def ends_early(tools: list[JsonObject]) -> bool:
    """Whether a turn is compared only as far as these calls go."""
    return any(call.get("recorded") is False or call.get("last") for call in tools)


def openings_of(result: ResultData) -> Iterator[JsonObject]:
    """Snapshots of its first calls alone, from the shortest."""
    tools: list[JsonObject] = []
    for group in call_groups(result):
        tools += group
        if ends_early(tools):
            return
        yield {"tools": [*tools[:-1], tools[-1] | {"last": True}]}


def snapshot_of(result: ResultData) -> JsonObject:
    """It ends at a call that had no record, since all that follows is the agent's reply to our error message."""
    tools: list[JsonObject] = []
    for group in call_groups(result):
        tools += group
        if ends_early(tools):
            return {"tools": tools}
    last = messages_in(result.state)[-1:]
    if result.answer is None or (last and last[0].get("role", last[0].get("type")) == "tool"):
        return {"tools": tools}
    return {"tools": tools, "answer": result.answer if (text := reply_text(result.answer)) is None else text}
