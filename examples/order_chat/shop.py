"""A shop's chat agent: a model in a loop with two tools. The orders are in the graph's store."""

from typing import Annotated

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage, trim_messages
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import InjectedStore, ToolNode, tools_condition
from langgraph.store.base import BaseStore
from rule_model import RuleModel

PROMPT = SystemMessage("You help a shop's customers to find and cancel their orders. Ask for the order's number.")
ORDERS = ("orders",)


@tool
def find_order(order: str, store: Annotated[BaseStore, InjectedStore()]) -> str:
    """Say what has happened to an order."""
    found = store.get(ORDERS, order)
    return f"Order {order} is {found.value['status']}." if found else f"There is no order {order}."


@tool
def cancel_order(order: str, store: Annotated[BaseStore, InjectedStore()]) -> str:
    """Cancel an order that has not been shipped."""
    found = store.get(ORDERS, order)
    if not found or found.value["status"] == "shipped":
        return f"I cannot cancel order {order}."
    store.put(ORDERS, order, {"status": "cancelled"})
    return f"Order {order} is cancelled."


def build(model: BaseChatModel, most_messages: int):
    tools = [find_order, cancel_order]
    model_with_tools = model.bind_tools(tools)

    def agent(state: MessagesState):
        recent = trim_messages(state["messages"], max_tokens=most_messages, token_counter=len, start_on="human")
        return {"messages": [model_with_tools.invoke([PROMPT, *recent])]}

    graph = StateGraph(MessagesState)
    graph.add_node("agent", agent)
    graph.add_node("tools", ToolNode(tools))
    graph.add_edge(START, "agent")
    graph.add_conditional_edges("agent", tools_condition)
    graph.add_edge("tools", "agent")
    return graph.compile()


def v1(model: BaseChatModel | None = None):
    return build(model or RuleModel(), most_messages=100)


def v2(model: BaseChatModel | None = None):
    """Saves tokens: the model gets only the last four messages."""
    return build(model or RuleModel(), most_messages=4)
