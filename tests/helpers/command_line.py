"""Running the real command on a small project."""

import subprocess
import sys
import time

AGENT = """
from __future__ import annotations
import os, pathlib, threading, time
from typing import TypedDict
from langgraph.graph import START, StateGraph

HERE = pathlib.Path(__file__).parent

class State(TypedDict, total=False):
    text: str
    out: str

def note(file, text):
    with open(HERE / file, "a") as log:
        log.write(f"{text}\\n")

def first_time(marker):
    return not (HERE / marker).exists() and not (HERE / marker).write_text("")

def reply(state: State):
    text = state["text"]
    note("asked", text)
    print("chatter")
    if text == "hang" and first_time("hanging"):
        threading.Event().wait()
    if text == "fatal" or (text == "crash" and first_time("crashed")):
        os.kill(os.getpid(), 9)
    return {"out": "no" if text.startswith("wrong") else "yes"}

def build(node=reply):
    note("built", os.getpid())
    builder = StateGraph(State).add_node("reply", node).add_node("beside", lambda state: None)
    return builder.add_edge(START, "reply").add_edge(START, "beside").compile()

def worse():
    return build(lambda state: {"out": "no" if state["text"] == "b" else "yes"})

def lenient(case, result):
    return True
"""


def write_project(folder, texts):
    """Write agent.py and set.csv, and return the arguments that run the one on the other."""
    (folder / "agent.py").write_text(AGENT)
    (folder / "set.csv").write_text("text,label\n" + "".join(f"{text},yes\n" for text in texts))
    return ["run", "agent.py:build", "set.csv", "-o", "run.jsonl", "--input", "text", "--answer", "out"]


def caseflip(folder, *arguments, **options):
    command = [sys.executable, "-B", "-m", "caseflip", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, encoding="utf-8", timeout=180, **options)


def wait_for(condition, seconds=120):
    give_up = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < give_up, "it never happened"
        time.sleep(0.05)
