"""Starting a process for each version, and talking to it."""

import os
import pickle
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import IO, Any

from caseflip._base.errors import EvalError
from caseflip._base.ownership import PACKAGE
from caseflip._investigate.versions.child import STORED, Order
from caseflip._investigate.versions.harness import Harness
from caseflip._investigate.versions.tree import remove
from caseflip._investigate.versions.version import Deliver, VersionFailed, Wanted
from caseflip._investigate.versions.watching import Sighting
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData

# Elsewhere a fork is unsafe or unknown, and each version gets a new interpreter.
FORKS = sys.platform == "linux"

# This very caseflip, wherever it is. Its folder leaves the path again, as it may hold other things.
_HOME = PACKAGE.parent
_START = (
    "import sys; sys.path.insert(0, sys.argv[1]); import caseflip; del sys.path[0]; "
    f"import {__package__}.{{}} as started; started.{{}}"
)
_SHOWN_LINES = 30

See = Callable[[list[Sighting]], None]


class Processes:
    """Every process and temporary file of an investigation. None outlasts `stack`, nor the death of this process."""

    def __init__(self, environment: dict[str, str], stack: ExitStack) -> None:
        # A project's module may share a name with one that LangGraph imports, and must wait for the relocation.
        self._environment = {name: value for name, value in environment.items() if name != "PYTHONPATH"}
        libraries = [place for place in environment.get("PYTHONPATH", "").split(os.pathsep) if _has_langgraph(place)]
        self._environment |= {"PYTHONPATH": os.pathsep.join(libraries)} if libraries else {}
        try:
            self.scratch = Path(tempfile.mkdtemp(prefix="caseflip-")).resolve()
        except OSError as error:
            raise EvalError(f"Cannot write a temporary folder: {error.strerror}. TMPDIR chooses its place.") from None
        self._started: list[subprocess.Popen[bytes]] = []
        command = _command(sys.executable, "janitor", "serve(sys.argv[2])", self.scratch)
        quiet: dict[str, Any] = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL, "bufsize": 0}
        self._janitor = subprocess.Popen(
            command, stdin=subprocess.PIPE, env=self._environment, start_new_session=True, **quiet
        )
        stack.callback(self._end)

    def start(self, command: str | list[str], **options: Any) -> "subprocess.Popen[bytes]":
        """In a session of its own: a signal from the terminal is this process's to handle."""
        options = {"env": self._environment, "stdin": subprocess.DEVNULL, **options}
        self._started.append(process := subprocess.Popen(command, start_new_session=True, **options))
        assert self._janitor.stdin
        with suppress(OSError):
            self._janitor.stdin.write(b"%d\n" % process.pid)
        return process

    def failure_of(self, command: str | list[str], **options: Any) -> tuple[int, str] | None:
        """Run it. Unless it ends well, returns its exit code and the end of its output."""
        # Not a pipe, which a server that it starts would keep open.
        with tempfile.TemporaryFile(dir=self.scratch) as output:
            code = self.start(command, stdout=output, stderr=output, **options).wait()
            output.seek(max(output.seek(0, os.SEEK_END) - 200 * _SHOWN_LINES, 0))
            lines = output.read().decode(errors="replace").strip().splitlines()
        return (code, "\n".join(lines[-_SHOWN_LINES:])) if code else None

    def _end(self) -> None:
        self._janitor.communicate(b"\n")
        for process in self._started:
            process.poll()
        # Where a signal came before the janitor was ready.
        with suppress(OSError):
            remove(self.scratch)


class Launcher:
    """Runs versions with one Python."""

    def __init__(self, processes: Processes, python: str, stack: ExitStack) -> None:
        self._processes, self._python = processes, python
        self._control: socket.socket | None = None
        if python != sys.executable:
            self._check_environment()
        if FORKS:
            self._control, theirs = socket.socketpair()
            stack.enter_context(self._control)
            with theirs:
                processes.start(
                    _command(python, "child", f"serve_forks({theirs.fileno()})"), pass_fds=[theirs.fileno()]
                )

    def _check_environment(self) -> None:
        # Functions travel between the processes as bytecode.
        ours = "{}.{}".format(*sys.version_info)
        check = f"import sys; v = '%d.%d' % sys.version_info[:2]; v == '{ours}' or sys.exit('It is Python ' + v + '.')"
        for command in ([self._python, "-c", check], _command(self._python, "child", "__name__")):
            if failure := self._processes.failure_of(command):
                raise EvalError(
                    f"{self._python} cannot run the old version. {failure[1].rpartition(chr(10))[2]}\n"
                    f"That environment needs Python {ours}, the old version's packages, and caseflip."
                )

    @contextmanager
    def version(self, order: Order, warn: Callable[[str], None], see: See) -> Iterator["ChildVersion"]:
        with self._connection() as (reader, writer):
            version = ChildVersion(reader, writer, order, warn, see)
            yield version
            version.close()

    @contextmanager
    def _connection(self) -> Iterator[tuple[IO[bytes], IO[bytes]]]:
        if self._control is None:
            command = _command(self._python, "child", "serve_pipes()")
            process = self._processes.start(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)
            assert process.stdin and process.stdout
            with process.stdout, process.stdin:
                yield process.stdout, process.stdin
            return
        ours, theirs = socket.socketpair()
        with ours, ours.makefile("rb") as reader, ours.makefile("wb") as writer:
            with theirs:
                socket.send_fds(self._control, [b"."], [theirs.fileno()])
            yield reader, writer


def _command(python: str, module: str, call: str, *arguments: Path) -> list[str]:
    return [python, "-P", "-c", _START.format(module, call), *map(str, (_HOME, *arguments))]


def _has_langgraph(place: str) -> bool:
    return bool(place) and Path(place, "langgraph", "pregel").is_dir()


class ChildVersion:
    header: Header
    harness: Harness
    # As they are once the graph has loaded.
    environment: dict[str, str]
    search_path: list[str]

    def __init__(
        self, reader: IO[bytes], writer: IO[bytes], order: Order, warn: Callable[[str], None], see: See
    ) -> None:
        self._reader, self._writer = reader, writer
        self._listeners: dict[str, Callable[[Any], None]] = {"warning": warn, "seen": see}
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
            if kind not in self._listeners:
                return kind, content
            self._listeners[kind](content)
