"""What stands in for the methods through which a LangChain chat model reaches its provider."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from functools import partial
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.language_models.chat_models import generate_from_stream
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from caseflip._base.jsonform import exact_json_form
from caseflip._llm.secrets import Secrets
from caseflip._replay.adapters.inner_calls import announce, announce_if_unheard
from caseflip._replay.adapters.live_call import LiveCall
from caseflip._replay.player import Player
from caseflip._replay.store.calls import Call
from caseflip._replay.store.replies import as_chunks, as_result, result_form
from caseflip._replay.store.stand_ins import Headers

Send = Callable[[], Any]


class Exchange:
    """One request. Its methods take `send`, which makes the real call."""

    def __init__(
        self,
        player: Player,
        model: BaseChatModel,
        /,
        messages: list[BaseMessage],
        stop: list[str] | None = None,
        run_manager: Any = None,
        **options: Any,
    ) -> None:
        self._player = player
        self._options = options
        # The patches hide it from LangChain, so that only a call that goes out waits for it.
        self._limiter = vars(model).get("rate_limiter")
        self._wants_headers = vars(model).get("include_response_headers")
        self._model = model
        with player.own_work():
            self._site = player.sites.here()
            self._secrets = Secrets(model, options)
            asking = partial(player.requests.of, model, messages, {"stop": stop} | options, self._secrets)
            self._asked = player.asking(self._site, asking(thorough=True))
            # Earlier releases left the ids of all blocks out.
            earlier = partial(asking, block_ids=False)
            if player.requests.has_block_ids and not player.holds(self._asked):
                in_format_2 = player.asking(self._site, earlier(thorough=True))
                self._asked = in_format_2 if player.holds(in_format_2) else self._asked
            self._in_format_1 = Call(self._asked.site, earlier(thorough=False)) if player.has_old_calls else None
        self._lost = player.lost(self._asked.site)

    def generate(self, send: Send) -> ChatResult:
        if call := self._find(streaming=False):
            return self._play(call)
        live = self._go_live()
        if self._limiter:
            self._limiter.acquire(blocking=True)
        with live.outside():
            result: ChatResult = send()
        live.finish(lambda: result_form(result))
        return result

    async def agenerate(self, send: Send) -> ChatResult:
        if call := self._find(streaming=False):
            return self._play(call)
        live = self._go_live()
        if self._limiter:
            await self._limiter.aacquire(blocking=True)
        with live.outside():
            result: ChatResult = await send()
        live.finish(lambda: result_form(result))
        return result

    def stream(self, send: Send) -> Iterator[ChatGenerationChunk]:
        if call := self._find(streaming=True):
            yield from self._play_stream(call)
            return
        live = self._go_live()
        if self._limiter:
            self._limiter.acquire(blocking=True)
        with live.outside():
            chunks = iter(send())
        try:
            while True:
                # Step by step: between two chunks the reader's code runs, and may call models of its own.
                with live.outside():
                    chunk = next(chunks, None)
                if chunk is None:
                    break
                live.add_chunk(chunk)
                yield chunk
            live.finish_stream()
        finally:
            live.cut_short()

    async def astream(self, send: Send) -> AsyncIterator[ChatGenerationChunk]:
        if call := self._find(streaming=True):
            for played in self._play_stream(call):
                yield played
            return
        live = self._go_live()
        if self._limiter:
            await self._limiter.aacquire(blocking=True)
        with live.outside():
            chunks = aiter(send())
        try:
            while True:
                with live.outside():
                    chunk = await anext(chunks, None)
                if chunk is None:
                    break
                live.add_chunk(chunk)
                yield chunk
            live.finish_stream()
        finally:
            live.cut_short()

    def count(self, send: Send) -> Any:
        if call := self._find(streaming=False):
            if "error" in call.outcome:
                raise self._player.error_of(call, self._model)
            with self._player.playing(call):
                return exact_json_form(call.outcome["tokens"])
        live = self._go_live()
        with live.outside():
            tokens = send()
        live.finish(lambda: {"tokens": exact_json_form(tokens)})
        return tokens

    def _find(self, streaming: bool) -> Call | None:
        with self._player.own_work():
            return self._player.find(self._asked, self._in_format_1, streaming)

    def _go_live(self) -> LiveCall:
        return LiveCall(self._player, self._site, self._asked, self._secrets)

    def _play(self, call: Call) -> ChatResult:
        with self._player.playing(call):
            announce(call.outcome.get("inner_calls", []))
            if "error" not in call.outcome:
                result = as_result(call.outcome, self._options)
                self._add_headers(result.generations)
                announce_if_unheard(self._model, lambda: result)
                return result
        raise self._player.error_of(call, self._model)

    def _play_stream(self, call: Call) -> Iterator[ChatGenerationChunk]:
        with self._player.playing(call):
            announce(call.outcome.get("inner_calls", []))
            chunks = as_chunks(call.outcome, self._options)
        self._add_headers(chunks[:1])
        if chunks:
            announce_if_unheard(self._model, lambda: generate_from_stream(iter(chunks)))
        yield from chunks
        if "error" in call.outcome:
            raise self._player.error_of(call, self._model)
        if call.outcome.get("cut_short"):
            raise self._player.miss_of_the_rest(self._asked.site)

    def _add_headers(self, generations: Sequence[ChatGeneration]) -> None:
        for generation in generations if self._wants_headers else ():
            generation.message.response_metadata["headers"] = Headers("headers", self._lost)
