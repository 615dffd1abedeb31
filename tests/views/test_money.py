"""Prices, held against genai-prices' own arithmetic for one call at a time."""

from datetime import UTC, datetime

import genai_prices
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from shown_runs import Metered, echo, run

import caseflip as cf
from caseflip import views
from caseflip._compare.money import dollars
from caseflip._compare.prices import price_of
from caseflip._model.step import ModelUsage

CASES = [cf.Case("a", "a", "ok")]


def asking(model, usage, cases=CASES, **options):
    return run(echo(lambda text: Metered(model=model, usage=usage).invoke(text).content), cases, **options)


def listed(model, provider=None, **tokens):
    noon = datetime.now(UTC).replace(hour=12)
    usage = genai_prices.Usage(**tokens)
    return float(genai_prices.calc_price(usage, model, provider_id=provider, genai_request_timestamp=noon).total_price)


@pytest.mark.slow
@settings(max_examples=60)
@given(
    st.sampled_from(["gpt-4o", "gpt-4o-mini", "claude-sonnet-4-5", "gemini-1.5-pro", "deepseek-chat", "o3"]),
    st.lists(st.lists(st.integers(0, 150_000), min_size=4, max_size=4), min_size=1, max_size=7),
)
def test_calls_cost_what_the_library_says_of_each(model, calls):
    kinds = ("input_tokens", "cache_read_tokens", "cache_write_tokens", "output_tokens")
    each = [dict(zip(kinds, [sum(tokens[:3]), *tokens[1:]], strict=True)) for tokens in calls]
    usage = ModelUsage(len(calls), 0, 0, bills=[{"units": units} for units in each])
    assert price_of(model, [usage], {}) == pytest.approx(sum(listed(model, **units) for units in each))


@pytest.mark.parametrize(
    ("provider", "model"),
    [("groq", "llama-3.3-70b-versatile"), ("openrouter", "openai/gpt-4o-mini"), ("perplexity", "sonar")],
)
def test_a_known_provider_has_its_own_prices_and_fees(provider, model):
    units = {"input_tokens": 1000, "output_tokens": 10}
    usage = ModelUsage(3, 3000, 30, bills=[{"units": units, "provider": provider}] * 3)
    assert price_of(model, [usage], {}) == pytest.approx(3 * listed(model, provider, **units))


def test_many_short_calls_do_not_pay_the_price_of_a_long_one():
    many = asking("claude-sonnet-4-5", (150_000, 10), [cf.Case(id, id, "ok") for id in "abc"], repeats=2)
    one = listed("claude-sonnet-4-5", input_tokens=150_000, output_tokens=10)
    assert views.money(many).loc["reply", "money"] == pytest.approx(3 * one)


@pytest.mark.parametrize(
    ("name", "known_as", "provider"),
    [
        ("models/gemini-2.5-pro", "gemini-2.5-pro", None),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", "aws"),
    ],
)
def test_a_model_is_found_under_the_name_that_its_client_gives(name, known_as, provider):
    expected = listed(known_as, provider, input_tokens=1000, output_tokens=10)
    assert views.money(asking(name, (1000, 10)))["money"].tolist() == [pytest.approx(expected)]


@pytest.mark.parametrize("model", ["my-own", "deepseek-r1:8b"])
def test_an_unknown_model_is_unknown(model):
    diff = cf.compare(asking("gpt-4o", (1000, 10)), asking(model, (1000, 10)))
    with pytest.warns(cf.EvalWarning, match=f'No price is known for "{model}"'):
        row = views.money(diff).loc["reply"]
    assert row["old"] > 0 and row["new"] is pd.NA and row["delta"] is pd.NA


def test_own_prices_come_first():
    assert views.money(asking("gpt-4o", (1000, 10)), {"gpt-4o": (1, 2)})["money"].tolist() == [pytest.approx(1020e-6)]
    cached = ModelUsage(1, 1000, 10, cache_read_tokens=600, cache_write_tokens=100)
    for prices, millionths in {(1, 2): 1020, (1, 2, 0.5): 720, (1, 2, 0.5, 3): 920}.items():
        assert price_of("m", [cached], {"m": prices}) == pytest.approx(millionths / 1e6)


def test_small_sums_keep_their_digits():
    sums = [1234.5, 0.5, 0.000123456, 0, None]
    assert list(map(dollars, sums)) == ["$1,234.50", "$0.500", "$0.000123", "$0.00", "unknown"]
    assert (dollars(-2, signed=True), dollars(2, signed=True)) == ("-$2.00", "+$2.00")
