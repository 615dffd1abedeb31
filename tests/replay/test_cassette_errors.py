"""A provider's errors, recorded and replayed."""

import json
import sys
import threading
from typing import ClassVar

import openai
import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from model_servers import cases, target
from pydantic import ValidationError
from replaying import PATIENCE, QUIET, TIMEOUTS, Link, answers, asking, ways

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_an_error_replays_as_the_same_failure(make, run, server, way):
    server.respond = lambda body, number: (429, "Slow down.")
    graph = target(ways(make())[way])
    recorded = run(graph, "record")
    assert "RateLimitError" in recorded.results[0].error and "Slow down." in recorded.results[0].error
    assert run(graph).results == recorded.results


def test_a_handler_sees_the_class_and_the_status(round_trip, server):
    server.respond = lambda body, number: (429, "Slow down.")
    model = server.openai()

    def careful(question):
        try:
            return model.invoke(question)
        except openai.RateLimitError as error:
            return [
                error.status_code,
                error.code,
                error.response.json()["error"]["message"],
                repr(type(error)),
            ]

    assert round_trip(target(careful)).results[0].answer[0][:3] == [429, "refused", "Slow down."]


def test_a_reply_against_the_schema_raises_pydantics_error_again(round_trip, server):
    server.respond = lambda body, number: '{"url": 3}'
    model = server.openai().with_structured_output(Link)

    def careful(question):
        try:
            return model.invoke(question)
        except ValidationError as error:
            return [str(error), [fault["loc"] for fault in error.errors()]]

    assert round_trip(target(careful)).results[0].answer[0][1] == [["url"], ["key"]]


@pytest.mark.slow
def test_a_failure_and_its_retry_both_replay(round_trip, run, server):
    server.respond = lambda body, number: (500, "Oops.") if number % 2 else "Fine."
    graph = asking(server.openai().with_retry(wait_exponential_jitter=False))
    assert [result.model_calls for result in round_trip(graph).results] == [2, 2]
    run(graph, "update")
    assert len(server.requests) == 4


@pytest.mark.parametrize(("status", "asked_again"), [(401, True), (503, True), (400, False)])
def test_update_asks_again_after_an_outage(run, server, status, asked_again):
    graph = asking(server.openai())
    server.respond = lambda body, number: (status, "No.") if number <= 2 else "Back."
    run(graph, "record")
    assert (answers(run(graph, "update")) == [["Back."]] * 2) == asked_again
    assert (answers(run(graph)) == [["Back."]] * 2) == asked_again


@pytest.mark.slow
@pytest.mark.parametrize("status", [400, 401, 429, 503])
@pytest.mark.parametrize("answered", [0, 1])
def test_recording_through_an_outage_costs_no_reply(run, server, status, answered):
    ask = ways(server.openai())["invoke"]
    graph = target(lambda question: ask(ask(question)))
    recorded = run(graph, "record", cases(1))
    server.respond = lambda body, number: "New." if number <= 2 + answered else (status, "No.")
    assert run(graph, "record", cases(1)).results[0].error
    assert run(target(lambda question: ask(f"Reworded {question}")), "record", cases(1)).results[0].error
    assert run(graph, evalset=cases(1)).results == recorded.results


@pytest.mark.slow
@pytest.mark.parametrize("way", ["stream", "astream"])
def test_an_outage_in_the_middle_of_a_stream_costs_no_reply_and_is_asked_again(make, run, server, way):
    graph = target(ways(make())[way])
    server.respond = lambda body, number: (200, "Overloaded.") if number in (2, 3) else f"Reply {number}."
    run(graph, "record", cases(1))
    assert all("Overloaded." in result.error for result in run(graph, "record").results)
    assert answers(run(graph, "update")) == [["Reply 1."], ["Reply 4."]]


@pytest.mark.slow
def test_a_provider_that_hangs_costs_no_reply(run, server, path):
    graph, over = asking(server.openai()), threading.Event()
    recorded = run(graph, "record", cases(1))
    before = path.read_bytes()
    server.respond = lambda body, number: (over.wait(PATIENCE), "Late.")[1]
    for timeout in TIMEOUTS:
        path.write_bytes(before)
        assert run(graph, "record", cases(1), timeout=timeout).results[0].status == "timeout"
        if len(server.requests) > 1:
            break
    over.set()
    assert run(graph, evalset=cases(1)).results == recorded.results


def test_an_error_that_a_retry_got_past_lets_the_recording_be_replaced(run, server):
    graph = asking(server.openai().with_retry(wait_exponential_jitter=False))
    run(graph, "record", cases(1))
    server.respond = lambda body, number: (500, "Oops.") if number == 2 else "New."
    run(graph, "record", cases(1))
    assert answers(run(graph, evalset=cases(1))) == [["New."]]


def handling(model, read):
    def careful(question):
        try:
            return model.invoke(question)
        except openai.OpenAIError as error:
            return read(error)

    return target(careful)


def test_a_handler_sees_the_reason(round_trip, server):
    server.respond = lambda body, number: (429, "Slow down.")
    graph = handling(server.openai(), lambda e: [e.response.reason_phrase])
    assert round_trip(graph).results[0].answer == [["Too Many Requests"]]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("request", lambda error: error.request.method),
        ("request", lambda error: bool(getattr(error, "request", None))),
        ("response.is_error", lambda error: getattr(error.response, "is_error", False)),
        ("response.headers['Retry-After']", lambda error: error.response.headers.get("Retry-After")),
    ],
)
def test_reading_what_was_not_kept_of_an_error_is_unmeasured(run, server, name, read):
    server.respond = lambda body, number: (400, "No.")
    graph = handling(server.openai(), read)
    old, new = run(graph, "record"), run(graph)
    assert old.accuracy == 1 and f"does not keep `{name}`" in new.results[0].unmeasured
    assert cf.compare(old, new).newly_broken == []


@pytest.mark.parametrize("streamed", [False, True])
def test_reading_a_replys_header_is_unmeasured(round_trip, run, server, streamed):
    model = server.openai(include_response_headers=True, streaming=streamed)
    round_trip(target(model.invoke))
    graph = target(lambda question: model.invoke(question).response_metadata.get("headers", {}).get("content-type"))
    assert all(answer[0] for answer in answers(run(graph, "record")))
    assert "does not keep `headers['content-type']`" in run(graph).results[0].unmeasured


def test_an_error_keeps_its_arguments_and_tells_of_an_object_that_it_lost(round_trip, run):
    class Failing(BaseChatModel):
        _llm_type: ClassVar[str] = "failing"

        def _generate(self, messages, stop=None):
            error = openai.OpenAIError("cut off", 3)
            error.completion = AIMessage("So far")
            raise error

    assert answers(round_trip(handling(Failing(), lambda error: error.args[1]))) == [[3], [3]]
    assert "`completion`" in run(handling(Failing(), lambda error: error.completion.content)).results[0].unmeasured


def test_a_cassette_imports_and_runs_nothing(run, server, path, tmp_path, monkeypatch):
    graph = asking(server.openai())
    server.respond = lambda body, number: (500, "Oops.")
    run(graph, "record")
    (tmp_path / "not_loaded.py").write_text("class Trouble(Exception): pass")
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setenv("PRIVATE", "from the environment")
    document = json.loads(path.read_bytes())
    document["cases"]["q0"]["calls"][0]["error"] = {"classes": ["not_loaded.Trouble", "os.system"], "text": "gone"}
    reference = {"lc": 1, "type": "secret", "id": ["PRIVATE"]}
    calls = document["cases"]["q1"]["calls"]
    calls[0] = {"request": calls[0]["request"], "reply": [{"content": [reference]}]}
    path.write_text(json.dumps(document))
    model = server.openai()
    first, second = run(target(lambda question: model.invoke(question).content)).results
    assert (first.error, second.answer) == ("Trouble: gone", [[reference]])
    assert "not_loaded" not in sys.modules
