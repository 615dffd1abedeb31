"""Langfuse's exports: traces, with or without their observations, and observations alone."""

from collections.abc import Iterator

from caseflip._base.jsonform import JsonObject
from caseflip._traffic.metadata import utc_time
from caseflip._traffic.readers.traces import Span, object_in

_KINDS = {"TOOL": "tool", "GENERATION": "model"}


def recognises(record: JsonObject) -> bool:
    is_trace = {"id", "timestamp"} <= record.keys() and not record.keys().isdisjoint(("output", "observations"))
    return is_trace or {"traceId", "startTime", "type"} <= record.keys()


def spans(record: JsonObject) -> Iterator[Span]:
    """A trace is a span too, since a download may leave out what its observations took and gave."""
    scores = record.get("scores")
    yield Span(
        trace=record.get("traceId") or record["id"],
        id=record.get("id") if "type" in record else "trace",
        parent=record.get("parentObservationId"),
        kind=_KINDS.get(record.get("type") or ""),
        name=record.get("name"),
        time=utc_time(record.get("startTime") or record.get("timestamp")),
        input=record.get("input"),
        output=record.get("output"),
        metadata=object_in(record.get("metadata")),
        error=record.get("level") == "ERROR" and (record.get("statusMessage") or "Error"),
        thread=record.get("sessionId"),
        feedback={
            score["name"]: score.get("stringValue") or score.get("value")
            for score in (scores if isinstance(scores, list) else ())
            if isinstance(score, dict) and "name" in score
        },
    )
    for observation in record.get("observations") or ():
        # A list of traces from the API has only the observations' ids.
        if isinstance(observation, dict):
            yield from spans({"traceId": record["id"], **observation})
