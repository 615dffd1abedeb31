"""Precision, recall and F1 in `views.by_label`."""

import math
import random

import pytest
from sklearn.metrics import precision_recall_fscore_support
from small_graphs import answering

import caseflip as cf
from caseflip import views

MEASURES = ["precision", "recall", "f1"]


def table_of(expected, old, new, **options):
    """An answer of None is a crash."""
    cases = [cf.Case(str(number), str(number), label) for number, label in enumerate(expected)]
    targets = (answering(lambda id, given=given: given[int(id)] or 1 / 0) for given in (old, new))
    return views.by_label(cf.compare(*(cf.evaluate(target, cases, **options) for target in targets)))


@pytest.mark.parametrize("repeats", [1, 2])
def test_they_equal_those_of_scikit_learn(repeats):
    draw = random.Random(repeats).choices
    expected = draw(["a", "b", "환불", "never given"], k=30)
    answers = {side: draw(["a", "b", "환불", "no label", None], k=30) for side in ("old", "new")}
    table = table_of(expected, **answers, repeats=repeats)
    for side, given in answers.items():
        options = {"labels": list(table.index), "zero_division": math.nan}
        truth = precision_recall_fscore_support(expected, [label or "crash" for label in given], **options)
        for measure, values in zip(MEASURES, truth, strict=False):
            assert list(table[f"{side}_{measure}"]) == pytest.approx(list(values), nan_ok=True)


def test_a_label_in_other_words_counts_where_the_scorer_accepts_it():
    answers = ["It is billing.", "billing", "It is cards."]
    table = table_of(["billing", "cards", "cards"], answers, answers, scorers=[cf.scorers.contains()])
    assert table[["new_precision", "new_recall"]].to_numpy().tolist() == [[0.5, 1], [1, 0.5]]


def test_cases_without_a_label_have_no_rates():
    table = table_of([{"answer": "a"}], ["a"], ["a"])
    assert table[[f"new_{measure}" for measure in MEASURES]].isna().all(axis=None)
