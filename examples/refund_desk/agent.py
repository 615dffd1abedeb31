"""A shop's chat agent: a model in a loop with two tools. It does not import caseflip."""

from datetime import date
from pathlib import Path

from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from stand_in import StandIn

PROMPT = Path(__file__).with_name("prompt.txt").read_text(encoding="utf-8")
ORDERS = {
    "11": {"status": "delivered", "paid": 40, "currency": "USD"},
    "12": {"status": "shipped", "paid": 25, "currency": "EUR"},
    "13": {"status": "delivered", "paid": 80, "currency": "GBP"},
}
IN_EUROS = {"EUR": 1, "USD": 0.9, "GBP": 1.2}


@tool
def find_order(order: str) -> dict:
    """Look an order up."""
    return ORDERS[order]


@tool
def refund_quote(order: str, currency: str) -> str:
    """What a refund would come to."""
    found = ORDERS[order]
    return f"{found['paid'] * IN_EUROS[found['currency']] / IN_EUROS[currency]:.0f} {currency}"


TOOLS = [find_order, refund_quote]
# Any LangChain chat model that can call tools fits here.
llm = StandIn().bind_tools(TOOLS)


def model(state: MessagesState):
    prompt = SystemMessage(f"Today is {date.today()}.\n{PROMPT}")
    return {"messages": [llm.invoke([prompt, *state["messages"]])]}


builder = StateGraph(MessagesState).add_node(model).add_node("tools", ToolNode(TOOLS))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
graph = builder.compile()
