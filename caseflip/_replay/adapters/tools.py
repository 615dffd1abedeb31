"""What stands in for the body of a tool that the cassette names. LangChain still checks its arguments."""

import functools
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from langchain_core.callbacks.manager import BaseRunManager
from langchain_core.tools import BaseTool
from langgraph.errors import GraphBubbleUp

from caseflip._base.jsonform import Json, exact_json_form
from caseflip._llm.secrets import Secrets, keys_among
from caseflip._llm.settings import describe_tool
from caseflip._replay.adapters.inner_calls import announce
from caseflip._replay.adapters.live_call import LiveCall
from caseflip._replay.adapters.source import source_digest
from caseflip._replay.player import Player
from caseflip._replay.store.calls import Call, Request
from caseflip._replay.store.values import Decoder, Encoder

BODIES = ("_run", "_arun")


def patched_body(player: Player, tool: BaseTool, name: str, body: Callable[..., Any]) -> Callable[..., Any]:
    # LangChain reads the signature, to see whether the body takes a config or a run manager.
    @functools.wraps(body)
    def patched(*arguments: Any, **named: Any) -> Any:
        exchange = _Exchange(player, tool, arguments, named)
        if exchange.recorded:
            return exchange.play(exchange.recorded)
        with exchange.running() as live:
            output = body(*arguments, **named)
        return exchange.keep(live, output)

    @functools.wraps(body)
    async def patched_async(*arguments: Any, **named: Any) -> Any:
        exchange = _Exchange(player, tool, arguments, named)
        if exchange.recorded:
            return exchange.play(exchange.recorded)
        with exchange.running() as live:
            output = await body(*arguments, **named)
        return exchange.keep(live, output)

    return patched if name == "_run" else patched_async


class _Exchange:
    def __init__(self, player: Player, tool: BaseTool, arguments: tuple[Any, ...], named: dict[str, Any]) -> None:
        self._player = player
        self._tool = tool
        with player.own_work():
            self._site = player.sites.here()
            self._secrets = Secrets(tool, {"api_keys": keys_among(os.environ)})
            injected = injected_names(tool)
            self._call_ids = _call_ids({name: named[name] for name in injected & named.keys()})
            given = {name: value for name, value in named.items() if not (name in injected or _is_langchains(value))}
            self._asked = player.asking(self._site, self._request(arguments, given))
            self.recorded = player.find(self._asked)

    def _request(self, arguments: tuple[Any, ...], named: dict[str, Any]) -> Request:
        tool, part = self._tool, self._player.requests.part
        code = source_digest(type(tool), vars(tool).get("func"), vars(tool).get("coroutine"))
        described = describe_tool(tool) | ({"code": code} if code else {})
        given = exact_json_form(dict(enumerate(arguments)) | named)
        return Request(part(self._secrets.hide(described)), arguments=part(self._secrets.hide(given)))

    def play(self, call: Call) -> Any:
        if "paused" in call.outcome:
            raise self._player.miss(
                self._asked.site,
                f'cannot replay the tool "{self._tool.name}", which paused the graph or left it. '
                "Move its outside call into a tool of its own, and name that one.",
            )
        with self._player.playing(call):
            announce(call.outcome.get("inner_calls", []))
            if "error" not in call.outcome:
                return self._decoded(call.outcome["output"])
        raise self._player.error_of(call, self._tool)

    @contextmanager
    def running(self) -> Iterator[LiveCall]:
        live = LiveCall(self._player, self._site, self._asked, self._secrets)
        try:
            with live.outside(passing=GraphBubbleUp):
                yield live
        except GraphBubbleUp:
            live.finish(lambda: {"paused": True})
            raise

    def keep(self, live: LiveCall, output: Any) -> Any:
        live.finish(lambda: {"output": Encoder(self._call_ids).form(output)})
        # The graph sees what a replay will show it, so a key reaches neither the next prompt nor the file.
        return self._decoded(self._asked.outcome["output"]) if live.hid_a_secret else output

    def _decoded(self, form: Json) -> Any:
        return Decoder(next(iter(self._call_ids), None), self._player.lost(self._asked.site)).value(form)


def injected_names(tool: BaseTool) -> set[str]:
    """The arguments that no model gives, such as the state or the store."""
    shown = _field_names(tool.tool_call_schema)
    taken = _field_names(tool.args_schema or tool.get_input_schema())
    return (taken | {"runtime"} | set(getattr(tool, "_injected_args_keys", ()))) - shown


def _is_langchains(value: Any) -> bool:
    """A run manager or a config. Not by name, since a tool may have an argument of its own called "config"."""
    return isinstance(value, BaseRunManager) or (isinstance(value, dict) and {"callbacks", "tags"} <= value.keys())


def _field_names(schema: Any) -> set[str]:
    if isinstance(schema, dict):
        return set(schema.get("properties", ()))
    return set(schema.model_fields if hasattr(schema, "model_fields") else schema.__fields__)


def _call_ids(injected: dict[str, Any]) -> list[str]:
    """The injected texts that may be the id of this call, the likeliest first."""
    named = (getattr(value, "tool_call_id", value if "call" in name else None) for name, value in injected.items())
    return [id for id in (*named, *(injected[name] for name in sorted(injected))) if isinstance(id, str)]
