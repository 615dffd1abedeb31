"""The process that loads one version from a folder, and runs the cases that its parent asks for."""

import os
import pickle
import queue
import shutil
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
from caseflip._investigate.versions.harness import Harness, describe_harness, install_harness
from caseflip._investigate.versions.recipe import HARNESS, Recipe, file_in, unpacked
from caseflip._investigate.versions.relocating import Relocation
from caseflip._investigate.versions.version import Wanted, local_version
from caseflip._model.result_data import ResultData
from caseflip._replay import Cassette
from caseflip._run.targets import target_named
from caseflip._scorers.builtin import Builtin
from caseflip._usercode.loading import load_object
from caseflip._usercode.project import split_project

# The parent's reply to each result.
STORED = "stored"
_SECONDS_TO_CLOSE = 15
# The parent scores, since a scorer must not use the old version's modules.
_UNSCORED = Builtin("unscored", 1, {}, lambda case, result: True)


@dataclass(frozen=True)
class Order:
    """`settings` and `conditions` are pickles, which may name the project's classes. They are opened later."""

    recipe: Recipe
    settings: bytes
    conditions: bytes
    root: Path
    folder: Path
    cassette: Cassette | None
    # None for today's version, which finds it out.
    harness: Harness | None


def serve_forks(control: int, scratch: str) -> NoReturn:
    """Fork for each connection that the parent sends. Importing LangGraph takes longer than most versions run."""
    _detach()
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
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
    # A parent that was killed could not remove its copy of the project.
    shutil.rmtree(scratch, ignore_errors=True)
    os._exit(0)


def serve_pipes() -> NoReturn:
    child = _Child(os.dup(0), os.dup(1), closing=None)
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    _detach()
    child.serve()


def _detach() -> None:
    """Ctrl-C is the parent's to handle, and what a graph prints is no result."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    os.dup2(2, 1)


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

    def serve(self) -> NoReturn:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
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
        relocation = Relocation(order.root, order.folder)
        relocation.enter(recipe.working_folder, recipe.search_path, recipe.entry)
        conditions = _explained(unpacked, order.conditions, what="The set's cases do not load")
        with local_version(lambda: self._load(order, relocation), conditions, _UNSCORED, order.cassette) as version:
            relocation.check()
            self._send("ready", (version.header, self._harness, self._environment, sys.path))
            wanted: Wanted
            while wanted := self._requests.get():
                version.run(wanted, self._hand_over)
                # A node may import a module only when it runs.
                relocation.check()
                self._send("done", None)

    def _hand_over(self, result: ResultData) -> None:
        """Waits until it is stored: a kill would lose results that were still on their way, and they are paid for."""
        self._send("result", result.stored)
        if not self._is_dismissed:
            self._receipts.acquire()

    def _load(self, order: Order, relocation: Relocation) -> Target:
        recipe = order.recipe
        reference = _moved(recipe.reference, recipe, relocation)
        loaded = target_named(reference)
        self._environment = dict(os.environ)
        settings = _explained(unpacked, order.settings, what="The Target's settings do not load")
        if order.harness is not None:
            harness = _explained(install_harness, order.harness, loaded, relocation, what="Today's user or setup fails")
            return replace(loaded, **settings, **harness)
        # `target_named` gives a copy, which no file holds.
        held = loaded if split_project(reference) else load_object(reference)
        named = {part: load_object(_moved(text, recipe, relocation)) for part, text in recipe.named.items()}
        target = replace(loaded, **settings, **named)
        self._harness = describe_harness(target, held, [part for part in HARNESS if part not in settings], order.root)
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
