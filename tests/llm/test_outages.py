"""Whose doing a failure is, through the real clients."""

import logging

import pytest
from canned_replies import Canned, chunk, message, reading, response
from model_servers import anything, cases, target

import caseflip as cf
from caseflip._llm.outages import is_outage

pytestmark = pytest.mark.slow

OUTAGE, AGENT = True, False
TOO_LARGE = "Request too large for gpt-4o on tokens per min (TPM): Limit 30000, Requested 91234."


@pytest.fixture(scope="module")
def server():
    with Canned() as canned:
        yield canned


def error(code, text="failed"):
    return {"error": {"code": code, "message": text}}


def anthropics(kind, text="failed"):
    return {"type": "error", "error": {"type": kind, "message": text}}


def googles(reason):
    details = [{"@type": "type.googleapis.com/google.rpc.ErrorInfo", "reason": reason}]
    return {"error": {"code": 400, "message": "failed", "status": "INVALID_ARGUMENT", "details": details}}


def failed(code):
    return response(status="failed", **error(code))


def events(last):
    return [{"type": "response.created", "response": response(status="in_progress")}, last]


def bedrocks(status, name):
    return status, {"message": "failed"}, {"x-amzn-errortype": name}


STARTED = {"type": "message_start", "message": message()}
FAILURES = {
    "rate limit": ("openai", (429, error("rate_limit_exceeded")), OUTAGE),
    "too large, as a rate limit": ("openai", (429, error("rate_limit_exceeded", TOO_LARGE)), AGENT),
    "too large, from Groq": ("openai", (413, error("rate_limit_exceeded")), AGENT),
    "too long": ("openai", (400, error("context_length_exceeded")), AGENT),
    "billing limit": ("openai", (400, error("billing_hard_limit_reached")), OUTAGE),
    "no capacity at Groq": ("openai", (498, error("capacity_exceeded")), OUTAGE),
    "a gateway's 502 in a reply": ("openai", (200, error(502)), OUTAGE),
    "a gateway's 400 in a reply": ("openai", (200, error(400)), AGENT),
    "a gateway's 502 in a stream": ("openai", (200, [chunk(), error(502)]), OUTAGE),
    "a gateway's 400 in a stream": ("openai", (200, [chunk(), error(400)]), AGENT),
    "no quota in a stream": ("openai", (200, [chunk(), error("insufficient_quota")]), OUTAGE),
    "a failed response": ("responses", (200, failed("server_error")), OUTAGE),
    "a response to a bad prompt": ("responses", (200, failed("invalid_prompt")), AGENT),
    "a stream that fails": (
        "responses",
        (200, events({"type": "response.failed", "response": failed("rate_limit_exceeded")})),
        OUTAGE,
    ),
    "an error event": ("responses", (200, events({"type": "error", "code": "server_error", "message": "x"})), OUTAGE),
    "no credit": ("anthropic", (400, anthropics("invalid_request_error", "Your credit balance is too low.")), OUTAGE),
    "a spending limit": (
        "anthropic",
        (400, anthropics("invalid_request_error", "You have reached your specified API usage limits.")),
        OUTAGE,
    ),
    "a quoted prompt": (
        "anthropic",
        (400, anthropics("invalid_request_error", "Bad text: Your credit balance is too low")),
        AGENT,
    ),
    "overloaded in a stream": ("anthropic", (200, [STARTED, anthropics("overloaded_error")]), OUTAGE),
    "invalid in a stream": ("anthropic", (200, [STARTED, anthropics("invalid_request_error")]), AGENT),
    "a bad key at Google": ("gemini", (400, googles("API_KEY_INVALID")), OUTAGE),
    "a bad request at Google": ("gemini", (400, googles("OTHER")), AGENT),
    "Ollama breaks down": ("ollama", (200, {"error": "unexpected EOF"}), OUTAGE),
    "Ollama lacks the model": ("ollama", (404, {"error": "model not found"}), AGENT),
    "Bedrock's quota": ("bedrock", bedrocks(400, "ServiceQuotaExceededException"), OUTAGE),
    "Bedrock's validation": ("bedrock", bedrocks(400, "ValidationException"), AGENT),
}


def run(function, **options):
    return cf.evaluate(target(function), cases(1), anything, **options).results[0]


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_is_blamed_alike_live_and_in_a_replay(server, name, tmp_path):
    client, server.reply, outage = FAILURES[name]
    ask = reading(getattr(server, client)(), stream=isinstance(server.reply[1], list))
    for mode in ("record", "replay"):
        result = run(ask, cassette=cf.Cassette(tmp_path / "calls", mode=mode))
        assert (result.status, bool(result.unmeasured)) == ("error", outage), (mode, result.error)


def test_a_stream_that_just_ends_is_an_outage(server):
    server.reply = 200, [chunk()]
    assert "IncompleteStreamError" in run(reading(server.openai(require_finish_signal=True), stream=True)).unmeasured


def test_an_empty_account_is_asked_again_by_an_update(server, tmp_path):
    ask, server.reply = reading(server.anthropic()), FAILURES["no credit"][1]
    assert run(ask, cassette=cf.Cassette(tmp_path / "calls", mode="update")).unmeasured
    server.reply = 200, message({"type": "text", "text": "ok"})
    assert run(ask, cassette=cf.Cassette(tmp_path / "calls", mode="update")).passed


def test_boto3_is_out_of_reach_only_as_a_models_client(server, caplog):
    caplog.set_level(logging.CRITICAL)
    aws = pytest.importorskip("langchain_aws")
    server.reply = bedrocks(429, "ThrottlingException")
    assert run(
        aws.BedrockEmbeddings(client=server.boto("bedrock-runtime"), region_name="us-east-1").embed_query
    ).unmeasured
    assert not run(lambda _: server.boto("dynamodb").list_tables()).unmeasured


@pytest.mark.parametrize(
    ("body", "outage"),
    [
        ({"type": "response.failed", "response": failed("server_error")}, OUTAGE),
        ({"type": "response.failed", "response": failed("invalid_prompt")}, AGENT),
        ([{"error": {"code": 503, "status": "UNAVAILABLE"}}], OUTAGE),
        ({"error": "unexpected EOF"}, OUTAGE),
    ],
)
def test_an_error_under_the_status_200_is_judged_by_its_body(body, outage):
    failure = Exception("failed")
    failure.status_code, failure.body = 200, body
    assert is_outage(failure) == outage
