"""A scorer's identity changes with what it does, and with nothing else."""

import itertools

import pytest
from small_graphs import cases_of, run_passing

import caseflip as cf
from caseflip._running.identity import identify
from caseflip._running.loading import load_object

BASE = """
import re
from functools import partial
LIMIT = 3
WORDS = {"a", "b"}
PATTERN = re.compile("x+")
seen = []
def helper(text):
    return len(text)
def make(slack):
    def scorer(case, result, strict=True):
        seen.append(case.id)
        return helper(result.answer) <= LIMIT + slack or result.answer in WORDS or bool(PATTERN.match(f"{case.id}!"))
    return scorer
class Judge:
    def __init__(self, bar):
        self.bar = bar
        self.calls = 0
    def __call__(self, case, result):
        self.calls += 1
        return len(result.answer) > self.bar
scorers = [make(0), Judge(1), partial(make(1), strict=False), lambda c, r: r.answer > "k", lambda c, r: r.answer < "z"]
"""


@pytest.fixture
def run_with(tmp_path):
    numbers = itertools.count()

    def run_with(source):
        path = tmp_path / f"scorers{next(numbers)}.py"
        path.write_text(source)
        return run_passing("a", cases_of("a"), load_object(f"{path}:scorers"))

    return run_with


@pytest.mark.parametrize(
    ("old", "new", "name"),
    [
        ("<= LIMIT", "< LIMIT", "scorer"),
        ("LIMIT = 3", "LIMIT = 4", "scorer"),
        ('"a", "b"', '"a", "c"', "scorer"),
        ("x+", "x*", "scorer"),
        ("len(text)", "len(text) + 1", "scorer"),
        ("make(0)", "make(2)", "scorer"),
        ("strict=True", "strict=None", "scorer"),
        ("strict=False", "strict=None", "scorer_2"),
        ("Judge(1)", "Judge(2)", "Judge"),
        ("> self.bar", ">= self.bar", "Judge"),
        ('> "k"', '> "j"', "lambda"),
        ('< "z"', '< "y"', "lambda_2"),
    ],
)
def test_a_change_in_behaviour_is_noticed(run_with, old, new, name):
    with pytest.raises(cf.EvalError, match=f'scorers changed: "{name}"'):
        cf.compare(run_with(BASE), run_with(BASE.replace(old, new)))


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("        seen.append", '        """Why."""\n        # A comment.\n        seen.append'),
        ("helper(result.answer)", "helper(\n            result.answer,\n        )"),
        ("def helper(text):", "def helper(text: str) -> int:"),
        ('"k"', "'k'"),
        ("import re", "\n\nimport re\nUNRELATED = 1"),
    ],
)
def test_comments_and_layout_are_not(run_with, old, new):
    assert cf.compare(run_with(BASE), run_with(BASE.replace(old, new))).verdict().status == "pass"


def test_what_a_scorer_logs_is_not_part_of_it(tmp_path):
    (tmp_path / "scorers.py").write_text(BASE)
    scorers = load_object(f"{tmp_path / 'scorers.py'}:scorers")
    assert cf.compare(*(run_passing("a", cases_of("a"), scorers) for _ in range(2))).still_passing == ["a"]


def test_a_scorer_without_source_is_known_by_its_code():
    made = [eval(f"lambda case, result: result.answer == {value}") for value in (1, 1, 2)]
    assert identify(made[0]) == identify(made[1]) != identify(made[2])


def test_a_built_in_is_known_by_its_arguments():
    made = [cf.scorers.well_formed(endings=ending) for ending in (".", ".", "。")]
    assert identify(made[0]) == identify(made[1]) != identify(made[2])
