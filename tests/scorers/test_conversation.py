"""Scoring turns and pauses, on real graphs."""

import asyncio
import json

import pytest
from langchain_core.language_models import FakeListChatModel
from langchain_core.messages import AIMessage
from langgraph.graph import MessagesState
from langgraph.types import interrupt
from small_graphs import chain

import caseflip as cf
from caseflip import scorers, users
from caseflip._model.result import Result
from caseflip._run.identity import identify
from caseflip._scorers.builtin import Unmeasured

pytestmark = pytest.mark.both_versions


def echo(state):
    said = state["messages"][-1].content
    if said == "refund":
        interrupt("Sure?")
    return {"messages": [AIMessage(said.upper())]}


TARGET = cf.Target(chain(MessagesState, echo=echo).compile(), user=users.scripted, replies=["yes", "yes"])
EACH = scorers.each_turn(scorers.exact)


def result(scorer, turns, expected=None):
    return cf.evaluate(TARGET, [cf.Case("a", turns, expected)], {"it": scorer}).results[0]


@pytest.mark.parametrize(
    ("expected", "value", "note"),
    [
        (["A", None, "C"], 1, ""),
        ({"turns": ["A", "B", "C"], "tools": []}, 1, ""),
        (["A", "x", None], 0.5, "turn 2: failed"),
        (["A", "B", "C", "D"], 0.75, "turn 4: the conversation ended after 3 turns"),
        (["A"], 1 / 3, "turn 2: the case expects only 1 turn"),
    ],
)
def test_each_turn_has_its_own_expectation(expected, value, note):
    assert result(EACH, ["a", "b", "c"], expected).scores["it"] == cf.Score(value, passed=not note, note=note)


def test_a_table_holds_the_turns_and_their_expectations_as_lists(tmp_path):
    (tmp_path / "set.csv").write_text('input,expected\n"[""a"", ""b""]","[None, \'Z\']"\n')
    run = cf.evaluate(TARGET, cf.EvalSet.load(tmp_path / "set.csv"), scorers.each_turn(scorers.contains()))
    assert run.results[0].scores["each_turn"].note == 'turn 2: lacks "Z"'


def test_the_users_own_scorer_sees_one_turn_and_may_be_async():
    async def own(case, result):
        await asyncio.sleep(0)
        return {"score": case.expected, "comment": f"{case.input} gave {result.answer} by {result.path}"}

    assert result(scorers.each_turn(own), ["a", "b"], [True, False]).scores["it"].note == "turn 2: b gave B by ['echo']"
    assert "in turn 2, it returned str" in result(scorers.each_turn(lambda c, r: "x"), ["a", "b"], [None, 1]).unmeasured


@pytest.mark.parametrize(
    ("expected", "need"), [("A", "for each turn"), ([None, None], "for each turn"), (["A", ""], "text.* for turn 2")]
)
def test_a_case_with_nothing_to_score_stops_the_run(expected, need):
    with pytest.raises(cf.EvalError, match=need):
        result(scorers.each_turn(scorers.contains()), ["a", "b"], expected)


def test_the_inner_scorer_is_part_of_the_identity():
    inner = [scorers.exact, scorers.contains(), lambda case, result: True, lambda case, result: False]
    assert len({str(identify(scorers.each_turn(scorer))) for scorer in inner}) == 4


def test_an_inner_scorer_may_keep_count_and_read_extra_fields():
    seen = []

    def polite(case, result):
        seen.append(result.answer)
        return result.answer != case.extra["rude"]

    def run(rude):
        return cf.evaluate(TARGET, [cf.Case("a", ["a"], ["A"], extra={"rude": rude})], scorers.each_turn(polite))

    diff = cf.compare(run("B"), run("A"))
    assert (diff.changed, diff.newly_broken) == (["a"], [])


def test_pauses_are_counted_for_the_case_or_for_each_turn():
    assert result(scorers.pauses(), ["hi", "refund"]).passed
    assert result(scorers.pauses(), ["hi"]).scores["it"].note == "paused 0 times, not 1"
    assert result(scorers.pauses(), ["refund", "refund"]).scores["it"].note == 'paused 2 times (in "echo"), not 1'
    assert result(scorers.pauses(), ["hi"], {"pauses": 0}).passed
    early = result(scorers.each_turn(scorers.pauses()), ["refund", "hi"], [None, {"pauses": 1}])
    assert early.scores["it"].note == "turn 2: paused 0 times, not 1"


def test_a_run_that_kept_no_pauses_cannot_be_scored_on_them():
    with pytest.raises(Unmeasured, match="before pauses were recorded"):
        scorers.pauses(0)(cf.Case("a", "?"), Result({"steps": []}))


def test_the_judge_sees_the_conversation_up_to_the_turn_that_it_judges():
    seen = []

    class Judge(FakeListChatModel):
        def _call(self, messages, *arguments, **options):
            seen.append(json.loads(messages[-1].content))
            return '{"reason": "Fine.", "verdict": "pass"}'

    judge = scorers.judge(Judge(responses=[]), "Polite.")
    turns = [{"user": text, "assistant": text.upper()} for text in "abc"]
    assert result(judge, list("abc")).passed
    assert result(scorers.each_turn(judge), list("abc"), [None, "B!", None]).passed
    assert seen == [
        {"input": list("abc"), "answer": "C", "conversation": turns},
        {"input": "b", "expected": "B!", "answer": "B", "conversation": turns[:2]},
    ]
