"""Files stored by version 0.2. Every later release must open them whole: never edit or regenerate them."""

from datetime import datetime
from pathlib import Path

import pytest
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from model_servers import Provider
from replaying import Service

import caseflip as cf

STORED = Path(__file__).with_name("format_2")
POLICY = "Refunds are paid within seven days of the day on which the parcel comes back. " * 6
CASES = [cf.Case("refund", ["Hello.", "When is my refund paid?"], "Seven days.")]


def desk(server, service):
    @tool
    def policy(topic: str) -> str:
        """Look a policy up."""
        return f"{POLICY}{service.search(topic)['found']}"

    def ask(state):
        service.embeddings().embed_query(state["messages"][-1].content)
        prompt = ("system", f"You answer for a web shop, in few words. The time is {datetime.now().astimezone()}.")
        return {"messages": [server.openai().bind_tools([policy]).invoke([prompt, *state["messages"]])]}

    builder = StateGraph(MessagesState).add_node(ask).add_node("tools", ToolNode([policy]))
    builder.add_edge(START, "ask").add_conditional_edges("ask", tools_condition).add_edge("tools", "ask")
    return cf.Target(builder.compile(), user=cf.users.scripted, setup=lambda case, repeat: {"observe": lambda: [1]})


def test_an_investigation_opens_whole(tmp_path):
    old, new = (cf.Run.load(STORED / f"{side}.jsonl") for side in ("old", "new"))
    found = cf.compare(old, new)
    assert (found.newly_broken, found.flaky) == (["refund-dollars", "refund-pounds"], ["has-it-arrived"])
    assert [(culprit.file, culprit.lines) for culprit in found.culprits] == [("prompt.txt", (4, 4))]
    assert "+ Quote refunds in euros." in str(found) and "+ Be warm and brief." not in str(found)
    new.save(tmp_path / "copy")
    assert cf.Run.load(tmp_path / "copy") == new


def test_a_run_gets_its_copies_back():
    (result,) = cf.Run.load(STORED / "run.jsonl").results
    told = f"{POLICY}news of refund"
    assert [turn.answer for turn in result.turns] == ["Good day.", "Seven days."]
    assert [(use.name, use.status, use.output) for use in result.tool_log] == [("policy", "ok", told)]
    assert result.messages[4].content == result.steps[2].wrote["messages"][0]["content"] == told
    assert (result.observed, result.pauses, result.passed) == ([1], [], True)


@pytest.mark.filterwarnings("ignore:The runs were made on langgraph")
def test_the_cassette_replays_models_tools_and_embeddings_on_a_later_day():
    with Provider() as server, Service() as service:
        cassette = cf.Cassette(STORED / "cassette.json", tools=["policy"])
        today = cf.evaluate(desk(server, service), CASES, cassette=cassette)
    found = cf.compare(cf.Run.load(STORED / "run.jsonl"), today)
    assert (found.still_passing, found.path_changes, server.requests, service.requests) == (["refund"], [], [], [])
