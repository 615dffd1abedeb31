"""Watching over one execution of a recorded turn."""

from collections.abc import Collection, Iterable, Iterator
from contextlib import ExitStack, contextmanager
from contextvars import ContextVar
from types import FunctionType
from typing import Any, NoReturn, TypeVar
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult
from langchain_core.tools import BaseTool
from langchain_core.tracers.context import register_configure_hook

from caseflip._base.jsonform import exact_json_form
from caseflip._llm.transport.outgoing import Outgoing
from caseflip._llm.transport.threads import case_context
from caseflip._model.active import ActiveCase, active_case
from caseflip._replay.guard.functions import KnownTools, caught
from caseflip._replay.guard.outputs import RecordedOutputs
from caseflip._replay.guard.requests import could_write, host_of, is_named, remote_servers

# Set while the graph runs. The setup, the user and the scorers are the eval's own code, and are left alone.
guarded: ContextVar["Guard | None"] = ContextVar("caseflip_guard", default=None)
register_configure_hook(guarded, inheritable=False)
in_live_tool = ContextVar("caseflip_in_live_tool", default=False)
under_way: set["Guard"] = set()

_T = TypeVar("_T")
_MAKE_IT_A_TOOL = "Give it @tool, and call it with invoke()."


class Stopped(BaseException):
    """Ends a case before it acts. Not an Exception, so that no retry or fallback catches it."""


class Guard(BaseCallbackHandler):
    """`catches` holds the catches on plain functions, until its owner closes it."""

    run_inline = True
    raise_error = True
    ignore_chain = True

    def __init__(self, active: ActiveCase, live: Collection[str], known: KnownTools, catches: ExitStack) -> None:
        self.live = live
        self.known = known
        self.outputs = RecordedOutputs(exact_json_form(active.case.recorded_tools))
        self.answered: dict[str, BaseTool] = {}
        self._active = active
        self._catches = catches
        self._model_calls: dict[UUID, dict[str, Any]] = {}
        # For each plain function, its tool. That of a live tool has none, and may run.
        self._names = {function: "" for name in live for function in known.functions_of(name)}
        for name in known.tools:
            self._catch(name, known.functions_of(name))

    def note(self, deed: str, name: str, advice: str = "") -> str:
        """On the side, since the graph may swallow even a BaseException."""
        remedy = f"If that is safe, allow it with --live-tools {name}, or Target(live_tools=...)."
        message = " ".join(filter(None, [f"Stopped before {deed}.", advice, remedy]))
        self._active.unmeasured = self._active.unmeasured or message
        return message

    def stop(self, deed: str, name: str, advice: str = "") -> NoReturn:
        raise Stopped(self.note(deed, name, advice))

    def check_request(self, request: Outgoing) -> None:
        for server in remote_servers(request):
            if not is_named(server, self.live):
                self.stop(f'a model call let the provider run the tools of "{host_of(server)}"', host_of(server))
        if could_write(request) and not (request.context.get(in_live_tool) or is_named(request.url, self.live)):
            node = "/".join(name for name, _, _ in self._active.position())
            sender = f'the node "{node}"' if node else "the graph"
            self.stop(f"{sender} sent a {request.method} to {request.host}, which could change something", request.host)

    def on_chat_model_start(self, serialized: Any, messages: Any, *, run_id: UUID, **details: Any) -> None:
        self._model_calls[run_id] = details

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, **_: Any) -> None:
        """The reply is the last thing that passes here before a node would call a plain function."""
        details = self._model_calls.pop(run_id, {})
        if any(key.endswith("structured_output_format") for key in details.get("options") or ()):
            return
        messages = (getattr(one, "message", None) for candidates in response.generations for one in candidates)
        calls = [call for message in messages for call in getattr(message, "tool_calls", ())]
        self.outputs.expect((call["name"], exact_json_form(call["args"])) for call in calls)
        shown = (details.get("invocation_params") or {}).get("tools")
        for name in sorted({call["name"] for call in calls}.difference(self.live, self.known.in_tool_nodes)):
            is_made_up = shown and self.known.in_tool_nodes and name not in repr(shown)
            self._catch(name, self.known.functions_named(name))
            if name not in self.known.tools and not is_made_up:
                self.stop(f'a node could call "{name}", which is no LangChain tool', name, _MAKE_IT_A_TOOL)

    def _catch(self, name: str, functions: Iterable[FunctionType]) -> None:
        for function in functions:
            if function not in self._names:
                self._names[function] = name
                self._catches.enter_context(caught(function, _before_plain_call))

    def check_plain_call(self, function: FunctionType) -> None:
        if name := self._names.get(function):
            self.stop_plain_call(name)

    def stop_plain_call(self, name: str) -> NoReturn:
        self.stop(f'a node called the function of the tool "{name}"', name, "Call the tool with invoke().")


@contextmanager
def setting(variable: ContextVar[_T], value: _T) -> Iterator[None]:
    token = variable.set(value)
    try:
        yield
    finally:
        variable.reset(token)


def _before_plain_call(function: FunctionType) -> None:
    if guard := guard_here():
        guard.check_plain_call(function)


def guard_here() -> Guard | None:
    return guarded.get() or case_context().get(guarded)


def check_request(request: Outgoing) -> None:
    if guard := request.context.get(guarded):
        guard.check_request(request)


def refuse_for_no_case(name: str) -> None:
    """A thread that was there before the run, such as a queue's worker, may be acting for any case."""
    if not case_context().get(active_case) and (guards := [one for one in list(under_way) if name not in one.live]):
        deed = f'the tool "{name}" ran in a thread that no case had started'
        raise RuntimeError([guard.note(deed, name) for guard in guards][0])
