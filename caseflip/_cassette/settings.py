"""The name and settings of a model: what shapes its replies, without what only gets a request delivered."""

import re
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableBinding, RunnableSequence, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool

from caseflip._cassette.own_code import OwnCode
from caseflip._cassette.secrets import attributes, is_schema, is_secret, snake_case
from caseflip._jsonform import Json, digest, exact_json_form, json_form

_DELIVERY = re.compile(
    r"(^|_)(url|uri|endpoint|host|port|api_base|proxy|organization|region|region_name|client|session)$"
    r"|(^|_)(retry|retries|timeout|stream|streaming)(_|$)"
    r"|^(ls_.*|structured_output_format|user|metadata|safety_identifier|callbacks|verbose)$"
)
# Some providers list few of their settings as identifying, or none.
_USUAL_SETTING = re.compile(
    r"(^|_)(model|deployment|temperature|tokens|top|seed|stop|num|penalty|betas|kwargs|format|reasoning|think"
    r"|thinking|safety|servers|system|prompt|instructions?)(_|$)"
)
_NAMES = ("model", "model_name", "model_id")
_URL = re.compile(r"(http|ws|grpc)s?://\S*")


def describe(model: Any, options: Mapping[str, Any] | None = None, within: tuple[int, ...] = ()) -> Json:
    """`options` are those of one call. `model` may be a chat model with tools, retries or fallbacks bound."""
    if id(model) in within:
        return None
    within = (*within, id(model))
    if isinstance(model, BaseChatModel):
        return _describe_chat_model(model, options or {}, within)
    if isinstance(model, RunnableWithFallbacks):
        return [describe(one, options, within) for one in model.runnables]
    if isinstance(model, RunnableSequence):
        return [describe(step, None, within) for step in model.steps]
    if isinstance(model, BasePromptTemplate):
        return repr(model)
    if isinstance(model, RunnableBinding) or isinstance(vars(model).get("bound"), Runnable):
        return describe(model.bound, {**model.kwargs, **(options or {})}, within)
    if isinstance(default := vars(model).get("default"), Runnable):
        return describe(default, options, within)
    return type(model).__name__


def _describe_chat_model(model: BaseChatModel, options: Mapping[str, Any], within: tuple[int, ...]) -> Json:
    code = OwnCode(type(model))
    declared = dict(model._identifying_params)
    settings = _fields(model, code, not declared) | declared
    settings |= {name: value for name, value in options.items() if value is not None}
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    name = next((options[key] for key in _NAMES if isinstance(options.get(key), str)), None)
    names = [settings.pop(key) for key in _NAMES if isinstance(settings.get(key), str)]
    described = {
        "provider": model._llm_type,
        "model": name or next(iter(names), None),
        "tools": _form(settings.pop("tools", None), within, filtered=True),
        "settings": _form(settings, within, filtered=True),
        "code": _code_digest(code, within),
    }
    return {key: value for key, value in described.items() if value}


def _fields(model: BaseChatModel, code: OwnCode, undeclared: bool) -> dict[str, Any]:
    return {
        name: value
        for name, value in attributes(model).items()
        if name not in BaseChatModel.model_fields and name not in code.assigned
        if _is_runnable(value)
        or (not name.startswith("_") and _is_setting(name, value, undeclared) and not _is_idle(value))
    }


def _is_setting(name: str, value: Any, undeclared: bool) -> bool:
    plain = isinstance(value, str | int | float | list | tuple | dict | BaseMessage)
    return plain and (bool(_USUAL_SETTING.search(name)) or (undeclared and isinstance(value, str | float)))


def _is_idle(value: Any) -> bool:
    # Each release of a provider's package adds switches that are off.
    return value is False or value == ""


def _is_runnable(value: Any) -> bool:
    if isinstance(value, list | tuple | dict):
        return any(isinstance(item, Runnable) for item in (value.values() if isinstance(value, dict) else value))
    return isinstance(value, Runnable)


def _code_digest(code: OwnCode, within: tuple[int, ...]) -> str | None:
    """A digest, since a text in the code may be a key."""
    reads = {
        name: value
        for name, value in code.reads.items()
        if isinstance(value, str | tuple | BaseMessage) or _is_runnable(value)
    }
    constants = sorted(repr(value) for value in code.constants if not _URL.fullmatch(str(value)))
    return digest([constants, _form(reads, within, filtered=True)]) if constants or reads else None


def _form(value: Any, within: tuple[int, ...], filtered: bool) -> Json:
    if isinstance(value, Mapping):
        items = sorted(value.items(), key=lambda item: str(item[0])) if filtered else value.items()
        return {
            str(name): _form(item, within, filtered and not is_schema(name))
            for name, item in items
            if not filtered or _counts(name, item)
        }
    if isinstance(value, list | tuple):
        return [_form(item, within, filtered) for item in value]
    if isinstance(value, Runnable) and not isinstance(value, BaseTool):
        return describe(value, None, within)
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        return exact_json_form(value.model_json_schema())
    if isinstance(value, BaseTool) or callable(value):
        # What is callable and no tool, such as a hook, is known by its name.
        with suppress(Exception):
            return exact_json_form(convert_to_openai_tool(value))
    return json_form(value)


def _counts(name: object, value: Any) -> bool:
    if value is None or (isinstance(value, dict | list) and not value):
        return False
    if isinstance(value, str) and _URL.fullmatch(value):
        return False
    return _is_runnable(value) or not (is_secret(name, value) or _DELIVERY.search(snake_case(name)))
