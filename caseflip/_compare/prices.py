"""What a model's tokens cost: the user's own prices, or the list that comes with genai-prices."""

import functools
import math
import re
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from numbers import Real
from typing import Any, NamedTuple

from caseflip._base.errors import EvalError
from caseflip._model.step import ModelUsage

Prices = Mapping[str, Sequence[float]]

_PRICED_TOKENS = 1_000_000
_PRICED_CALLS = 1_000
# Such as us.anthropic.claude-sonnet-4-5-20250929-v1:0
_BEDROCK_NAME = re.compile(r"[a-z-]+\.[a-z]")


class Rate(NamedTuple):
    """For a million tokens of each kind, in calls whose input is longer than `beyond` tokens."""

    input: float
    output: float
    cache_read: float
    cache_write: float
    thousand_calls: float = 0.0
    beyond: int = 0


def check_prices(prices: Any, models: Sequence[str]) -> None:
    form = 'such as {"my-model": (0.15, 0.60)} for a million input and a million output tokens'
    if not isinstance(prices, Mapping):
        raise EvalError(f"prices maps each model to two prices, {form}.")
    for model in filter(prices.__contains__, models):
        given = prices[model]
        if not (isinstance(given, list | tuple) and 2 <= len(given) <= 4 and all(map(_is_price, given))):
            raise EvalError(
                f'The prices of "{model}" are {given!r}. Give two numbers, 0 or more, {form}. '
                "A third and a fourth are for input read from the provider's cache, and written to it."
            )


def _is_price(value: Any) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < math.inf


def rates_of(model: str, prices: Prices) -> Sequence[Rate]:
    """By rising length of input. Empty where the model has no known price."""
    if model not in prices:
        return _listed_rates(model)
    input, output, *cached = map(float, prices[model])
    read, write = [*cached, input, input][:2]
    return [Rate(input, output, read, write)]


def price_of(usage: ModelUsage, rates: Sequence[Rate]) -> float:
    """Only a step's sums are stored, so its mean call decides whether the price for long input applies."""
    tokens, answered = usage.input_tokens or 0, usage.calls - usage.failed
    rate = next((rate for rate in reversed(rates) if tokens > rate.beyond * max(answered, 1)), rates[0])
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    input = max(tokens - read - written, 0) * rate.input + read * rate.cache_read + written * rate.cache_write
    output = (usage.output_tokens or 0) * rate.output
    return (input + output) / _PRICED_TOKENS + answered * rate.thousand_calls / _PRICED_CALLS


@functools.cache
def _listed_rates(model: str) -> list[Rate]:
    # The library prices one call at a time, which takes seconds over a large run. So its rates are read once.
    listed = _listed_prices(model)
    if listed is None or listed.input_mtok is None:
        return []
    kinds = [listed.input_mtok, listed.output_mtok]
    kinds += [
        listed.input_mtok if price is None else price for price in (listed.cache_read_mtok, listed.cache_write_mtok)
    ]
    kinds.append(listed.requests_kcount)
    starts = sorted({0, *(tier.start for price in kinds for tier in getattr(price, "tiers", ()))})
    return [Rate._make([*(_price_from(price, start) for price in kinds), start]) for start in starts]


def _listed_prices(model: str) -> Any:
    provider = "aws" if _BEDROCK_NAME.match(model) else None
    # A tag, as in deepseek-r1:8b, marks a model that Ollama runs. Its maker's API has the prices of another thing.
    if ":" in model and not provider and not model.startswith("ft:"):
        return None
    # Here, since its list takes most of a second to load. It asks no server unless told to.
    import genai_prices

    # A fixed hour, since some providers charge less at night.
    noon = datetime.now(UTC).replace(hour=12, minute=0)
    name, nothing = model.removeprefix("models/"), genai_prices.Usage()
    try:
        return genai_prices.calc_price(nothing, name, provider_id=provider, genai_request_timestamp=noon).model_price
    except LookupError:
        return None


def _price_from(price: Any, start: int) -> float:
    if not hasattr(price, "tiers"):
        return float(price or 0)
    return float(next((tier.price for tier in reversed(price.tiers) if tier.start <= start), price.base))
