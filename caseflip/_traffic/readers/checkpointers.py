"""Any LangGraph checkpointer, through its own `list`."""

import asyncio
import copy
import sqlite3
from contextlib import nullcontext
from functools import partial
from typing import Any

from langgraph.checkpoint.serde.jsonplus import JsonPlusSerializer

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import JsonObject, is_instance
from caseflip._traffic.messages import Unreadable
from caseflip._traffic.readers import sqlite
from caseflip._traffic.readers.blobs import Transcript, load_blob
from caseflip._traffic.readers.checkpoints import Saved


def threads_in_checkpointer(checkpointer: Any) -> sqlite.Threads:
    saver = copy.copy(checkpointer)
    saver.serde = _harmless(saver.serde)
    if isinstance(getattr(saver, "conn", None), sqlite3.Connection):
        yield from sqlite.threads_in(saver.conn, saver.serde.loads_typed)
        return
    try:
        for thread in _thread_ids(saver):
            listed = saver.list({"configurable": {"thread_id": thread}})
            yield str(thread), [_saved(saver, stored) for stored in listed]
    except asyncio.InvalidStateError:
        raise EvalError(
            "An async checkpointer cannot be read from its own event loop. "
            "Use `await asyncio.to_thread(from_traffic, checkpointer)`."
        ) from None
    except Unreadable as reason:
        raise EvalError(f"The checkpointer cannot be read. Its values are {reason}.") from None


def _harmless(serde: Any) -> Any:
    """The serializer with our own reader inside it, so that one that decrypts still does."""
    serde = copy.copy(serde)
    if isinstance(serde, JsonPlusSerializer):
        vars(serde)["loads_typed"] = load_blob
    elif hasattr(serde, "serde"):
        serde.serde = _harmless(serde.serde)
    else:
        raise EvalError(
            f"The checkpointer's serializer, {type(serde).__name__}, may run code from what it reads. "
            "Export each thread's messages as JSON, and import that."
        )
    return serde


def _thread_ids(saver: Any) -> list[Any]:
    if not is_instance(saver, "langgraph.checkpoint.postgres", "PostgresSaver"):
        return list(dict.fromkeys(stored.config["configurable"]["thread_id"] for stored in saver.list(None)))
    # Its `list` would fetch the whole database at once.
    is_pool = not hasattr(saver.conn, "cursor")
    with saver.lock, saver.conn.connection() if is_pool else nullcontext(saver.conn) as connection:
        rows = connection.execute("SELECT DISTINCT thread_id FROM checkpoints ORDER BY 1").fetchall()
    return [row["thread_id"] if isinstance(row, dict) else row[0] for row in rows]


def _saved(saver: Any, stored: Any) -> Saved:
    place = stored.config["configurable"]
    parent = stored.parent_config["configurable"]["checkpoint_id"] if stored.parent_config else None
    load = partial(_with_transcripts, saver, stored)
    writes = list(stored.pending_writes or ())
    return Saved(place["checkpoint_id"], parent, place.get("checkpoint_ns", ""), stored.metadata, load, writes)


def _with_transcripts(saver: Any, stored: Any) -> JsonObject:
    values = dict(stored.checkpoint["channel_values"])
    for key, value in values.items():
        if isinstance(value, Transcript):
            values[key] = [entry.value for entry in saver.get_transcript(config=stored.config, ref=value).entries]
    return {**stored.checkpoint, "channel_values": values}
