"""Keeping keys out of a cassette, wherever a model holds them or a provider echoes them."""

import re
from collections.abc import Iterator, Mapping
from typing import Any

from langchain_core.runnables import Runnable

from caseflip._jsonform import Json

HIDDEN = "<secret>"

_SECRET_NAME = re.compile(
    r"(^|_)(key|key_id|apikey|token|secret|password|credentials?|auth|authorization|cookie|\w*headers)$"
)
# Inside these, "url" or "key" is the name of a field that the model is shown.
_SCHEMA = re.compile(r"^(functions?|parameters|properties)$|schema$|format$|^guided_")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s@]+)@")
# Providers quote a refused key with its middle starred out, which no known value would match.
_QUOTED_KEY = re.compile(r"\b(sk-[\w*-]{8,}|Bearer [\w.~+/=*-]{16,})")
_SHORTEST = 6
_DEEPEST = 6


def snake_case(name: object) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", str(name)).lower()


def is_schema(name: object) -> bool:
    return bool(_SCHEMA.search(snake_case(name)))


def is_secret(name: object, value: Any) -> bool:
    if isinstance(value, int | float):
        return False
    return hasattr(type(value), "get_secret_value") or bool(_SECRET_NAME.search(snake_case(name)))


class Secrets:
    """The secret values among a model's attributes and a call's options."""

    def __init__(self, *holders: Any) -> None:
        found = {secret for secret in _values(holders, False, 0) if len(secret) >= _SHORTEST}
        self._all = sorted(found, key=len, reverse=True)
        # A placeholder such as "unused" is also a word, and hiding it would change prompts and replies.
        self._unmistakable = [
            secret for secret in self._all if len(secret) >= 20 or (len(secret) >= 8 and re.search(r"\d", secret))
        ]

    def hide(self, form: Json) -> Json:
        return _replaced(form, [*map(re.escape, self._unmistakable)])

    def hide_in_error(self, form: Json) -> Json:
        return _replaced(form, [*map(re.escape, self._all), _QUOTED_KEY.pattern])


def _values(value: Any, secret: bool, depth: int) -> Iterator[str]:
    if hasattr(type(value), "get_secret_value"):
        value, secret = value.get_secret_value(), True
    if isinstance(value, str):
        yield from (value, value.removeprefix("Bearer ")) if secret else _PASSWORD_IN_URL.findall(value)
    elif depth > _DEEPEST:
        return
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, secret, depth + 1)
    elif isinstance(value, Mapping | Runnable):
        for name, item in list((value if isinstance(value, Mapping) else attributes(value)).items()):
            # Most headers are harmless words, so each is judged by its own name.
            named = is_secret(name, item) and not snake_case(name).endswith("headers")
            if not is_schema(name):
                yield from _values(item, secret or named, depth + 1)
    elif isinstance(key := getattr(value, "__dict__", {}).get("api_key"), str):
        # A vendor's client, which may have found its key in the environment.
        yield key


def attributes(holder: Any) -> dict[str, Any]:
    return {**getattr(holder, "__dict__", {}), **(getattr(holder, "__pydantic_private__", None) or {})}


def _replaced(form: Json, patterns: list[str]) -> Json:
    if not patterns:
        return form
    pattern = re.compile("|".join(patterns))

    def walk(part: Json) -> Json:
        if isinstance(part, dict):
            return {name: walk(item) for name, item in part.items()}
        if isinstance(part, list):
            return [walk(item) for item in part]
        return pattern.sub(HIDDEN, part) if isinstance(part, str) else part

    return walk(form)
