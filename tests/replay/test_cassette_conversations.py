"""An agent as it is deployed: it tells the time, searches, retrieves, and talks over several turns."""

import time
from datetime import UTC, datetime

import pytest
from langchain_core.tools import create_retriever_tool, tool
from langchain_core.vectorstores import InMemoryVectorStore
from model_servers import anything
from replaying import QUIET, agent, calling

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]

POLICIES = ["Refunds take seven days.", "Parcels travel by train."]
TURNS = ["Any news of strikes?", "How long do refunds take?", "Thanks."]


def desk(server, service):
    @tool
    def search(query: str) -> dict:
        """Search the web."""
        return service.search(query)

    def build():
        retriever = InMemoryVectorStore.from_texts(POLICIES, service.embeddings()).as_retriever(search_kwargs={"k": 1})
        tools = [search, create_retriever_tool(retriever, "policy", "Look a policy up.")]
        return agent(server.openai(), tools, lambda: f"System time: {datetime.fromtimestamp(time.time(), UTC)}")

    return build


def respond(body, number):
    last = body["messages"][-1]
    if last["role"] == "tool" or last["content"] == "Thanks.":
        return f"Reply {number}: {last['content']}"
    return [("search" if "news" in last["content"] else "policy", {"query": last["content"]})]


def test_three_turns_replay_a_month_later_with_no_request_to_any_server(server, service, path, travel):
    pytest.importorskip("numpy")

    def run(mode):
        target = cf.Target(desk(server, service), user=cf.users.scripted)
        cassette = cf.Cassette(path, mode, tools=["search"])
        return cf.evaluate(target, [cf.Case("chat", TURNS)], anything, cassette=cassette)

    server.respond = respond
    travel("2027-03-01 10:30")
    recorded = run("record")
    assert (len(server.requests), len(service.requests)) == (5, 3)
    travel("2027-04-01 17:05")
    replayed = run("replay")
    assert (len(server.requests), len(service.requests)) == (5, 3)
    said = [turn.answer for turn in replayed.results[0].turns]
    assert said == [turn.answer for turn in recorded.results[0].turns]
    assert "request_id" in said[0] and said[1:] == ["Reply 4: Refunds take seven days.", "Reply 5: Thanks."]
    assert cf.compare(recorded, replayed).verdict().status == "pass"


def test_a_simulated_user_replays_and_is_counted_apart(round_trip, run, server):
    def either(body, number):
        if body["model"] != "customer":
            return calling(("look", {}))(body, number)
        return f"Question {number}" if len(body["messages"]) < 5 else "[END]"

    @tool
    def look() -> str:
        """Look."""
        return "Found."

    server.respond = either
    target = cf.Target(agent(server.openai(), [look]), user=cf.users.simulated(server.openai(model="customer")))
    (result,) = round_trip(target, [cf.Case("chat", "You want a refund.")]).results
    assert len(result.turns) > 1 and result.model_calls == sum(body["model"] != "customer" for body in server.requests)
    assert "You want a" in run(target, evalset=[cf.Case("chat", "You want a parcel.")]).results[0].unmeasured
