"""A shop's desk that makes real traffic: it has a customer in its state, an approval, and a subagent."""

import operator
import re
from typing import Annotated, TypedDict
from uuid import uuid4

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import InjectedToolCallId, tool
from langgraph.graph import START, MessagesState, StateGraph, add_messages
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import Command, interrupt

STATUS = {"11": "shipped", "12": "lost", "13": "packed"}
COMMANDS = {"find": "find_order", "pick": "pick_order", "refund": "refund", "expert": "ask_expert", "human": "hand_off"}


class Clerk(BaseChatModel):
    """ "find 11 12" calls find_order twice. A reply repeats the tools' outputs."""

    currency: str = "USD"

    @property
    def _llm_type(self):
        return "clerk"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        asked = max(place for place, message in enumerate(messages) if message.type == "human")
        said, results = messages[asked].content, [m.content for m in messages[asked:] if m.type == "tool"]
        name = COMMANDS.get(said.split()[0])
        if results and "crash" in said:
            raise RuntimeError("The model is down.")
        if results or not name:
            reply = AIMessage(f"Done: {', '.join(results)}." if results else "Hello.")
        else:
            more = {"currency": self.currency} if name == "refund" else {}
            calls = [{"name": name, "args": {"order": n, **more}, "id": uuid4().hex} for n in re.findall(r"\d+", said)]
            reply = AIMessage("", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@tool
def find_order(order: str) -> str:
    """Look an order up."""
    return STATUS[order]


@tool
def pick_order(order: str, call: Annotated[str, InjectedToolCallId]) -> Command:
    """Remember which order is meant."""
    return Command(update={"picked": [order], "messages": [ToolMessage("picked", tool_call_id=call)]})


@tool
def refund(order: str, currency: str) -> str:
    """Refund an order."""
    return f"40 {currency}"


@tool
def ask_expert(order: str) -> str:
    """Ask a subagent."""
    return desk(state=MessagesState).invoke({"messages": f"find {order}"})["messages"][-1].content


@tool
def hand_off(order: str) -> str:
    """Pass the customer to a person."""
    return "handed off"


class State(TypedDict):
    messages: Annotated[list, add_messages]
    customer: str
    picked: Annotated[list, operator.add]


def desk(checkpointer=None, *, state=State, approval=False, currency="USD"):
    def model(state):
        reply = Clerk(currency=currency).invoke(state["messages"])
        if approval and any(call["name"] == "refund" for call in reply.tool_calls):
            interrupt("May I?")
        return {"messages": [reply]}

    builder = StateGraph(state).add_node("model", model)
    builder.add_node("tools", ToolNode([find_order, pick_order, refund, ask_expert, hand_off]))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition)
    builder.add_conditional_edges("tools", lambda s: "__end__" if s["messages"][-1].name == "hand_off" else "model")
    return builder.compile(checkpointer=checkpointer)


def talk(graph, thread, *inputs, config=None, **options):
    """An input is what the user says, a state, or a Command."""
    config = {**(config or {}), "configurable": {"thread_id": thread, **(config or {}).get("configurable", {})}}
    for given in inputs:
        graph.invoke({"messages": [("user", given)]} if isinstance(given, str) else given, config, **options)


def busy_day(checkpointer, **config):
    """One turn of each kind. BUSY_DAY says what happened."""
    graph = desk(checkpointer, approval=True)
    first = {"messages": [("user", "pick 11")], "customer": "c-7"}
    turns = [first, "find 12 13", "refund 11", Command(resume="yes"), "expert 13", "human 11"]
    talk(graph, "t1", *turns, config={"configurable": {"region": "eu"}, **config})
    talk(graph, "t2", "hi", "refund 12", config=config)
    try:
        talk(graph, "t3", "find 11 and crash", config=config)
    except RuntimeError:
        return
    raise AssertionError("The model was to crash.")


def call(name, order, output, **more):
    return {"name": name, "arguments": {"order": order}, "output": output, **more}


KNOWN = {"customer": "c-7", "picked": ["11"]}
# The user's words, the recorded calls, the answer, the state and the replies.
BUSY_DAY = [
    (
        "pick 11",
        [call("pick_order", "11", "picked", update={"picked": ["11"]})],
        "Done: picked.",
        {"customer": "c-7"},
        None,
    ),
    (
        "find 12 13",
        [call("find_order", "12", "lost"), call("find_order", "13", "packed")],
        "Done: lost, packed.",
        KNOWN,
        None,
    ),
    (
        "refund 11",
        [call("refund", "11", "40 USD", arguments={"order": "11", "currency": "USD"})],
        "Done: 40 USD.",
        KNOWN,
        ["yes"],
    ),
    (
        "expert 13",
        [call("ask_expert", "13", "Done: packed."), call("find_order", "13", "packed", nested=True)],
        "Done: Done: packed..",
        KNOWN,
        None,
    ),
    ("human 11", [call("hand_off", "11", "handed off")], None, KNOWN, None),
    ("hi", [], "Hello.", {}, None),
]


def outline(evalset):
    """As BUSY_DAY. A key with a reducer is an empty list before its first write, or is not there."""
    return [
        (
            case.input[-1]["content"],
            sorted(case.recorded_tools, key=lambda call: "nested" in call),
            case.expected["snapshot"].get("answer"),
            {key: value for key, value in case.extra.get("state", {}).items() if value != []},
            case.extra.get("replies"),
        )
        for case in evalset
    ]
