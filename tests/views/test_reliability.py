"""`views.reliability`, against counting every draw."""

from itertools import combinations, cycle
from statistics import fmean

import pytest
from shown_runs import echo, run

import caseflip as cf
from caseflip import views


def played(trials):
    """Each letter is a repeat: `a` passes, `b` fails, and `?` cannot be measured."""
    answers = {id: cycle(letters) for id, letters in trials.items()}

    def right(case, result):
        return {"a": True, "b": False}[result.answer]

    cases = [cf.Case(id, id) for id in trials]
    return run(echo(lambda id: next(answers[id])), cases, scorers=[right], repeats=4)


@pytest.mark.parametrize(
    "trials", [{"x": "aaaa", "y": "abab", "z": "bbba", "w": "bbbb"}, {"x": "aa?b", "y": "abab", "z": "????"}]
)
def test_the_chances_are_those_of_drawing_k_measured_repeats(trials):
    table = views.reliability(played(trials))
    assert (table.index.name, list(table.index), list(table)) == ("k", [1, 2, 3, 4], ["pass_all", "pass_any"])
    for k in table.index:
        draws = [list(combinations([it == "a" for it in letters if it != "?"], k)) for letters in trials.values()]
        expected = [fmean(fmean(map(rule, its)) for its in draws if its) for rule in (all, any)]
        assert list(table.loc[k]) == pytest.approx(expected)
