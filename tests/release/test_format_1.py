"""Files stored by the first release. Every later one must open them whole: never edit or regenerate them."""

from pathlib import Path

import pytest
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from model_servers import Provider

import caseflip as cf

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:The runs were made on langgraph")]

STORED = Path(__file__).with_name("format_1")
POLICY = "Refunds are paid within seven days of the day on which the parcel comes back."
LONGEST = 40


@tool
def policy(topic: str) -> str:
    """Look a policy up."""
    return POLICY


def agent(model):
    def ask(state):
        return {"messages": [*state["messages"], model.bind_tools([policy]).invoke(state["messages"])]}

    def look_up(state):
        return {"messages": [*state["messages"], policy.invoke(state["messages"][-1].tool_calls[0])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node(look_up)
    builder.add_edge(START, "ask").add_edge("look_up", "ask")
    builder.add_conditional_edges("ask", lambda s: "look_up" if s["messages"][-1].tool_calls else END, ["look_up", END])
    return StateGraph(MessagesState).add_node("desk", builder.compile()).add_edge(START, "desk").compile()


def brief(case, result):
    return cf.Score(len(result.answer), passed=len(result.answer) <= LONGEST, note="characters")


SCORERS = [cf.scorers.exact, cf.scorers.well_formed(endings="."), brief]


def test_the_set_opens():
    cases = cf.EvalSet.load(STORED / "set.json")
    assert (cases.name, cases.version, cases.pins) == ("desk", "1", ("policy.txt",))
    assert [(case.id, case.retired) for case in cases] == [("refund", None), ("down", None), ("fax", "Fax is gone.")]
    details = {"reason": "Needs the tool.", "tags": ["money"], "extra": {"level": 2}}
    assert cases.cases[0] == cf.Case("refund", "환불 언제?", "Seven days.", **details)


def test_the_run_opens_whole(tmp_path):
    run = cf.Run.load(STORED / "run.jsonl")
    refund, down = run.results
    assert (run.name, run.accuracy, refund.answer) == ("run", 0.5, "Seven days.")
    assert refund.path == ["desk", "desk/ask", "desk/look_up", "desk/ask"]
    assert refund.scores["brief"] == cf.Score(11, passed=True, note="characters")
    assert [(call.name, call.arguments) for call in refund.tools] == [("policy", {"topic": "refund"})]
    said = [message["content"] for message in refund.steps[-1].wrote["messages"]]
    assert said == [
        "환불 언제?",
        "",
        POLICY,
        "Seven days.",
    ]
    assert (down.status, down.model_calls, down.input_tokens) == ("error", 1, None)
    run.save(tmp_path / "copy")
    assert cf.Run.load(tmp_path / "copy") == run


def test_the_cassette_replays_into_a_run_that_compares_with_the_stored_one():
    with Provider() as server:
        cassette = cf.Cassette(STORED / "cassette.json")
        today = cf.evaluate(agent(server.openai()), cf.EvalSet.load(STORED / "set.json"), SCORERS, cassette=cassette)
    found = cf.compare(cf.Run.load(STORED / "run.jsonl"), today)
    # The provider's 503 is an outage, and is no longer counted against the agent.
    assert (found.still_passing, found.unmeasured, found.retired) == (["refund"], ["down"], ["fax"])
    assert (found.path_changes, found.cost["tokens"]["delta"], server.requests) == ([], 0, [])
