"""What is known about one case after it ran."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, field
from typing import Any, Generic, TypeVar

from caseflip._base.jsonform import Json
from caseflip._model.case import Case
from caseflip._model.edits import History

START = "__start__"
END = "__end__"
# The key under which a step keeps what a @task or an @entrypoint returned. It is not a state key.
RETURNED = "__return__"

Row = dict[str, Any]
_T = TypeVar("_T")


@dataclass(frozen=True)
class Score:
    """A scorer's finding: a number to average, whether it passes, and a note for the reader."""

    __module__ = "caseflip"

    value: float
    _: KW_ONLY
    passed: bool
    note: str = ""


@dataclass(frozen=True)
class ToolCall:
    name: str
    arguments: Json


@dataclass(frozen=True)
class Usage:
    """The calls that one step made to one model. Tokens are None where a reply gave no usage."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None


@dataclass(frozen=True)
class Step:
    """One call of a node.

    `superstep` counts from 1 among the steps of one graph, and `depth` from 0 at the top. `route` names the
    nodes that a router or a Command chose next. A step named `__start__` is no call: it is there when an
    entry router chose a route, spent something or raised.
    """

    node: str
    superstep: int
    depth: int
    attempts: int
    wrote: Mapping[str, Json]
    route: tuple[str, ...]
    error: str | None
    models: Mapping[str, Usage]
    tool_calls: int
    ms: float = field(compare=False)

    @property
    def written(self) -> int:
        return len(self.wrote) - (RETURNED in self.wrote)

    @property
    def model_calls(self) -> int:
        return sum(usage.calls for usage in self.models.values())

    @property
    def input_tokens(self) -> int | None:
        return total([usage.input_tokens for usage in self.models.values()])

    @property
    def output_tokens(self) -> int | None:
        return total([usage.output_tokens for usage in self.models.values()])


def total(counts: list[int | None]) -> int | None:
    """The sum, or None if any part is unknown: a partial sum would pass for a saving."""
    return None if None in counts else sum(filter(None, counts))


def is_call(node: str) -> bool:
    return not node.endswith(START)


class _Stored(Generic[_T]):
    """A read-only attribute of a Result, taken from its row. A row leaves out what equals the default."""

    def __init__(self, default: Any = None) -> None:
        self._default = default

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, result: "Result", owner: type | None = None) -> _T:
        value: _T = self if result is None else result._row.get(self._name, self._default)
        return value


class Result:
    """One case, run once. A view of its line in the run file, so fresh and loaded results cannot differ."""

    __slots__ = ("_row",)

    id = _Stored[str]()
    repeat = _Stored[int](0)
    status = _Stored[str]()
    error = _Stored[str | None]()
    answer = _Stored[Json]()
    state = _Stored[Json]()
    unmeasured = _Stored[str | None]()
    passed = _Stored[bool](False)
    model_calls = _Stored[int](0)
    input_tokens = _Stored[int | None](0)
    output_tokens = _Stored[int | None](0)
    estimated_tokens = _Stored[int | None]()

    def __init__(self, row: Row) -> None:
        self._row = row

    @property
    def case(self) -> Case:
        """The case as it was when it ran, in JSON form."""
        return Case(self.id, **self._row["case"])

    @property
    def path(self) -> list[str]:
        return [step["node"] for step in self._row["steps"] if is_call(step["node"])]

    @property
    def steps(self) -> list[Step]:
        history = History()
        return [
            Step(
                node=step["node"],
                superstep=step["superstep"],
                depth=step.get("depth", 0),
                attempts=step.get("attempts", 1),
                wrote=history.unpack(step),
                route=tuple(step.get("route", ())),
                error=step.get("error"),
                models={name: Usage(*usage) for name, usage in step.get("models", {}).items()},
                tool_calls=step.get("tool_calls", 0),
                ms=microseconds / 1000,
            )
            for step, microseconds in zip(self._row["steps"], self._row["microseconds"], strict=True)
        ]

    @property
    def scores(self) -> dict[str, Score]:
        return {name: Score(**score) for name, score in self._row.get("scores", {}).items()}

    @property
    def tools(self) -> list[ToolCall]:
        return [ToolCall(**call) for call in self._row.get("tools", ())]

    @property
    def tool_calls(self) -> int:
        return len(self._row.get("tools", ()))

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Result):
            return NotImplemented
        # Time is recorded and never judged.
        return self._row | {"microseconds": None} == other._row | {"microseconds": None}

    def __hash__(self) -> int:
        return hash((self.id, self.repeat))

    def __repr__(self) -> str:
        shown = ["id", "repeat", "status", "passed", "answer", "path"]
        shown += [name for name in ("error", "unmeasured") if name in self._row]
        return f"Result({', '.join(f'{name}={getattr(self, name)!r}' for name in shown)})"
