"""What of a cassette travels to the process that runs a case, and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any
from weakref import WeakValueDictionary

from caseflip._base.errors import EvalError
from caseflip._llm.transport.watch import watchers
from caseflip._model.active import active_case
from caseflip._replay.adapters.embeddings import Digests, Vectors
from caseflip._replay.adapters.patches import patches
from caseflip._replay.adapters.sdk_calls import answer_request
from caseflip._replay.context import current
from caseflip._replay.player import Caller, Player, Rules
from caseflip._replay.store.calls import Call
from caseflip._replay.store.storage import Execution

# A corpus is too large to travel with every case, so it goes to each process once.
_vectors_here: WeakValueDictionary[str, Vectors] = WeakValueDictionary()
_received: list[Vectors] = []
_MOST_RECEIVED = 4

watchers.append(answer_request)


class Embedder:
    """Leads the embedding calls of imports and builders to the cassette. Can be sent to a worker."""

    def __init__(self, rules: Rules, vectors: Vectors, predates_embeddings: bool) -> None:
        self._rules = rules
        self._predates_embeddings = predates_embeddings
        self.vectors = _vectors_here.setdefault(vectors.token, vectors)

    def __reduce__(self) -> tuple[Any, ...]:
        return _arrived, (self._rules, self.vectors, self._predates_embeddings)

    @contextmanager
    def building(self) -> Iterator[Caller]:
        caller = Caller(self._rules, self.vectors, self._predates_embeddings)
        token = current.set(caller)
        try:
            with patches.held():
                yield caller
        except Exception:
            # Whatever else went wrong followed from it.
            refuse_if_missed(caller)
            raise
        finally:
            caller.ended = True
            current.reset(token)
        refuse_if_missed(caller)


def refuse_if_missed(builder: Caller) -> None:
    if builder.first_miss:
        raise EvalError(builder.first_miss) from None


def _arrived(rules: Rules, vectors: Vectors, predates_embeddings: bool) -> Embedder:
    embedder = Embedder(rules, vectors, predates_embeddings)
    if embedder.vectors is vectors:
        _received[:] = [*_received[1 - _MOST_RECEIVED :], vectors]
    return embedder


@dataclass(eq=False)
class CaseRecordings:
    """One execution's part. The fields from `made` on are filled when it has run."""

    rules: Rules
    execution: Execution
    scoring_only: bool
    recorded: list[Call]
    vectors: str
    predates_embeddings: bool
    made: list[Call] = field(default_factory=list)
    left_waiting: bool = False
    crashed: bool = False
    warnings: set[str] = field(default_factory=set)
    unplayed: list[int] = field(default_factory=list)
    tools_seen: set[str] = field(default_factory=set)
    embedded: list[Call] = field(default_factory=list)
    vectors_used: set[Digests] = field(default_factory=set)

    @contextmanager
    def playing(self) -> Iterator[None]:
        active = active_case.get()
        assert active is not None
        # A worker that was sent no vectors misses each text, or embeds it anew.
        vectors = _vectors_here.get(self.vectors) or Vectors({}, self.rules.ignore, self.rules.pending)
        player = Player(active, self.rules, vectors, self.recorded, on_idle=patches.release)
        player.predates_embeddings |= self.predates_embeddings
        patches.acquire()
        token = current.set(player)
        try:
            yield
        finally:
            current.reset(token)
            player.end()
            self.made, self.unplayed, self.tools_seen = player.made(), player.unplayed(), player.tools_seen
            self.warnings = set(player.warnings)
            self.left_waiting = len(self.made) < len(player.live_calls)
            self.embedded, self.vectors_used = vectors.hand_over()
