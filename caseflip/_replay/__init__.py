"""Recording a graph's calls to the outside once, and replaying them with no provider.

Others import `Cassette` from here, and `session` to open one. Read `player.py` first: it answers one case's calls.
`adapters/` leads each kind of call to it, `match/` finds the recording, and `store/` keeps it.
`guarding.py` serves a case with `recorded_tools`, through the same patches and `guard/`.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, get_args

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath

Mode = Literal["replay", "record", "update", "prune"]


@dataclass(frozen=True, init=False)
class Cassette:
    """A file of calls to chat models, embedding models and tools, for the `cassette` of `evaluate` and `rescore`.

    "replay" answers from the file and calls no provider: a request that is not there makes its case
    unmeasured. "record" calls the models and stores every call. "update" replays what matches, and records
    the rest. "prune" replays, and then drops the recordings that the run did not use.

    `tools` names the tools to record and replay; the others run for real. `ignore` holds regular expressions
    for text that may differ, such as a random id. The current date and time may always differ.
    """

    __module__ = "caseflip"

    path: Path
    mode: Mode
    tools: tuple[str, ...]
    ignore: tuple[re.Pattern[str], ...]

    def __init__(
        self,
        path: StrPath,
        mode: Mode = "replay",
        *,
        tools: Iterable[str] = (),
        ignore: Iterable[str | re.Pattern[str]] = (),
    ) -> None:
        if mode not in get_args(Mode):
            raise EvalError(f'A cassette\'s mode must be "replay", "record", "update" or "prune", not {mode!r}.')
        vars(self).update(path=Path(path), mode=mode)
        vars(self).update(tools=tuple(sorted(set(map(_tool_name, _several(tools))))))
        vars(self).update(ignore=tuple(map(_pattern, _several(ignore))))


def _several(given: Any) -> list[Any]:
    # A tool is a pydantic model, which can be iterated too.
    is_one = isinstance(given, str) or hasattr(given, "args_schema") or not isinstance(given, Iterable)
    return [] if given is None else [given] if is_one else list(given)


def _tool_name(tool: Any) -> str:
    name = getattr(tool, "name", getattr(tool, "__name__", tool))
    if not isinstance(name, str):
        raise EvalError(f"A cassette's tools must be names of tools, not {type(tool).__name__}.")
    return name


def _pattern(given: Any) -> re.Pattern[str]:
    if not isinstance(getattr(given, "pattern", given), str):
        raise EvalError(f"A cassette's ignore must hold regular expressions, not {type(given).__name__}.")
    try:
        return re.compile(given)
    except re.error as error:
        raise EvalError(f"A cassette cannot ignore {given!r}, which is no regular expression: {error}.") from None
