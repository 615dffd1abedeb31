"""Which variant to ship."""

import time

import pytest
from langchain_core.language_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from matplotlib import pyplot
from small_graphs import chain

import caseflip as cf
from caseflip import views


class Model(GenericFakeChatModel):
    model_name: str


def variant(model, right, ids="abcd", pause=0):
    def answer(state):
        time.sleep(pause)
        usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
        reply = AIMessage("yes" if state["text"] in right else "no", usage_metadata=usage)
        return {"out": Model(model_name=model, messages=iter([reply])).invoke("?").content}

    target = cf.Target(chain(answer=answer).compile(), input="text", answer="out")
    return cf.evaluate(target, [cf.Case(id, id, "yes") for id in ids], name=model)


def test_side_by_side_has_money_and_time():
    table = views.side_by_side([variant("gpt-4o", "abc", pause=0.01), variant("our-own", "ab")])
    # $2.50 and $10 for a million tokens.
    assert table.loc["gpt-4o", "money"] == pytest.approx(4 * (0.0025 + 0.001))
    assert table["money"].isna().tolist() == [False, True]
    assert 10 <= table.loc["gpt-4o", "median_ms"] <= table.loc["gpt-4o", "p95_ms"]


def test_side_by_side_says_what_it_left_out():
    with pytest.warns(cf.EvalWarning, match='leaves out 1 case .*"b"'):
        views.side_by_side([variant("one", "a", "a"), variant("two", "a", "ab")])


def test_the_chart_marks_the_unbeaten_and_names_an_unknown_cost():
    rights = {"gpt-4o": "abcd", "gpt-4o-mini": "ab", "gpt-4-turbo": "abc", "our-own": "abcd"}
    ax = views.plot_tradeoff([variant(*one) for one in rights.items()])
    dots = {dots.get_label(): [y for _, y in dots.get_offsets()] for dots in ax.collections[1::2]}
    assert dots == {"no other beats it on both": [0.5, 1], "beaten": [0.75]}
    assert "Not drawn: our-own (money unknown, accuracy 100%)" in ax.get_xlabel()
    assert sorted(text.get_text() for text in ax.texts) == ["gpt-4-turbo", "gpt-4o", "gpt-4o-mini"]
    pyplot.close("all")


def test_a_model_of_your_own_takes_your_prices():
    runs, prices = [variant("gpt-4o", "abc"), variant("our-own", "ab")], {"our-own": (1, 2)}
    assert views.side_by_side(runs, prices=prices).loc["our-own", "money"] == pytest.approx(4 * (0.001 + 0.0002))
    ax = views.plot_tradeoff(runs, prices=prices)
    assert sorted(text.get_text() for text in ax.texts) == ["gpt-4o", "our-own"]
    assert [label.get_text() for label in ax.get_xticklabels()][:3] == [r"\$0.000", r"\$0.005", r"\$0.010"]
    pyplot.close("all")
    with pytest.raises(cf.EvalError, match='The prices of "our-own"'):
        views.side_by_side(runs, prices={"our-own": 1})
