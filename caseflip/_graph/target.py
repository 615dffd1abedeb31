"""The graph under test, and how a case goes in and an answer comes out."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._model.case import Case


@dataclass(frozen=True)
class Target:
    """A compiled graph, or a function of no arguments that builds one.

    `input` is the state key that takes a case's input, or a function of the case. `answer` is the state key
    or dotted path that holds the answer, or a function of the final state. `config`, `context` and `replies`
    are each a value or a function of the case; `replies` resume each pause in turn.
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

    def __post_init__(self) -> None:
        for name, kinds, wanted in (
            ("input", str, "a state key"),
            ("answer", str, "a state key"),
            ("config", Mapping, "a dict"),
            ("replies", list | tuple, "a list"),
        ):
            value = getattr(self, name)
            if not (value is None or callable(value) or isinstance(value, kinds)):
                raise EvalError(f"Target's {name} must be {wanted} or a function, not {type(value).__name__}.")


def for_case(setting: Any, case: Case) -> Any:
    return setting(case) if callable(setting) else setting
