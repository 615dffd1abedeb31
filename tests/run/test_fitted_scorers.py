"""A scorer that holds a fitted model is the same scorer only while the model's weights are."""

from dataclasses import replace

import pytest
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from small_graphs import answering, cases_of

import caseflip as cf
from caseflip._base.wrapping import inner

LONG, SHORT = [1, 1, 0, 0], [0, 0, 1, 1]
MODELS = [LogisticRegression, DecisionTreeClassifier, lambda: make_pipeline(LogisticRegression())]


def run(kind, labels):
    model = kind().fit([[8], [9], [1], [2]], labels)

    def entailed(case, result):
        return bool(model.predict([[len(result.answer)]])[0])

    return cf.evaluate(answering(lambda text: "yes"), cases_of("a"), [entailed])


@pytest.mark.parametrize("kind", MODELS)
def test_another_fit_is_another_scorer_and_the_same_fit_is_not(kind):
    assert cf.compare(run(kind, SHORT), run(kind, SHORT)).still_passing == ["a"]
    with pytest.raises(cf.EvalError, match='"entailed" holds a model that was fitted differently'):
        cf.compare(run(kind, SHORT), run(kind, LONG))


def test_a_run_of_0_2_which_stored_no_weights_still_compares():
    today = run(LogisticRegression, SHORT)
    header = inner(today).header
    then = {key: part for key, part in header.scorers["entailed"].items() if key != "weights"}
    assert then != header.scorers["entailed"]
    assert cf.compare(cf.Run(replace(header, scorers={"entailed": then}), today.results), today).still_passing == ["a"]
