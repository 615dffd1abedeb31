"""Reasoning that a model writes inline is shown, and never scored. Nor is a simulated user's last message lost."""

import pytest
from langchain_core.language_models import FakeListChatModel
from model_servers import Provider, anything
from small_graphs import answering
from warranty_desk import agent, call, scripted, shown

import caseflip as cf
from caseflip import scorers

pytestmark = pytest.mark.both_versions

THOUGHT = "<think>Is it billing? No.</think>\n\n"


@pytest.mark.parametrize(
    ("reply", "answer"),
    [
        (f"{THOUGHT}shipping", "shipping"),
        ("<think>\n\n</think>\n\nshipping", "shipping"),
        # The chat templates of DeepSeek-R1 and Qwen3 Thinking put the opening tag into the prompt.
        ("Is it billing? No.\n</think>\n\nshipping", "shipping"),
        ("<thinking>billing?</thinking> shipping", "shipping"),
        ("[THINK]billing?[/THINK]shipping", "shipping"),
        ("<think>It may be billing, or", ""),
        *((text, text) for text in ("Close it with `</think>` first.", "Write <think>a</think> there.", "I think so.")),
    ],
)
def test_the_answer_is_what_follows_the_reasoning(reply, answer):
    assert cf.evaluate(agent(), [scripted(reply)], [anything]).results[0].answer == answer


@pytest.mark.parametrize(
    "shape",
    [
        str,
        lambda text: {"reply": text, "sure": True},
        lambda text: [{"type": "text", "text": text}],
        lambda text: [{"role": "assistant", "content": text}],
    ],
)
def test_no_scorer_reads_it_whatever_the_shape_of_the_answer(shape):
    cases = [cf.Case(label, "?", label) for label in ("billing", "shipping")]
    run = cf.evaluate(answering(lambda _: shape(f"{THOUGHT}shipping")), cases, [scorers.contains()])
    assert [result.passed for result in run.results] == [False, True]
    assert "Is it billing" in str(run.case("billing"))


def test_neither_a_judge_nor_a_simulated_user_sees_or_says_it():
    with Provider() as server:
        replies = [f"{THOUGHT}Hello.", "<think>Not yet [END]</think>Where?", "Done now.</think>[END]"]
        replies.append(THOUGHT + '{"reason": "Fine.", "verdict": "pass"}')
        server.respond = lambda body, number: replies[number - 1]
        target = cf.Target(agent(), user=cf.users.simulated(server.openai()))
        case = scripted(f"{THOUGHT}Hi.", f"{THOUGHT}Here.")
        run = cf.evaluate(target, [case], [scorers.judge(server.openai(), "Polite.")])
    assert run.accuracy == 1 and "billing" not in str(server.requests)
    turns = [{"user": "Hello.", "assistant": "Hi."}, {"user": "Where?", "assistant": "Here."}]
    assert shown(server.requests[-1])["conversation"] == turns
    assert "Is it billing" in str(run.case("w"))


@pytest.mark.parametrize(
    ("last", "heard"),
    [
        ("Yes, go ahead. [END]", ["Yes, go ahead."]),
        ("Yes.\n\n**[END]**\n(I got what I came for.)", ["Yes."]),
        ("[END] 네", ["네"]),
        ('"[END]".', []),
    ],
)
def test_a_simulated_users_last_words_reach_the_agent(last, heard):
    user = cf.users.simulated(FakeListChatModel(responses=["Look it up.", last, "Asked once too often."]))
    case = scripted("Shall I?", call("search", query="warranty"), "Done.", expected=["search"])
    (result,) = cf.evaluate(cf.Target(agent(), user=user), [case], [scorers.tools()]).results
    assert [turn.input for turn in result.turns] == ["Look it up.", *heard]
    assert result.passed == bool(heard)
