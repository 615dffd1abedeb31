"""A small agent in a repository of the usual kind, and a pull request against it."""

import os
import sys
from contextlib import ExitStack, contextmanager
from unittest import mock

from repositories import GIT_ALONE, commit, write

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._investigate.versions import from_git
from caseflip._investigate.versions.processes import Launcher, Processes

AGENT = """\
import os, sqlite3, subprocess, sys
from pathlib import Path
from typing import TypedDict

from langgraph.graph import StateGraph

import caseflip as cf

HERE = Path(__file__).parent
{top}

class State(TypedDict):
    text: str
    label: str


def reply(state, config):
    if state["text"] == "hello":
        return {{"label": "hi"}}
    return {{"label": ({answer}).strip()}}


graph = StateGraph(State).add_node(reply).set_entry_point("reply").compile()
target = cf.Target(graph, input="text", answer="label"{more})
"""
CASES = [cf.Case("hello", "hello", "hi"), cf.Case("days", "days", "30")]
IGNORED = "__pycache__/\n.env\n.venv/\ndata/\nindex*\n"


def agent(answer="(HERE / 'policy.txt').read_text()", top="", more=""):
    """It answers the case "days" with this expression, which should give 30."""
    return AGENT.format(answer=answer, top=top, more=more)


def lock(**versions):
    return "".join(f'[[package]]\nname = "{name}"\nversion = "{version}"\n\n' for name, version in versions.items())


def install(folder, name, version, source):
    """As pip would, into a folder of packages."""
    about = f"{name}-{version}.dist-info"
    metadata = f"Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n"
    write(folder, {f"{name}_api.py": source, f"{about}/METADATA": metadata, f"{about}/RECORD": f"{name}_api.py,,\n"})


class Project:
    def __init__(self, root):
        self.root = root

    def main(self, files=None):
        commit(self.root, {".gitignore": IGNORED, "agent.py": agent(), "policy.txt": "30\n", **(files or {})})

    def edit(self, files):
        write(self.root, files)

    def investigate(self, target="agent.py:target", cases=CASES, **options):
        return cf.investigate(target, cases, against="main", **options)


def culprits(comparison):
    return [(one.file, one.lines[0], one.patch) for one in comparison.culprits]


def record(comparison):
    return inner(comparison).investigation


@contextmanager
def one_fork_server():
    """Each version is still a process of its own. Only LangGraph's import is shared by all investigations."""
    with ExitStack() as stack:
        shared = Launcher(Processes(os.environ | GIT_ALONE, stack), sys.executable, stack)

        def launcher(processes, python, stack):
            return shared if python == sys.executable else Launcher(processes, python, stack)

        yield lambda: mock.patch.object(from_git, "Launcher", launcher)
