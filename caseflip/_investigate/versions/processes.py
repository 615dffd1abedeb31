"""Starting a process for each version, and talking to it."""

import os
import pickle
import socket
import subprocess
import sys
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from caseflip._base.errors import EvalError
from caseflip._base.ownership import PACKAGE
from caseflip._investigate.versions.child import STORED, Order
from caseflip._investigate.versions.harness import Harness
from caseflip._investigate.versions.version import Deliver, Wanted
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData

# Elsewhere a fork is unsafe or unknown, and each version gets a new interpreter.
FORKS = sys.platform == "linux"

# This very caseflip, wherever it is. Its folder leaves the path again, as it may hold other things.
_HOME = PACKAGE.parent
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import caseflip; del sys.path[0]; "
    f"import {__package__}.child as child; child.{{}}"
)


class VersionFailed(EvalError):
    """The version does not load, or its process ended."""


class Launcher:
    def __init__(self, scratch: Path, environment: dict[str, str], stack: ExitStack) -> None:
        # A project's module may share a name with one that LangGraph imports, and must wait for the relocation.
        self._environment = {name: value for name, value in environment.items() if name != "PYTHONPATH"}
        libraries = [place for place in environment.get("PYTHONPATH", "").split(os.pathsep) if _has_langgraph(place)]
        self._environment |= {"PYTHONPATH": os.pathsep.join(libraries)} if libraries else {}
        self._control: socket.socket | None = None
        if FORKS:
            self._control, theirs = socket.socketpair()
            with theirs:
                call = f"serve_forks({theirs.fileno()}, sys.argv[2])"
                server = self._start(call, scratch, stdin=subprocess.DEVNULL, pass_fds=[theirs.fileno()])
            stack.callback(server.wait)
            stack.enter_context(self._control)

    @contextmanager
    def version(self, order: Order, warn: Callable[[str], None]) -> Iterator["ChildVersion"]:
        with self._connection() as (reader, writer):
            version = ChildVersion(reader, writer, order, warn)
            yield version
            version.close()

    @contextmanager
    def _connection(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        if self._control is None:
            with self._start("serve_pipes()", stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
                assert process.stdin and process.stdout
                yield process.stdout, process.stdin
            return
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as reader, ours.makefile("wb") as writer:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            yield reader, writer

    def _start(self, call: str, *arguments: Path, **options: Any) -> "subprocess.Popen[bytes]":
        command = [sys.executable, "-P", "-c", _START.format(call), _HOME, *arguments]
        return subprocess.Popen(list(map(str, command)), env=self._environment, **options)


def _has_langgraph(place: str) -> bool:
    return bool(place) and Path(place, "langgraph", "pregel").is_dir()


class ChildVersion:
    header: Header
    harness: Harness
    # As they are once the graph has loaded.
    environment: dict[str, str]
    search_path: list[str]

    def __init__(self, reader: IO[bytes], writer: IO[bytes], order: Order, warn: Callable[[str], None]) -> None:
        self._reader, self._writer, self._warn = reader, writer, warn
        self.explain: Callable[[VersionFailed], EvalError] = lambda error: error
        self._send(order)
        self.header, self.harness, self.environment, self.search_path = self._receive()[1]

    def run(self, wanted: Wanted, deliver: Deliver) -> None:
        self._send(list(wanted))
        try:
            while (message := self._receive())[0] == "result":
                deliver(ResultData(message[1]))
                self._send(STORED)
        except VersionFailed as error:
            raise self.explain(error) from None

    def close(self) -> None:
        """Waits until the builder has closed what it opened, and a cassette is written."""
        self._send(None)
        while self._next()[0] != "end":
            pass

    def _send(self, request: Any) -> None:
        if self._writer.closed:
            return
        try:
            self._writer.write(pickle.dumps(request))
            self._writer.flush()
        except OSError:
            # That the process has ended shows when it is next read. Closing later would raise over that message.
            with suppress(OSError):
                self._writer.close()

    def _receive(self) -> tuple[str, Any]:
        if (message := self._next())[0] == "end":
            raise VersionFailed("Its process ended without a word. It may have crashed, or run out of memory.")
        return message

    def _next(self) -> tuple[str, Any]:
        while True:
            try:
                kind, content = pickle.load(self._reader)
            except (EOFError, OSError, pickle.UnpicklingError):
                return "end", None
            if kind == "refusal":
                raise VersionFailed(content)
            if kind == "interrupt":
                raise KeyboardInterrupt
            if kind == "crash":
                raise RuntimeError(f"The process that runs a version crashed:\n{content}")
            if kind != "warning":
                return kind, content
            self._warn(content)
