"""What a function reads from outside itself."""

from collections.abc import Iterable
from contextlib import suppress
from types import FunctionType
from typing import Any


def free_values(function: FunctionType, global_names: Iterable[str]) -> dict[str, Any]:
    """The values of those globals that exist, and then of its closure."""
    held = function.__globals__
    values = {name: held[name] for name in sorted(global_names) if name in held}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or (), strict=True):
        with suppress(ValueError):
            values[name] = cell.cell_contents
    return values
