"""`no_worse`, with the real OpenAI client against a loopback server."""

import itertools
import json

import pytest
from model_servers import Provider
from small_graphs import answering
from warranty_desk import agent, scripted, shown

import caseflip as cf
from caseflip.scorers import no_worse

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:The first . cases")]


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        provider.model = provider.openai()
        yield provider


def judged(server, choices, expected="old", rubric=None, **options):
    server.requests.clear()
    server.respond = lambda body, number: json.dumps({"reason": "Fuller.", "better": choices[number - 1]})
    case, scorer = cf.Case("a", "Well?", expected), no_worse(server.model, rubric)
    return cf.evaluate(answering(lambda _: "new"), [case], [scorer], **options).results[0]


@pytest.mark.parametrize("choices", list(itertools.product(["first", "second", "tie"], repeat=2)))
def test_it_fails_only_if_the_reference_wins_in_both_orders(server, choices):
    result = judged(server, choices)
    sent = list(map(shown, server.requests))
    assert {(one["first"], one["second"]) for one in sent} == {("old", "new"), ("new", "old")}
    winners = [one.get(choice) for one, choice in zip(sent, choices, strict=True)]
    assert result.passed == (winners != ["old", "old"])
    assert ("Fuller." in result.scores["no_worse"].note) == (not result.passed)


@pytest.mark.parametrize("expected", [{"answer": "old", "tools": []}, {"snapshot": {"tools": [], "answer": "old"}}])
def test_the_reference_is_the_expected_answer_or_the_snapshots(server, expected):
    judged(server, ["tie", "tie"], expected, rubric="Kinder is better.")
    assert shown(server.requests[0]) == {"input": "Well?", "first": "new", "second": "old"}
    assert "Kinder is better." in server.requests[0]["messages"][0]["content"]


def test_the_same_answer_costs_no_call(server):
    assert judged(server, [], "new").passed and server.requests == []


def test_one_unreadable_order_is_no_pass(server):
    assert "asked twice" in judged(server, ["second", "both", "neither"]).unmeasured


@pytest.mark.parametrize("expected", [None, {"tools": ["search"]}, {"snapshot": {"tools": []}}])
def test_a_case_without_a_reference_stops_the_run(server, expected):
    with pytest.raises(cf.EvalError, match="an answer to compare with"):
        judged(server, [], expected)


def test_a_conversation_does_not_tell_which_answer_is_the_agents(server):
    judged(server, ["tie", "tie"])
    server.requests.clear()
    case = scripted("Hello.", "new", input=["Hi.", "Well?"], expected="old")
    cf.evaluate(cf.Target(agent(), user=cf.users.scripted), [case], [no_worse(server.model)])
    assert shown(server.requests[0])["conversation"] == [{"user": "Hi.", "assistant": "Hello."}, {"user": "Well?"}]


def test_both_orders_replay(server, tmp_path):
    recorded = judged(server, ["second", "first"], cassette=cf.Cassette(tmp_path / "calls.json", "record"))
    assert judged(server, [], cassette=cf.Cassette(tmp_path / "calls.json")) == recorded
    assert not recorded.passed and not recorded.unmeasured
