"""What replies cost. genai-prices does the arithmetic, with the list that comes with it or the user's own prices."""

import functools
import math
import re
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import UTC, date, datetime, time
from decimal import ROUND_DOWN, Decimal
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

from caseflip._base.errors import EvalError
from caseflip._llm.providers import OLLAMA
from caseflip._model.step import ModelUsage
from caseflip._model.stored import Bill

if TYPE_CHECKING:
    from genai_prices.types import ModelPrice

Prices = Mapping[str, Sequence[float]]

_OWN_KINDS = ("input_mtok", "output_mtok", "cache_read_mtok", "cache_write_mtok")
# Such as us.anthropic.claude-sonnet-4-5-20250929-v1:0
_BEDROCK_NAME = re.compile(r"[a-z-]+\.[a-z]")
# The library would bill these as plain tokens where it lists no price for them, and no provider does.
_DEARER_TOKENS = ("cache_write_1h_tokens", "output_audio_tokens", "output_image_tokens")
# Rounded down, so that the kinds of a mean call's tokens never add up to more than their total.
_FINEST = Decimal("1e-12")


class NoPrice(Exception):
    """Its text says for what: a model, and then any way of billing that the list does not cover."""


class _Service(NamedTuple):
    """All of a bill that chooses its prices."""

    asked: str
    answered: str | None
    provider: str | None
    terms: tuple[tuple[str, str], ...]
    own: tuple[float, ...]


@functools.cache
def price_date() -> date:
    """One date for every run that this process prices, so that new prices never look like a change in the agent."""
    return datetime.now(UTC).date()


def price_note() -> str:
    return f"Prices are those of {price_date()}."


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


def price_of(model: str, usages: Iterable[ModelUsage], prices: Prices) -> float:
    """Raises NoPrice. The library is slow for each call, so like calls are priced at once, as so many of their mean."""
    own = tuple(map(float, prices.get(model, ())))
    alike: dict[tuple[_Service, int, tuple[str, ...]], list[tuple[dict[str, int], int]]] = defaultdict(list)
    for usage in usages:
        for bill, calls in _bills(usage):
            terms, units = tuple(bill.get("terms", {}).items()), bill["units"]
            service = _Service(model, bill.get("model"), bill.get("provider"), terms, own)
            tier = bisect_left(_tier_starts(service), units["input_tokens"] / calls)
            alike[service, tier, tuple(units)].append((units, calls))
    return math.fsum(_price_of_alike(service, billed) for (service, _, _), billed in alike.items())


def _bills(usage: ModelUsage) -> list[tuple[Bill, int]]:
    """Each with its number of calls. An older release stored only a step's sums."""
    if usage.bills:
        return [(bill, 1) for bill in usage.bills]
    read, written = usage.cache_read_tokens, usage.cache_write_tokens
    units = {"input_tokens": usage.input_tokens or 0, "output_tokens": usage.output_tokens or 0}
    units |= {"cache_read_tokens": read, "cache_write_tokens": written}
    return [({"units": units}, max(usage.calls - usage.failed, 1))]


def _price_of_alike(service: _Service, billed: list[tuple[dict[str, int], int]]) -> float:
    rates, calls = _rates(service), sum(calls for _, calls in billed)
    sums = Counter({unit: sum(units[unit] for units, _ in billed) for unit in billed[0][0]})
    if uncovered := [unit for unit in sums if not _is_covered(unit, rates, own=bool(service.own))]:
        raise NoPrice(f"{service.asked} with {uncovered[0].replace('_', ' ')}")
    # Some servers leave cached input out of their total.
    sums["input_tokens"] = max(sums["input_tokens"], sums["cache_read_tokens"] + sums["cache_write_tokens"])
    mean = {unit: (Decimal(count) / calls).quantize(_FINEST, ROUND_DOWN) for unit, count in sums.items()}
    try:
        return float(rates.calc_price(mean)["total_price"] * calls)
    except ValueError:
        raise NoPrice(f"{service.asked} with kinds of token that do not add up") from None


def _is_covered(unit: str, rates: "ModelPrice", own: bool) -> bool:
    if not unit.endswith("_tokens"):
        return vars(rates).get(f"{unit}_kcount") is not None
    return own or unit not in _DEARER_TOKENS or vars(rates).get(unit.replace("_tokens", "_mtok")) is not None


@functools.cache
def _tier_starts(service: _Service) -> list[int]:
    """The lengths of input beyond which a call costs more."""
    return sorted({tier.start for price in vars(_rates(service)).values() for tier in getattr(price, "tiers", ())})


@functools.cache
def _rates(service: _Service) -> "ModelPrice":
    # Here, since the library is slow to load. It asks no server unless told to.
    from genai_prices.types import ModelPrice

    found = next(filter(lambda place: _listed(*place) is not None, _places(service)), None)
    listed = _listed(*found) if found else None
    if service.own:
        tools = {
            kind: price
            for kind, price in (vars(listed) if listed else {}).items()
            if kind.endswith("_kcount") and kind != "requests_kcount"
        }
        return ModelPrice(**tools, **dict(zip(_OWN_KINDS, map(Decimal, map(repr, service.own)), strict=False)))
    if found is None or listed is None:
        raise NoPrice(service.asked)
    for name, value in service.terms:
        # The library gives the usual prices for terms that it does not know.
        if _listed(*found, ((name, value),)) == listed:
            raise NoPrice(f"{service.asked} with {name} {value}")
    return _listed(*found, service.terms) or listed


def _places(service: _Service) -> list[tuple[str, str | None]]:
    """The names and providers to look under, in order."""
    from genai_prices.data_snapshot import find_provider_by_id, get_snapshot

    names = [name.removeprefix("models/") for name in (service.answered, service.asked) if name]
    if service.provider == OLLAMA:
        return []
    if bedrock := next(filter(_BEDROCK_NAME.match, names), None):
        return [(bedrock, "aws")]
    if provider := find_provider_by_id(get_snapshot().providers, service.provider or ""):
        # Only the model that answered: the name that was asked for may be a deployment's, or a router's.
        return [(names[0], provider.id)]
    # A tag, as in deepseek-r1:8b, marks a model that Ollama runs.
    if ":" in names[0] and not names[0].startswith("ft:"):
        return []
    # The list finds no provider by the names of OpenAI's embeddings.
    return [(name, "openai" if name.startswith("text-embedding-") else None) for name in names]


def _listed(model: str, provider: str | None, terms: tuple[tuple[str, str], ...] = ()) -> "ModelPrice | None":
    from genai_prices import Usage, calc_price

    # A fixed hour, since some providers charge less at night.
    noon = datetime.combine(price_date(), time(12), UTC)
    try:
        found = calc_price(
            Usage(), model, provider_id=provider, genai_request_timestamp=noon, price_context=dict(terms)
        )
    except LookupError:
        return None
    # A free model has no prices at all. One with others only is billed by the second or by the picture.
    return None if found.model_price.input_mtok is None and str(found.model_price) else found.model_price
