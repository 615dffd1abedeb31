"""What a source notes beside the messages: the time, the thread, and the caller's own values."""

import re
from datetime import UTC, datetime

from caseflip._base.jsonform import Json, JsonObject

_THREAD_NAMES = ("thread_id", "session_id", "conversation_id", "threadId", "sessionId", "conversationId")
# Configurable values are stored among the metadata of LangGraph, its server and the tracers.
_NOT_THE_CALLERS = re.compile(
    r"(ls_|lc_|langgraph_|langsmith|langchain_|langfuse|checkpoint_|x-|__|otel_).*"
    r"|source|step|parents|writes|thread_id|thread_ts|run_id|run_attempt|revision_id|assistant_id|graph_id"
    r"|created_by|from_studio|is_langchain_root|user-agent",
    re.IGNORECASE,
)


def thread_in(fields: JsonObject) -> str | None:
    return next((str(fields[name]) for name in _THREAD_NAMES if fields.get(name) not in (None, "")), None)


def configurable_in(metadata: JsonObject) -> JsonObject:
    """LangGraph notes only texts, numbers and booleans, so anything else is the tracer's."""
    plain = {name: value for name, value in metadata.items() if isinstance(value, str | int | float)}
    return {name: value for name, value in plain.items() if not _NOT_THE_CALLERS.fullmatch(name)}


def utc_time(stated: Json) -> str | None:
    """An ISO time or one since the epoch, as a text that sorts. With no zone it is in UTC, as tracers write it."""
    try:
        if isinstance(stated, str) and not stated.isdigit():
            time = datetime.fromisoformat(stated)
        else:
            # Seconds, milliseconds and nanoseconds are all in use, and this century has ten digits of seconds.
            time = datetime.fromtimestamp(float(stated) / 10 ** max(len(str(int(stated))) - 10, 0), UTC)
        return time.replace(tzinfo=time.tzinfo or UTC).astimezone(UTC).isoformat(timespec="microseconds")
    except (TypeError, ValueError, OverflowError):
        return None
