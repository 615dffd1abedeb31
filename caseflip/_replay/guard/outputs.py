"""Finding the recorded output that answers a tool call."""

import threading
from collections.abc import Iterable

from caseflip._base.jsonform import Json, JsonObject


class RecordedOutputs:
    """Those of one execution. `records` are the case's `recorded_tools`."""

    def __init__(self, records: list[JsonObject]) -> None:
        self._unused = list(records)
        self._asked: list[tuple[str, Json]] = []
        self._given: list[tuple[str, Json, JsonObject]] = []
        self._lock = threading.Lock()

    def expect(self, calls: Iterable[tuple[str, Json]]) -> None:
        """The calls that a model has just asked for. They start in any order, and none may take another's output."""
        with self._lock:
            self._asked += calls

    def take(self, name: str, arguments: Json) -> JsonObject | None:
        with self._lock:
            unused = [record for record in self._unused if record["name"] == name]
            found = next((record for record in unused if record["arguments"] == arguments), None)
            if found is None:
                # A node that is retried, or resumed after a pause, makes its calls again.
                for earlier in reversed(self._given):
                    if earlier[:2] == (name, arguments):
                        return earlier[2]
                found = next((record for record in unused if (name, record["arguments"]) not in self._asked), None)
            if found is not None:
                self._unused.remove(found)
                self._given.append((name, arguments, found))
            return found
