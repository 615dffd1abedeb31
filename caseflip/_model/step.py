"""One call of a node: in full, and in outline."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from caseflip._base.jsonform import Json
from caseflip._base.wrapping import public_part
from caseflip._model.stored import Bill, StoredStep

START = "__start__"
END = "__end__"
# The key under which a step keeps what a @task or an @entrypoint returned. It is not a state key.
RETURNED = "__return__"


@dataclass(frozen=True)
class Usage:
    """The calls that one step made to one model. Tokens are None where a reply gave no usage."""

    calls: int
    input_tokens: int | None
    output_tokens: int | None


@dataclass(frozen=True)
class ModelUsage(Usage):
    """With all that a run stores of it."""

    # Those of `calls` that raised.
    failed: int = 0
    # Replies from LangChain's cache, which are not among `calls`.
    cache_hits: int = 0
    # The part of `input_tokens` that the provider read from its prompt cache, and the part that it wrote there.
    cache_read_tokens: int = 0
    cache_write_tokens: int = 0
    # One for each reply that gave its usage. An older release stored only the sums above.
    bills: Sequence[Bill] = field(default=(), compare=False, kw_only=True)

    @classmethod
    def sum(cls, parts: "list[ModelUsage]") -> "ModelUsage":
        """A part whose every call was refused has no tokens to be unknown."""
        answered = [part for part in parts if part.input_tokens is not None or part.failed < part.calls] or parts
        return cls(
            sum(part.calls for part in parts),
            total([part.input_tokens for part in answered]),
            total([part.output_tokens for part in answered]),
            sum(part.failed for part in parts),
            sum(part.cache_hits for part in parts),
            sum(part.cache_read_tokens for part in parts),
            sum(part.cache_write_tokens for part in parts),
            bills=[bill for part in parts for bill in part.bills],
        )

    def stored(self) -> list[Json]:
        more = [self.failed, self.cache_hits, self.cache_read_tokens, self.cache_write_tokens]
        return [self.calls, self.input_tokens, self.output_tokens, *(more if any(more) else ())]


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
    turn: int = 0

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


class Outline:
    """A step without the values that it wrote. Nothing is decoded, so counting over a large run stays quick."""

    __slots__ = ("stored", "microseconds", "node")

    def __init__(self, stored: StoredStep, microseconds: int) -> None:
        self.stored = stored
        self.node = stored["node"]
        self.microseconds = microseconds

    @property
    def superstep(self) -> int:
        return self.stored["superstep"]

    @property
    def depth(self) -> int:
        return self.stored.get("depth", 0)

    @property
    def turn(self) -> int:
        return self.stored.get("turn", 0)

    @property
    def attempts(self) -> int:
        return self.stored.get("attempts", 1)

    @property
    def keys(self) -> list[str]:
        """The state keys that it wrote."""
        return [*self.stored.get("wrote", ()), *self.stored.get("edits", ())]

    @property
    def route(self) -> tuple[str, ...]:
        return tuple(self.stored.get("route", ()))

    @property
    def route_inferred(self) -> bool:
        """Whether the route was read from the next superstep. The first release stored no such route."""
        return "inferred" in self.stored

    @property
    def error(self) -> str | None:
        return self.stored.get("error")

    @property
    def models(self) -> dict[str, ModelUsage]:
        if "models" not in self.stored:
            return {}
        return read_usage(self.stored["models"], self.stored.get("bills", {}))

    @property
    def tool_calls(self) -> int:
        return self.stored.get("tool_calls", 0)

    @property
    def cut_short(self) -> bool:
        """Whether the call neither returned nor raised."""
        return "cut_short" in self.stored

    @property
    def asked(self) -> list[int]:
        """For a @task, its place among those that its caller asked for. Empty for a node."""
        return self.stored.get("asked", [])

    def with_values(self, wrote: Mapping[str, Json]) -> Step:
        return Step(
            node=self.node,
            superstep=self.superstep,
            depth=self.depth,
            attempts=self.attempts,
            wrote=wrote,
            route=self.route,
            error=self.error,
            models={name: public_part(Usage, usage) for name, usage in self.models.items() if usage.calls},
            tool_calls=self.tool_calls,
            ms=self.microseconds / 1000,
            turn=self.turn,
        )


def read_usage(counts: Mapping[str, list[Json]], bills: Mapping[str, list[Bill]]) -> dict[str, ModelUsage]:
    return {name: ModelUsage(*usage, bills=bills.get(name, ())) for name, usage in counts.items()}


def stored_bills(models: Mapping[str, ModelUsage]) -> dict[str, list[Bill]]:
    """Sorted, since parallel calls start in any order."""
    billed = ((name, usage.bills) for name, usage in models.items() if usage.bills)
    return {name: sorted(bills, key=repr) if bills[1:] else list(bills) for name, bills in billed}


def total(counts: list[int | None]) -> int | None:
    """The sum, or None if any part is unknown: a partial sum would pass for a saving."""
    return None if None in counts else sum(filter(None, counts))


def is_call(node: str) -> bool:
    return not node.endswith(START)
