"""Recorded turns, and an agent whose tools leave a trace in a file whenever their bodies run."""

import os

from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import caseflip as cf


def leave_trace(text):
    with open(os.environ["TOOL_TRACE"], "a") as file:
        print(text, file=file)


@tool
def refund(order: str, note: str = "") -> str:
    """Refund an order."""
    leave_trace(f"refund {order}")
    return "really refunded"


@tool
async def cancel(order: str) -> str:
    """Cancel an order."""
    leave_trace(f"cancel {order}")
    return "really cancelled"


def call(name, order, output="recorded", **more):
    return {"name": name, "arguments": {"order": order}, "output": output, **more}


def asking(*calls):
    """A reply of the model's, for a script."""
    return {"tool_calls": [{"name": one["name"], "arguments": one["arguments"]} for one in calls]}


def turn(record=(), script=None, *, id="t", answer="Done.", **extra):
    """By default, the model asks for the recorded calls at once, and then gives the recorded answer."""
    tools = [{"name": one["name"], "arguments": one["arguments"]} for one in record if not one.get("nested")]
    script = script or [*([asking(*tools)] if tools else []), answer]
    snapshot = {"tools": tools} | ({"answer": answer} if answer else {})
    asked = [{"role": "user", "content": "Help me."}]
    return cf.Case(id, asked, {"snapshot": snapshot}, recorded_tools=record, extra={"script": script, **extra})


def agent(tools=(refund, cancel), model=None, *, state=MessagesState, **compiling):
    """`tools` is a list, or the node that runs them."""
    model = model or cf.ScriptedModel()
    builder = StateGraph(state).add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    builder.add_node("tools", tools if callable(tools) else ToolNode(list(tools)))
    builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return builder.compile(**compiling)


def doing(deed):
    """A graph whose one node does `deed()`, and answers."""

    def act(state):
        deed()
        return {"messages": [("ai", "Done.")]}

    return StateGraph(MessagesState).add_node("act", act).add_edge(START, "act").compile()


def result_of(graph, case=None, scorer=None, timeout=None, **settings):
    (result,) = cf.evaluate(cf.Target(graph, **settings), [case or turn()], scorer, timeout=timeout).results
    return result


def outputs(result):
    return [use.output for use in result.tool_log]
