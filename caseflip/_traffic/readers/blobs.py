"""A checkpointer's blobs as plain values. LangGraph's own reader imports and calls what a blob names; this does not."""

import json
from datetime import date
from pathlib import PurePosixPath
from typing import Any, NamedTuple
from uuid import UUID

import ormsgpack

from caseflip._traffic.messages import Unreadable

_DELTA_SNAPSHOT = 7
_TRANSCRIPT = 8


class Transcript(NamedTuple):
    """Where a TranscriptChannel's messages are."""

    transcript_id: str
    head: int


def load_blob(typed: tuple[str, bytes]) -> Any:
    kind, data = typed
    if kind in ("null", "empty"):
        return None
    if kind in ("bytes", "bytearray"):
        return data
    try:
        if kind == "msgpack":
            return _unpacked(data)
        if kind == "json":
            return json.loads(data, object_hook=_constructed)
    except (ValueError, TypeError, LookupError):
        raise Unreadable("a checkpoint is damaged") from None
    if "+" in str(kind):
        raise Unreadable("encrypted: in Python, give from_traffic the checkpointer that has the key")
    raise Unreadable(f"stored as {kind}, which is not read, since that could run code")


def _unpacked(data: bytes) -> Any:
    return ormsgpack.unpackb(data, ext_hook=_extension, option=ormsgpack.OPT_NON_STR_KEYS)


def _extension(code: int, data: bytes) -> Any:
    held = _unpacked(data)
    if code == _DELTA_SNAPSHOT:
        return held
    return Transcript(*held) if code == _TRANSCRIPT else _plain(held[1], held[2])


def _constructed(fields: dict[str, Any]) -> Any:
    if fields.get("lc") != 2 or fields.get("type") != "constructor":
        return fields
    arguments = fields.get("args") or [None]
    return _plain(fields["id"][-1], fields.get("kwargs") or (arguments[0] if len(arguments) == 1 else arguments))


def _plain(class_name: Any, arguments: Any) -> Any:
    """An object's fields, or the text from which pydantic would build it again."""
    if type(arguments) is dict:
        return {"__overwrite__": arguments.get("value")} if class_name == "Overwrite" else arguments
    if class_name == "UUID":
        return str(UUID(arguments))
    if class_name == "date":
        return date(*arguments).isoformat()
    if class_name == "PosixPath":
        return str(PurePosixPath(*arguments))
    return None if class_name == "SecretStr" else arguments
