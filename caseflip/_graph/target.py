"""The graph under test, and how a case goes in and an answer comes out."""

import inspect
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._model.case import Case
from caseflip._model.events import Turn

User = Callable[[Case, list[Turn]], Any]


@dataclass(frozen=True)
class Target:
    """A compiled graph, or a function that builds one.

    `input` is the state key that takes a case's input, or a function of the case. `answer` is the state key
    or dotted path that holds the answer, or a function of the final state. `config`, `context` and `replies`
    are each a value or a function of the case; `replies` resume each pause in turn.

    `user(case, turns)` returns the next input of a conversation, or None to end it. `setup(case, repeat)` returns
    the case's own world: a dict, or a context manager of one, with any of the keys `config`, `context`, `replies`,
    `user`, `store` and `observe`.

    In a case with `recorded_tools`, no tool runs and no node may send a request that could change something.
    `live_tools` names the tools that run all the same, and the hosts that a node may write to.
    """

    __module__ = "caseflip"

    graph: Any
    _: KW_ONLY
    input: str | Callable[[Case], Any] | None = None
    answer: str | Callable[[Any], Any] | None = None
    # These two hold secrets, and a notebook would print them.
    config: Mapping[str, Any] | Callable[[Case], Mapping[str, Any]] | None = field(default=None, repr=False)
    context: Any = field(default=None, repr=False)
    replies: Sequence[Any] | Callable[[Case], Sequence[Any] | None] | None = None
    use_async: bool | None = None
    user: User | None = None
    setup: Callable[[Case, int], Any] | None = None
    live_tools: Collection[Any] = ()

    def __post_init__(self) -> None:
        vars(self)["live_tools"] = _names(self.live_tools)
        for name, kinds, wanted in (
            ("input", str, "a state key"),
            ("answer", str, "a state key"),
            ("config", Mapping, "a dict"),
            ("replies", list | tuple, "a list"),
        ):
            value = getattr(self, name)
            if not (value is None or callable(value) or isinstance(value, kinds)):
                raise EvalError(f"Target's {name} must be {wanted} or a function, not {type(value).__name__}.")
        _check_function("user", self.user, "(case, turns), such as users.scripted")
        _check_function("setup", self.setup, "(case, repeat)")


@dataclass(frozen=True)
class ServedTarget(Target):
    """A graph from a langgraph.json. It counts on the server for its checkpointer, its store and its context."""

    graph_id: str = field(default="", kw_only=True)


def _names(given: Any) -> tuple[str, ...]:
    # A tool is a pydantic model, which can be iterated too.
    is_one = isinstance(given, str) or hasattr(given, "args_schema") or not isinstance(given, Iterable)
    names = [getattr(one, "name", getattr(one, "__name__", one)) for one in ([given] if is_one else given)]
    if wrong := [name for name in names if not isinstance(name, str)]:
        raise EvalError(f"Target's live_tools must be names of tools or hosts, not {type(wrong[0]).__name__}.")
    return tuple(sorted(set(names)))


def _check_function(name: str, function: Any, wanted: str) -> None:
    if function is None:
        return
    try:
        inspect.signature(function).bind(None, None)
    except (TypeError, ValueError):
        raise EvalError(f"Target's {name} must be a function of {wanted}.") from None


def for_case(setting: Any, case: Case) -> Any:
    return setting(case) if callable(setting) else setting
