"""A score that 0.2 got wrong is not held against the agent after an upgrade.

`numbers` and `talk` wrote the files in corrected_0.2/ on commit 23f39e7. Never write them again.
"""

from pathlib import Path

import pytest
from langchain_core.language_models import FakeListChatModel
from langgraph.graph import START, MessagesState, StateGraph

import caseflip as cf
from caseflip import scorers

pytestmark = pytest.mark.filterwarnings("ignore:The runs were made on langgraph", "ignore:The first . cases")

STORED = Path(__file__).with_name("corrected_0.2")
ANSWERS = {"millions": "$1.5M", "thought": "<think>Maybe 1.5.</think>I do not know.", "plain": "1.5"}
CASES = [cf.Case(id, id, 1.5) for id in ANSWERS]


def agent(answers):
    builder = StateGraph(MessagesState)
    builder.add_node("reply", lambda state: {"messages": [("ai", answers[state["messages"][-1].content])]})
    return builder.add_edge(START, "reply").compile()


def numbers(answers=ANSWERS, **options):
    return cf.evaluate(agent(answers), CASES, [scorers.number()], **options)


def talk(**options):
    user = cf.users.simulated(FakeListChatModel(responses=["Cancel it.", "Thanks. [END]"]))
    target = cf.Target(agent({"Cancel it.": "Cancelled.", "Thanks.": "Goodbye."}), user=user)
    return cf.evaluate(target, [cf.Case("cancel", "Cancel.", "Cancelled")], [scorers.contains()], **options)


def test_only_a_case_that_really_broke_is_blamed():
    old = cf.Run.load(STORED / "numbers.jsonl")
    assert old.accuracy == 1 and old.results[0].retrieved is None
    same, worse = cf.compare(old, numbers()), cf.compare(old, numbers(ANSWERS | {"plain": "2"}))
    assert (same.changed, same.verdict().status) == (["millions", "thought"], "undecided")
    assert (worse.newly_broken, worse.verdict().status) == (["plain"], "fail")
    assert cf.compare(cf.rescore(old, CASES, [scorers.number()]), numbers()).verdict().status == "pass"


def test_last_words_that_were_not_delivered_then_are_no_regression():
    found = cf.compare(cf.Run.load(STORED / "talk.jsonl"), talk())
    assert found.verdict().status == "undecided" and "last words" in str(found)


def test_a_run_that_kept_no_documents_is_not_judged_as_if_it_found_none():
    model = FakeListChatModel(responses=['{"verdict": "pass"}'])
    for scorer in (scorers.grounded(model), scorers.judge(model, "True.", trajectory=True)):
        rescored = cf.rescore(cf.Run.load(STORED / "numbers.jsonl"), CASES, [scorer])
        assert "Run the graph again" in rescored.results[0].unmeasured
