"""A baseline and a cassette that commit 23f39e7 stored, with all that 0.2 added, must serve every later release.

`store` wrote the files in baseline_0.2/ on that commit. Never write them again, and never edit the agent, the cases or
the scorers here: they stand for a user's code, which an upgrade leaves as it is.
"""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from langchain_core.messages import SystemMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from langgraph.types import interrupt
from model_servers import Provider

import caseflip as cf
from caseflip import scorers

pytestmark = pytest.mark.filterwarnings("ignore:The runs were made on langgraph")

STORED = Path(__file__).with_name("baseline_0.2")
REFUNDED = []


def case(order, amount):
    turns = [{"contains": ["Good day"]}, {"contains": ["Refunded"]}]
    expected = {"answer": amount, "turns": turns, "tools": [{"name": "refund", "arguments": {"order": order}}]}
    return cf.Case(order, ["Hello.", f"Refund {order}"], expected)


CASES = cf.EvalSet([case("A1", 20), case("B2", 20), case("C3", 35)], name="refunds", version="2")


@tool
def refund(order: str) -> str:
    """Pay an order back."""
    REFUNDED.append(order)
    return "20 euros"


def respond(body, number):
    first, last = body["messages"][0]["content"], body["messages"][-1]
    if "<rubric>" in str(body["messages"]):
        return json.dumps({"reason": "Read.", "verdict": "pass"})
    if last["role"] == "tool":
        return f"{'Sent' if first == 'Be quick.' and 'A1' not in str(body) else 'Refunded'} {last['content']}."
    return "Good day." if last["content"] == "Hello." else [("refund", {"order": last["content"].split()[-1]})]


def desk(server, prompt="Be polite."):
    model = server.openai().bind_tools([refund])

    def agent(state):
        return {"messages": [model.invoke([SystemMessage(prompt), *state["messages"]])]}

    def approve(state):
        interrupt("May I?")

    builder = StateGraph(MessagesState).add_node(agent).add_node(approve).add_node("tools", ToolNode([refund]))
    builder.add_edge(START, "agent").add_edge("approve", "tools").add_edge("tools", "agent")
    builder.add_conditional_edges("agent", tools_condition, {"tools": "approve", "__end__": "__end__"})
    return cf.Target(builder.compile(), user=cf.users.scripted, replies=["yes"])


def every_scorer(server):
    return {
        "number": scorers.number(),
        "number_near": scorers.number(abs_tol=1, rel_tol=0.1),
        "pauses": scorers.pauses(),
        "each_turn": scorers.each_turn(scorers.contains()),
        "tools": scorers.tools(),
        "tools_asked": scorers.tools("subsequence", count="requested", arguments="given"),
        "judge": scorers.judge(server.openai(model="gpt-judge"), "The reply is polite."),
    }


def evaluate(server, cassette, mode, out, prompt="Be polite."):
    cassette = cf.Cassette(cassette, mode, tools=["refund"])
    return cf.evaluate(desk(server, prompt), CASES, every_scorer(server), out=out, cassette=cassette)


def run_project(folder, *more):
    """In a process of its own, so that the project's files are all the user's code that it has imported."""
    command = [sys.executable, "-m", "caseflip", "run", "agent.py:graph", "cases.json", "-o", "run.jsonl", *more]
    subprocess.run(command, cwd=folder, check=True, env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"})


def store():
    with Provider() as server:
        server.respond = respond
        for name, prompt in {"old": "Be polite.", "new": "Be quick."}.items():
            evaluate(server, STORED / "cassette.json", "update", STORED / f"{name}.jsonl", prompt)
    run_project(STORED / "project")


def header(path):
    return json.loads(path.read_bytes().splitlines()[0])


def scores(run):
    return {(one.id, name): (score.value, score.passed) for one in run.results for name, score in one.scores.items()}


def test_a_replay_scores_and_compares_as_the_baseline_did(tmp_path):
    REFUNDED.clear()
    with Provider() as server:
        today = evaluate(server, STORED / "cassette.json", "replay", tmp_path / "run.jsonl")
    assert (server.requests, REFUNDED) == ([], [])
    baseline = cf.Run.load(STORED / "old.jsonl")
    assert scores(today) == scores(baseline)
    for part in ("scorers", "set", "user"):
        assert header(tmp_path / "run.jsonl")[part] == header(STORED / "old.jsonl")[part]
    found = cf.compare(baseline, today)
    assert (found.still_passing, found.still_failing, found.path_changes) == (["A1", "B2"], ["C3"], [])
    assert found.verdict(max_cost_increase={"tokens": 0}).status == "pass"
    broken = cf.compare(today, cf.Run.load(STORED / "new.jsonl"))
    assert (broken.newly_broken, [one.id for one in broken.worsened]) == (["B2"], ["C3"])


@pytest.mark.slow
def test_the_digests_of_a_projects_code_stay(tmp_path):
    project = shutil.copytree(STORED / "project", tmp_path / "project")
    run_project(project)
    then, now = header(STORED / "project/run.jsonl"), header(project / "run.jsonl")
    assert {"agent.py", "project/prompt.txt"} < then["code"].keys()
    # One digest is of compiled functions, which each Python writes in its own way.
    if then["versions"]["python"].split(".")[:2] != platform.python_version().split(".")[:2]:
        del then["code"]["the graph's functions and prompts"]
    assert then["code"].items() <= now["code"].items()
