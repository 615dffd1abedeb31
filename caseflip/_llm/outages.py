"""Telling a provider that is out of reach from a request that it refuses. Only the second is the agent's doing."""

import json
import re
import traceback
from contextlib import suppress
from typing import Any

from caseflip._base.jsonform import Json, JsonObject

# Groq's 498 says that it has no capacity.
_OUT_OF_REACH = (401, 402, 403, 408, 429, 498)
# By name: each client has classes of its own, and none may be imported for this.
_NO_ANSWER = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Connect(ion|or)?(Closed)?Error|NetworkError|RemoteProtocolError|ProxyError"
    r"|ServerDisconnected|gaierror|RateLimit|Throttling|Overloaded|ServiceUnavailable|IncompleteStream|ModelAPIError"
    r"|(No|Default)CredentialsError"
)
# What providers call an outage that they report after the status 200 has gone out.
_AFTER_THE_STATUS = re.compile(
    r"overloaded|rate_?limit|throttl|server_?(error|exception)|unavailable|api_error|timeout|model_?stream_?error"
    r"|capacity|authentication_error|permission_error",
    re.IGNORECASE,
)
# A bad key or spent credit, which some providers report under the status 400: by a code, or only by a message.
_ACCOUNT_CODE = re.compile(r"insufficient_quota|QuotaExceeded|billing|API_KEY_INVALID|^FAILED_PRECONDITION")
_ACCOUNT_MESSAGE = re.compile(r"Your credit balance is too low|You have reached your specified .*usage limits")
# OpenAI sends this as a rate limit, though no wait would help.
_TOO_LARGE = "Request too large"
_QUOTED_CODE = re.compile(
    r"(?:ResponseError\(code='|\{'code': ')?(server_error|rate_limit_exceeded|insufficient_quota)\b"
)
_MODEL_CALL = re.compile(r"InvokeModel|Converse|langchain_\w+\.embeddings\b")
_DEEPEST = 6
_OTHER_LOOP = re.compile(r"Event loop is closed|(bound|attached) to a different (event )?loop")
_MODEL_CLIENTS = ("anthropic", "cohere", "google.genai", "groq", "litellm", "mistralai", "ollama", "openai", "together")


def causes(error: BaseException) -> list[BaseException]:
    """The error, then each one that led to it."""
    chain = [error]
    while (cause := chain[-1].__cause__ or chain[-1].__context__) is not None and cause not in chain:
        chain.append(cause)
    return chain


def is_outage(error: BaseException) -> bool:
    """For an error that a model's call raised. The outermost status decides, since clients wrap each other's errors."""
    judged = (verdict for verdict in map(_judge, causes(error)) if verdict is not None)
    return next(judged, is_loop_error(error))


def _judge(error: BaseException) -> bool | None:
    """None where this error does not show it, though its cause may."""
    reports, status, classes = _reports(error), _status(error), _class_names(error)
    codes, messages = _texts(reports, "code", "Code", "type", "status", "reason"), _texts(reports, "message")
    if "ContextOverflowError" in classes or any(message.startswith(_TOO_LARGE) for message in messages):
        return False
    if any(map(_ACCOUNT_CODE.search, codes)) or any(map(_ACCOUNT_MESSAGE.match, messages)):
        return True
    if status is not None and status >= 400:
        # Bedrock gives every failure within a stream the status 400 or 424, and tells them apart by a code.
        return status in _OUT_OF_REACH or status >= 500 or any(map(_AFTER_THE_STATUS.search, _texts(reports, "Code")))
    # An error with no code is how Ollama says that it broke down, once it has accepted the request.
    has_no_code = not codes and _texts(reports, "error") and "status_code" in vars(error)
    return (
        True
        if has_no_code or any(map(_NO_ANSWER.search, classes)) or any(map(_AFTER_THE_STATUS.search, codes))
        else None
    )


def is_clients_outage(error: BaseException) -> bool:
    """For an error from anywhere in a node, where a refused connection may as well be the agent's own bug."""
    return is_loop_error(error) or any(_is_of_a_model_client(cause) and is_outage(cause) for cause in causes(error))


def is_loop_error(error: BaseException) -> bool:
    """Whether a client was used on another event loop than the one that it is bound to."""
    return any(isinstance(cause, RuntimeError) and _OTHER_LOOP.search(str(cause)) for cause in causes(error))


def was_answered(error: BaseException) -> bool:
    """Whether the model replied, and so was paid, before its client refused the reply."""
    endings = ("FinishReasonError", "ValidationError", "OutputParserException")
    refused = any(name.endswith(endings) for name in _class_names(error))
    return (refused or _status(error) == 200) and not is_outage(error)


def reply_in(error: BaseException) -> Json:
    """The provider's reply that the error carries, or None."""
    # An error with no response, or with one that was never read or is no JSON.
    with suppress(Exception):
        return json.loads(vars(error)["response"].text)
    completion: Any = vars(error).get("completion")
    return (
        completion.model_dump(include={"usage", "model", "service_tier"})
        if hasattr(type(completion), "model_dump")
        else None
    )


def _is_of_a_model_client(error: BaseException) -> bool:
    modules = [f"{kind.__module__}." for kind in type(error).__mro__]
    if any(module.startswith(f"{client}.") for module in modules for client in _MODEL_CLIENTS):
        return True
    # boto3 and httpx serve much else, so there it matters what was called.
    called = [vars(error).get("operation_name")]
    called += [frame.f_globals.get("__name__") for frame, _ in traceback.walk_tb(error.__traceback__)]
    return any(type(name) is str and _MODEL_CALL.match(name) for name in called)


def _class_names(error: BaseException) -> list[str]:
    return [kind.__name__ for kind in type(error).__mro__]


def _reports(error: BaseException) -> list[JsonObject]:
    """What the provider said of the failure, wherever its client has put that."""
    held = vars(error)
    places = [held.get("body"), held.get("details"), *error.args[:1], _part(held.get("response"), "Error")]
    places += [reply_in(error)] if _has_response(error) else []
    found = [report for value in places for report in _unwrapped(value, _DEEPEST)]
    # LangChain keeps only the text of what the Responses API reported.
    if isinstance(error, ValueError) and (quoted := _QUOTED_CODE.match(str(error))):
        found.append({"code": quoted[1]})
    # Ollama's client does the same within a stream, and makes up the status.
    if type(error).__module__.startswith("ollama.") and held.get("status_code") == -1:
        found.append({"error": held.get("error")})
    return found


def _unwrapped(value: Any, depth: int) -> list[JsonObject]:
    """A report may stand within an event, a list or both."""
    if type(value) is list and depth:
        return [report for item in value for report in _unwrapped(item, depth - 1)]
    if type(value) is dict and depth:
        return [value, *_unwrapped([value.get(key) for key in ("error", "response", "details")], depth)]
    return []


def _texts(reports: list[JsonObject], *keys: str) -> list[str]:
    return [text for report in reports for key in keys if type(text := report.get(key)) is str]


def _has_response(error: BaseException) -> bool:
    # A replayed error has stand-ins for what was not kept. Only their type can be read without a miss.
    return type(vars(error).get("response")).__name__.endswith("Response")


def _status(error: BaseException) -> int | None:
    """A gateway such as OpenRouter sends its provider's failure under the status 200. Then that one's counts."""
    response = vars(error).get("response")
    found: list[Any] = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    found.append(_part(response, "ResponseMetadata", "HTTPStatusCode"))
    found.append(getattr(response, "status_code", None) if _has_response(error) else None)
    found += [report.get("code") for report in _reports(error)]
    statuses = [int(status) for status in found if issubclass(type(status), int) and 200 <= status < 600]
    return next((status for status in statuses if status >= 400), min(statuses, default=None))


def _part(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value
