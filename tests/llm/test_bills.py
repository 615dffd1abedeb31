"""What real clients' replies cost. Each expected price is genai-prices' own for that one call, written out in full."""

from datetime import UTC, datetime, time

import genai_prices
import pandas as pd
import pytest
from canned_replies import Canned, chunk, completion, message, reading, response
from model_servers import anything, cases, target

import caseflip as cf
from caseflip import views
from caseflip._compare.prices import price_date
from caseflip._llm.bills import bill_of_reply
from caseflip._llm.providers import provider_at, provider_of_client

pytestmark = pytest.mark.slow

TEXT = {"type": "text", "text": "ok"}
ONE_HOUR = {"ephemeral_5m_input_tokens": 0, "ephemeral_1h_input_tokens": 500}


@pytest.fixture(scope="module")
def server():
    with Canned() as canned:
        yield canned


def listed(model, provider=None, terms=None, **units):
    usage = genai_prices.Usage(**{"input_tokens": 1000, "output_tokens": 100} | units)
    noon = datetime.combine(price_date(), time(12), UTC)
    found = genai_prices.calc_price(
        usage, model, provider_id=provider, genai_request_timestamp=noon, price_context=terms
    )
    return float(found.total_price)


def run(server, model, body, **options):
    server.reply = 200, body
    return cf.evaluate(target(reading(model, stream=isinstance(body, list))), cases(1), anything, **options)


def money(run):
    return views.money(run).loc["ask", "money"]


def search(action="search"):
    return {"type": "web_search_call", "id": "ws", "status": "completed", "action": {"type": action, "query": "q"}}


def grounded(model):
    candidate = {"content": {"role": "model", "parts": [{"text": "ok"}]}, "finishReason": "STOP"}
    candidate["groundingMetadata"] = {"webSearchQueries": ["a", "b"]}
    usage = {"promptTokenCount": 1000, "candidatesTokenCount": 100, "totalTokenCount": 1100}
    return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}


def streamed(whole):
    ending = {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": whole["usage"]}
    return [{"type": "message_start", "message": whole}, ending, {"type": "message_stop"}]


WRITTEN = {"input_tokens": 1500, "cache_write_tokens": 500, "cache_write_1h_tokens": 500}
PRICED = {
    "an Azure deployment": (
        lambda server: server.azure("gpt-4o"),
        completion("gpt-4o-mini-2024-07-18"),
        lambda: listed("gpt-4o-mini", "azure"),
    ),
    "a proxy's name for a model": (
        lambda server: server.openai("fast"),
        completion("gpt-4.1-mini"),
        lambda: listed("gpt-4.1-mini"),
    ),
    "the priority tier": (
        Canned.openai,
        completion(service_tier="priority"),
        lambda: listed("gpt-4o", terms={"service_tier": "priority"}),
    ),
    "a stream that names its model twice": (
        lambda server: server.openai("fast", stream_usage=True),
        [chunk("stop", service_tier="default"), chunk("stop", service_tier="default", usage=completion()["usage"])],
        lambda: listed("gpt-4o"),
    ),
    "a cache of one hour": (
        Canned.anthropic,
        message(TEXT, cache_creation_input_tokens=500, cache_creation=ONE_HOUR),
        lambda: listed("claude-haiku-4-5", **WRITTEN),
    ),
    "Anthropic's searches": (
        Canned.anthropic,
        message(TEXT, server_tool_use={"web_search_requests": 3, "web_fetch_requests": 1}),
        lambda: listed("claude-haiku-4-5", web_searches=3),
    ),
    "OpenAI's searches": (
        Canned.responses,
        response(search(), search("open_page"), search()),
        lambda: listed("gpt-4o", web_searches=2),
    ),
    "OpenAI's searches in standard blocks": (
        lambda server: server.responses(output_version="v1"),
        response(search(), search("open_page"), search()),
        lambda: listed("gpt-4o", web_searches=2),
    ),
    "a grounded prompt": (
        Canned.gemini,
        grounded("gemini-2.5-flash"),
        lambda: listed("gemini-2.5-flash", web_searches=1),
    ),
}
CODE = {"type": "code_interpreter_call", "id": "ci", "status": "completed", "container_id": "c", "code": "1"}
OLLAMA = {
    "model": "deepseek-r1",
    "message": {"role": "assistant", "content": "ok"},
    "done": True,
    "done_reason": "stop",
}
UNPRICED = {
    "gpt-4o with service_tier scale": (Canned.openai, completion(service_tier="scale")),
    "claude-haiku-4-5 with inference_geo us": (Canned.anthropic, message(TEXT, inference_geo="us")),
    "gpt-4o with code executions": (Canned.responses, response(CODE)),
    "gpt-4o": (lambda server: server.azure("gpt-4o"), completion("a-model-of-our-own")),
    "deepseek-r1": (Canned.ollama, OLLAMA | {"prompt_eval_count": 1000, "eval_count": 100}),
    "deepseek-chat": (
        lambda server: server.openai("deepseek-chat"),
        completion("deepseek-chat", system_fingerprint="fp_ollama"),
    ),
}


@pytest.mark.parametrize("name", PRICED)
def test_a_reply_is_priced_by_all_that_it_says_and_a_replay_alike(server, name, tmp_path):
    client, body, expected = PRICED[name]
    for mode in ("record", "replay"):
        run(server, client(server), body, cassette=cf.Cassette(tmp_path / "calls", mode=mode), out=tmp_path / "r.jsonl")
        assert money(cf.Run.load(tmp_path / "r.jsonl")) == pytest.approx(expected()), mode


@pytest.mark.parametrize("name", UNPRICED)
def test_what_the_list_does_not_cover_is_unknown(server, name):
    client, body = UNPRICED[name]
    new = run(server, client(server), body)
    with pytest.warns(cf.EvalWarning, match=f'No price is known for "{name}"'):
        assert money(new) is pd.NA
    verdict = cf.compare(run(server, server.openai(), completion()), new).verdict(max_cost_increase={"money": 9})
    assert verdict.status == "undecided" and f'"{name}"' in str(verdict)


def test_a_deployment_that_moves_to_a_dearer_model_fails_at_a_stated_date(server):
    old, new = (run(server, server.azure(), completion(model)) for model in ("gpt-4o-mini", "gpt-4o"))
    diff, dated = cf.compare(old, new), f"Prices are those of {price_date()}."
    verdict = diff.verdict(max_cost_increase={"money": 0.1})
    assert verdict.status == "fail" and "$0.000210 to $0.00350" in str(verdict)
    assert dated in str(verdict) and dated in str(diff)


def without_bills(run, path):
    """As an older release stored it."""
    run.save(path)
    path.write_text(path.read_text().replace('"bills":', '"unread":'))
    return cf.Run.load(path)


def test_an_old_run_is_priced_by_name_and_that_is_no_change_in_the_agent(server, tmp_path):
    plain, priority = (run(server, server.openai(), completion(service_tier=tier)) for tier in ("default", "priority"))
    limit = {"max_cost_increase": {"money": 0.1}}
    old = without_bills(priority, tmp_path / "old.jsonl")
    assert money(old) == pytest.approx(listed("gpt-4o"))
    assert cf.compare(old, plain).verdict(**limit).status == "pass"
    verdict = cf.compare(old, priority).verdict(**limit)
    assert verdict.status == "undecided" and "Run that version again" in str(verdict)


@pytest.mark.parametrize(
    ("url", "provider"),
    [
        ("https://openrouter.ai/api/v1", "openrouter"),
        ("https://user:secret@api.groq.com/openai/v1", "groq"),
        ("https://shop.openai.azure.com/openai/v1/", "azure"),
        ("http://localhost:11434/v1", "ollama"),
        ("https://gateway.example/openai", None),
        ("http://127.0.0.1:4000", None),
    ],
)
def test_the_address_tells_the_provider(url, provider):
    assert provider_at(url) == provider_of_client("openai", {"openai_api_base": url}) == provider


@pytest.mark.parametrize(
    ("reply", "provider", "units"),
    [
        (completion(), None, {}),
        (response(search()), "openai", {"web_searches": 1}),
        (message(cache_creation_input_tokens=500, cache_creation=ONE_HOUR), None, WRITTEN),
        (grounded("gemini-3-pro-preview"), "google", {"web_searches": 2}),
        ({"usage": {"prompt_tokens": 1000, "total_tokens": 1000}}, "openai", {"output_tokens": 0}),
        (
            message(iterations=[{"type": "compaction", "input_tokens": 5000, "output_tokens": 50}]),
            "anthropic",
            {"input_tokens": 6000, "output_tokens": 150},
        ),
        (
            completion(usage=(1000, 100)) | {"usage": completion()["usage"] | {"num_search_queries": 4}},
            "perplexity",
            {"web_searches": 4},
        ),
    ],
)
def test_a_raw_reply_is_read_by_its_shape(reply, provider, units):
    assert bill_of_reply(reply, provider)["units"] == {"input_tokens": 1000, "output_tokens": 100} | units


@pytest.mark.parametrize("reply", [None, [], {}, {"usage": None}, {"usage": {"prompt_tokens": "many"}}])
def test_a_reply_without_usage_has_no_bill(reply):
    assert bill_of_reply(reply, "openai") is None
