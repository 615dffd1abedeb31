"""A result while it is being made. Nothing else changes a result's stored form."""

import functools
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import fields
from typing import Any

from caseflip._base.jsonform import Json
from caseflip._model.edits import History
from caseflip._model.events import LoggedPause, ModelSetup, Origin, Retrieval, Stop
from caseflip._model.messages import without_reasoning
from caseflip._model.result_data import ResultData
from caseflip._model.score import Score
from caseflip._model.step import ModelUsage, stored_bills
from caseflip._model.stored import (
    StoredCase,
    StoredResult,
    StoredScore,
    StoredStep,
    StoredToolCall,
    StoredToolUse,
    Watched,
)

# What a user's code or a provider may have worded, besides the steps and the scores.
_WORDED = ("error", "unmeasured", "unmet_call", "state", "answer", "turns", "observed", "tools", "tool_log", "pauses")


class Draft:
    """`result` shows what has been written so far."""

    __slots__ = ("_history", "_stored", "result")

    def __init__(self, stored: StoredResult | None = None) -> None:
        self._stored: StoredResult = {"status": "ok", "steps": [], "microseconds": []} if stored is None else stored
        self._history = History()
        self.result = ResultData(self._stored)

    @classmethod
    def of(cls, result: ResultData) -> "Draft":
        """For scoring it again. `result` stays as it is."""
        return cls(result.stored.copy())

    def set_ending(self, status: str, error: str | None) -> None:
        """For a case that did not end `ok`."""
        self._stored["status"], self._stored["error"] = status, error

    def set_state(self, state: Json) -> None:
        self._stored["state"] = state

    def set_pairing(self, pairing: list[int | None]) -> None:
        self._stored["pairing"] = pairing

    def set_answer(self, answer: Json, found: bool = True) -> None:
        self._stored["answer"] = without_reasoning(answer)
        if found:
            self._stored.pop("no_answer", None)
        else:
            self._stored["no_answer"] = True

    def add_step(self, step: StoredStep, microseconds: int) -> None:
        """Steps are added in their stored order. The draft takes `step` over."""
        if "wrote" in step:
            self._history.pack(step)
        self._stored["steps"].append(step)
        self._stored["microseconds"].append(microseconds)

    def set_watched(self, watched: Watched, retrievals: Sequence[Retrieval]) -> None:
        """For every result. These keys tell one in which nothing happened from one of a release that did not look."""
        self._stored["retrievals"] = list(map(_stored_event, retrievals)) if retrievals else []
        self._stored["watched"] = watched
        self._stored["logged"] = True

    def set_tools(self, calls: list[StoredToolCall], log: list[StoredToolUse]) -> None:
        if calls:
            self._stored["tools"] = calls
        if log:
            self._stored["tool_log"] = log

    def set_models(self, usage: ModelUsage, setups: Sequence[ModelSetup], stops: Sequence[Stop]) -> None:
        if usage.calls:
            self._stored["model_calls"] = usage.calls
            self._stored["input_tokens"], self._stored["output_tokens"] = usage.input_tokens, usage.output_tokens
        if setups:
            self._stored["model_setups"] = [
                {"node": setup.node, "model": setup.model, "prompt": setup.prompt, "tools": setup.tools}
                for setup in setups
            ]
        if stops:
            self._stored["stops"] = list(map(_stored_event, stops))

    def set_pauses(self, pauses: Iterable[LoggedPause]) -> None:
        self._stored["pauses"] = list(map(_stored_event, pauses))

    def set_answered_tools(self, tools: dict[str, dict[str, str]]) -> None:
        if tools:
            self._stored["answered_tools"] = tools

    def mark_last_words(self) -> None:
        self._stored["last_words"] = True

    def add_turn(self, input: Json, answer: Json, tool_calls: int) -> None:
        self._stored.setdefault("turns", []).append({"input": input, "answer": answer, "tools": tool_calls})

    def set_observed(self, observed: Json) -> None:
        self._stored["observed"] = observed

    def set_extra_read(self, keys: list[str]) -> None:
        self._stored["extra_read"] = keys

    def set_origin(self, origin: Origin | None) -> None:
        if origin is None:
            self._stored.pop("origin", None)
        else:
            self._stored["origin"] = list(origin)

    def set_side_usage(self, side: str, models: Mapping[str, ModelUsage]) -> None:
        """`side` is `user` or `judge`. What it spent in an earlier scoring is replaced."""
        if not models and "side_usage" not in self._stored:
            return
        sides = {name: spent for name, spent in self._stored.pop("side_usage", {}).items() if name != side}
        bills = {name: billed for name, billed in self._stored.pop("side_bills", {}).items() if name != side}
        if models:
            sides[side] = {name: usage.stored() for name, usage in models.items()}
            bills[side] = stored_bills(models)
        if sides:
            self._stored["side_usage"] = sides
        if bills:
            self._stored["side_bills"] = bills

    def set_unmet_call(self, outage: str) -> None:
        """A call of the agent's met this outage. That leaves the case unmeasured unless it passes all the same."""
        self._stored["unmet_call"] = outage

    def set_outage(self, outage: bool) -> None:
        if outage:
            self._stored["outage"] = True
        else:
            self._stored.pop("outage", None)

    def set_estimated_tokens(self, tokens: int) -> None:
        self._stored["estimated_tokens"] = tokens

    def mark_unsteady(self) -> None:
        self._stored["unsteady"] = True

    def mark_untrusted(self) -> None:
        self._stored["untrusted"] = True

    def rewrite_texts(self, change: Callable[[Json], Json]) -> None:
        """Pass all that a user's code or a provider may have worded through `change`, which returns a new value."""
        stored: Any = self._stored
        stored.update(
            {key: change(stored[key]) for key in (*_WORDED, "retrievals", "stops", "scores") if key in stored}
        )
        # Edits hold offsets into earlier values, so they are made anew.
        unpacked, self._history = History(), History()
        stored["steps"] = [self._rewritten(step, unpacked.unpack(step), change) for step in stored["steps"]]

    def _rewritten(self, step: StoredStep, wrote: dict[str, Json], change: Callable[[Json], Json]) -> StoredStep:
        step = step.copy()
        step.pop("edits", None)
        if "error" in step:
            step["error"] = change(step["error"])
        if "wrote" in step:
            step["wrote"] = dict(change(wrote))
            self._history.pack(step)
        return step

    def clear_scores(self) -> None:
        # Releases before 0.3 left the reasoning in an answer.
        if "answer" in self._stored:
            self._stored["answer"] = without_reasoning(self._stored["answer"])
        if turns := self._stored.get("turns"):
            self._stored["turns"] = [{**turn, "answer": without_reasoning(turn["answer"])} for turn in turns]
        self._stored.pop("scores", None)
        self._stored.pop("passed", None)
        self._stored.pop("unmeasured", None)
        if "untrusted" not in self._stored:
            self._stored.pop("outage", None)

    def set_scores(self, scores: Mapping[str, Score | bool], unmeasured: str | None) -> None:
        stored = self._stored["scores"] = {}
        passed = not unmeasured
        for name, score in scores.items():
            stored[name] = _stored_score(score)
            passed = passed and bool(stored[name]["passed"])
        self._stored["passed"] = passed
        if not unmeasured and not passed and "unmet_call" in self._stored:
            unmeasured = (
                f"A model's provider had an outage ({self._stored['unmet_call']}). "
                'Run the case again with resume="errors", or with --resume --retry-errors.'
            )
        if unmeasured:
            self._stored["unmeasured"] = unmeasured


def of_case(result: ResultData, id: str, repeat: int, case: StoredCase, fingerprint: str) -> ResultData:
    """What happened, with the case that it happened to."""
    named: StoredResult = {"id": id, "repeat": repeat, "case": case, "fingerprint": fingerprint}
    # These lead the line, for whoever opens the file.
    return ResultData({**named, **result.stored, **named})


def _stored_score(score: Score | bool) -> StoredScore:
    if isinstance(score, bool):
        return {"value": float(score), "passed": score}
    stored: StoredScore = {"value": score.value, "passed": score.passed}
    if score.note:
        stored["note"] = score.note
    return stored


def _stored_event(event: LoggedPause | Retrieval | Stop) -> Any:
    kind: type = type(event)
    defaults = _defaults(kind)
    return {name: value for name, value in vars(event).items() if value != defaults[name]}


@functools.cache
def _defaults(kind: Any) -> dict[str, Any]:
    return {field.name: field.default for field in fields(kind)}
