"""Plain chat messages: a list of them, an object that holds such a list, or one on each line."""

from caseflip._base.jsonform import Json, JsonObject, look_up
from caseflip._traffic.messages import Unreadable, decoded, is_message, read_messages
from caseflip._traffic.metadata import thread_in, utc_time
from caseflip._traffic.turns import Invocation

_TIME_NAMES = ("time", "timestamp", "created_at", "createdAt")


def is_conversation(value: Json) -> bool:
    return isinstance(value, list) and any(map(is_message, value[:3]))


def held_messages(record: JsonObject, field: str) -> list[Json] | None:
    # LangGraph's server exports a thread with its state under "values".
    for path in (field, f"values.{field}"):
        if is_conversation(held := decoded(look_up(record, path))):
            return list(held)
    return None


def conversation(held: list[Json], about: JsonObject, place: str) -> Invocation:
    """`place` stands for the thread where the source names none."""
    id = about.get("id") if not is_message(about) else None
    found = Invocation(
        thread=thread_in(about) or (place if id is None else str(id)),
        time=next((utc_time(about[name]) for name in _TIME_NAMES if name in about), None),
        feedback=about.get("feedback"),
    )
    try:
        found.messages = read_messages(held)
    except Unreadable as reason:
        found.flaw = str(reason)
    return found
