"""LangSmith's runs: from its client or API, its download button, or a tracer's own files."""

from collections.abc import Iterator

from caseflip._base.jsonform import Json, JsonObject
from caseflip._traffic.messages import decoded
from caseflip._traffic.metadata import utc_time
from caseflip._traffic.readers.traces import Span, object_in

_KINDS = {"tool": "tool", "llm": "model"}


def recognises(record: JsonObject) -> bool:
    return "run_type" in record or "dotted_order" in record or {"inputs", "outputs", "metadata"} <= record.keys()


def spans(run: JsonObject, trace: str | None = None) -> Iterator[Span]:
    metadata = object_in(object_in(run.get("extra")).get("metadata") or run.get("metadata"))
    id = run.get("id") or metadata.get("run_id")
    trace = run.get("trace_id") or trace or id
    yield Span(
        trace=trace,
        id=id,
        parent=run.get("parent_run_id"),
        kind=_KINDS.get(run.get("run_type") or ""),
        name=run.get("name"),
        time=utc_time(run.get("start_time")),
        input=run.get("inputs"),
        output=run.get("outputs"),
        metadata=metadata,
        error=run.get("error"),
        feedback={key: _score(stats) for key, stats in object_in(run.get("feedback_stats")).items()},
    )
    for child in decoded(run.get("child_runs")) or ():
        yield from spans(child, trace)


def _score(stats: Json) -> Json:
    stats = object_in(stats)
    return stats.get("values") if stats.get("avg") is None else stats["avg"]
