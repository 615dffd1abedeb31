"""Counting tokens, which some chat models ask their provider to do."""

import functools
from collections.abc import Callable
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import convert_to_messages

from caseflip._replay.adapters.chat_models import Exchange
from caseflip._replay.context import current
from caseflip._replay.player import Player

COUNTERS = ("get_num_tokens_from_messages", "get_num_tokens", "get_token_ids")
CLIENTS = ("client", "_client")


def patched_counter(model: BaseChatModel, name: str, method: Callable[..., Any]) -> Callable[..., Any]:
    # LangChain's own versions count locally, or call one of the others.
    if getattr(type(model), name) is getattr(BaseChatModel, name):
        return method

    @functools.wraps(method)
    def patched(*arguments: Any, **named: Any) -> Any:
        # Looked up now: the graph may keep this function for later cases.
        if not isinstance(player := current.get(), Player):
            return method(*arguments, **named)
        options = dict(named)
        counted, *rest = arguments or [options.pop("messages" if "messages" in options else "text")]
        messages: list[Any] = convert_to_messages([counted] if isinstance(counted, str) else counted)
        exchange = Exchange(player, model, messages, counting=name, arguments=rest, **options)
        return exchange.count(lambda: method(*arguments, **named))

    return patched


def unseen_count(player: Player, name: str) -> Exception:
    """For a method that was taken from its model before the evaluation, and so passes no tap."""
    return player.miss(
        player.site(),
        f"cannot replay a `model.{name}` that was looked up before the run. "
        "Pass the model itself, or a function that calls the method, and record again.",
    )
