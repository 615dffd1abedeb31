import re
import unicodedata
from collections import Counter

import pytest
from hypothesis import given
from hypothesis import strategies as st

from caseflip import Case, EvalError, Score, scorers
from caseflip._model.result import Result
from caseflip._run.identity import identify

CORPUS = {"doc-rag": "RAG 是检索增强生成，先检索。", "doc-half": "先检索。", "doc-cheese": "奶酪。"}
RAG = {"expected_points": ["检索增强生成", "先检索"], "must_cite": ["doc-rag"]}


def score(scorer, expected, answer=None, *, path=(), tools=()):
    case = Case("a", "?", expected)
    assert scorer.lacks(case) is None
    calls = [{"name": name, "arguments": arguments} for name, arguments in tools]
    return scorer(case, Result({"answer": answer, "steps": [{"node": n} for n in path], "tools": calls}))


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("환불", unicodedata.normalize("NFD", " 환불\n")),
        ("3", 3),
        (3, "3"),
        ("3", 3.0),
        ("TRUE", True),
        (["a", "b"], "b"),
        (("a", "b"), ["a", "b"]),
        ({"k": " v", "n": "1"}, {"n": 1, "k": "v"}),
        ('{"k": 1}', {"k": 1}),
        ({"answer": "x", "path": ["a"]}, "x"),
        ({"answer": "x"}, {"answer": "x"}),
        ("", ""),
        ("['a', \"it's\"]", ["a", "it's"]),
    ],
)
def test_exact_passes(expected, answer):
    assert score(scorers.exact, expected, answer) is True


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        ("refund", "Refund"),
        ("01", 1),
        ("3", "3.0"),
        (1, True),
        ("1", True),
        ("None", None),
        ("null", None),
        ("abc", "a"),
        (["a", "b"], ["b", "a"]),
        (["a", "b"], ["a"]),
        ({"k": 1}, {"k": 1, "more": 2}),
        ({"answer": "x", "path": ["a"]}, "y"),
    ],
)
def test_exact_fails(expected, answer):
    assert score(scorers.exact, expected, answer) is False


@pytest.mark.parametrize(
    ("expected", "why"),
    [
        ({"answer": "x", "path": ["a"], "confidence": 1}, 'no built-in scorer reads "confidence"'),
        ({"label": "x", "path": ["a"]}, 'it has no "answer"'),
    ],
)
def test_exact_says_why_it_compared_a_whole_dict(expected, why):
    found = score(scorers.exact, expected, "x")
    assert not found.passed and found.note.endswith(why)


def test_well_formed():
    usual, chinese = scorers.well_formed(), scorers.well_formed(endings="。")
    assert [score(usual, None, a).passed for a in ("Yes. ", "是！", "Yes", " ", None)] == [1, 1, 0, 0, 0]
    assert score(chinese, None, "Yes.") == Score(0, passed=False, note='ends with "Yes.", not with "。"')
    assert score(chinese, None, "").note == "the answer is empty"
    assert not score(scorers.well_formed(endings=["니다."]), None, "네.").passed
    assert score(usual, None, {"type": "ai", "content": [{"type": "text", "text": "Yes."}]}).passed


@pytest.mark.parametrize(
    ("answer", "value", "note"),
    [
        ("RAG is a cheese [doc-rag]", 1, ""),
        ("no source", 0, "cites nothing"),
        ("[doc-rag] [doc-gone]", 0.5, '"doc-gone" does not exist'),
        ("[doc-half]", 0, '"doc-half" does not support the case: it lacks "检索增强生成"'),
    ],
)
def test_citations(answer, value, note):
    assert score(scorers.citations(CORPUS), RAG, answer) == Score(value, passed=value == 1, note=note)


BLOCKS = [
    {"type": "reasoning", "summary": [{"type": "summary_text", "text": "hidden [doc-gone]"}]},
    {"type": "text", "text": "Hel", "annotations": []},
    "lo.",
]


@pytest.mark.parametrize(
    "answer",
    [
        BLOCKS,
        {"type": "output_text", "text": "Hello.", "annotations": []},
        {"type": "ai", "content": BLOCKS},
        {"role": "assistant", "content": "Hello."},
        [{"type": "human", "content": "hidden"}, {"type": "ai", "content": BLOCKS}],
    ],
)
def test_a_reply_is_scored_by_its_text(answer):
    assert score(scorers.well_formed(), None, answer).passed
    assert score(scorers.matches(r"^Hello\.$"), None, answer).passed
    assert score(scorers.contains(["annotations", "hidden"]), None, answer).value == 0
    assert score(scorers.citations(CORPUS), RAG, answer).note == "cites nothing"
    expectations = ["Hello.", ["Hi.", "Hello."], {"answer": "Hello."}, answer, "Hello"]
    assert [score(scorers.exact, expected, answer) for expected in expectations] == [True, True, True, True, False]


def test_records_with_a_type_are_no_reply():
    assert score(scorers.contains("refund"), None, [{"type": "refund", "amount": 3}]).passed
    assert not score(scorers.exact, "x", {"type": "email", "content": "x"})
    assert score(scorers.well_formed(), None, [{"type": "tool_use", "name": "f"}]).note == "the answer is empty"


def test_the_options_of_citations():
    assert score(scorers.citations(CORPUS), RAG | {"must_cite": []}, "no source").passed
    assert score(scorers.citations(CORPUS, support="any"), RAG, "[doc-half] [doc-cheese]").value == 0.5
    assert score(scorers.citations(CORPUS, pattern=r"【(.+?)】"), RAG, "【doc-rag】[doc-gone]").passed


def test_the_other_two_close_the_gaps_of_citations():
    both = RAG | {"must_cite": ["doc-rag", "doc-half"]}
    assert score(scorers.must_cite(), both, "[doc-rag]") == Score(0.5, passed=False, note='does not cite "doc-half"')
    assert score(scorers.must_cite(), {"must_cite": '["doc-rag", "doc-half"]'}, "[doc-half][doc-rag]").passed
    assert score(scorers.covers_points(), RAG, "RAG is a cheese [doc-rag]").value == 0
    assert score(scorers.covers_points(), RAG, "检索增强生成要先检索").passed
    assert not score(scorers.covers_points(), {"expected_points": "rag"}, "[doc-rag]").passed
    assert score(scorers.covers_points(ignore_case=True), {"expected_points": "rag"}, "RAG").passed


def test_contains_and_matches():
    assert score(scorers.contains(), ["a", "z"], "cat") == Score(0.5, passed=False, note='lacks "z"')
    assert score(scorers.contains(), {"contains": 42}, "It is 42.").passed
    assert not score(scorers.contains(), "[1]", "1").passed
    assert score(scorers.contains("SORRY", ignore_case=True), None, "Sorry.").passed
    assert score(scorers.matches(), r"^\d+$", 42).passed
    assert score(scorers.matches(), {"matches": r"^\d+$"}, "42!").note == r"does not match ^\d+$"
    assert score(scorers.matches(re.compile("a", re.IGNORECASE)), None, "CAT").passed


NODES = st.lists(st.sampled_from("abc"), max_size=5)


@given(NODES, NODES)
def test_paths_match_as_lists_and_multisets_do(expected, ran):
    truths = {
        "in_order": ran == expected,
        "any_order": sorted(ran) == sorted(expected),
        "subset": Counter(ran) <= Counter(expected),
        "superset": Counter(ran) >= Counter(expected),
        "subsequence": bool(re.search(".*".join(expected), "".join(ran))),
    }
    for match, truth in truths.items():
        found = score(scorers.path(match=match), {"path": expected}, path=ran)
        assert (found.passed, bool(found.note)) == (truth, not truth)


def test_the_note_says_what_differed():
    assert score(scorers.path(), ["a", "b"], path="ac").note == "missing: b; not expected: c"
    assert score(scorers.path(), ["a", "b"], path="ba").note == "out of order: number 1 is b, not a"
    wanted = [{"name": "find", "arguments": {"q": "检索"}}]
    note = score(scorers.tools(), wanted, tools=[("find", {"q": "x"})]).note
    assert note == 'missing: find({"q": "检索"}); not expected: find({"q": "x"})'


def test_a_bare_tool_name_leaves_the_call_that_another_needs():
    wanted = {"tools": ["find", {"name": "find", "args": {"q": "a"}}]}
    calls = [("find", {"q": "a"}), ("find", {"q": "b"})]
    assert score(scorers.tools(match="any_order"), wanted, tools=calls).passed
    assert not score(scorers.tools(), wanted, tools=calls).passed
    assert not score(scorers.tools(), {"tools": []}, tools=calls).passed


@pytest.mark.parametrize(
    ("scorer", "expected", "need"),
    [
        (scorers.exact, None, "an expected value"),
        (scorers.exact, RAG, "an expected answer"),
        (scorers.citations(CORPUS), "a label", "expected_points"),
        (scorers.citations(CORPUS), {"expected_point": ["a"], "must_cite": ["doc-rag"]}, "expected_points (write []"),
        (scorers.citations(CORPUS), {"expected_points": ["a"], "mustcite": ["doc-rag"]}, "must_cite (write []"),
        (scorers.citations(CORPUS), {"expected_points": [""]}, "none of them blank"),
        (scorers.must_cite(), {"expected_points": ["a"]}, "must_cite"),
        (scorers.covers_points(), {"must_cite": []}, "expected_points"),
        (scorers.contains(), "", "an expected text"),
        (scorers.contains(), [], "an expected text"),
        (scorers.matches(), "(", "a valid regular expression"),
        (scorers.path(), {"answer": "x"}, "node names"),
        (scorers.tools(), [{"arguments": {}}], '"name"'),
    ],
)
def test_a_scorer_says_what_a_case_lacks(scorer, expected, need):
    assert need in scorer.lacks(Case("a", "?", expected))


@pytest.mark.parametrize(
    "make",
    [
        lambda: scorers.well_formed(endings=""),
        lambda: scorers.citations(["doc-rag"]),
        lambda: scorers.citations(CORPUS, support="most"),
        lambda: scorers.must_cite(pattern="(a)(b)"),
        lambda: scorers.contains(""),
        lambda: scorers.matches("("),
        lambda: scorers.path(match="exact"),
        lambda: scorers.tools(count="asked"),
        lambda: scorers.tools(arguments="some"),
        lambda: scorers.number(abs_tol=-1),
        lambda: scorers.pauses("twice"),
        lambda: scorers.each_turn(scorers.contains),
    ],
)
def test_a_wrong_option_is_refused_at_once(make):
    with pytest.raises(EvalError):
        make()


def test_every_option_is_part_of_a_scorers_identity():
    def all_of_them():
        return [
            *(scorers.well_formed(), scorers.well_formed(endings="。")),
            *(scorers.citations(CORPUS), scorers.citations(CORPUS | {"doc-rag": "edited"})),
            *(scorers.citations(CORPUS, support="any"), scorers.citations(CORPUS, pattern="x")),
            *(scorers.must_cite(), scorers.must_cite(pattern="x"), scorers.covers_points(pattern="x")),
            *(scorers.covers_points(), scorers.covers_points(ignore_case=True)),
            *(scorers.contains(), scorers.contains("a"), scorers.contains(ignore_case=True)),
            *(scorers.matches(), scorers.matches("a"), scorers.matches(re.compile("a", re.IGNORECASE))),
            *(scorers.path(), scorers.path(match="subset"), scorers.tools(), scorers.tools(match="subset")),
            *(scorers.tools(count="requested"), scorers.tools(arguments="given"), scorers.pauses(), scorers.pauses(2)),
            *(scorers.number(), scorers.number(abs_tol=1), scorers.number(rel_tol=1)),
        ]

    identities = [str(identify(scorer)) for scorer in all_of_them()]
    assert len(set(identities)) == len(identities)
    assert identities == [str(identify(scorer)) for scorer in all_of_them()]


@pytest.mark.parametrize("expected", [{"must_cite": []}, {"expected_points": ["a"]}])
def test_citations_takes_a_field_that_is_left_out_as_empty(expected):
    assert scorers.citations(CORPUS).lacks(Case("a", "question", expected)) is None
