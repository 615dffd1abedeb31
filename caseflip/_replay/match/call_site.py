"""Where a call comes from. That decides only between recordings of equal requests."""

import asyncio
import inspect
import threading
import traceback
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from weakref import WeakKeyDictionary

from caseflip._base.jsonform import JsonObject
from caseflip._model.active import ActiveCase, Position


@dataclass(frozen=True)
class CallSite:
    """`thread` counts the work that a node handed to threads and tasks, so it tells the items of a batch apart."""

    position: Position
    thread: tuple[int, ...]
    scorer: str | None

    def stored(self) -> JsonObject:
        # No superstep: a node added upstream shifts them all.
        fields = {
            "scorer": self.scorer,
            "node": "/".join(name for name, _, _ in self.position),
            "send": [number for _, _, index in self.position for number in index],
            "thread": list(self.thread),
        }
        return {name: value for name, value in fields.items() if value}

    def order(self) -> tuple[object, ...]:
        """The same whichever parallel branch asks first."""
        steps = [(step, name, index) for name, step, index in self.position]
        return self.scorer is not None, self.scorer or "", steps, self.thread


class CallSites:
    def __init__(self, active: ActiveCase) -> None:
        self._active = active
        self._handed_out: dict[CallSite, int] = {}
        self._lock = threading.Lock()
        # Not a context variable: LangChain's pools run their work in a context copied before the handover.
        self._local = threading.local()
        self._of_tasks: WeakKeyDictionary[asyncio.Task[object], CallSite] = WeakKeyDictionary()

    def here(self) -> CallSite:
        position = self._active.position()
        given: CallSite | None = self._of_running_task() or getattr(self._local, "site", None)
        # A raw thread has no position of its own. One that LangGraph started for a node has a new one.
        if given and position in (given.position, ()):
            return given
        return CallSite(position, (), self._active.scorer)

    def _of_running_task(self) -> CallSite | None:
        try:
            task = asyncio.current_task()
        except RuntimeError:
            return None
        return self._of_tasks.get(task) if task else None

    def for_new_work(self) -> CallSite:
        here = self.here()
        # A client that is collected closes itself in a task. That can happen at any moment, so it takes no number.
        if any(frame.f_code.co_name == "__del__" for frame, _ in traceback.walk_stack(inspect.currentframe())):
            return here
        with self._lock:
            number = self._handed_out[here] = self._handed_out.get(here, -1) + 1
        return CallSite(here.position, (*here.thread, number), here.scorer)

    def for_new_thread(self) -> AbstractContextManager[None]:
        """Numbered now, and entered by the thread that does the work."""
        return self._settled(self.for_new_work())

    @contextmanager
    def _settled(self, site: CallSite) -> Iterator[None]:
        self._local.site = site
        try:
            yield
        finally:
            self._local.site = None

    def adopt(self, task: "asyncio.Task[object]") -> None:
        # Not the task with which the loop closes a forgotten async generator, which also comes at any moment.
        if inspect.iscoroutine(task.get_coro()):
            self._of_tasks[task] = self.for_new_work()
