"""A scorer's identity changes with what it does, and with nothing else."""

import difflib
import itertools
import sys

import pytest
from small_graphs import cases_of, run_passing

import caseflip as cf
from caseflip._run.identity import identify
from caseflip._usercode.loading import load_object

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


LIMITS = {
    "class constant": "class Config:\n    _MAX = 5\nscorers = lambda c, r: len(r.answer) < Config._MAX",
    "enum": "import enum\nclass L(enum.IntEnum):\n    MAX = 5\nscorers = lambda c, r: len(r.answer) < L.MAX",
    "schema": "from pydantic import *\nclass A(BaseModel):\n    t: str = Field(max_length=5)\n"
    "scorers = lambda c, r: bool(A(t=r.answer))",
    "slots": "import dataclasses\n@dataclasses.dataclass(slots=True)\nclass S:\n    n: int\n"
    "    def __call__(self, c, r): return len(r.answer) < self.n\nscorers = S(5)",
    "setter": "class S:\n    def limit(self, n): self.n = n; return self\n"
    "    def __call__(self, c, r): return len(r.answer) < self.n\nscorers = S().limit(5)",
    "dunder": "class R:\n    def __contains__(self, a): return len(a) < 5\n"
    "r1 = R()\nscorers = lambda c, r: r.answer in r1",
    "bound pattern": "import re\nok = re.compile('.{0,5}').fullmatch\nscorers = lambda c, r: bool(ok(r.answer))",
    "prompt": "from langchain_core.prompts import ChatPromptTemplate\nfrom small_graphs import MeteredModel\n"
    "chain = ChatPromptTemplate.from_template('At most 5: {a}') | MeteredModel()\n"
    "scorers = lambda c, r: chain.invoke({'a': r.answer}).content == 'ok'",
    "runnable": "from langchain_core.runnables import RunnableLambda\nok = RunnableLambda(lambda a: len(a) < 5)\n"
    "scorers = lambda c, r: ok.invoke(r.answer)",
    "library decorator": "from langsmith import traceable\n@traceable\ndef scorers(c, r): return len(r.answer) < 5",
}


@pytest.mark.parametrize("source", LIMITS.values(), ids=LIMITS)
def test_a_limit_is_noticed_wherever_it_is_kept(run_with, source):
    assert cf.compare(run_with(source), run_with(source)).still_passing == ["a"]
    with pytest.raises(cf.EvalError, match="scorers changed"):
        cf.compare(run_with(source), run_with(source.replace("5", "50")))


@pytest.mark.parametrize(
    "source",
    [
        "import rules.texts\nscorers = lambda c, r: rules.texts.ok(r.answer)",
        "def scorers(c, r):\n    from rules.texts import ok\n    return ok(r.answer)",
    ],
)
def test_a_helper_in_another_module_counts(run_with, source, tmp_path, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "rules").mkdir()
    runs = []
    for limit in (5, 50):
        (tmp_path / "rules/texts.py").write_text(f"def ok(answer): return len(answer) < {limit}")
        runs.append(run_with(source))
        del sys.modules["rules"], sys.modules["rules.texts"]
    with pytest.raises(cf.EvalError, match='has another "rules'):
        cf.compare(*runs)


def test_the_checkout_and_the_key_are_not_part_of_a_scorer(run_with, monkeypatch):
    source = "import os, pathlib\nHERE = pathlib.Path('{}')\nKEY = os.environ.get('JUDGE_KEY')\n"
    source += "scorers = lambda c, r: bool([HERE, KEY])"
    in_ci = run_with(source.format("/ci/checkout/rules.txt"))
    monkeypatch.setenv("JUDGE_KEY", "sk-1")
    assert cf.compare(in_ci, run_with(source.format("/home/dev/rules.txt"))).still_passing == ["a"]


def test_state_that_scoring_leaves_in_a_library_object_is_not_part_of_it():
    matcher = difflib.SequenceMatcher()

    def similar(case, result):
        matcher.set_seqs(case.expected, result.answer)
        return matcher.ratio() > 0.8

    runs = [run_passing(passing, cases_of("a"), [similar]) for passing in ("a", "", "a")]
    assert cf.compare(runs[0], runs[2]).still_passing == ["a"]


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
