"""Keeps what a Jupyter kernel sends to its front end, cell by cell.

The saved notebook holds the previous run's outputs, and IPython's history lacks plots and `display` calls.
Only the kernel's outgoing messages have everything.
"""

import sys
import time
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._notebook.kernel import kernel_shell
from caseflip._run.progress import PROGRESS

Message = dict[str, Any]

_OUTPUTS = ("stream", "display_data", "execute_result", "error")
_WIDGET = "application/vnd.jupyter.widget-view+json"


@dataclass
class CellRun:
    source: str
    cell_id: str | None  # JupyterLab sends one; nbconvert does not.
    outputs: list[Message] = field(default_factory=list)
    error: str | None = None
    clear_on_next_output: bool = False
    began: float = field(default_factory=time.time)

    def add(self, kind: str, content: Message) -> None:
        if self.clear_on_next_output:
            self.outputs, self.clear_on_next_output = [], False
        # A widget's stored form is its first state: a finished progress bar would stand at 0%.
        if _WIDGET not in content.get("data", {}) and PROGRESS not in content.get("metadata", {}):
            self.outputs.append({"output_type": kind, **content})

    def clear(self, wait: bool) -> None:
        self.clear_on_next_output = wait
        if not wait:
            self.outputs = []


class OutputLog:
    def __init__(self, previous: "OutputLog | None") -> None:
        shell = kernel_shell()
        if shell is None:
            raise EvalError("notebook.start() works only in a Jupyter notebook. Run this code in one.")
        self._kernel = shell.kernel
        self._cell_runs: dict[str, CellRun] = {}
        self._listening = False
        # Where the kernel started, which is the notebook's folder even after a `%cd`.
        self.folder = Path(shell.starting_dir)
        # IPython's history has the code of what ran before, and only the previous log has the times.
        began = {run.source.strip(): run.began for run in previous.cell_runs()} if previous else {}
        self.earlier = [
            CellRun(source, None, began=began.get(source.strip(), time.time()))
            for source in shell.history_manager.input_hist_raw[1:-1]
        ]

    def start(self) -> None:
        session = self._kernel.session
        self._usual_send = session.send
        session.send = self._send
        self._listening = True
        self._begin_cell()

    def stop(self) -> None:
        self._listening = False
        # Whoever hooked the session after us still calls our hook, which now only passes messages on.
        if self._kernel.session.send == self._send:
            self._kernel.session.send = self._usual_send

    def cell_runs(self) -> list[CellRun]:
        """In order: the first called `start`, and the last is running now."""
        sys.stdout.flush()
        sys.stderr.flush()
        return list(self._cell_runs.values())

    @property
    def is_interactive(self) -> bool:
        """Whether an editor sends the cells, so that they may differ from the saved file."""
        return any(run.cell_id for run in self._cell_runs.values())

    def _begin_cell(self) -> None:
        request = self._kernel.get_parent("shell")
        # Front ends run code of their own, as a variable viewer does, and keep it out of the history.
        if request["content"].get("store_history", True):
            run = CellRun(request["content"]["code"], request["metadata"].get("cellId"))
            self._cell_runs[request["header"]["msg_id"]] = run

    def _send(self, *args: Any, **kwargs: Any) -> Any:
        message = self._usual_send(*args, **kwargs)
        if message and self._listening:
            self._keep(message)
        return message

    def _keep(self, message: Message) -> None:
        kind = message["header"]["msg_type"]
        run = self._cell_runs.get(message["parent_header"].get("msg_id"))
        if kind == "execute_input":
            self._begin_cell()
        elif kind == "update_display_data":
            self._update_display(self._as_sent(message))
        elif run is None:
            return
        elif kind in _OUTPUTS:
            run.add(kind, self._as_sent(message))
        elif kind == "clear_output":
            run.clear(message["content"].get("wait", False))
        elif kind == "execute_reply" and message["content"]["status"] != "ok":
            run.error = message["content"].get("ename", "an error")

    def _as_sent(self, message: Message) -> Message:
        """A copy in plain JSON: the sender may change its objects later, and images may still be bytes."""
        session = self._kernel.session
        return dict(session.unpack(session.pack(message["content"])))

    def _update_display(self, content: Message) -> None:
        for run in list(self._cell_runs.values()):
            for output in run.outputs:
                if output.get("transient") == content["transient"]:
                    output.update(content)
