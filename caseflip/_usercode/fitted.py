"""Telling two fitted models apart, whose class and settings are the same."""

import sys
from collections.abc import Iterator
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any

from caseflip._base.jsonform import digest

# A pipeline or a network is some thousand objects. Past this, the walk has strayed.
_MOST_OBJECTS = 5_000
_NUMBERS_OF_EACH_ARRAY = 1_000


def weights_digest(holders: list[object]) -> str | None:
    """Of the arrays that these objects hold, at any depth. None where they hold none."""
    samples = [_sample(array) for array in _arrays(holders)] if "numpy" in sys.modules else []
    return digest(sorted(samples)) if samples else None


def _arrays(holders: list[object]) -> Iterator[Any]:
    waiting: list[Any] = list(holders)
    # Each is held, so that its id stays its own.
    seen: dict[int, object] = {}
    while waiting and len(seen) < _MOST_OBJECTS:
        value = waiting.pop()
        if isinstance(value, str | bytes | int | float | type | ModuleType | FunctionType | None) or id(value) in seen:
            continue
        seen[id(value)] = value
        if hasattr(type(value), "reshape") and hasattr(type(value), "tolist"):
            yield value
        elif isinstance(value, dict | list | tuple):
            waiting += value.values() if isinstance(value, dict) else value
        else:
            # What would be pickled, which also opens a compiled class such as a decision tree.
            with suppress(Exception):
                waiting.append(value.__getstate__())


def _sample(array: Any) -> str:
    """To four digits, since the same fit differs in its last ones from one machine to the next."""
    numbers = array.reshape(-1)
    spread = numbers[:: len(numbers) // _NUMBERS_OF_EACH_ARRAY + 1].tolist()
    return digest([_rounded(item) for item in spread])


def _rounded(item: Any) -> Any:
    if isinstance(item, tuple):
        return list(map(_rounded, item))
    return f"{round(item, 8):z.4g}" if isinstance(item, float) else item if isinstance(item, int | str) else None
