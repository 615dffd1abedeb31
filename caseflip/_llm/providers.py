"""Which provider serves a call, under the names that genai-prices uses."""

import functools
import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import urlsplit

# It runs on the user's own hardware, under the names of models that clouds also sell.
OLLAMA = "ollama"

_OLLAMA_PORT = re.compile(r"//[^/]*:11434(/|$)")
# Most servers imitate these two, so the use of their clients says nothing of who answers.
_IMITATED = ("openai", "anthropic")
_ENDPOINT = re.compile(r"(api_base|base_url|api_url|endpoint(_url)?)$")


def provider_at(url: str) -> str | None:
    """None for a proxy, and for any other address that the price list does not know."""
    if _OLLAMA_PORT.search(url):
        return OLLAMA
    parts = urlsplit(url)
    # Every listed provider uses https, so a server on this machine never makes the list load.
    return _listed_at(f"https://{parts.hostname}{parts.path}") if parts.scheme == "https" else None


def provider_of_client(name: str | None, fields: Mapping[str, Any]) -> str | None:
    """For a LangChain model with these fields, which calls its provider `name`. A replay gives the same answer."""
    for field, url in fields.items():
        if isinstance(url, str) and _ENDPOINT.search(field) and (provider := provider_at(url)):
            return provider
    return None if name in _IMITATED else name


@functools.lru_cache(maxsize=256)
def _listed_at(url: str) -> str | None:
    # Here, since its list is slow to load. It asks no server unless told to.
    from genai_prices.data_snapshot import get_snapshot

    try:
        return get_snapshot().find_provider(None, None, url).id
    except LookupError:
        return None
