"""Providers' errors to and from their stored form, so that a graph's `except` clauses see the same class.

A class is looked for among those already loaded, and no constructor runs: a cassette is data.
"""

import json
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from caseflip._base.jsonform import JsonObject, exact_json_form
from caseflip._llm.secrets import is_secret
from caseflip._replay.stand_ins import Lost, Response, not_kept

# The statuses that blame the request itself.
_WOULD_RECUR = (400, 413, 422)


def error_form(error: Exception) -> JsonObject:
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    form: JsonObject = {"classes": [_name(kind) for kind in kinds], "text": str(error)}
    held = {name: value for name, value in vars(error).items() if not name.startswith("__")}
    kept = {
        name: exact_json_form(value)
        for name, value in held.items()
        if _is_plain(value) and not (name.startswith("_") or is_secret(name, value))
    }
    if kept:
        form["attributes"] = kept
    if left_out := [name for name in held if name not in kept]:
        form["not_kept"] = left_out
    if error.args != (form["text"],) and _is_plain(list(error.args)):
        form["args"] = exact_json_form(error.args)
    response: Any = getattr(error, "response", None)
    # An error with no response, or with one that was never read.
    with suppress(Exception):
        form["response"] = {"status_code": int(response.status_code), "text": ""}
        form["response"]["text"] = str(response.text)
        form["response"]["reason_phrase"] = str(response.reason_phrase)
    if isinstance(error, ValidationError):
        form["invalid"] = {"title": error.title, "line_errors": json.loads(error.json(include_url=False))}
    return form


def _is_plain(value: Any) -> bool:
    if isinstance(value, list | dict):
        return all(map(_is_plain, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


def is_about_a_reply(form: JsonObject) -> bool:
    """Whether the model answered, and its client refused the answer.

    Status 200 does not say so: an outage in the middle of a stream has it too, and so has a proxy's page.
    """
    return "invalid" in form or form["classes"][0].endswith("FinishReasonError")


def may_pass(form: JsonObject) -> bool:
    """Whether asking again could help, as after an outage or with another key."""
    return _status(form) not in _WOULD_RECUR and not is_about_a_reply(form)


def _status(form: JsonObject) -> Any:
    return form.get("response", {}).get("status_code") or form.get("attributes", {}).get("status_code")


def as_error(form: JsonObject, lost: Lost) -> Exception:
    if "invalid" in form:
        # Fails for a kind of error that the user's own validator made up.
        with suppress(KeyError, TypeError):
            return ValidationError.from_exception_data(**form["invalid"], input_type="json")
    error = _of_nearest_class(form)
    for name in form.get("not_kept", ["request"] if "response" in form else []):
        vars(error)[name] = not_kept(name, lost)
    if "response" in form:
        vars(error)["response"] = Response(form["response"], lost)
    return error


def _of_nearest_class(form: JsonObject) -> Exception:
    loaded = _loaded_errors()
    kinds = [loaded[name] for name in form["classes"] if name in loaded]
    for kind in kinds:
        # Some classes can be neither made this way nor subclassed. Their bases are next.
        with suppress(Exception):
            return _instance(kind, form)
    return _instance(Exception, form)


def _instance(kind: type[Exception], form: JsonObject) -> Exception:
    name, text = form["classes"][0].rpartition(".")[2], form["text"]
    with suppress(Exception):
        error = _filled(kind, form)
        if kind.__name__ == name and str(error) == text:
            return error
    return _filled(type(name, (kind,), {"__str__": lambda _: text}), form)


def _filled(kind: type[Exception], form: JsonObject) -> Exception:
    builtin: Any = next(base for base in kind.__mro__ if base.__module__ == "builtins")
    error: Exception = builtin.__new__(kind)
    error.args = tuple(exact_json_form(form.get("args", [form["text"]])))
    vars(error).update(exact_json_form(form.get("attributes", {})))
    return error


def _name(kind: type) -> str:
    return f"{kind.__module__}.{kind.__qualname__}"


def _loaded_errors() -> dict[str, type[Exception]]:
    """Where a notebook's cell has defined a class twice, the later one."""
    kinds: list[type[Exception]] = [Exception]
    for kind in kinds:
        kinds += type.__subclasses__(kind)
    return {_name(kind): kind for kind in kinds}
