"""Providers' real clients against a loopback server: what changes the wire must be a miss."""

import base64
import os
import typing

import pytest
from langchain_core.language_models import BaseChatModel
from model_servers import KEY, anything, cases, target
from replaying import QUIET, answers

import caseflip as cf

pytestmark = [*QUIET, pytest.mark.slow, pytest.mark.filterwarnings("ignore")]

ONE = cases(1)
SCHEMA = {"type": "object", "properties": {"label": {"type": "string"}}}
# For the fields whose values have a shape.
SAMPLES = {
    "response_schema": SCHEMA,
    "response_mime_type": "application/json",
    "response_modalities": ["TEXT"],
    "cached_content": "cachedContents/one",
    "media_resolution": "MEDIA_RESOLUTION_LOW",
    "safety_settings": {"HARM_CATEGORY_HARASSMENT": "BLOCK_NONE"},
    "image_config": {"aspect_ratio": "1:1"},
    "thinking_config": {"thinking_budget": 9},
    "thinking": {"type": "enabled", "budget_tokens": 1024},
    "guardrail_config": {"guardrailIdentifier": "g", "guardrailVersion": "2"},
    "guardrails": {"guardrailIdentifier": "g", "guardrailVersion": "2"},
    "performance_config": {"latency": "optimized"},
    "output_config": {"effort": "low"},
    "additional_model_response_field_paths": ["/stop_sequence"],
    "raw_blocks": [{"role": "user", "content": [{"text": "Hi."}]}],
    "logit_bias": {7: 1},
    "default_headers": {"anthropic-beta": "one"},
}
# They are sent, and cannot change the reply: how it is delivered, who pays, and what the provider keeps.
HARMLESS = {"streaming", "stream_usage", "store", "labels", "request_metadata", "keep_alive", "api_version"}
# No sweep may touch where a request goes, or how its client signs in.
NEVER_SWEPT = (
    "url",
    "base",
    "endpoint",
    "proxy",
    "client",
    "key",
    "_token",
    "credentials",
    "vertex",
    "project",
    "region",
)


@pytest.fixture(autouse=True)
def nothing_but_loopback(monkeypatch):
    for name in [name for name in os.environ if name.startswith(("AWS_", "GOOGLE_", "GEMINI_", "AZURE_", "OLLAMA_"))]:
        monkeypatch.delenv(name)
    offline = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "NO_PROXY": "127.0.0.1"}
    for name, value in (
        offline | dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)
    ).items():
        monkeypatch.setenv(name, value)


def aws(url):
    import boto3
    from botocore.config import Config

    keys = {"region_name": "us-east-1", "aws_access_key_id": "AKIAMADEUP", "aws_secret_access_key": KEY}
    keys["endpoint_url"] = url
    session, once = (
        boto3.Session(**{k: v for k, v in keys.items() if k != "endpoint_url"}),
        Config(retries={"total_max_attempts": 1}),
    )
    clients = {"client": "bedrock-runtime", "bedrock_client": "bedrock"}
    made = {field: session.client(name, endpoint_url=url, config=once) for field, name in clients.items()}
    return keys | made | {"model": "anthropic.claude-sonnet-4-5-20250929-v1:0"}


def keyed(model, **more):
    return lambda url: {"model": model, "base_url": url, "api_key": KEY, "max_retries": 0} | more


PROVIDERS = {
    "langchain_openai.ChatOpenAI": keyed("gpt-4.1"),
    "langchain_anthropic.ChatAnthropic": keyed("claude-sonnet-4-5", max_tokens=2000),
    "langchain_google_genai.ChatGoogleGenerativeAI": keyed("gemini-2.5-flash", vertexai=False, max_retries=1),
    "langchain_aws.ChatBedrockConverse": aws,
    "langchain_aws.ChatBedrock": aws,
    "langchain_ollama.ChatOllama": lambda url: {"model": "small", "base_url": url},
}


def kind_of(name):
    package, _, kind = name.partition(".")
    return getattr(pytest.importorskip(package), kind)


def samples(annotation):
    origin = typing.get_origin(annotation) or annotation
    if origin is typing.Literal:
        return list(typing.get_args(annotation))
    plain = {bool: [True, False], int: [2], float: [0.25], str: ["low"], list: [["low"]], dict: [{"level": "low"}]}
    return plain.get(origin) or [value for inner in typing.get_args(annotation) for value in samples(inner)]


def variants(kind, settings):
    # Headers come last: Bedrock writes them into its client, which the variants share.
    for name, field in sorted(kind.model_fields.items(), key=lambda item: "headers" in item[0]):
        is_access = any(word in name for word in NEVER_SWEPT) and not name.endswith("tokens")
        if name in BaseChatModel.model_fields or is_access or name.startswith("validate"):
            continue
        others = {key: value for key, value in settings.items() if key not in (name, field.alias)}
        for value in [SAMPLES[name]] if name in SAMPLES else samples(field.annotation)[:2]:
            try:
                yield name, kind(**others, **{field.alias or name: value})
            except (ValueError, TypeError, AttributeError):
                continue


def trying(model):
    def ask(question):
        # The server refuses every request, and a client may refuse a made-up value itself.
        try:
            return model.invoke(question).content
        except Exception as error:
            return type(error).__name__

    return ask


@pytest.mark.parametrize(
    ("provider", "among"),
    list(
        zip(
            PROVIDERS,
            [
                {"logit_bias", "verbosity", "n"},
                {"inference_geo", "output_config", "default_headers"},
                {"response_mime_type", "cached_content"},
                {"guardrail_config", "output_config", "performance_config"},
                {"guardrails", "temperature"},
                {"mirostat", "repeat_last_n", "reasoning"},
            ],
            strict=True,
        )
    ),
)
def test_each_field_that_changes_the_wire_is_a_miss(service, path, provider, among):
    def replayed(model):
        return cf.evaluate(target(trying(model)), ONE, anything, cassette=cf.Cassette(path)).results[0]

    service.respond = lambda path, body: (400, {"error": {"code": 400, "message": "No."}}, {})
    kind, settings = kind_of(provider), PROVIDERS[provider](service.url)
    cf.evaluate(target(trying(kind(**settings))), ONE, anything, cassette=cf.Cassette(path, "record"))
    (plain,) = service.requests
    assert replayed(kind(**settings)).passed
    changed, stale = set(), set()
    for name, model in variants(kind, settings):
        service.requests.clear()
        trying(model)(ONE[0].input)
        if service.requests and service.requests != [plain] and name not in HARMLESS:
            changed.add(name)
            stale |= set() if replayed(model).unmeasured else {name}
    assert stale == set() and among <= changed


def test_geminis_response_schema_counts(run, service):
    def graph(schema):
        settings = PROVIDERS[name](service.url) | {"response_mime_type": "application/json", "response_schema": schema}
        return target(trying(kind_of(name)(**settings)))

    name = "langchain_google_genai.ChatGoogleGenerativeAI"
    service.respond = lambda path, body: (400, {"error": {"code": 400, "message": "No."}}, {})
    run(graph(SCHEMA), "record", ONE)
    assert "response_schema" in run(graph({"type": "string"}), evalset=ONE).results[0].unmeasured


def test_an_azure_deployment_in_the_url_counts_and_its_host_does_not(run, server):
    def graph(url, deployment):
        azure = kind_of("langchain_openai.AzureChatOpenAI")
        return target(trying(azure(base_url=f"{url}/openai/deployments/{deployment}", api_version="1", api_key=KEY)))

    recorded = run(graph(server.url, "big"), "record", ONE)
    assert answers(run(graph(f"{server.url}/moved", "big"), evalset=ONE)) == answers(recorded)
    assert "deployments" in run(graph(server.url, "small"), evalset=ONE).results[0].unmeasured


def bedrock(service):
    return kind_of("langchain_aws.ChatBedrockConverse")(**aws(service.url))


def test_bedrocks_error_is_caught_by_its_clients_class_and_keeps_no_header(run, service, path):
    def graph(model):
        def ask(question):
            try:
                return model.invoke(question)
            except model.client.exceptions.ValidationException as error:
                return error.response["Error"]["Code"]

        return target(ask)

    headers = {"x-amzn-errortype": "ValidationException", "Set-Cookie": "id=private"}
    service.respond = lambda path, body: (400, {"message": "No."}, headers)
    run(graph(bedrock(service)), "record", ONE)
    assert answers(run(graph(bedrock(service)), evalset=ONE)) == [["ValidationException"]]
    assert "private" not in path.read_text() and len(service.requests) == 1


def test_bytes_in_a_reply_go_back_to_the_provider_as_they_came(run, service):
    def graph(follow_up):
        return target(lambda question: model.invoke([question, model.invoke(question), follow_up]).content)

    sealed = {"reasoningContent": {"redactedContent": base64.b64encode(b"\xff\x00sealed").decode()}}
    message = {"role": "assistant", "content": [sealed, {"text": "Fine."}]}
    usage = {"inputTokens": 1, "outputTokens": 1, "totalTokens": 2}
    reply = {"output": {"message": message}, "stopReason": "end_turn", "usage": usage, "metrics": {"latencyMs": 1}}
    service.respond = lambda path, body: (200, reply, {})
    model = bedrock(service)
    recorded, updated = run(graph("More."), "record", ONE), run(graph("Go on."), "update", ONE)
    live, replayed = (body["messages"][1] for _, body, _ in service.requests[1:])
    assert live == replayed and sealed in live["content"] and answers(updated) == answers(recorded)
