"""Each case's own shop, and the scorers."""

from langgraph.store.memory import InMemoryStore
from shop import ORDERS

from caseflip import Score, scorers

AT_THE_START = {"12": "packed", "14": "packed", "20": "shipped"}


def fresh_shop(case, repeat):
    store = InMemoryStore()
    for order, status in AT_THE_START.items():
        store.put(ORDERS, order, {"status": status})
    return {"store": store, "observe": lambda: {item.key: item.value["status"] for item in store.search(ORDERS)}}


def cancelled(case, result):
    """What the agent did, whatever it said."""
    found = sorted(order for order, status in result.observed.items() if status == "cancelled")
    right = found == case.expected["cancelled"]
    return Score(right, passed=right, note=f"cancelled orders: {', '.join(found) or 'none'}")


SCORERS = {"replies": scorers.each_turn(scorers.contains()), "cancelled": cancelled}
