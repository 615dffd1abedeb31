"""A real kernel, driven the way that JupyterLab drives it."""

from contextlib import contextmanager
from types import SimpleNamespace

import nbformat
from bs4 import BeautifulSoup
from jupyter_client.manager import start_new_kernel


class Kernel:
    def __init__(self, manager, client):
        self.interrupt, self._client = manager.interrupt_kernel, client

    def execute(self, code, cell_id=None, store_history=True):
        """The `error` message or None, the `traceback` as the user sees it, and the `text` of the outputs."""
        content = {"code": code, "silent": False, "store_history": store_history, "stop_on_error": False}
        request = self._client.session.msg("execute_request", content, metadata={"cellId": cell_id})
        self._client.shell_channel.send(request)
        text = ""
        while (output := _answer(self._client.get_iopub_msg, request)).get("execution_state") != "idle":
            text += output.get("text") or output.get("data", {}).get("text/plain", "")
        reply = _answer(self._client.get_shell_msg, request)
        return SimpleNamespace(error=reply.get("evalue"), traceback="\n".join(reply.get("traceback", [])), text=text)

    def run_all(self, path, **edits):
        """Run All, which stops at an error. `edits` maps a cell's id to unsaved code that is added to its end."""
        text = ""
        for cell in nbformat.read(path, 4).cells:
            if cell.cell_type == "code":
                ran = self.execute("\n".join([cell.source, edits.get(cell.id, "")]).strip(), cell.id)
                text = ran.text = text + ran.text
                if ran.error is not None:
                    break
        return ran

    def run_cell(self, path, id):
        return self.execute(next(cell.source for cell in nbformat.read(path, 4).cells if cell.id == id), id)


def _answer(receive, request):
    while (message := receive(timeout=120))["parent_header"].get("msg_id") != request["header"]["msg_id"]:
        pass
    return message["content"]


@contextmanager
def started(folder, env):
    manager, client = start_new_kernel(cwd=folder, env=env)
    try:
        yield Kernel(manager, client)
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)


def page_text(path):
    """What a reader sees of an exported page, on one line, without the code."""
    main = BeautifulSoup(path.read_text("utf-8"), "html.parser").main
    for hidden in main.select("style, .jp-CodeCell .jp-InputArea"):
        hidden.decompose()
    return " ".join(main.get_text(" ").split())
