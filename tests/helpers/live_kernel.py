"""A real kernel, driven the way that JupyterLab drives it."""

from contextlib import contextmanager
from itertools import dropwhile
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
        """Save, then Run All. `edits` maps a cell's id to code that is added to its end, in place of earlier edits."""
        notebook = nbformat.read(path, 4)
        for cell in notebook.cells:
            cell.source = f"{cell.metadata.setdefault('unedited', cell.source)}\n{edits.get(cell.id, '')}".strip()
        nbformat.write(notebook, path)
        return self.run_from(path, notebook.cells[0].id)

    def run_from(self, path, id):
        """That cell and those below it, as far as the first error."""
        text = ""
        for cell in dropwhile(lambda cell: cell.id != id, nbformat.read(path, 4).cells):
            if cell.cell_type == "code":
                ran = self.execute(cell.source, cell.id)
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


def page_rows(path, word):
    """The body of the first table of an exported page that has `word`, with each cell's text on one line."""
    tables = BeautifulSoup(path.read_text("utf-8"), "html.parser").select("main table")
    table = next(table for table in tables if word in table.get_text(" "))
    return [[" ".join(cell.get_text(" ").split()) for cell in row.select("th, td")] for row in table.select("tbody tr")]


def edit(path, old, new):
    text = path.read_text("utf-8")
    assert old in text
    path.write_text(text.replace(old, new), "utf-8")
