"""What is known about one case after it ran."""

from collections.abc import Mapping
from typing import Any, Generic, TypeVar, cast

from caseflip._base.jsonform import Json, copied
from caseflip._model.case import Case
from caseflip._model.conversation import as_objects
from caseflip._model.edits import History
from caseflip._model.events import LoggedPause, LoggedToolUse, ModelSetup, Origin, Retrieval, Stop, ToolCall, Turn
from caseflip._model.messages import messages_in
from caseflip._model.score import Score
from caseflip._model.step import ModelUsage, Outline, Step, is_call, read_usage, total
from caseflip._model.stored import StoredResult, Watched

_T = TypeVar("_T")


class _Field(Generic[_T]):
    """A read-only attribute of a result, taken from its stored form."""

    def __init__(self, default: Any = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: Any, owner: type | None = None) -> _T:
        return self if result is None else result.stored.get(self._name, self._default)  # type: ignore[return-value]


class _CopiedOnRead(dict[str, Json]):
    """Most scorers read only the answer, and copying a whole conversation for each was most of the time to score."""

    def __init__(self, stored: Mapping[str, Json]) -> None:
        super().__init__(stored)
        self._own: set[str] = set()

    def __getitem__(self, key: str) -> Json:
        if key not in self._own:
            self[key] = copied(super().__getitem__(key))
            self._own.add(key)
        return super().__getitem__(key)

    def get(self, key: str, default: Any = None) -> Json:
        # dict's own would pass __getitem__ by.
        return self[key] if key in self else default  # noqa: SIM401

    def copy(self) -> "_CopiedOnRead":
        return _CopiedOnRead(self)

    def __reduce__(self) -> tuple[Any, ...]:
        return _CopiedOnRead, (dict(self),)


class ResultData:
    """The inside of a Result. A view of its line in the run file, so fresh and loaded results cannot differ."""

    __slots__ = ("stored",)

    id = _Field[str]()
    repeat = _Field[int](0)
    status = _Field[str]()
    error = _Field[str | None]()
    answer = _Field[Json]()
    state = _Field[Json]()
    unmeasured = _Field[str | None]()
    passed = _Field[bool](False)
    model_calls = _Field[int](0)
    input_tokens = _Field[int | None](0)
    output_tokens = _Field[int | None](0)
    estimated_tokens = _Field[int | None]()
    observed = _Field[Json]()

    fingerprint = _Field[str]()
    # The graph ended well, and its state lacks the Target's answer key.
    no_answer = _Field[bool](False)
    # A timeout, or a failure beside parallel branches, left steps that depend on timing.
    unsteady = _Field[bool](False)
    # It was unmeasured before any scorer ran, so rescoring cannot measure it.
    untrusted = _Field[bool](False)
    # Its last turn is a message in which a simulated user also ended.
    last_words = _Field[bool](False)
    # None in a run from before 0.3, which saw no SDK call, no remote tool and no stop.
    watched = _Field[Watched | None]()

    def __init__(self, stored: StoredResult) -> None:
        self.stored = stored

    @property
    def case(self) -> Case:
        """The case as it was when it ran, in JSON form."""
        return Case(self.id, **self.stored["case"])

    @property
    def path(self) -> list[str]:
        return [step["node"] for step in self.stored["steps"] if is_call(step["node"])]

    @property
    def steps(self) -> list[Step]:
        history = History()
        return [outline.with_values(history.unpack(outline.stored)) for outline in self.outlines]

    @property
    def messages(self) -> list[Any]:
        """The final messages as LangChain's objects, with ids that are the same on every run."""
        return as_objects(messages_in(self.state), self.stored.get("pairing"))

    @property
    def scores(self) -> dict[str, Score]:
        return {name: Score(**score) for name, score in self.stored.get("scores", {}).items()}

    @property
    def tools(self) -> list[ToolCall]:
        return [ToolCall(**call) for call in self.stored.get("tools", ())]

    @property
    def tool_calls(self) -> int:
        return len(self.stored.get("tools", ()))

    @property
    def tool_log(self) -> list[LoggedToolUse] | None:
        """None in a run of the first release, which kept none."""
        return [LoggedToolUse(**use) for use in self.stored.get("tool_log", ())] if self.is_logged else None

    @property
    def pauses(self) -> list[LoggedPause] | None:
        """None in a run of the first release, which kept none."""
        return [LoggedPause(**pause) for pause in self.stored.get("pauses", ())] if self.is_logged else None

    @property
    def retrievals(self) -> list[Retrieval] | None:
        """None in a run from before 0.3, which kept none."""
        return [Retrieval(**found) for found in self.stored["retrievals"]] if "retrievals" in self.stored else None

    @property
    def answered_tools(self) -> dict[str, dict[str, str]]:
        return self.stored.get("answered_tools", {})

    @property
    def stops(self) -> list[Stop]:
        return [Stop(**stop) for stop in self.stored.get("stops", ())]

    @property
    def turns(self) -> list[Turn]:
        """Without a user, a case is one turn."""
        if "turns" not in self.stored:
            return [Turn(self.stored["case"]["input"], self.answer, self.path, self.tools)]
        parts = [self.of_turn(number) for number in range(len(self.stored["turns"]))]
        return [
            Turn(turn["input"], part.answer, part.path, part.tools)
            for turn, part in zip(self.stored["turns"], parts, strict=True)
        ]

    @property
    def extra_read(self) -> list[str]:
        """The keys of the case's `extra` that the Target's functions read."""
        return self.stored.get("extra_read", [])

    @property
    def outage(self) -> bool:
        """Whether it is unmeasured because a provider was out of reach, so that another try may measure it."""
        return "outage" in self.stored or ("unmet_call" in self.stored and not self.passed)

    @property
    def models(self) -> dict[str, ModelUsage]:
        """The agent's usage by model, over all steps."""
        spent: dict[str, list[ModelUsage]] = {}
        for step in self.stored["steps"]:
            for name, usage in read_usage(step.get("models", {}), step.get("bills", {})).items():
                spent.setdefault(name, []).append(usage)
        return {name: ModelUsage.sum(spent[name]) for name in sorted(spent)}

    @property
    def cache_hits(self) -> int:
        """How many replies came from LangChain's LLM cache."""
        return sum(usage.cache_hits for usage in self.models.values())

    @property
    def is_conversation(self) -> bool:
        return "turns" in self.stored

    def of_turn(self, number: int) -> "ResultData":
        """For a scorer: the result with only that turn's answer, steps, tools and pauses."""
        whole = self.stored
        if "turns" not in whole:
            return self
        turn, start = whole["turns"][number], sum(turn["tools"] for turn in whole["turns"][:number])
        history = History()
        steps = [(outline, history.unpack(outline.stored)) for outline in self.outlines]
        own = [(outline, wrote) for outline, wrote in steps if outline.turn == number]
        part = whole.copy()
        del part["turns"]
        part["case"] = {**whole["case"], "input": turn["input"]}
        part["answer"] = turn["answer"]
        part["steps"] = [{**outline.stored, "wrote": wrote, "edits": {}} for outline, wrote in own]
        part["microseconds"] = [outline.microseconds for outline, _ in own]
        part["tools"] = whole.get("tools", [])[start : start + turn["tools"]]
        before = sum(outline.turn < number for outline, _ in steps)
        part["tool_log"] = _events_of_turn(whole.get("tool_log", []), number, before)
        part["pauses"] = _events_of_turn(whole.get("pauses", []), number, before)
        part["stops"] = _events_of_turn(whole.get("stops", []), number, before)
        if "retrievals" in whole:
            part["retrievals"] = _events_of_turn(whole["retrievals"], number, before)
        return ResultData(part)

    @property
    def is_logged(self) -> bool:
        return "logged" in self.stored

    @property
    def model_setups(self) -> list[ModelSetup] | None:
        return [ModelSetup(**setup) for setup in self.stored.get("model_setups", ())] if self.is_logged else None

    @property
    def side_usage(self) -> dict[str, dict[str, ModelUsage]]:
        """By model, what the `user` and the `judge` spent. Neither counts as the agent's."""
        sides, bills = self.stored.get("side_usage", {}), self.stored.get("side_bills", {})
        return {side: read_usage(models, bills.get(side, {})) for side, models in sides.items()}

    @property
    def origin(self) -> Origin | None:
        """Where a result that a resumed run kept came from."""
        return Origin(*self.stored["origin"]) if "origin" in self.stored else None

    @property
    def outlines(self) -> list[Outline]:
        return list(map(Outline, self.stored["steps"], self.stored["microseconds"]))

    @property
    def seconds(self) -> float:
        """In its nodes. Of those that ran side by side, the slowest counts."""
        slowest: dict[tuple[int, int], int] = {}
        for step in self.outlines:
            if not step.depth:
                moment = step.turn, step.superstep
                slowest[moment] = max(slowest.get(moment, 0), step.microseconds)
        return sum(slowest.values()) / 1e6

    @property
    def path_with_supersteps(self) -> tuple[tuple[str, int], ...]:
        """The path with supersteps, so that the same nodes in sequence differ from the same nodes in parallel."""
        return tuple([(step["node"], step["superstep"]) for step in self.stored["steps"] if is_call(step["node"])])

    def has_steps_of(self, other: "ResultData") -> bool:
        mine, theirs = self.stored["steps"], other.stored["steps"]
        # An older release stored no bills.
        return mine == theirs or [{**step, "bills": 0} for step in mine] == [{**step, "bills": 0} for step in theirs]

    def count(self, counter: str) -> int | None:
        """`calls`, `model_calls`, `tool_calls` or `tokens`. None where a model reported no usage."""
        stored = self.stored
        if counter == "calls":
            return len([step for step in stored["steps"] if is_call(step["node"])])
        if counter == "tool_calls":
            return len(stored.get("tools", ()))
        if counter == "model_calls":
            return stored.get("model_calls", 0)
        if counter == "tokens":
            return total([stored["input_tokens"], stored["output_tokens"]]) if "model_calls" in stored else 0
        raise KeyError(counter)

    def copy(self) -> "ResultData":
        """For a user's code, which may sort or pop what it is given."""
        return ResultData(cast(StoredResult, _CopiedOnRead(self.stored)))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, ResultData):
            return NotImplemented
        # Time is recorded and never judged.
        return {**self.stored, "microseconds": None} == {**other.stored, "microseconds": None}

    def __hash__(self) -> int:
        return hash((self.id, self.repeat))

    def __repr__(self) -> str:
        shown = ["id", "repeat", "status", "passed", "answer", "path"]
        shown += [name for name in ("error", "unmeasured") if name in self.stored]
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"


def _events_of_turn(events: list[Any], turn: int, steps_before: int) -> list[Any]:
    own = [event for event in events if event.get("turn", 0) == turn]
    return [event | {"step": event["step"] - steps_before} if "step" in event else event for event in own]
