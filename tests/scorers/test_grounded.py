"""`grounded`, with a real retriever, and the real OpenAI client against a loopback server."""

import json

import pytest
from model_servers import Provider
from small_graphs import answering
from warranty_desk import SHIPPING, WARRANTY, agent, call, pipeline, retriever, scripted, shown

import caseflip as cf
from caseflip.scorers import each_turn, grounded

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:The first . cases")]

ASKED = cf.Case("w", "Is my blue kettle under warranty?")


@pytest.fixture(scope="module")
def server():
    with Provider() as provider:
        provider.scorer = grounded(provider.openai())
        yield provider


def claim(text, *quotes, supported=True):
    return {"claim": text, "quotes": quotes, "supported": supported}


def judged(server, reply, answer="Two years.", target=None, case=ASKED, wrap=lambda scorer: scorer, **options):
    server.requests.clear()
    server.respond = lambda *_: reply if isinstance(reply, str) else json.dumps({"claims": reply})
    return cf.evaluate(target or pipeline(retriever(k=2), answer), [case], [wrap(server.scorer)], **options).results[0]


def test_the_score_is_the_share_of_supported_claims_and_the_note_names_the_others(server):
    claims = [
        claim("The kettle is blue.", "my blue kettle"),
        claim("It lasts 99 years.", WARRANTY, supported=False),
        claim("It covers rust.", "Rust is covered."),
        claim("Returns are free."),
    ]
    note = (
        '"It lasts 99 years." is not supported; "It covers rust." rests on a quote that is not in the evidence, '
        '"Rust is covered."; "Returns are free." is not supported'
    )
    assert judged(server, claims).scores["grounded"] == cf.Score(0.25, passed=False, note=note)
    sent = shown(server.requests[0])
    assert [item["document"] for item in sent["evidence"]] == [WARRANTY, SHIPPING]
    assert (sent["user"], sent["answer"]) == ([ASKED.input], "Two years.")
    assert WARRANTY not in server.requests[0]["messages"][0]["content"]


@pytest.mark.parametrize(
    ("quote", "is_there"),
    [
        (WARRANTY, True),
        ("“the  WARRANTY\nlasts ２ years”", True),
        ("Shipping takes … costs $1,200", True),
        ("The warranty lasts 20 years", False),
        ("5 days", False),
        ("costs $1", False),
        ("costs €1,200", False),
        ("Shipping takes … 2 years", False),
        ("Two years.", False),
        ("...", False),
    ],
)
def test_a_quote_counts_only_if_it_is_really_there(server, quote, is_there):
    assert judged(server, [claim("A fact.", quote)]).scores["grounded"].value == is_there


def test_a_quote_may_end_inside_a_run_of_korean_or_chinese(server):
    target = pipeline(retriever("보증 기간은 2년입니다. 保修期为两年。"), "2년")
    assert judged(server, [claim("2년", "보증 기간은 2년", "为两年")], target=target).passed


def test_a_tools_result_is_evidence_and_the_agents_own_words_are_not(server):
    def order(note: str):
        """Find the order."""
        return {"status": "on its way"}

    history = [("user", "Hello."), ("assistant", "It is free."), ("user", "Where is it?")]
    case = scripted(call("order", note="arrives today"), "Soon.", input={"messages": history}, expected="by air")
    for quote, is_there in {'"status": "on its way"': 1, "arrives today": 0, "It is free.": 0, "by air": 0}.items():
        assert judged(server, [claim("A fact.", quote)], target=agent(order), case=case).passed == is_there


@pytest.mark.parametrize(
    "reply",
    ["pass", '{"verdict": "pass"}', [], [{"claim": "It lasts 99 years.", "quotes": [WARRANTY]}], ["It is true."]],
)
def test_a_reply_without_checked_claims_is_unmeasured(server, reply):
    result = judged(server, reply)
    assert "claim" in result.unmeasured and not result.passed


def test_a_judge_that_lists_the_documents_claims_has_not_checked_the_answer(server):
    copied = [claim(WARRANTY, WARRANTY)]
    assert 'leave out "99"' in judged(server, copied, "The warranty lasts 99 years.").unmeasured
    assert judged(server, copied, "7. It lasts 2 years [31], see https://shop.example/44. Shipping is $1200.").passed


def test_the_note_says_when_the_run_saw_no_evidence(server):
    result = judged(server, [claim("Two years.")], target=answering(lambda _: "Two years."))
    assert not result.passed and "as_retriever()" in result.scores["grounded"].note


def test_a_turn_rests_on_earlier_searches_and_not_on_later_ones(server):
    chat, claims = cf.Target(agent(), user=cf.users.scripted), [claim("Two years.", WARRANTY)]
    script = ["Two years.", call("search", query="warranty"), "Two years.", "Still two."]
    case = scripted(*script, input=["One?", "Two?", "Three?"], expected=["", "", ""])
    score = judged(server, claims, target=chat, case=case, wrap=each_turn).scores["each_turn"]
    assert score.value == pytest.approx(2 / 3) and score.note.startswith("turn 1:")
    judged(server, claims, target=chat, case=case)
    assert shown(server.requests[0])["answer"] == ["Two years.", "Two years.", "Still two."]


def test_it_replays_and_is_not_charged_to_the_agent(server, tmp_path):
    claims, path = [claim("Two years.", WARRANTY)], tmp_path / "calls.json"
    recorded = judged(server, claims, cassette=cf.Cassette(path, "record"))
    assert recorded.passed and recorded.model_calls == 0
    assert judged(server, "unasked", cassette=cf.Cassette(path)) == recorded and server.requests == []
