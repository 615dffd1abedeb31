"""The time that goes into converting users' values. It is ours, and must not count against a case's timeout."""

import threading
from time import perf_counter
from typing import Any

from caseflip._base.jsonform import Json, json_form


class _Stopwatch:
    """Runs while any thread converts. One for the process: a conversion holds up the other cases too."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._converting = 0
        self._since = 0.0
        self._seconds = 0.0

    def form(self, value: Any) -> Json:
        with self._lock:
            self._converting += 1
            if self._converting == 1:
                self._since = perf_counter()
        try:
            return json_form(value)
        finally:
            with self._lock:
                self._converting -= 1
                if not self._converting:
                    self._seconds += perf_counter() - self._since

    def seconds(self) -> float:
        with self._lock:
            return self._seconds + (perf_counter() - self._since if self._converting else 0)


_stopwatch = _Stopwatch()
timed_form = _stopwatch.form
seconds_spent = _stopwatch.seconds
