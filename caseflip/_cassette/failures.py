"""Providers' errors to and from their stored form, so that a graph's `except` clauses see the same class.

A class is looked for among those already loaded, and no constructor runs: a cassette is data.
"""

import json
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from pydantic import ValidationError

from caseflip._cassette.secrets import is_secret
from caseflip._jsonform import Json, exact_json_form
from caseflip._records import Row

# The statuses that blame the request itself.
_WOULD_RECUR = (400, 413, 422)


@dataclass
class _Response:
    """What handlers read from an error's HTTP response. Its headers are never stored."""

    status_code: int
    text: str
    headers: dict[str, str] = field(default_factory=dict)

    def json(self) -> Json:
        return json.loads(self.text)


def error_form(error: Exception) -> Row:
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    form: Row = {"classes": [_name(kind) for kind in kinds], "text": str(error)}
    held = {
        name: exact_json_form(value)
        for name, value in vars(error).items()
        if isinstance(value, str | int | float | list | dict | None)
        and not (name.startswith("_") or is_secret(name, value))
    }
    if held:
        form["attributes"] = held
    response = getattr(error, "response", None)
    # An error with no response, or with one that was never read.
    with suppress(Exception):
        form["response"] = {"status_code": int(response.status_code), "text": ""}  # type: ignore[union-attr]
        form["response"]["text"] = str(response.text)  # type: ignore[union-attr]
    if isinstance(error, ValidationError):
        form["invalid"] = {"title": error.title, "line_errors": json.loads(error.json(include_url=False))}
    return form


def may_pass(form: Row) -> bool:
    """Whether asking again could help, as after an outage or with another key."""
    status = form.get("response", {}).get("status_code") or form.get("attributes", {}).get("status_code")
    return status not in _WOULD_RECUR and status != 200 and "invalid" not in form


def as_error(form: Row) -> Exception:
    if "invalid" in form:
        # Fails for a kind of error that the user's own validator made up.
        with suppress(KeyError, TypeError):
            return ValidationError.from_exception_data(**form["invalid"], input_type="json")
    loaded = _loaded_errors()
    kinds = [loaded[name] for name in form["classes"] if name in loaded]
    for kind in kinds:
        # Some classes can be neither made this way nor subclassed. Their bases are next.
        with suppress(Exception):
            return _instance(kind, form)
    return _instance(Exception, form)


def _instance(kind: type[Exception], form: Row) -> Exception:
    name, text = form["classes"][0].rpartition(".")[2], form["text"]
    with suppress(Exception):
        error = _filled(kind, form)
        if kind.__name__ == name and str(error) == text:
            return error
    return _filled(type(name, (kind,), {"__str__": lambda _: text}), form)


def _filled(kind: type[Exception], form: Row) -> Exception:
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: Exception = builtin.__new__(kind)
    error.args = (form["text"],)
    vars(error).update(exact_json_form(form.get("attributes", {})))
    if "response" in form:
        vars(error)["response"] = _Response(**form["response"])
    return error


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _loaded_errors() -> dict[str, type[Exception]]:
    """Where a notebook's cell has defined a class twice, the later one."""
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return {_name(kind): kind for kind in kinds}
