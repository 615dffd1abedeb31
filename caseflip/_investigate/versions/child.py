"""The process that loads one version from a folder, and runs the cases that its parent asks for."""

import ctypes
import os
import pickle
import queue
import signal
import socket
import sys
import threading
import traceback
import warnings
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, BinaryIO, NoReturn

from caseflip._base.errors import EvalError, EvalWarning
from caseflip._base.jsonform import describe_error
from caseflip._graph.target import Target
from caseflip._investigate.versions.harness import Harness, describe_harness
from caseflip._investigate.versions.recipe import Recipe, file_in, unpacked
from caseflip._investigate.versions.relocating import Relocation
from caseflip._investigate.versions.transplanting import install_harness
from caseflip._investigate.versions.version import Wanted, local_version
from caseflip._investigate.versions.watching import Watcher
from caseflip._model.result_data import ResultData
from caseflip._replay import Cassette
from caseflip._run.targets import target_named
from caseflip._scorers.builtin import Builtin
from caseflip._usercode.loading import load_object
from caseflip._usercode.project import split_project

# The parent's reply to each result.
STORED = "stored"
_SECONDS_TO_CLOSE = 15
_SET_CHILD_SUBREAPER = 36
# The parent scores, since a scorer must not use the old version's modules.
_UNSCORED = Builtin("unscored", 1, {}, lambda case, result: True)


@dataclass(frozen=True)
class Order:
    """`settings` and `conditions` are pickles, which may name the project's classes. They are opened later."""

    recipe: Recipe
    # The graph's names, of which the first that loads is taken.
    references: list[str]
    settings: bytes
    conditions: bytes
    root: Path
    folder: Path
    cassette: Cassette | None
    # None for today's version, which finds it out for these parts of its Target.
    harness: Harness | None
    parts: tuple[str, ...]
    # The packages to look out for. None where nothing that the version reads is of interest.
    packages: list[str] | None
    # Whether this is another Python than the one whose search path the recipe has.
    is_other_python: bool = False


def serve_forks(control: int) -> NoReturn:
    """Fork for each connection that the parent sends. Importing LangGraph takes longer than most versions run."""
    _detach()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    # A program that outlives its version becomes a child of this process, where the janitor finds it.
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    with socket.socket(fileno=control) as parent:
        while connections := socket.recv_fds(parent, 1, 1)[1]:
            if os.fork() == 0:
                parent.close()
                signal.signal(signal.SIGCHLD, signal.SIG_DFL)
                _Child(os.dup(connections[0]), os.dup(connections[0]), closing=connections[0]).serve()
            os.close(connections[0])
    # With that signal ignored, this returns when every version has ended.
    with suppress(ChildProcessError):
        os.wait()
    os._exit(0)


def serve_pipes() -> NoReturn:
    child = _Child(os.dup(0), os.dup(1), closing=None)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _detach()
    child.serve()


def _detach() -> None:
    """Ctrl-C is the parent's to handle, and what a graph prints is no result."""
    signal.signal(signal.SIGINT, lambda *_: None)
    os.dup2(2, 1)


def _interrupt_once(*_: Any) -> NoReturn:
    """A second signal must not cut a teardown short."""
    signal.signal(signal.SIGTERM, lambda *_: None)
    raise KeyboardInterrupt


class _Child:
    def __init__(self, reading: int, writing: int, closing: int | None) -> None:
        self._reader: BinaryIO = os.fdopen(reading, "rb")
        self._writer: BinaryIO = os.fdopen(writing, "wb")
        # The programs that the agent starts would inherit this one, and keep the connection open.
        if closing is not None:
            os.close(closing)
        self._sending = threading.Lock()
        self._requests: queue.SimpleQueue[Any] = queue.SimpleQueue()
        self._receipts = threading.Semaphore(0)
        self._is_dismissed = False
        self._harness = Harness()
        self._environment: dict[str, str] = {}
        self._watcher: Watcher | None = None

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGTERM, _interrupt_once)
        threading.Thread(target=self._listen, daemon=True).start()
        warnings.showwarning = self._warn
        try:
            self._work(self._requests.get())
        except EvalError as error:
            self._send("refusal", str(error))
        except KeyboardInterrupt:
            self._send("interrupt", None)
        except BaseException:
            self._send("crash", traceback.format_exc())
        finally:
            with suppress(OSError, ValueError):
                sys.stdout.flush()
            # A node that never returned would hold up a normal exit for ever.
            os._exit(0)

    def _listen(self) -> None:
        """Ends the process when the parent has gone, so that no further case is paid for."""
        try:
            while (request := pickle.load(self._reader)) is not None:
                if request == STORED:
                    self._receipts.release()
                else:
                    self._requests.put(request)
        except (EOFError, OSError, pickle.UnpicklingError):
            # As Ctrl-C would, so that a setup's teardown still runs. On Windows, this ends the process at once.
            os.kill(os.getpid(), signal.SIGTERM)
        self._is_dismissed = True
        self._receipts.release()
        self._requests.put(None)
        threading.Event().wait(_SECONDS_TO_CLOSE)
        os._exit(0)

    def _work(self, order: Order) -> None:
        recipe = order.recipe
        os.environ.clear()
        os.environ.update(recipe.environment)
        self._relocation = relocation = Relocation(order.root, order.folder)
        search_path = [*recipe.own_search_path, *sys.path] if order.is_other_python else recipe.search_path
        relocation.enter(recipe.working_folder, search_path, recipe.entry)
        self._watcher = None if order.packages is None else Watcher(order.folder, order.packages)
        conditions = _explained(unpacked, order.conditions, what="The set's cases do not load")
        with local_version(lambda: self._load(order, relocation), conditions, _UNSCORED, order.cassette) as version:
            relocation.check()
            self._tell_reads()
            self._send("ready", (version.header, self._harness, self._environment, sys.path))
            wanted: Wanted
            while wanted := self._requests.get():
                version.run(wanted, self._hand_over)
                # A node may import a module only when it runs.
                relocation.check()
                self._send("done", None)

    def _hand_over(self, result: ResultData) -> None:
        """Waits until it is stored: a kill would lose results that were still on their way, and they are paid for."""
        self._tell_reads()
        self._send("result", self._relocation.as_from_root(result).stored)
        if not self._is_dismissed:
            self._receipts.acquire()

    def _tell_reads(self) -> None:
        if self._watcher:
            self._send("seen", self._watcher.news(self._harness))

    def _load(self, order: Order, relocation: Relocation) -> Target:
        recipe = order.recipe
        reference, loaded = _first_to_load([_moved(one, recipe, relocation) for one in order.references])
        self._environment = dict(os.environ)
        settings = _explained(unpacked, order.settings, what="The Target's settings do not load")
        if order.harness is not None:
            self._harness, what = order.harness, "Today's user or setup fails"
            parts = _explained(install_harness, self._harness, loaded, relocation, what=what)
            # An old Target must not let a tool run for real that today's does not.
            return replace(loaded, **parts | settings | {"live_tools": self._harness.live_tools})
        # `target_named` gives a copy, which no file holds.
        held = loaded if split_project(reference) else load_object(reference)
        agent = relocation.own_files()
        named = {part: load_object(_moved(text, recipe, relocation)) for part, text in recipe.named.items()}
        target = replace(loaded, **settings, **named)
        wanted = [part for part in order.parts if part not in settings]
        self._harness = describe_harness(target, held, wanted, order.folder, agent)
        return target

    def _warn(self, message: Warning | str, category: type[Warning], *where: Any, **named: Any) -> None:
        if issubclass(category, EvalWarning):
            self._send("warning", str(message))
        else:
            sys.stderr.write(warnings.formatwarning(message, category, *where[:2]))

    def _send(self, kind: str, content: Any) -> None:
        with self._sending, suppress(OSError):
            self._writer.write(pickle.dumps((kind, content)))
            self._writer.flush()


def _first_to_load(references: list[str]) -> tuple[str, Target]:
    errors = []
    for reference in references:
        try:
            return reference, target_named(reference)
        except EvalError as error:
            errors.append(error)
    raise errors[0]


def _moved(reference: str, recipe: Recipe, relocation: Relocation) -> str:
    file = file_in(reference)
    if file is None or os.path.realpath(file) == os.path.realpath(
        moved := relocation.moved(os.path.join(recipe.working_folder, file))
    ):
        return reference
    return os.path.relpath(moved) + reference.removeprefix(file)


def _explained(function: Any, *arguments: Any, what: str) -> Any:
    try:
        return function(*arguments)
    except EvalError:
        raise
    except Exception as error:
        raise EvalError(f"{what}: {describe_error(error)}") from error
