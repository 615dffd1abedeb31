"""A support agent as a repository: a package under src/, a langgraph.json, a prompt in a file, and a model that varies.

The environment steers it: SLIP is the chance of a wrong reply, CALLS a file that gets a line for each case that runs,
and KILL the death of the process PARENT after that many lines.
"""

import json

from repositories import commit

PROMPT = """\
You work for a web shop.
Today is {today}.
Greet the customer once.
Ask for the order number first.
Never promise a date.
Answer in the customer's language.
"""

MODEL = '''\
"""Stands in for a provider: it follows its prompt, words things anew each time, and sometimes slips."""

import os
import random
import re

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult

from shop.chance import slips


class Clerk(BaseChatModel):
    @property
    def _llm_type(self):
        return "clerk"

    def _generate(self, messages, stop=None, run_manager=None, **settings):
        if os.environ.get("OFFLINE"):
            raise AssertionError("the provider was called")
        reply = self._reply(messages[0].content, messages[1:])
        tokens = sum(len(message.content.split()) for message in messages)
        reply.usage_metadata = {"input_tokens": tokens, "output_tokens": 10, "total_tokens": tokens + 10}
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _reply(self, prompt, messages):
        opening = random.choice(["Sure.", "Of course.", "Thank you.", "Right."])
        if messages[-1].type == "tool":
            return AIMessage(f"{opening} {'I am not sure.' if slips() else messages[-1].content}")
        wish = "refund" if "refund" in messages[0].content else "track"
        if number := re.search(r"\\d+", messages[-1].content):
            if len(messages) == 1 or "Ask for the order number" in prompt:
                return AIMessage("", tool_calls=[{"name": wish, "args": {"order": number[0]}, "id": "call"}])
        return AIMessage(f"{opening} What is the order number?" if "order number" in prompt else "Please call us.")
'''

CHANCE = """\
import os
import random

_case = random.Random()


def seed(text):
    _case.seed(text)


def slips():
    return _case.random() < float(os.environ.get("SLIP", 0))
"""

TOOLS = '''\
from langchain_core.tools import tool

ORDERS = {}


@tool
def track(order: str) -> str:
    """Where an order is."""
    return f"Order {order} is {ORDERS[order]}."


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    ORDERS[order] = "refunded"
    return f"Order {order} is {ORDERS[order]}."
'''

GRAPH = """\
from datetime import date
from pathlib import Path

from langchain_core.messages import SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from shop.model import Clerk
from shop.tools import refund, track

PROMPT = (Path(__file__).parents[2] / "prompts" / "system.txt").read_text()


def model(state):
    return {"messages": [Clerk().invoke([SystemMessage(PROMPT.format(today=date.today())), *state["messages"]])]}


builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode([track, refund]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile()
"""

EVALS = """\
import os
import signal
from pathlib import Path

from shop import chance, tools

import caseflip as cf

SCORERS = [cf.scorers.contains()]


def setup(case, repeat):
    tools.ORDERS.update({str(number): "shipped" for number in range(100)})
    is_old = Path(tools.__file__).parents[3].name == "old"
    chance.seed(f"{os.environ.get('SEED')} {case.id} {repeat} {is_old}")
    if calls := os.environ.get("CALLS"):
        if len(Path(calls).read_text().splitlines()) == int(os.environ.get("KILL", -1)):
            os.kill(int(os.environ["PARENT"]), signal.SIGKILL)
            signal.pause()
        with open(calls, "a") as file:
            print(case.id, repeat, is_old, file=file)
    return {}
"""

PYPROJECT = """\
[build-system]
requires = ["hatchling"]
build-backend = "hatchling.build"

[project]
name = "shop"
version = "1"
"""

ARGUMENTS = [
    *("investigate", "langgraph.json", "evals/cases.json", "--against", "main", "--user", "scripted"),
    *("--setup", "evals/parts.py:setup", "--scorers", "evals/parts.py:SCORERS"),
]
VAGUE = ["vague-1", "vague-2", "vague-3"]
REFUNDS = ["refund-1", "refund-2"]


def cases(tracked):
    return [
        *({"id": id, "input": ["Where is my parcel?", f"It is {id[-1]}."], "expected": "shipped"} for id in VAGUE),
        *({"id": id, "input": [f"Please refund order {id[-1]}."], "expected": "refunded"} for id in REFUNDS),
        *({"id": f"track-{n}", "input": [f"Where is order {n}?"], "expected": "shipped"} for n in range(tracked)),
    ]


def make_shop(folder, tracked=3):
    files = {
        ".gitignore": ".env\n__pycache__/\n",
        "pyproject.toml": PYPROJECT,
        "langgraph.json": json.dumps(
            {"dependencies": ["."], "graphs": {"shop": "./src/shop/graph.py:graph"}, "env": ".env"}
        ),
        "prompts/system.txt": PROMPT,
        "src/shop/__init__.py": "",
        "src/shop/chance.py": CHANCE,
        "src/shop/model.py": MODEL,
        "src/shop/tools.py": TOOLS,
        "src/shop/graph.py": GRAPH,
        "evals/parts.py": EVALS,
        "evals/cases.json": json.dumps(cases(tracked), indent=1),
    }
    return commit(folder, files)


def edit(folder, file, old, new):
    text = (folder / file).read_text()
    assert old in text
    (folder / file).write_text(text.replace(old, new))


def break_prompt(folder):
    """A rewritten prompt, of which line 4 breaks the vague cases."""
    edit(folder, "prompts/system.txt", "Greet the customer once.", "Greet the customer warmly.")
    edit(folder, "prompts/system.txt", "Ask for the order number first.", "Be brief.")
    edit(folder, "prompts/system.txt", "Never promise a date.", "Promise no dates.")
    edit(folder, "src/shop/tools.py", "Where an order is.", "Where the order is now.")


def break_refunds(folder):
    edit(folder, "src/shop/tools.py", '= "refunded"', '= "cancelled"')
