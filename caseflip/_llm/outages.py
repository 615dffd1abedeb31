"""Telling a provider that is out of reach from a request that it refuses. Only the second is the agent's doing."""

import json
import re
from contextlib import suppress
from typing import Any

from caseflip._base.jsonform import Json

_OUT_OF_REACH = (401, 402, 403, 408, 429)
# By name: each client has classes of its own, and none may be imported for this.
_NO_ANSWER = re.compile(
    r"Timeout|TimedOut|DeadlineExceeded|Connect(ion|or)?(Closed)?Error|NetworkError|RemoteProtocolError|ProxyError"
    r"|ServerDisconnected|gaierror|RateLimit|Throttling|Overloaded|ServiceUnavailable"
)
# What providers call an outage that they report inside a stream, after the status 200 has gone out.
_IN_A_STREAM = re.compile(
    r"overloaded|rate_?limit|throttl|server_?(error|exception)|service_?unavailable|api_error|timeout"
    r"|model_?stream_?error",
    re.IGNORECASE,
)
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
    for cause in causes(error):
        status = _status(cause)
        if status is not None and status >= 400:
            return status in _OUT_OF_REACH or status >= 500 or _reports_an_outage(cause, status)
        if _got_no_answer(cause) or _reports_an_outage(cause, status):
            return True
    return is_loop_error(error)


def is_clients_outage(error: BaseException) -> bool:
    """For an error from anywhere in a node, where a refused connection may as well be the agent's own bug."""
    return is_loop_error(error) or any(_is_of_a_model_client(cause) and is_outage(cause) for cause in causes(error))


def is_loop_error(error: BaseException) -> bool:
    """Whether a client was used on another event loop than the one that it is bound to."""
    return any(isinstance(cause, RuntimeError) and _OTHER_LOOP.search(str(cause)) for cause in causes(error))


def was_answered(error: BaseException) -> bool:
    """Whether the model replied, and so was paid, before its client refused the reply."""
    kinds = [kind.__name__ for kind in type(error).__mro__]
    refused = any(name.endswith(("FinishReasonError", "ValidationError", "OutputParserException")) for name in kinds)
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
    return any(module.startswith(f"{client}.") for module in modules for client in _MODEL_CLIENTS)


def _got_no_answer(error: BaseException) -> bool:
    return any(_NO_ANSWER.search(kind.__name__) for kind in type(error).__mro__)


def _status(error: BaseException) -> int | None:
    response = vars(error).get("response")
    found: list[Any] = [getattr(error, name, None) for name in ("status_code", "status", "code")]
    # A gateway such as OpenRouter sends its provider's failure under the status 200, and LangChain raises that body.
    found += [_part(body, "code") for body in error.args[:1]]
    # A replayed error has stand-ins for what was not kept. Only their type can be read without a miss.
    if type(response) is dict:
        found.append(_part(response, "ResponseMetadata", "HTTPStatusCode"))
    elif type(response).__name__.endswith("Response"):
        found.append(getattr(response, "status_code", None))
    return next((int(status) for status in found if issubclass(type(status), int) and 200 <= status < 600), None)


def _reports_an_outage(error: BaseException, status: int | None) -> bool:
    # Bedrock gives every failure within a stream the status 400 or 424, and tells them apart by a code.
    names = [_part(vars(error).get("response"), "Error", "Code")]
    if status is None or status < 400:
        body = vars(error).get("body")
        names += [_part(body, "type"), _part(body, "code"), _part(body, "error", "type")]
    return any(isinstance(name, str) and _IN_A_STREAM.search(name) for name in names)


def _part(value: Any, *keys: str) -> Json:
    for key in keys:
        value = value.get(key) if type(value) is dict else None
    return value
