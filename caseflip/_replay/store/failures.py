"""Providers' errors to and from their stored form, so that a graph's `except` clauses see the same class.

A class is looked for among those already loaded, and no constructor runs: a cassette is data.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

from pydantic import ValidationError

from caseflip._base.jsonform import Json, JsonObject, exact_json_form
from caseflip._llm.outages import is_outage
from caseflip._llm.secrets import attributes, is_secret
from caseflip._replay.store.stand_ins import Headers, Lost, Response, not_kept

# The statuses that blame the request itself.
_WOULD_RECUR = (400, 413, 422)
# boto3 makes a class for each error of each client, when it is first needed.
_MADE_BY_BOTO = "botocore.errorfactory."


def error_form(error: Exception) -> JsonObject:
    kinds = [kind for kind in type(error).__mro__ if issubclass(kind, Exception)]
    form: JsonObject = {"classes": [class_name(kind) for kind in kinds], "text": str(error)}
    held = {name: value for name, value in vars(error).items() if not name.startswith("__")}
    kept = {
        name: without_headers(exact_json_form(value))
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
    if is_outage(error):
        form["outage"] = True
    if isinstance(error, ValidationError):
        form["invalid"] = {"title": error.title, "line_errors": json.loads(error.json(include_url=False))}
    return form


def without_headers(form: Json) -> Json:
    if not isinstance(form, dict):
        return form
    return {name: without_headers(item) for name, item in form.items() if not name.lower().endswith("headers")}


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
    return "outage" in form or (_status(form) not in _WOULD_RECUR and not is_about_a_reply(form))


def _status(form: JsonObject) -> Any:
    held = form.get("attributes", {})
    stated = form.get("response", {}).get("status_code") or held.get("status_code")
    return stated or _boto_metadata(held).get("HTTPStatusCode")


def _boto_metadata(held: JsonObject) -> JsonObject:
    return response.get("ResponseMetadata", {}) if isinstance(response := held.get("response"), dict) else {}


def classes_of_clients(callee: Any, form: JsonObject) -> list[type]:
    """The classes by the error's name that the boto3 clients of a model or a tool have."""
    if not form["classes"][0].startswith(_MADE_BY_BOTO):
        return []
    name = form["classes"][0].removeprefix(_MADE_BY_BOTO)
    held = [*attributes(callee).values(), *getattr(vars(callee).get("func"), "__globals__", {}).values()]
    clients = (
        client for client in held if type(client).__module__ == "botocore.client" and not isinstance(client, type)
    )
    found = [getattr(getattr(client, "exceptions", None), name, None) for client in clients]
    kinds = list(dict.fromkeys(kind for kind in found if isinstance(kind, type)))
    if not kinds:
        raise LookupError(f"no boto3 client at hand has the error {name}, so an `except` might not catch it")
    return kinds


def as_error(form: JsonObject, lost: Lost, known: Sequence[type] = ()) -> Exception:
    """`known` are classes of the error's name. Where there are several, an `except` for any of them catches it."""
    error = _validation_error(form) or _of_nearest_class(form, known)
    if form.get("outage") and not is_outage(error) and "response" not in form:
        # The live error showed it only through its cause, which is not kept.
        error.__cause__ = ConnectionError("The recorded call met an outage.")
    if metadata := _boto_metadata(vars(error)):
        metadata["HTTPHeaders"] = Headers("HTTPHeaders", lost)
    for name in form.get("not_kept", ["request"] if "response" in form else []):
        vars(error)[name] = not_kept(name, lost)
    if "response" in form:
        vars(error)["response"] = Response(form["response"], lost)
    return error


def _validation_error(form: JsonObject) -> Exception | None:
    # Fails for any other error, and for a kind that the user's own validator made up.
    with suppress(KeyError, TypeError):
        return ValidationError.from_exception_data(**form["invalid"], input_type="json")
    return None


def _of_nearest_class(form: JsonObject, known: Sequence[type]) -> Exception:
    loaded = loaded_classes(Exception)
    kinds = [loaded[name] for name in form["classes"] if name in loaded]
    if known:
        kinds.insert(0, known[0] if len(known) == 1 else type(known[0].__name__, tuple(known), {}))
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


def class_name(kind: type) -> str:
    return f"{getattr(kind, '__module__', '')}.{kind.__qualname__}"


def loaded_classes(base: type) -> dict[str, type]:
    """Where a notebook's cell has defined a class twice, the later one."""
    kinds, seen = [base], {id(base)}
    for kind in kinds:
        below: list[type] = type.__subclasses__(kind)
        fresh = [other for other in below if id(other) not in seen]
        seen.update(map(id, fresh))
        kinds += fresh
    return {class_name(kind): kind for kind in kinds}
