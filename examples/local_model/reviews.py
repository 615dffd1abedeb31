"""Sorts product reviews with a model behind any OpenAI-compatible server, with either of two prompts."""

import os
import re
from typing import TypedDict

from langchain_core.messages import AIMessage, BaseMessage, HumanMessage, SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, StateGraph

import caseflip as cf

INSTRUCTION = SystemMessage("Is the product review positive or negative? Answer with one word.")
EXAMPLES = [
    HumanMessage("Review: The lamp is bright and looks lovely on my desk."),
    AIMessage("positive"),
    HumanMessage("Review: The zip broke on the first day."),
    AIMessage("negative"),
    HumanMessage("Review: Not worth the money."),
    AIMessage("negative"),
    HumanMessage("Review: Does the job, and I would buy it again."),
    AIMessage("positive"),
]


class State(TypedDict, total=False):
    review: str
    reply: str
    label: str


def build(prompt: list[BaseMessage]) -> cf.Target:
    model = ChatOpenAI(
        model=os.environ.get("LOCAL_MODEL", "HuggingFaceTB/SmolLM2-135M-Instruct"),
        base_url=os.environ.get("LOCAL_MODEL_URL", "http://127.0.0.1:8000/v1"),
        # The client insists on a key, even for a replay or a server that wants none.
        api_key=os.environ.get("LOCAL_MODEL_KEY", "unused"),
        temperature=0,
        # ChatOpenAI would rename max_tokens to max_completion_tokens, which not every server reads.
        extra_body={"max_tokens": 16},
    )

    def ask(state: State) -> State:
        return {"reply": str(model.invoke([*prompt, HumanMessage(f"Review: {state['review']}")]).content)}

    def named_label(state: State) -> str:
        labels = set(re.findall(r"positive|negative", state["reply"].lower()))
        return labels.pop() if len(labels) == 1 else "unclear"

    graph = StateGraph(State)
    graph.add_node("ask", ask)
    graph.add_edge(START, "ask")
    queues = {"positive": "thank", "negative": "escalate", "unclear": "set_aside"}
    graph.add_conditional_edges("ask", named_label, queues)
    for label, node in queues.items():
        graph.add_node(node, lambda state, label=label: {"label": label})
        graph.add_edge(node, END)
    return cf.Target(graph.compile(), input="review", answer="label")


v1 = build([INSTRUCTION])
v2 = build([INSTRUCTION, *EXAMPLES])
