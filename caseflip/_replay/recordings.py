"""One execution's part of a cassette, as it travels to the process that runs the case and back."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from caseflip._base.jsonform import JsonObject
from caseflip._model.active import active_case
from caseflip._replay.context import current
from caseflip._replay.journal import Journal
from caseflip._replay.patches import patches
from caseflip._replay.player import Player


@dataclass(eq=False)
class CaseRecordings:
    """With no journal it is a replay. `made` holds the calls that went to a provider."""

    cassette: str
    case_id: str
    repeat: int
    scoring_only: bool
    recorded: list[JsonObject]
    journal: Journal | None
    made: list[JsonObject] = field(default_factory=list)
    left_waiting: bool = False

    @contextmanager
    def playing(self) -> Iterator[None]:
        active = active_case.get()
        assert active is not None
        patches.acquire()
        player = Player(active, self.cassette, self.recorded, self.journal, on_idle=patches.release)
        token = current.set(player)
        try:
            yield
        finally:
            current.reset(token)
            self.made = player.end()
            self.left_waiting = player.left_waiting()
