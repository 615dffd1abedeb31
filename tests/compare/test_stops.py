"""A reply that was cut off, filtered or refused says so in its case, and is the lead where it is new."""

import json

import pytest
from model_servers import Provider, target
from sdk_calls import WAYS, Vendor

import caseflip as cf
from caseflip._base.wrapping import inner

CASES = [cf.Case("c", "Hello.", ["ok"])]


def chat(reason, **message):
    choice = {"index": 0, "finish_reason": reason, "message": {"role": "assistant", "content": ""} | message}
    return {"model": "gpt-4.1", "choices": [choice]}


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        yield provider


@pytest.mark.parametrize(
    ("reply", "ended", "detail"),
    [
        (chat("length"), "cut off", "length"),
        (chat("content_filter"), "filtered", "content_filter"),
        (chat("stop", refusal="I <b>cannot</b> help."), "refused", "I <b>cannot</b> help."),
    ],
)
def test_the_reason_is_stored_shown_and_the_lead(server, tmp_path, reply, ended, detail):
    model = server.openai()
    graph = target(lambda question: json.loads(model.invoke(question).content))
    server.respond = lambda *_: '"ok"'
    old = cf.evaluate(graph, CASES)
    server.respond = lambda *_: reply
    cf.evaluate(graph, CASES, out=tmp_path / "new.jsonl")
    found = cf.compare(old, cf.Run.load(tmp_path / "new.jsonl"))
    (cause,) = found.causes
    assert (cause.node, cause.kind, cause.old) == ("ask", "stopped", "finished") and detail in cause.new
    assert f"got a reply that was {ended}" in str(found)
    assert f"The reply is {ended}" in str(found.case("c")) and detail in str(found.case("c"))
    assert "<b>cannot" not in found.case("c")._repr_html_()


def test_a_stop_that_the_old_run_had_too_is_no_lead(server):
    model = server.openai()
    graph, runs = target(lambda question: model.invoke(question).content), []
    for text in ("ok", "no"):
        server.respond = lambda *_, text=text: chat("length", content=text)
        runs.append(cf.evaluate(graph, CASES))
    assert [cause.kind for cause in cf.compare(*runs).causes] == ["wrote"]


@pytest.mark.slow
def test_each_vendors_words_are_known():
    refusal = {"type": "message", "content": [{"type": "refusal", "refusal": "No."}]}
    replies = [
        ("chat", chat("stop", refusal="No."), "refused: No."),
        ("chat stream", [{"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]}], "cut off (length)"),
        ("responses", {"output": [refusal]}, "refused: No."),
        ("responses", {"output": [], "incomplete_details": {"reason": "content_filter"}}, "filtered (content_filter)"),
        ("messages", {"content": [], "stop_reason": "max_tokens"}, "cut off (max_tokens)"),
        ("gemini", {"candidates": [{"finishReason": "SAFETY"}]}, "filtered (SAFETY)"),
        ("gemini", {"promptFeedback": {"blockReason": "OTHER"}}, "filtered (OTHER)"),
        ("ollama", {"message": {"role": "assistant"}, "done_reason": "length"}, "cut off (length)"),
    ]
    with Vendor() as vendor:
        for way, reply, told in replies:
            vendor.script = [reply]
            (result,) = cf.evaluate(target(lambda question, way=way: WAYS[way](vendor, question)), CASES).results
            assert list(map(str, inner(result).stops)) == [told]
