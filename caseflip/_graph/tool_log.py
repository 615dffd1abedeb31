"""Every tool call that a model asked for or that ran, with the requests tied to the runs that answered them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby
from typing import Any

from langchain_core.messages import AIMessage, BaseMessage, ToolMessage
from langgraph.types import Command
from pydantic import ValidationError

from caseflip._base.jsonform import Json, describe_error
from caseflip._graph import returns
from caseflip._graph.forms import arguments_form, timed_form
from caseflip._model.stored import StoredToolUse


@dataclass(slots=True, eq=False)
class ToolRun:
    """One call of a tool. Until it ends, it counts as failed: a timeout may cut it short."""

    name: str
    arguments: Json
    id: str | None
    # The tool that made this call.
    within: "ToolRun | None"
    status: str = "error"
    output: Json = None
    # The error of a provider's client that the tool used.
    outage: str | None = None
    # It ran at a provider, or in a deployed agent.
    remote: bool = False

    def end(self, returned: Any) -> None:
        if isinstance(returned, Command):
            returned = next(reversed(last_messages(returns.updates(returned) or {})), None)
        self.status = "ok"
        if isinstance(returned, ToolMessage):
            # langchain-core 0.3 tells a handler the call's id only here.
            self.id = self.id or returned.tool_call_id
            self.status = "error" if returned.status == "error" else "ok"
            returned = returned.content if type(returned.content) is str else timed_form(returned)["content"]
        self.output = returned if type(returned) is str else timed_form(returned)

    def fail(self, error: BaseException) -> None:
        self.output = describe_error(error)
        if isinstance(error, ValidationError):
            # Its own text quotes the injected state, with ids that are new on each run.
            problems = (f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in error.errors())
            self.output = f"ValidationError: {'; '.join(problems)}"


@dataclass(slots=True, eq=False)
class AskedCalls:
    """The tool calls that one message asks for, each as its id, name and arguments."""

    calls: list[tuple[str | None, str, Json]]
    within: ToolRun | None

    @classmethod
    def of(cls, message: Any, within: ToolRun | None) -> "AskedCalls | None":
        asked = [*getattr(message, "tool_calls", ()), *getattr(message, "invalid_tool_calls", ())]
        calls = [(call.get("id"), call.get("name") or "", arguments_form(call.get("args"))) for call in asked]
        return cls(calls, within) if calls else None


def last_messages(wrote: dict[Any, Any]) -> list[BaseMessage]:
    """The end of the conversation that a node wrote, from its last AI message on. What is before may be history."""
    held = wrote.get("messages")
    last: list[BaseMessage] = []
    for message in reversed(held) if isinstance(held, list) else [held]:
        if isinstance(message, ToolMessage):
            last.append(message)
        else:
            if isinstance(message, AIMessage):
                last.append(message)
            break
    return last[::-1]


@dataclass(slots=True, eq=False)
class _Entry:
    id: str | None
    name: str
    arguments: Json
    node: str
    step: int | None
    turn: int
    run: ToolRun | None = None
    # What the model was told of a call that did not run.
    told: Json = None


@dataclass(slots=True)
class _Scope:
    """The calls of the agent itself, or those that one tool made."""

    entries: list[_Entry] = field(default_factory=list)
    # For each request that is not yet answered in full, its calls that have not run.
    waiting: list[list[_Entry]] = field(default_factory=list)


_Fit = Callable[[_Entry, ToolRun], bool]
# Ids repeat, and a node that runs tools by hand passes none and may add arguments.
_FITS: tuple[_Fit, ...] = (
    lambda entry, run: entry.id == run.id and entry.name == run.name and entry.arguments == run.arguments,
    lambda entry, run: run.id is not None and entry.id == run.id,
    lambda entry, run: run.id is None and entry.name == run.name and entry.arguments == run.arguments,
    lambda entry, run: run.id is None and entry.name == run.name,
)


class ToolLog:
    """Takes the steps in their stored order. A call keeps the place at which it was asked for."""

    def __init__(self) -> None:
        self._scopes: dict[ToolRun | None, _Scope] = {None: _Scope()}
        self._turn = 0

    def add_step(self, node: str, step: int | None, turn: int, events: Sequence[Any]) -> None:
        """Each event is an AskedCalls or a ToolRun."""
        if turn != self._turn:
            self._turn = turn
            self._scopes[None].waiting.clear()
        for kind, alike in groupby(events, type):
            if kind is ToolRun:
                self._ran(list(alike), node, step)
            else:
                for request in alike:
                    self._asked(request, node, step)

    def add_answers(self, answers: dict[str, Json], within: ToolRun | None, is_format: bool) -> None:
        """Tool messages that a node wrote. Where `is_format`, their calls were a structured response and no tool's."""
        scope = self._scope(within)
        for entry in scope.waiting[-1] if scope.waiting else ():
            if entry.id in answers:
                entry.told = answers[entry.id]
                if is_format and entry in scope.entries:
                    scope.entries.remove(entry)

    def uses(self, within: ToolRun | None = None) -> Iterator[StoredToolUse]:
        for entry in self._scopes[within].entries:
            run = entry.run or ToolRun(entry.name, entry.arguments, entry.id, within, "not_run", entry.told)
            use: StoredToolUse = {
                "name": run.name,
                "arguments": run.arguments,
                "status": run.status,
                "node": entry.node,
            }
            if run.output is not None:
                use["output"] = run.output
            if within:
                use["nested"] = True
            if entry.turn:
                use["turn"] = entry.turn
            if entry.step is not None:
                use["step"] = entry.step
            yield use
            if run in self._scopes:
                yield from self.uses(run)

    def _scope(self, within: ToolRun | None) -> _Scope:
        return self._scopes.get(within) or self._scopes.setdefault(within, _Scope())

    def _asked(self, request: AskedCalls, node: str, step: int | None) -> None:
        scope = self._scope(request.within)
        entries = [_Entry(*call, node, step, self._turn) for call in request.calls]
        scope.entries += entries
        scope.waiting.append(entries)

    def _ran(self, runs: list[ToolRun], node: str, step: int | None) -> None:
        for fits in _FITS:
            if not (runs := [run for run in runs if not self._answer(run, fits, node, step)]):
                return
        for run in runs:
            self._scope(run.within).entries.append(_Entry(run.id, run.name, run.arguments, node, step, self._turn, run))

    def _answer(self, run: ToolRun, fits: _Fit, node: str, step: int | None) -> bool:
        waiting = self._scope(run.within).waiting
        for entries in reversed(waiting) if not run.remote else ():
            for entry in entries:
                if fits(entry, run):
                    entry.run, entry.node, entry.step = run, node, step
                    entries.remove(entry)
                    if not entries:
                        waiting.remove(entries)
                    return True
        return False
