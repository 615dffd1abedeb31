"""Taking down a call that goes to a provider."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from caseflip._base.jsonform import JsonObject
from caseflip._llm.secrets import Secrets
from caseflip._replay.call_site import CallSite
from caseflip._replay.context import current
from caseflip._replay.failures import as_error, error_form
from caseflip._replay.inner_calls import InnerCalls
from caseflip._replay.replies import pack_chunks
from caseflip._replay.stand_ins import Lost


class LiveCall:
    """One call that goes to a provider. `call` is its stored form, once it has an outcome."""

    def __init__(
        self, place: CallSite, asked: JsonObject, secrets: Secrets, save: Callable[[JsonObject], None], lost: Lost
    ) -> None:
        self.place = place
        self.chunks: list[JsonObject] = []
        self.call: JsonObject | None = None
        self._asked = asked
        self._secrets = secrets
        self._save = save
        self._lost = lost
        self._inner_calls = InnerCalls()

    @contextmanager
    def outside(self) -> Iterator[None]:
        """Around the provider's code. What it calls is part of this call, and its error is the outcome."""
        token = current.set(self._inner_calls)
        try:
            yield
        except Exception as error:
            form = error_form(error)
            hidden = self._secrets.hide_in_error(form, error)
            self.finish({"error": hidden})
            if hidden["text"] == form["text"]:
                raise
            # The graph sees what a replay will show it, and the key stays out of the run's file too.
            raise as_error(hidden, self._lost) from None
        finally:
            current.reset(token)

    def finish(self, outcome: JsonObject) -> None:
        if self.call is None:
            streamed = {"chunks": pack_chunks(self.chunks)} if self.chunks else {}
            inner = {"inner_calls": calls} if (calls := self._inner_calls.stored()) else {}
            self.call = self._asked | self._secrets.hide(streamed | outcome) | inner
            self._save(self.call)

    def cut_short(self) -> None:
        """For a stream that its reader left."""
        if self.chunks:
            self.finish({"cut_short": True})
