"""OTLP JSON, with the attributes of OpenInference, gen_ai or Langfuse."""

from collections.abc import Iterator

from caseflip._base.jsonform import Json, JsonObject
from caseflip._traffic.messages import decoded
from caseflip._traffic.metadata import utc_time
from caseflip._traffic.readers.traces import Span, object_in

_KIND_NAMES = ("openinference.span.kind", "langfuse.observation.type", "traceloop.span.kind", "gen_ai.operation.name")
_KINDS = {
    **dict.fromkeys(("tool", "execute_tool"), "tool"),
    **dict.fromkeys(("llm", "generation", "chat", "generate_content"), "model"),
}
_THREAD_NAMES = ("session.id", "gen_ai.conversation.id", "langfuse.session.id")
_METADATA_PREFIXES = ("langfuse.observation.metadata.", "traceloop.association.properties.")
# The attributes of a span's input and output. Where a third item is True, each value is in a wrapper.
_PAYLOADS = (
    ("input.value", "output.value", False),
    ("langfuse.observation.input", "langfuse.observation.output", False),
    ("gen_ai.task.input", "gen_ai.task.output", True),
    ("traceloop.entity.input", "traceloop.entity.output", True),
    ("gen_ai.input.messages", "gen_ai.output.messages", False),
    ("gen_ai.tool.call.arguments", "gen_ai.tool.call.result", False),
)


def recognises(record: JsonObject) -> bool:
    return "scopeSpans" in record or "instrumentationLibrarySpans" in record


def spans(resource: JsonObject) -> Iterator[Span]:
    for scope in resource.get("scopeSpans") or resource.get("instrumentationLibrarySpans") or ():
        for span in scope.get("spans") or ():
            yield _span(span)


def _span(span: JsonObject) -> Span:
    attributes = {pair["key"]: _value(pair.get("value")) for pair in span.get("attributes") or ()}
    status = span.get("status") or {}
    found = Span(
        trace=span.get("traceId"),
        id=span.get("spanId"),
        parent=span.get("parentSpanId"),
        kind=_KINDS.get(str(_first(attributes, _KIND_NAMES)).lower()),
        name=_first(attributes, ("tool.name", "gen_ai.tool.name")) or span.get("name"),
        time=utc_time(span.get("startTimeUnixNano")),
        metadata=_metadata(attributes),
        error=status.get("code") in (2, "STATUS_CODE_ERROR") and (status.get("message") or "Error"),
        thread=_first(attributes, _THREAD_NAMES),
    )
    if found.matters:
        found.input, found.output = _payloads(attributes, found.kind)
    return found


def _value(typed: JsonObject | None) -> Json:
    if not typed:
        return None
    if "stringValue" in typed:
        return typed["stringValue"]
    if "arrayValue" in typed:
        return [_value(item) for item in typed["arrayValue"].get("values", ())]
    if "kvlistValue" in typed:
        return {pair["key"]: _value(pair.get("value")) for pair in typed["kvlistValue"].get("values", ())}
    return int(typed["intValue"]) if "intValue" in typed else next(iter(typed.values()))


def _first(attributes: JsonObject, names: tuple[str, ...]) -> Json:
    return next((attributes[name] for name in names if name in attributes), None)


def _metadata(attributes: JsonObject) -> JsonObject:
    spread = {key.split(".", 3)[3]: value for key, value in attributes.items() if key.startswith(_METADATA_PREFIXES)}
    # Some versions of Langfuse write each value as JSON.
    quoted = {key: value for key, value in spread.items() if isinstance(value, str) and value[:1] in ('"', "[", "{")}
    return object_in(attributes.get("metadata")) | spread | {key: decoded(value) for key, value in quoted.items()}


def _payloads(attributes: JsonObject, kind: str | None) -> tuple[Json, Json]:
    if kind == "model" and (given := _unflattened(attributes, "llm.input_messages.", "gen_ai.prompt.")):
        return given, _unflattened(attributes, "llm.output_messages.", "gen_ai.completion.")
    for input_name, output_name, wrapped in _PAYLOADS:
        if input_name in attributes or output_name in attributes:
            given, returned = attributes.get(input_name), attributes.get(output_name)
            if wrapped:
                return _unwrapped(given, "inputs"), _unwrapped(returned, "output" if kind == "tool" else "outputs")
            return given, returned
    return None, None


def _unwrapped(payload: Json, key: str) -> Json:
    held = decoded(payload)
    return held.get(key) if isinstance(held, dict) else held


def _unflattened(attributes: JsonObject, *prefixes: str) -> Json:
    """The messages that keys such as `0.message.tool_calls.1.tool_call.id` spell."""
    tree: JsonObject = {}
    for key, value in attributes.items():
        if key.startswith(prefixes):
            parts = [part for part in key.split(".")[2:] if part not in ("message", "tool_call", "message_content")]
            *path, last = ("content" if part == "contents" else part for part in parts)
            branch = tree
            for part in path:
                if not isinstance(branch.get(part), dict):
                    branch[part] = {}
                branch = branch[part]
            branch[last] = value
    return _with_lists(tree)


def _with_lists(tree: Json) -> Json:
    if not isinstance(tree, dict):
        return tree
    if all(map(str.isdigit, tree)):
        return [_with_lists(tree[key]) for key in sorted(tree, key=int)]
    return {key: _with_lists(branch) for key, branch in tree.items()}
