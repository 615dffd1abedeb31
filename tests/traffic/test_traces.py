"""Turns from tracers' exports."""

import json
import random

import pytest
from desk_traffic import BUSY_DAY, busy_day, outline
from langchain_core.load import dumpd
from langchain_core.messages import BaseMessage
from langchain_core.tracers.run_collector import RunCollectorCallbackHandler
from langgraph.checkpoint.memory import MemorySaver
from langgraph.types import Command

import caseflip as cf

FIVE = ["checkpoints.sqlite", "langsmith.jsonl", "genai.otlp.jsonl", "openinference.otlp.jsonl", "langfuse.otlp.jsonl"]
ASKED = {"role": "user", "content": "Where is order 11?"}
ANSWERED = {"role": "assistant", "content": "It is shipped."}


def write_lines(path, records):
    path.write_text("".join(json.dumps(record) + "\n" for record in records))
    return path


def test_five_sources_of_the_same_traffic_give_the_same_cases(shared_data):
    def timeless(name):
        turns = cf.from_traffic(shared_data / "traffic" / name)
        assert all(case.extra.pop("time").startswith("2026-12-28T09:00:3") for case in turns)
        return turns

    first, *others = map(timeless, FIVE)
    assert others == [first] * 4
    assert [(case.extra["thread"], len(case.input), case.expected["snapshot"]["answer"]) for case in first] == [
        ("t1", 1, "Order 11 is shipped."),
        ("t1", 5, "I have refunded 40 USD."),
        ("t2", 1, "안녕하세요. 무엇을 도와드릴까요?"),
        ("t3", 1, "Order 12 is lost and order 13 is packed."),
    ]
    refund = {"name": "refund", "arguments": {"order": "11", "reason": "asked"}, "output": "40 USD"}
    assert [case.recorded_tools for case in first][1:3] == [[refund], []]
    together = cf.from_traffic(*(shared_data / "traffic" / name for name in FIVE), limit=None)
    assert [case.id for case in together] == [case.id for case in first]


def test_a_download_from_langfuse(shared_data):
    (case,) = cf.from_traffic(shared_data / "traffic" / "langfuse-langgraph-python.json")
    assert case.input == [{"role": "user", "content": "Search the web for 'example' and summarize."}]
    assert case.expected["snapshot"]["tools"] == [{"name": "Web-Search", "arguments": {"query": "example"}}]
    assert case.extra == {
        "thread": "demo-thread-1",
        "time": "2025-08-22T09:38:56.228000+00:00",
        "feedback": {"hallucination": 0.1, "toxicity": 0},
    }


def as_json(value):
    if isinstance(value, Command):
        return {"update": value.update, "resume": value.resume}
    return dumpd(value) if isinstance(value, BaseMessage) else str(value)


def test_real_langsmith_runs_in_any_order_and_over_two_files(tmp_path):
    collector = RunCollectorCallbackHandler()
    busy_day(MemorySaver(), callbacks=[collector])
    runs, waiting = [], list(collector.traced_runs)
    names = ("id", "trace_id", "parent_run_id", "name", "run_type", "start_time", "inputs", "outputs", "extra", "error")
    while waiting:
        run = waiting.pop()
        waiting += run.child_runs
        runs.append(json.loads(json.dumps({name: getattr(run, name) for name in names}, default=as_json)))
    random.Random(1).shuffle(runs)
    (tmp_path / "b.json").write_text(json.dumps({"runs": runs[1::2]}, indent=2))
    assert outline(cf.from_traffic(write_lines(tmp_path / "a", runs[::2]), tmp_path / "b.json")) == BUSY_DAY


def run(id, **fields):
    usual = {"inputs": {"messages": [ASKED]}, "outputs": {"messages": [ASKED, ANSWERED]}}
    return {"id": id, "trace_id": id, "run_type": "chain", "start_time": "2026-01-02T03:04:05", **usual, **fields}


def test_a_run_in_two_halves_with_feedback_and_the_callers_values(tmp_path, capsys):
    metadata = {"thread_id": 7, "ls_run_depth": 0, "revision_id": "abc", "user_id": "u1", "api_key": "hunter2"}
    post = run("a", outputs=None, extra={"metadata": metadata}, feedback_stats={"thumbs": {"n": 2, "avg": 0.5}})
    patch = {"id": "a", "trace_id": "a", "dotted_order": "x", "outputs": run("a")["outputs"]}
    (case,) = cf.from_traffic(write_lines(tmp_path / "runs", [{"post": [post]}, {"patch": [patch]}]), redact=False)
    time = "2026-01-02T03:04:05.000000+00:00"
    assert case.extra == {"thread": "7", "time": time, "feedback": {"thumbs": 0.5}, "config": {"user_id": "u1"}}
    assert 'credentials, and were left out: "api_key"' in capsys.readouterr().out


def test_a_graph_inside_a_function_that_is_traced_too(tmp_path):
    outer = run("a", inputs={"text": "Where is order 11?"}, outputs={"output": "It is shipped."})
    (case,) = cf.from_traffic(write_lines(tmp_path / "runs", [outer, run("b", trace_id="a", parent_run_id="a")]))
    assert case.input == [ASKED]


def span(trace, attributes, **fields):
    pairs = [{"key": key, "value": {"stringValue": value}} for key, value in attributes.items()]
    one = {"traceId": trace, "spanId": "1", "startTimeUnixNano": "1767323045000000000", "attributes": pairs, **fields}
    return {"resourceSpans": [{"scopeSpans": [{"spans": [one]}]}]}


STATE = json.dumps({"messages": [ASKED, ANSWERED]})
CUT = STATE[:70] + "[TRUNCATED: Field exceeded size limit]"


@pytest.mark.parametrize(
    ("record", "reason"),
    [
        (run("x", error="Timeout"), "ended in an error"),
        (run("x", outputs=None), "cut off"),
        (run("x", inputs={}, outputs={}), "hidden by the tracer"),
        (run("x", outputs={"messages": [ASKED]}), "no reply"),
        (run("x", outputs={"messages": [ANSWERED]}), "the user's message is gone from the state"),
        (run("x", inputs={"q": "Why?"}, outputs={"a": "So."}), "no messages in the state"),
        (run("x", outputs={"messages": [ASKED, {**ANSWERED, "content": "__REDACTED__"}]}), "hidden by the tracer"),
        (span("x", {"input.value": "__REDACTED__", "output.value": "__REDACTED__"}), "hidden by the tracer"),
        (span("x", {"input.value": STATE, "output.value": STATE}, status={"code": 2}), "ended in an error"),
        (span("x", {"metadata": '{"langgraph_node": "model"}'}, parentSpanId="0"), "cut off"),
        ({"id": "x", "timestamp": "2026-01-02T03:04:05Z", "input": json.dumps(STATE), "output": CUT}, "cut off"),
    ],
)
def test_a_turn_that_cannot_be_used_is_counted_with_its_reason(tmp_path, capsys, record, reason):
    assert len(cf.from_traffic(write_lines(tmp_path / "runs", [record, run("good")]), limit=None)) == 1
    assert f"Skipped 1: {reason} (1)." in capsys.readouterr().out


GEN_AI = {
    "gen_ai.operation.name": "chat",
    "gen_ai.input.messages": json.dumps(
        [
            {"role": "user", "parts": [{"type": "text", "content": "Where is order 11?"}]},
            {"role": "assistant", "parts": [{"type": "tool_call", "id": "c", "name": "find", "arguments": {"n": 11}}]},
            {"role": "tool", "parts": [{"type": "tool_call_response", "id": "c", "response": "shipped"}]},
        ]
    ),
    "gen_ai.output.messages": json.dumps([{"role": "assistant", "parts": [{"type": "text", "content": "Shipped."}]}]),
}
OPENINFERENCE = {
    "openinference.span.kind": "LLM",
    "llm.input_messages.0.message.role": "user",
    "llm.input_messages.0.message.contents.0.message_content.type": "text",
    "llm.input_messages.0.message.contents.0.message_content.text": "Where is order 11?",
    "llm.input_messages.1.message.role": "assistant",
    "llm.input_messages.1.message.tool_calls.0.tool_call.id": "c",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.name": "find",
    "llm.input_messages.1.message.tool_calls.0.tool_call.function.arguments": '{"n": 11}',
    "llm.input_messages.2.message.role": "tool",
    "llm.input_messages.2.message.tool_call_id": "c",
    "llm.input_messages.2.message.content": "shipped",
    "llm.output_messages.0.message.role": "assistant",
    "llm.output_messages.0.message.content": "Shipped.",
}


@pytest.mark.parametrize("attributes", [GEN_AI, OPENINFERENCE])
def test_where_only_the_model_was_traced_its_last_call_has_the_turn(tmp_path, attributes):
    (case,) = cf.from_traffic(write_lines(tmp_path / "spans", [span("a", attributes | {"session.id": "s"})]))
    assert (case.input, case.expected["snapshot"]["answer"]) == ([ASKED], "Shipped.")
    assert case.recorded_tools == [{"name": "find", "arguments": {"n": 11}, "output": "shipped"}]
    assert case.extra == {"thread": "s", "time": "2026-01-02T03:04:05.000000+00:00"}
