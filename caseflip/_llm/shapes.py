"""Reaching into JSON that a server sent, which may have any shape."""

import json
from contextlib import suppress

from caseflip._base.jsonform import Json, JsonObject


def _at(value: Json, keys: tuple[str, ...]) -> Json:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def dict_at(value: Json, *keys: str) -> JsonObject:
    found = _at(value, keys)
    return found if isinstance(found, dict) else {}


def dicts_at(value: Json, *keys: str) -> list[JsonObject]:
    found = _at(value, keys)
    return [item for item in found if isinstance(item, dict)] if isinstance(found, list) else []


def parsed(arguments: Json) -> Json:
    """A tool's arguments may come as JSON text."""
    if isinstance(arguments, str):
        with suppress(ValueError):
            return json.loads(arguments or "{}")
    return arguments
