"""Keeping keys out of a cassette, wherever a model holds them or a provider echoes them."""

import functools
import json
import os
import re
from collections.abc import Iterable, Iterator, Mapping
from typing import Any
from urllib.parse import quote, quote_plus, unquote

from langchain_core.runnables import Runnable

from caseflip._base.jsonform import Json

HIDDEN = "<secret>"

_CREDENTIAL = re.compile(
    r"(^|_)((api|access|secret|subscription)_?keys?|(api|access|auth|authorization|bearer|session)_token|secrets?"
    r"|passwords?|credentials?|auth|authentication|authorization|cookies?|\w*headers)$"
)
# These may name a key, or something that shapes the reply.
_DOUBTFUL = re.compile(r"(^|_)(keys?|key_id|token|(api|access|auth)_tokens)$")
_VOCABULARY = re.compile(r"(^|_)(eos|bos|eot|pad|sep|unk|mask|stop)_token$")
# What travels beside a request's body. A key may stand there under any name.
_ENVELOPE = re.compile(r"(headers|query)$")
# Inside these, "url" or "key" is the name of a field that the model is shown.
_SCHEMA = re.compile(r"^(functions?|properties|\$defs|definitions)$|schema$|format$|^guided_")
_PASSWORD_IN_URL = re.compile(r"://[^/\s:@]*:([^/\s]+)@|[?&;\s](?i:password)=([^&;\s]+)")
# Providers quote a refused key with its middle starred out, which no known value would match.
_QUOTED_KEY = re.compile(r"\b(sk-[\w*-]{8,}|Bearer [\w.~+/=*-]{16,})")
_SHORTEST = 6
_DEEPEST = 8


def snake_case(name: object) -> str:
    return _snake_case(str(name))


@functools.lru_cache(maxsize=1024)
def _snake_case(name: str) -> str:
    return re.sub(r"(?<=[a-z])(?=[A-Z])|-", "_", name).lower()


def is_schema(name: object) -> bool:
    return bool(_SCHEMA.search(snake_case(name)))


def is_credential(name: object, value: Any) -> bool:
    """Whether it is surely there to gain access."""
    if isinstance(value, int | float):
        return False
    return hasattr(type(value), "get_secret_value") or bool(_CREDENTIAL.search(snake_case(name)))


def is_secret(name: object, value: Any) -> bool:
    """Whether it may be a credential."""
    doubtful = _DOUBTFUL.search(snake_case(name)) and not _VOCABULARY.search(snake_case(name))
    return is_credential(name, value) or bool(doubtful and not isinstance(value, int | float))


class Secrets:
    """The secret values among a model's attributes and a call's options."""

    def __init__(self, *holders: Any) -> None:
        self.known = frozenset(filter(_is_unmistakable, _values(holders, False, 0, envelopes=False)))
        self._possible = {value for value in _values(holders, False, 0, envelopes=True) if len(value) >= _SHORTEST}

    def hide(self, form: Json) -> Json:
        return _replaced(form, _patterns(self.known))

    def hide_in_error(self, form: Json, error: Exception) -> Json:
        """An error may echo any part of the request, such as a header that the user's HTTP client added."""
        sent = getattr(vars(error).get("request"), "headers", None)
        added = filter(_is_unmistakable, _values(sent, True, 0, envelopes=True))
        hidden = _replaced(form, [*_patterns({*self._possible, *added}), *_url_passwords(), _QUOTED_KEY.pattern])
        # A header's value may be a word such as "openai".
        return hidden | {"classes": form["classes"]}


def keys_among(variables: Mapping[str, str]) -> list[str]:
    """A tool usually takes its key from the environment, where no attribute shows it."""
    keys = [value for name, value in variables.items() if is_secret(name, value)]
    return list(filter(_is_unmistakable, keys + _passwords_in(variables.values())))


def _url_passwords() -> list[str]:
    """Patterns for the passwords in the environment's URLs. A word such as "postgres" is one only within its URL."""
    passwords = _passwords_in(os.environ.values())
    in_place = [f"(?<=:){word}(?=@)|(?<=(?i:password)=){word}" for word in _patterns(passwords)]
    return _patterns(filter(_is_unmistakable, passwords)) + in_place


def _passwords_in(texts: Iterable[str]) -> list[str]:
    """As written and as decoded, since a driver's error may quote either."""
    written = [first or second for text in texts for first, second in _PASSWORD_IN_URL.findall(text)]
    return written + [unquote(password) for password in written]


def _is_unmistakable(secret: str) -> bool:
    # A placeholder such as "unused" is also a word, and hiding it would change prompts and replies.
    return len(secret) >= 20 or (len(secret) >= 8 and bool(re.search(r"\d", secret)))


def _patterns(secrets: Iterable[str]) -> list[str]:
    spellings = {
        spelling
        for secret in secrets
        for text in [secret.encode(errors="replace")]
        for spelling in (secret, quote(text), quote(text, safe=""), quote_plus(text), json.dumps(secret)[1:-1])
    }
    return [re.escape(spelling) for spelling in sorted(spellings, key=len, reverse=True)]


def _values(value: Any, secret: bool, depth: int, envelopes: bool) -> Iterator[str]:
    if hasattr(type(value), "get_secret_value"):
        value, secret = value.get_secret_value(), True
    if isinstance(value, str):
        yield from (value, re.sub(r"^(Bearer|Basic|Token) ", "", value)) if secret else _passwords_in([value])
    elif depth > _DEEPEST:
        return
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _values(item, secret, depth + 1, envelopes)
    elif isinstance(value, Mapping | Runnable):
        fields = dict(value if isinstance(value, Mapping) else attributes(value))
        for name, item in fields.items():
            # Most headers are harmless words, so outside an error each is judged by its own name.
            named = envelopes if _ENVELOPE.search(snake_case(name)) else is_secret(name, item)
            # Beside a "value", as in a search filter, "key" says which field is meant.
            if not is_schema(name) and not (name == "key" and "value" in fields):
                yield from _values(item, secret or named, depth + 1, envelopes)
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
