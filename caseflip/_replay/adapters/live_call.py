"""Taking down a call that goes out."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from caseflip._base.jsonform import JsonObject
from caseflip._llm.secrets import Secrets
from caseflip._replay.adapters.inner_calls import InnerCalls
from caseflip._replay.context import current
from caseflip._replay.match.call_site import CallSite
from caseflip._replay.player import NotRecorded, Player
from caseflip._replay.store.calls import Call
from caseflip._replay.store.failures import as_error, error_form
from caseflip._replay.store.replies import generation_form, pack_chunks


class LiveCall:
    """One call to a provider or a tool. If it cannot be taken down, its case is unmeasured and goes on."""

    def __init__(self, player: Player, site: CallSite, call: Call, secrets: Secrets) -> None:
        self.site = site
        self.call = call
        self.hid_a_secret = False
        self._player = player
        self._secrets = secrets
        self._chunks: list[JsonObject] = []
        self._inner_calls = InnerCalls(with_tools=bool(call.request.tool))
        player.live_calls.append(self)

    @contextmanager
    def outside(self, passing: type[Exception] | tuple[()] = ()) -> Iterator[None]:
        """Around the callee's code. What it calls is part of this call, and its error is the outcome."""
        token = current.set(self._inner_calls)
        try:
            yield
        except passing:
            raise
        except Exception as error:
            if (masked := self._fail(error)) is None:
                raise
            # The graph sees what a replay will show it, and the key stays out of the run's file too.
            raise masked from None
        finally:
            current.reset(token)

    def _fail(self, error: Exception) -> Exception | None:
        """The error to raise in its place, if it holds a secret."""
        with suppress(NotRecorded), self._player.own_work():
            form = error_form(error)
            hidden = self._secrets.hide_in_error(form, error)
            self.finish(lambda: {"error": hidden})
            if hidden["text"] != form["text"]:
                return as_error(hidden, self._player.lost(self.call.site), [type(error)])
        return None

    def add_chunk(self, chunk: Any) -> None:
        with suppress(NotRecorded), self._player.own_work():
            self._chunks.append(generation_form(chunk))

    def finish(self, outcome: Callable[[], JsonObject]) -> None:
        if self.call.outcome:
            return
        with suppress(NotRecorded), self._player.own_work():
            form = ({"chunks": pack_chunks(self._chunks)} if self._chunks else {}) | outcome()
            hidden = self._secrets.hide(form)
            self.hid_a_secret = hidden != form
            inner = self._secrets.hide(self._inner_calls.stored())
            self.call.outcome = hidden | ({"inner_calls": inner} if inner else {})
            self._player.save(self.call)

    def finish_stream(self) -> None:
        self.finish(lambda: {} if self._chunks else {"chunks": []})

    def cut_short(self) -> None:
        """For a stream that its reader left."""
        if self._chunks:
            self.finish(lambda: {"cut_short": True})
