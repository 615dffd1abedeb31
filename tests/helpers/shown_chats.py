"""A model in a loop with tools, for the tests of the one-case view and the reports."""

import json
from itertools import count

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

import caseflip as cf

PRICES = {"A1": 20, "B2": 35, "C3": 50}
GREETINGS = ["Let me look that up.", "One moment, please.", "I will check your order."]


@tool
def find_order(order: str) -> str:
    """Look an order up."""
    return json.dumps({"order": order, "price": PRICES[order], "items": [{"name": "kettle", "count": 1}]})


@tool
def refund_quote(order: str, currency: str) -> str:
    """What a refund would come to."""
    return f"{PRICES[order] * (1 if currency == 'USD' else 0.9):g} {currency}"


class Clerk(BaseChatModel):
    """Finds the order that the user named, quotes a refund if asked, and answers. Each call is 1,000 and 50 tokens."""

    model: str = "gpt-4o"
    currency: str = "USD"
    wordings: object = None

    @property
    def _llm_type(self):
        return "clerk"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        asked = next(message.content for message in reversed(messages) if message.type == "human")
        order, last = asked.rstrip("?.").split()[-1], messages[-1]
        if order not in PRICES:
            reply = AIMessage("Which order is it about?")
        elif last.type == "human":
            greeting = GREETINGS[next(self.wordings) % len(GREETINGS) if self.wordings else 0]
            reply = AIMessage(greeting, tool_calls=[{"name": "find_order", "args": {"order": order}, "id": "1"}])
        elif last.name == "find_order" and "refund" in asked:
            arguments = {"order": order, "currency": self.currency}
            reply = AIMessage("", tool_calls=[{"name": "refund_quote", "args": arguments, "id": "2"}])
        else:
            reply = AIMessage(f"You will get {last.content} back." if "refund" in asked else "It is on its way.")
        reply.usage_metadata = {"input_tokens": 1000, "output_tokens": 50, "total_tokens": 1050}
        return ChatResult(generations=[ChatGeneration(message=reply)])


def clerk(currency="USD", *, node="model", guard=None, reworded=False, prompt="Quote in dollars.", model="gpt-4o"):
    """`guard` is a node that runs first. `reworded` varies the greeting from call to call."""
    chat = Clerk(model=model, currency=currency, wordings=count(1) if reworded else None)
    system = SystemMessage(f"You are a clerk.\n{prompt}\nBe kind.")
    graph = StateGraph(MessagesState)
    graph.add_node(node, lambda state: {"messages": [chat.invoke([system, *state["messages"]])]})
    graph.add_node("tools", ToolNode([find_order, refund_quote]))
    if guard:
        graph.add_node("guard", guard).add_edge("guard", node)
    graph.add_edge(START, "guard" if guard else node).add_edge("tools", node)
    return graph.add_conditional_edges(node, tools_condition).compile()


CASES = [
    cf.Case("refund-a1", "I want a refund for A1.", "You will get 20 USD back.", tags=["refund"]),
    cf.Case("refund-b2", "Please refund order B2.", "You will get 35 USD back.", tags=["refund"]),
    cf.Case("where-c3", "Where is C3?", "It is on its way.", tags=["delivery"]),
    cf.Case("hello", "Hello", "Good morning."),
]


def shop(cases=CASES, repeats=1, user=None, **changes):
    """v1, and a v2 that quotes in euros and has `changes`. Both refunds break, and `hello` always fails."""
    graphs = {"v1": clerk(), "v2": clerk(**{"currency": "EUR", "prompt": "Quote in euros."} | changes)}
    targets = {name: cf.Target(graph, user=user) if user else graph for name, graph in graphs.items()}
    return cf.compare(*(cf.evaluate(target, cases, name=name, repeats=repeats) for name, target in targets.items()))
