"""The name and settings of a model: what shapes its replies, without what only gets a request delivered."""

import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from enum import Enum
from typing import Any

from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.prompts import BasePromptTemplate
from langchain_core.runnables import Runnable, RunnableBinding, RunnableSequence, RunnableWithFallbacks
from langchain_core.tools import BaseTool
from langchain_core.utils.function_calling import convert_to_openai_tool
from pydantic import BaseModel

from caseflip._base.jsonform import Json, digest, exact_json_form, json_form
from caseflip._llm.own_code import OwnCode, state_of
from caseflip._llm.secrets import attributes, is_credential, is_schema, is_secret, snake_case

# These two hold for a model's own settings. Deeper down, "region" or "user" is something that the model is told.
_ENDPOINT = re.compile(
    r"(^|_)(url|uri|endpoint|host|port|api_base|proxy|organization|region|region_name|client|client_kwargs|session"
    r"|default_query)$"
)
_DELIVERY = re.compile(
    r"(^|_)(retry|retries|timeout|stream|streaming)(_|$)"
    r"|^(ls_.*|structured_output_format|user|metadata|safety_identifier|callbacks|verbose)$"
)
# Their entries are sent as settings of the request.
_MORE_SETTINGS = ("model_kwargs", "extra_body")
_KEY_IN_QUERY = ("code", "sig", "signature")
# Some providers list few of their settings as identifying, or none.
_USUAL_SETTING = re.compile(
    r"(^|_)(model|deployment|temperature|tokens|top|seed|stop|num|penalty|betas|kwargs|format|reasoning|think"
    r"|thinking|safety|servers|system|prompt|instructions?)(_|$)"
    r"|^(use_responses_api|use_previous_response_id|truncation|include|context_management|service_tier|container"
    r"|disabled_params)$"
)
# Where the request goes, who pays, how the work is split up, and what the provider keeps.
_LEAVES_THE_REPLY_ALONE = re.compile(
    r"^(project|location|vertexai|credentials_profile_name|openai_api_type|client_args|request_options"
    r"|http_socket_options|default_metadata|request_metadata|labels|store|keep_alive|polling_interval|validate_.*"
    r"|include_response_headers|chunk_size|batch_size|show_progress(_bar)?|cache_(dir|folder)|device)$"
)
_MODEL_IN_URL = re.compile(r"/(?:deployments|models|serving-endpoints)/([^/?#]+)")
_ORDER = "<order>"
_NAMES = ("model", "model_name", "model_id")
_URL = re.compile(r"(http|ws|grpc)s?://\S*")


@dataclass(frozen=True)
class _Within:
    """The models that are being described, outermost first."""

    thorough: bool
    ids: tuple[int, ...] = ()


def describe(model: Any, options: Mapping[str, Any] | None = None, *, thorough: bool = False) -> Json:
    """`options` are those of one call. `model` may be a chat model with tools, retries or fallbacks bound.

    A `thorough` description counts every setting that is not known to leave the reply alone. The other kind counts
    the usual ones, and must never change: judges' identities and cassettes of format 1 hold it.
    """
    return _describe(model, options, _Within(thorough))


def describe_tools(tools: Any) -> Json:
    """As a model is given them, without the credentials of those that its provider runs."""
    return _without_order(_form(tools, _Within(True)))


def _without_order(form: Json) -> Json:
    if isinstance(form, dict):
        return {name: _without_order(item) for name, item in form.items() if name != _ORDER}
    return list(map(_without_order, form)) if isinstance(form, list) else form


def describe_tool(tool: BaseTool) -> Json:
    fields = {name: value for name, value in _chosen_fields(tool).items() if name not in BaseTool.model_fields}
    described = {
        "tool": tool.name,
        "schema": _schema_form(tool).get("function"),
        "settings": _settings_form(fields, _Within(True, (id(tool),))),
    }
    return {key: value for key, value in described.items() if value}


def describe_embeddings(embeddings: Embeddings, options: Mapping[str, Any]) -> Json:
    held = attributes(embeddings)
    settings = {**_chosen_fields(embeddings), **options}
    inner = {name: describe_embeddings(item, {}) for name, item in held.items() if isinstance(item, Embeddings)}
    described = {
        "embeddings": type(embeddings).__name__,
        "model": next((held[name] for name in _NAMES if isinstance(held.get(name), str)), None),
        "settings": _settings_form({k: v for k, v in settings.items() if k not in _NAMES}, _Within(True)) | inner,
    }
    return {key: value for key, value in described.items() if value}


def describe_request(settings: Mapping[str, Any], headers: Mapping[str, str]) -> dict[str, Json]:
    """For the fields of an HTTP request's body. Here a stream is another reply, since it is kept as it was sent."""
    within = _Within(True)
    counted = {name: value for name, value in settings.items() if name not in ("model", "tools")}
    counted = {name: value for name, value in counted.items() if not _LEAVES_THE_REPLY_ALONE.search(name)}
    streaming = {name: settings[name] for name in ("stream", "stream_options") if settings.get(name)}
    described = {
        "tools": _form(settings.get("tools"), within),
        "settings": _settings_form(counted | _betas({"headers": headers}), within) | streaming,
    }
    return {key: value for key, value in described.items() if value}


def _describe(model: Any, options: Mapping[str, Any] | None, within: _Within) -> Json:
    if id(model) in within.ids:
        return None
    within = replace(within, ids=(*within.ids, id(model)))
    if isinstance(model, BaseChatModel):
        return _describe_chat_model(model, options or {}, within)
    if isinstance(model, RunnableWithFallbacks):
        return [_describe(one, options, within) for one in model.runnables]
    if isinstance(model, RunnableSequence):
        return [_describe(step, None, within) for step in model.steps]
    if isinstance(model, BasePromptTemplate):
        return repr(model)
    if isinstance(model, RunnableBinding) or isinstance(vars(model).get("bound"), Runnable):
        return _describe(model.bound, {**model.kwargs, **(options or {})}, within)
    if isinstance(default := vars(model).get("default"), Runnable):
        return _describe(default, options, within)
    return type(model).__name__


def _describe_chat_model(model: BaseChatModel, options: Mapping[str, Any], within: _Within) -> Json:
    code = OwnCode(type(model), portable=within.thorough)
    declared = dict(model._identifying_params)
    settings = _without_urls(_fields(model, code, not declared) | declared)
    if within.thorough:
        chosen = {name: item for name, item in _chosen_fields(model).items() if name not in BaseChatModel.model_fields}
        settings = chosen | {name: value for name, value in settings.items() if value is not None}
        settings |= _betas(attributes(model) | dict(options))
    version = getattr(model, "output_version", None)
    # Left alone, it is "v0" in some releases and None in others.
    if version and (version != "v0" or "output_version" in model.model_fields_set):
        settings["output_version"] = version
    settings |= {name: value for name, value in options.items() if value is not None}
    if "max_completion_tokens" in settings:
        settings["max_tokens"] = settings.pop("max_completion_tokens")
    name = next((options[key] for key in _NAMES if isinstance(options.get(key), str)), None)
    names = [settings.pop(key) for key in _NAMES if isinstance(settings.get(key), str)]
    described = {
        "provider": model._llm_type,
        "model": name or next(iter(names), None),
        "tools": _form(settings.pop("tools", None), within),
        "settings": _settings_form(settings, within),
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


def _chosen_fields(holder: Any) -> dict[str, Any]:
    """What may shape a reply and is not at its default, since each release of a provider's package adds fields."""
    kind: type = type(holder)
    declared = getattr(kind, "model_fields", {})
    held = {**vars(holder), **(getattr(holder, "__pydantic_extra__", None) or {})}
    state = state_of(kind)
    chosen = {
        name: value
        for name, value in held.items()
        if not (name.startswith("_") or name in state or _LEAVES_THE_REPLY_ALONE.search(name))
        if _is_data(value) and not (name in declared and value == declared[name].default)
    }
    urls = (value for value in held.values() if isinstance(value, str) and _URL.fullmatch(value))
    if deployments := sorted(name for url in urls for name in _MODEL_IN_URL.findall(url)):
        chosen["deployments"] = deployments
    return _without_urls(chosen)


def _is_data(value: Any) -> bool:
    """Not a client, a lock or a hook."""
    if isinstance(value, list | tuple | set | frozenset | dict):
        return all(item is None or _is_data(item) for item in (value.values() if isinstance(value, dict) else value))
    if isinstance(value, BaseModel):
        return not isinstance(value, Runnable | Embeddings) and _is_data(vars(value))
    return isinstance(value, str | bytes | int | float | Enum) or hasattr(value, "model_json_schema")


def _betas(settings: Mapping[str, Any]) -> dict[str, Any]:
    """The only headers that are known to change a reply."""
    headers = (held for name, held in settings.items() if name.endswith("headers") and isinstance(held, Mapping))
    return {name.lower(): held[name] for held in headers for name in held if str(name).lower().endswith("-beta")}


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


def _code_digest(code: OwnCode, within: _Within) -> str | None:
    """A digest, since a text in the code may be a key."""
    reads = {
        name: value
        for name, value in code.reads.items()
        if isinstance(value, str | tuple | BaseMessage) or _is_runnable(value)
    }
    constants = sorted(repr(value) for value in code.constants if not _URL.fullmatch(str(value)))
    return digest([constants, _settings_form(_without_urls(reads), within)]) if constants or reads else None


def _without_urls(fields: Mapping[str, Any]) -> dict[str, Any]:
    """A model's own field that holds a URL is its endpoint, whatever it is called."""
    return {name: value for name, value in fields.items() if not (isinstance(value, str) and _URL.fullmatch(value))}


def _settings_form(settings: Mapping[str, Any], within: _Within) -> Json:
    counted = {}
    for name, value in settings.items():
        if name in _MORE_SETTINGS and isinstance(value, Mapping):
            value = {key: item for key, item in value.items() if not _DELIVERY.search(snake_case(key))}
        elif name == "extra_query" and isinstance(value, Mapping):
            value = {
                key: _veiled(item)
                for key, item in value.items()
                if key not in _KEY_IN_QUERY and not is_secret(key, item)
            }
        if _is_runnable(value) or not _only_delivers(name, value):
            counted[name] = value
    return {name: form for name, form in _form(counted, within).items() if form not in (None, {}, [])}


def _only_delivers(name: str, value: Any) -> bool:
    return is_secret(name, value) or any(pattern.search(snake_case(name)) for pattern in (_ENDPOINT, _DELIVERY))


def _form(value: Any, within: _Within, told: bool = False) -> Json:
    """All but credentials counts. Where the model is `told` the value, so does what is named like one."""
    if isinstance(value, Mapping):
        return {
            str(name): _entry_form(name, item, within, told)
            for name, item in sorted(value.items(), key=lambda entry: str(entry[0]))
            if told or _is_runnable(item) or not is_credential(name, item)
        }
    if isinstance(value, list | tuple):
        return [_form(item, within, told) for item in value]
    if isinstance(value, Runnable) and not isinstance(value, BaseTool):
        return _describe(value, None, within)
    # A URL may hold a key.
    return _veiled(value) if isinstance(value, str) and _URL.fullmatch(value) else _schema_form(value)


def _entry_form(name: object, value: Any, within: _Within, told: bool) -> Json:
    if _is_runnable(value):
        return _form(value, within, told)
    if is_schema(name):
        return _schema_form(value, name)
    if is_secret(name, value):
        return _veiled(value)
    return _form(value, within, told or name == "variables")


def _veiled(value: Any) -> str:
    plain = value.get_secret_value() if hasattr(type(value), "get_secret_value") else value
    return f"<digest {digest(exact_json_form(plain))}>"


def _schema_form(value: Any, name: object = None) -> Json:
    """In full, and with the order of its fields, which is the order that the model writes them in."""
    if isinstance(value, type) and hasattr(value, "model_json_schema"):
        value = value.model_json_schema()
    elif isinstance(value, BaseTool) or callable(value):
        # What is callable and no tool, such as a hook, is known by its name.
        with suppress(Exception):
            value = convert_to_openai_tool(value)
    if isinstance(value, list | tuple):
        return [_schema_form(item) for item in value]
    if not isinstance(value, Mapping):
        return json_form(value)
    form = {str(key): _schema_form(item, key) for key, item in value.items()}
    return form | {_ORDER: ", ".join(form)} if name == "properties" and len(form) > 1 else form
