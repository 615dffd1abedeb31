"""`scorers.snapshot`, and the rule for answers that are alike. The texts are model-written and model-labelled."""

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.tools import StructuredTool
from recorded_turns import agent, asking, result_of, turn

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._model.snapshot import snapshot_of
from caseflip._scorers.alike import answer_difference

GRAPH = agent(
    [
        StructuredTool(name=name, description=name, func=print, args_schema={"type": "object", "properties": {}})
        for name in ("book", "find")
    ]
)


def call(name, **arguments):
    return {"name": name, "arguments": arguments, "output": "The fare is 310."}


def note(record, *script, answer="Done.", scorer=None):
    result = result_of(GRAPH, turn(record, list(script), answer=answer), scorer)
    assert not result.unmeasured and result.passed != bool(result.scores["snapshot"].note)
    return result.scores["snapshot"].note


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("Refund approved.", "Your refund has been approved."),
        ("I have cancelled your booking.", "No problem, I have cancelled your booking."),
        ("The total is $1,050.00.", "Your total is $1050."),
        ("The fare is 310, or 620 for two.", "The fare is 310."),
        (
            "환불이 승인되었습니다. 3일 안에 입금됩니다.",
            "고객님의 환불 요청이 승인되었으며, 3일 이내에 입금될 예정입니다.",
        ),
        ("예약이 취소되었습니다.", "고객님의 예약을 취소해 드렸습니다."),
        ("예약 번호를 알려 주시겠어요?", "예약 번호가 어떻게 되시나요?"),
        ("您的退款已批准，三天内到账。", "退款已经批准了，款项将在三天内到账。"),
        ("您的预订已取消。", "我已经为您取消了预订。"),
        ("请提供您的订单号。", "请问您的订单号是多少？"),
        ("Yes.", "yes"),
        ({"ok": True, "why": "The order was lost on its way."}, {"ok": True, "why": "The order got lost on the way."}),
    ],
)
def test_answers_that_are_alike(old, new):
    assert answer_difference(old, new, str) == ""


@pytest.mark.parametrize(
    ("old", "new", "how"),
    [
        ("Refund approved.", "Go away.", "says something else"),
        ("Refund approved.", "", "says something else"),
        ("card_arrival", "card_arrived", "says something else"),
        ("Refund approved.", "Refund denied.", "says the opposite"),
        ("Thanks. You can cancel it for free.", "Thank you. You can’t cancel it for free.", "says the opposite"),
        ("We will refund $50 today.", "We will refund $500 today.", "gives 500 in place of 50"),
        ("환불이 승인되었습니다.", "주문하신 상품이 배송되었습니다.", "says something else"),
        ("예약이 취소되었습니다.", "좌석이 변경되었습니다.", "says something else"),
        ("환불이 승인되었습니다.", "환불이 승인되지 않았습니다.", "says the opposite"),
        ("환불 금액은 5000원입니다.", "환불 금액은 9000원입니다.", "gives 9000 in place of 5000"),
        ("您的退款已批准。", "您的订单已发货。", "says something else"),
        ("您的退款已批准。", "您的退款未批准。", "says the opposite"),
        ("退款金额为50元。", "退款金额为８０元。", "gives 80 in place of 50"),
        ({"ok": True}, {"ok": False}, "has another value"),
    ],
)
def test_answers_that_differ(old, new, how):
    assert answer_difference(old, new, str) == how


@given(st.text(), st.text())
def test_any_text_is_like_itself_and_any_two_can_be_compared(first, second):
    assert answer_difference(first, f" {first}", str) == ""
    assert isinstance(answer_difference(first, second, str), str)


def test_a_number_from_the_conversation_may_take_the_place_of_another():
    find, said = call("find"), "The fare for that flight is {}."
    assert note([find], asking(find), said.format(310), answer=said.format(155)) == ""
    assert "gives 311 in place of 155" in note([find], asking(find), said.format(311), answer=said.format(155))


def test_the_note_names_the_argument():
    old, new = (call("book", cabin=cabin, legs=[{"day": day}]) for cabin, day in (("economy", 1), ("business", 2)))
    assert note([old], asking(new), "Done.") == 'book: cabin: "economy" → "business"; book: legs[0].day: 1 → 2'


def test_only_parallel_calls_may_change_places():
    first, second, third = call("find", day=1), call("book", day=1), call("book", day=2)
    record = [first, second, third]
    assert note(record, asking(first), asking(third, second), "Done.") == ""
    assert note(record, asking(second), asking(first, third), "Done.").startswith(
        'calls book({"day": 1}) in place of find'
    )
    assert note(record, asking(first), asking(call("book", day=9), second), "Done.") == "book: day: 2 → 9"
    assert note(record, asking(first, second), "Done.") == 'no longer calls book({"day": 2})'


@pytest.mark.parametrize(
    ("old", "new", "is_same"),
    [
        ("The customer wants a refund for a lost bag.", "Customer wants a refund because a bag was lost.", True),
        ("The customer wants a refund for a lost bag.", "Please book two seats on the next flight.", False),
        ("Mia Li", "Mia Lee", False),
        ("(350 - 122) * 2 + 40 - 12", "(350 - 122) * 2 - 40 - 12", False),
        ("SELECT name FROM users WHERE is_active", "SELECT email FROM users WHERE is_active", False),
    ],
)
def test_only_free_text_may_be_reworded(old, new, is_same):
    assert (note([call("book", text=old)], asking(call("book", text=new)), "Done.") == "") == is_same


def test_a_snapshot_with_no_answer_compares_only_the_calls():
    assert note([call("find")], asking(call("find")), "Anything at all.", answer=None) == ""


def test_an_accepted_call_with_no_record_ends_the_comparison():
    def ran(expected, *script):
        case = cf.Case("t", "Hi.", expected, recorded_tools=[], extra={"script": list(script)})
        return result_of(GRAPH, case)

    first = ran({"snapshot": {"tools": []}}, asking(call("find")), asking(call("book")), "Sorry.")
    accepted = {"snapshot": snapshot_of(inner(first))}
    assert accepted == {"snapshot": {"tools": [{"name": "find", "arguments": {}, "recorded": False}]}}
    assert ran(accepted, asking(call("find")), asking(call("find", day=2)), "Whatever.").passed
    assert not ran(accepted, asking(call("book")), "Sorry.").passed and not ran(accepted, "Hello.").passed
    unaccepted = {"snapshot": {"tools": [{"name": "find", "arguments": {}}]}}
    assert ran(unaccepted, asking(call("find")), "Sorry.").scores["snapshot"].note == "find has no recorded output"


def test_another_scorer_judges_the_answer():
    async def shouted(case, result):
        return cf.Score(0, passed=result.answer == case.expected.upper(), note="too quiet")

    assert note([], "DONE.", scorer=cf.scorers.snapshot(answer=shouted)) == ""
    assert note([], "Done.", scorer=cf.scorers.snapshot(answer=shouted)) == "the answer fails its scorer: too quiet"
    assert note([], "done", scorer=cf.scorers.snapshot(answer=cf.scorers.exact)) == "the answer fails its scorer"


def test_it_is_the_default_only_where_every_case_has_a_snapshot():
    run = cf.evaluate(GRAPH, [turn()])
    assert list(run.results[0].scores) == list(cf.rescore(run, [turn()]).results[0].scores) == ["snapshot"]
    labelled = cf.Case("labelled", "Hi.", "Done.", extra={"script": ["Done."]})
    with pytest.raises(cf.EvalError, match='Only some cases have a snapshot. "labelled" has none'):
        cf.evaluate(GRAPH, [turn(), labelled])


def test_a_misspelt_snapshot_is_refused_before_the_run():
    with pytest.raises(cf.EvalError, match=r'as expected\["snapshot"\]'):
        cf.evaluate(GRAPH, [cf.Case("t", "Hi.", {"snapshot": {"tools": [], "anwser": "Done."}})])
