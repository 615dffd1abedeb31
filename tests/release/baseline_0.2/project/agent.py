from pathlib import Path
from typing import TypedDict

from langgraph.graph import START, StateGraph

PROMPT = Path(__file__).with_name("prompt.txt").read_text("utf-8")
SHORTEST = 3


class State(TypedDict):
    text: str
    label: str


def classify(state):
    return {"label": "long" if len(state["text"]) > SHORTEST and PROMPT else "short"}


graph = StateGraph(State).add_node(classify).add_edge(START, "classify").compile()
