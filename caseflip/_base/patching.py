"""Replacing other libraries' methods for a while."""

import threading
from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from typing import Any


@contextmanager
def patched(owner: object, name: str, replacement: Any) -> Iterator[None]:
    original = vars(owner).get(name)
    setattr(owner, name, replacement)
    try:
        yield
    finally:
        # A library that has since patched over ours still calls it, and must not lose its own patch.
        if vars(owner).get(name) is replacement:
            setattr(owner, name, original) if original else delattr(owner, name)


class Patches:
    """In place for as long as anyone holds them. Each that `make` yields is in place before the next is made."""

    def __init__(self, make: Callable[[], Iterable[AbstractContextManager[None]]]) -> None:
        self._make = make
        self._holders = 0
        self._lock = threading.RLock()
        self._patches = ExitStack()

    def acquire(self) -> None:
        with self._lock:
            self._holders += 1
            if self._holders == 1:
                for patch in self._make():
                    self._patches.enter_context(patch)

    def release(self) -> None:
        with self._lock:
            self._holders -= 1
            if not self._holders:
                self._patches.close()

    @contextmanager
    def held(self) -> Iterator[None]:
        self.acquire()
        try:
            yield
        finally:
            self.release()
