"""Counting the calls to models: what each cost, what it was told, and the outages that it met."""

from collections.abc import Sequence
from dataclasses import dataclass
from time import perf_counter
from typing import Any
from uuid import UUID

from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.outputs import LLMResult

from caseflip._base.jsonform import describe_error, json_form
from caseflip._llm.bills import bill_of_message, bill_of_reply
from caseflip._llm.outages import is_outage, reply_in, was_answered
from caseflip._llm.provider_tools import ProviderRun, provider_runs
from caseflip._llm.providers import provider_of_client
from caseflip._llm.stops import stop_of
from caseflip._llm.transport.as_langchain import SDK_CALL, reported_call
from caseflip._model.events import Stop
from caseflip._model.step import ModelUsage, total
from caseflip._model.stored import Bill

Metadata = dict[str, Any] | None


@dataclass(slots=True, eq=False)
class ModelCall:
    model: str
    # Chat messages, or the prompts of a text model.
    request: Any
    tools: Any = None
    # The reply is to fill a schema, so a tool call in it asks for no tool.
    structured: bool = False
    provider: str | None = None
    # None until a reply gives its usage.
    bill: Bill | None = None
    failed: bool = False
    # It failed before the model replied, so there is no usage to be unknown.
    refused: bool = False
    cached: bool = False
    # The error, until a retry gets an answer.
    outage: str | None = None
    # When it began, until anything comes back.
    silent_since: float | None = None
    # For a call that only the transport saw, `model` or `embedding`.
    by_sdk: str | None = None
    stop: Stop | None = None
    provider_runs: Sequence[ProviderRun] = ()

    @classmethod
    def starting(cls, serialized: Any, metadata: Metadata, request: Any = ()) -> "ModelCall":
        """From what LangChain tells a handler."""
        serialized, metadata = serialized or {}, metadata or {}
        name = metadata.get("ls_model_name") or serialized.get("name") or "model"
        provider = provider_of_client(metadata.get("ls_provider"), serialized.get("kwargs") or {})
        return cls(str(name), request, provider=provider, by_sdk=metadata.get(SDK_CALL), silent_since=perf_counter())

    def read(self, message: Any, output: Metadata) -> None:
        """From a reply's first message, since every candidate repeats the usage of the whole call."""
        self.bill = bill_of_message(message, output, self.provider)
        self.cached = _is_from_cache(message)
        if message is not None and (message.response_metadata or type(message.content) is list):
            self.stop, self.provider_runs = stop_of(message), provider_runs(message)

    def reading(self) -> dict[str, Any]:
        """What was read, in JSON form."""
        stop = self.stop and [self.stop.ended, self.stop.finish_reason, self.stop.refusal]
        reading = {"bill": self.bill, "stop": stop, "provider_runs": list(map(list, self.provider_runs))}
        return {name: value for name, value in reading.items() if value}

    def take(self, reading: dict[str, Any]) -> None:
        self.bill = reading.get("bill")
        self.stop = Stop(*reading["stop"]) if "stop" in reading else None
        self.provider_runs = [ProviderRun(*run) for run in reading.get("provider_runs", ())]


class Meter(BaseCallbackHandler):
    """Runs are keyed by their id's integer, which hashes faster. No handler lets its own error reach the graph."""

    run_inline = True
    # Asked before every event, and properties in the base class.
    ignore_chain = ignore_llm = ignore_chat_model = ignore_agent = False

    # The first error of our own, after which the record cannot be trusted.
    fault: Exception | None = None
    timed_out = False

    def __init__(self) -> None:
        self._models: list[ModelCall] = []
        self._open_models: dict[int, ModelCall] = {}
        self._failed_models: dict[int, ModelCall] = {}
        self._unanswered: list[ModelCall] = []
        # All that was raised, even if it was caught.
        self.errors: list[BaseException] = []

    def calls(self) -> list[ModelCall]:
        return self._models

    def usage(self) -> dict[str, ModelUsage]:
        return usage_by_model(self._models) if self._models else {}

    def outage(self) -> str | None:
        """An outage that no retry overcame. The least of several, since parallel calls fail in any order."""
        if not self._unanswered:
            return None
        return min((f"{call.model}: {call.outage}" for call in self._unanswered if call.outage), default=None)

    def note_silence(self, seconds: float) -> None:
        """At a timeout. A client that waits out a rate limit, or a provider that hangs, raises nothing by then."""
        self.timed_out = True
        for call in list(self._models):
            if call.silent_since is not None and perf_counter() - call.silent_since >= seconds:
                call.outage = "one call got no reply for most of the timeout, which may also be too short"
                self._unanswered.append(call)

    def _started(self, call: ModelCall, run: int, parent_run_id: UUID | None, metadata: Metadata) -> None:
        self._models.append(call)

    def _replied(self, run: int, message: Any, call: ModelCall) -> None:
        """A model gave a message."""

    def on_llm_start(self, serialized: Any, prompts: Any, **details: Any) -> None:
        self.on_chat_model_start(serialized, [prompts], **details)

    def on_chat_model_start(
        self,
        serialized: Any,
        messages: Any,
        *,
        run_id: UUID,
        parent_run_id: UUID | None = None,
        metadata: Metadata = None,
        invocation_params: Metadata = None,
        options: Metadata = None,
        **_: Any,
    ) -> None:
        try:
            if self._failed_models and (retried := self._failed_models.pop(run_id.int, None)):
                # An SDK's own retry is the same call.
                retried.failed, retried.refused, retried.outage = False, False, None
                retried.silent_since, self._open_models[run_id.int] = perf_counter(), retried
                return
            call = ModelCall.starting(serialized, metadata, messages[0] if messages else [])
            call.tools = _tools_in(invocation_params or {})
            call.structured = any(key.endswith("structured_output_format") for key in options or ())
            if not call.by_sdk:
                reported_call.set(call)
            self._started(call, run_id.int, parent_run_id, metadata)
            self._open_models[run_id.int] = call
        except Exception as fault:
            self.fault = self.fault or fault

    def on_llm_new_token(self, token: Any, *, run_id: UUID, **_: Any) -> None:
        if call := self._open_models.get(run_id.int):
            call.silent_since = None

    def on_llm_end(self, response: LLMResult, *, run_id: UUID, reading: Metadata = None, **_: Any) -> None:
        """A call that a cassette skips comes with the `reading` of its recorded reply."""
        try:
            if call := self._open_models.pop(run_id.int, None):
                call.silent_since = None
                message = first_message(response)
                call.take(reading) if reading else call.read(message, response.llm_output)
                if self._unanswered:
                    self._overcome(call)
                self._replied(run_id.int, message, call)
        except Exception as fault:
            self.fault = self.fault or fault

    def on_llm_error(self, error: BaseException, *, run_id: UUID, **_: Any) -> None:
        try:
            call = self._open_models.pop(run_id.int, None)
            # A stream that its reader left was answered, and paid for.
            if call and isinstance(error, Exception):
                self._note_failure(call, error)
                if call.by_sdk:
                    self._failed_models[run_id.int] = call
        except Exception as fault:
            self.fault = self.fault or fault

    def _note_failure(self, call: ModelCall, error: Exception) -> None:
        self.errors.append(error)
        call.failed, call.silent_since = True, None
        if was_answered(error):
            call.bill = bill_of_reply(reply_in(error), call.provider)
            self._overcome(call)
            return
        call.refused = True
        if is_outage(error):
            call.outage = describe_error(error)
            self._unanswered.append(call)
        else:
            self._overcome(call)

    def _overcome(self, answered: ModelCall) -> None:
        """The provider is there again. Another model's answer is no retry: the agent would not have been the same."""
        for call in self._unanswered:
            if call.outage and call.model == answered.model and json_form(call.request) == json_form(answered.request):
                call.outage = None


def usage_by_model(calls: list[ModelCall]) -> dict[str, ModelUsage]:
    by_model: dict[str, list[ModelCall]] = {}
    for call in calls:
        by_model.setdefault(call.model, []).append(call)
    return {name: usage_of(by_model[name]) for name in sorted(by_model)}


def usage_of(calls: Sequence[ModelCall]) -> ModelUsage:
    paid = failed = cache_read = cache_write = 0
    inputs, outputs, bills = [], [], []
    for call in calls:
        if call.cached:
            continue
        paid += 1
        failed += call.failed
        if call.bill:
            bills.append(call.bill)
        if not call.refused:
            units = call.bill["units"] if call.bill else {}
            inputs.append(units.get("input_tokens"))
            outputs.append(units.get("output_tokens"))
            cache_read += units.get("cache_read_tokens", 0)
            cache_write += units.get("cache_write_tokens", 0)
    tokens = (total(inputs), total(outputs)) if inputs or not paid else (None, None)
    return ModelUsage(paid, *tokens, failed, len(calls) - paid, cache_read, cache_write, bills=bills)


def _tools_in(settings: dict[str, Any]) -> Any:
    return settings.get("tools") or settings.get("functions") or settings.get("toolConfig")


def first_message(response: LLMResult) -> Any:
    candidates = response.generations[0] if response.generations else ()
    return getattr(candidates[0], "message", None) if candidates else None


def _is_from_cache(message: Any) -> bool:
    """By LangChain's mark on a reply from its cache."""
    return (getattr(message, "usage_metadata", None) or {}).get("total_cost") == 0
