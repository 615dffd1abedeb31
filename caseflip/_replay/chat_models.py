"""What stands in for the methods through which a LangChain chat model reaches its provider."""

from collections.abc import AsyncIterator, Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import BaseMessage
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult

from caseflip._base.jsonform import JsonObject, describe_error, exact_json_form
from caseflip._llm.secrets import Secrets
from caseflip._replay.failures import as_error
from caseflip._replay.inner_calls import announce
from caseflip._replay.live_call import LiveCall
from caseflip._replay.player import Player
from caseflip._replay.replies import as_chunks, as_result, generation_form, result_form
from caseflip._replay.request import request_form
from caseflip._replay.stand_ins import Headers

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
        self._place = player.places.here()
        self._asked = self._place.stored()
        with self._blaming_the_cassette("cannot take this request"):
            self._secrets = Secrets(model, options)
            self._asked["request"] = self._secrets.hide(request_form(model, messages, {"stop": stop} | options))

    def generate(self, send: Send) -> ChatResult:
        if call := self._player.find(self._asked, streaming=False):
            return self._play(call)
        take = self._take()
        if self._limiter:
            self._limiter.acquire(blocking=True)
        with take.outside():
            result: ChatResult = send()
        take.finish(result_form(result))
        return result

    async def agenerate(self, send: Send) -> ChatResult:
        if call := self._player.find(self._asked, streaming=False):
            return self._play(call)
        take = self._take()
        if self._limiter:
            await self._limiter.aacquire(blocking=True)
        with take.outside():
            result: ChatResult = await send()
        take.finish(result_form(result))
        return result

    def stream(self, send: Send) -> Iterator[ChatGenerationChunk]:
        if call := self._player.find(self._asked, streaming=True):
            yield from self._play_stream(call)
            return
        take = self._take()
        if self._limiter:
            self._limiter.acquire(blocking=True)
        with take.outside():
            chunks = iter(send())
        try:
            while True:
                # Step by step: between two chunks the reader's code runs, and may call models of its own.
                with take.outside():
                    chunk = next(chunks, None)
                if chunk is None:
                    break
                take.chunks.append(generation_form(chunk))
                yield chunk
            take.finish({} if take.chunks else {"chunks": []})
        finally:
            take.cut_short()

    async def astream(self, send: Send) -> AsyncIterator[ChatGenerationChunk]:
        if call := self._player.find(self._asked, streaming=True):
            for played in self._play_stream(call):
                yield played
            return
        take = self._take()
        if self._limiter:
            await self._limiter.aacquire(blocking=True)
        with take.outside():
            chunks = aiter(send())
        try:
            while True:
                with take.outside():
                    chunk = await anext(chunks, None)
                if chunk is None:
                    break
                take.chunks.append(generation_form(chunk))
                yield chunk
            take.finish({} if take.chunks else {"chunks": []})
        finally:
            take.cut_short()

    def count(self, send: Send) -> Any:
        if call := self._player.find(self._asked, streaming=False):
            if "error" in call:
                raise as_error(call["error"], self._player.lost(self._asked))
            return exact_json_form(call["tokens"])
        take = self._take()
        with take.outside():
            tokens = send()
        take.finish({"tokens": exact_json_form(tokens)})
        return tokens

    def _take(self) -> LiveCall:
        return self._player.take(self._place, self._asked, self._secrets)

    def _play(self, call: JsonObject) -> ChatResult:
        with self._blaming_the_cassette("has a reply that cannot be played"):
            announce(call.get("inner_calls", []))
            if "error" not in call:
                result = as_result(call, self._options)
                self._add_headers(result.generations)
                return result
        raise as_error(call["error"], self._player.lost(self._asked))

    def _play_stream(self, call: JsonObject) -> Iterator[ChatGenerationChunk]:
        with self._blaming_the_cassette("has a reply that cannot be played"):
            announce(call.get("inner_calls", []))
            chunks = as_chunks(call, self._options)
        self._add_headers(chunks[:1])
        yield from chunks
        if "error" in call:
            raise as_error(call["error"], self._player.lost(self._asked))
        if call.get("cut_short"):
            raise self._player.miss(
                self._asked,
                'has only the start of this stream. Record the case again: mode="record", or --record.',
            )

    def _add_headers(self, generations: Sequence[ChatGeneration]) -> None:
        for generation in generations if self._wants_headers else ():
            generation.message.response_metadata["headers"] = Headers("headers", self._player.lost(self._asked))

    @contextmanager
    def _blaming_the_cassette(self, complaint: str) -> Iterator[None]:
        """What goes wrong here is not the graph's failure, and must not count as a broken case."""
        try:
            yield
        except Exception as error:
            raise self._player.miss(self._asked, f"{complaint}: {describe_error(error)}") from error
