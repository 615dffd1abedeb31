import pytest
from hypothesis import given
from hypothesis import strategies as st

from caseflip import Case, scorers
from caseflip._model.result import Result


def score(expected, answer, **tolerances):
    scorer, case = scorers.number(**tolerances), Case("a", "?", expected)
    assert scorer.lacks(case) is None
    return scorer(case, Result({"answer": answer}))


@pytest.mark.parametrize(
    ("expected", "answer"),
    [
        (1000, "1,000"),
        ("1,000", 1000.0),
        ("1000", "It costs $1,000.00."),
        (1000, "1\u202f000 €"),
        (100000, "₹1,00,000"),
        ("20%", "About 20 percent"),
        ("20%", 0.2),
        ("20%", 20),
        (0.2, "20 %"),
        (20, "２０％"),
        (-5, "−5°C"),
        (-5, "The balance is -$5"),
        (0.3, 0.1 + 0.2),
        (0.5, "1/2"),
        (0.5, ".5"),
        (5, "Let me see...5"),
        (2000, "about 2k"),
        (300, "300 K"),
        (2, "2kg"),
        (1500000, "1.5 million"),
        (1e-7, "1e-7"),
        (450, "3 nights cost 450 [2]."),
        (450, "450 for flight HAT170, says GPT-4"),
        (3000, "총3,000원입니다"),
        *((1.5, text) for text in ("1 1/2 cups", "1½", "1 and 1/2", r"1\frac{1}{2}", "1 and a half", "1又1/2")),
        *((1_500_000, text) for text in ("$1.5M", "$1.5m", "1.5M users", "150만 원", "150万", "1.5 × 10^6", "15 lakh")),
        (-2.75, "-2 3/4"),
        (30_000, "3만 원입니다"),
        (35_000, "3만 5천 원"),
        (35_000, "3万5000元"),
        (125_000_000, "1억 2천5백만 원"),
        (120_000_000, "1.2亿"),
        (3, "3千克"),
        (5, "It is 5m long"),
        (1024, "2^10"),
        (42, "[42]"),
        (42, "The answer is [42]"),
        (42, r"\boxed{42}"),
        ({"answer": "7", "tools": []}, {"type": "ai", "content": "Seven (7)."}),
    ],
)
def test_the_same_number_passes_however_it_is_written(expected, answer):
    assert score(expected, answer).passed


@pytest.mark.parametrize(
    ("expected", "answer", "note"),
    [
        (1, "1,000", "is 1,000, not 1"),
        (5, "-5", "is -5, not 5"),
        (5, "5 million", "is 5 million, not 5"),
        (0.2, "0.2%", "is 0.2%, not 0.2"),
        (2, "1/2", "is 1/2, not 2"),
        (3, "3 nights cost 450", "the last number is 450, not 3"),
        (2**60, str(2**60 + 1), f"is {2**60 + 1}, not {2**60}"),
        (1, True, "the answer holds no number"),
        (0, None, "the answer holds no number"),
        *(
            (expected, text, f'"{text}" is not one number with a point for its decimals')
            for expected, text in [(15, "1,5"), (125, "0,125"), (20, "10-20"), (1, "2024-05-01"), (1, "1e999999")]
        ),
    ],
)
def test_another_number_fails_and_the_note_says_what_was_read(expected, answer, note):
    found = score(expected, answer)
    assert (found.passed, found.note) == (False, note)


@pytest.mark.parametrize(
    ("answer", "parts"),
    [
        ("1 1/2 cups", [1, 0.5, 2]),
        ("1-1/2 inches", [1, 0.5, 2]),
        ("$1.5M", [1.5]),
        ("$2bn", [2]),
        ("2 dozen", [2]),
        ("3만 원", [3]),
        ("3만 5000원", [3, 5000, 30_000]),
        ("삼만 5000원", [5000]),
        ("3万5", [5, 30_005, 35_000]),
        ("3~4만 원", [4, 40_000]),
        ("1.234,56", [1.234, 56, 234.56]),
        ("1.2.3", [1.2, 3]),
        ("10:30", [10, 30]),
        ("10²", [10, 2, 102]),
        ("√2", [2]),
        ("2π", [2]),
        ("0x1F", [0, 1]),
        ("5‰", [5]),
        ("minus 5", [5]),
        ("1_000", [1, 0]),
    ],
)
def test_a_part_of_a_number_never_passes_for_the_whole(answer, parts):
    for part in parts:
        found = score(part, answer)
        assert not found.passed and found.note


@given(st.integers(10_000, 10**15), st.sampled_from([("조 ", "억 ", "만 "), ("兆", "億", "万")]))
def test_korean_and_chinese_units_are_read_back(value, units):
    groups = [value // 10**power % 10_000 for power in (12, 8, 4)]
    text = "".join(f"{group}{unit}" for group, unit in zip(groups, units, strict=True) if group)
    rest = value % 10_000
    assert score(value, f"{text}{'零' * (0 < rest < 1000 and '万' in units)}{rest or ''}").passed


def test_tolerances_include_their_ends_and_are_in_the_unit_of_the_expected_number():
    assert [score(1, answer, abs_tol=0.1).passed for answer in (0.9, 1.1, 1.11)] == [True, True, False]
    assert [score(200, answer, rel_tol=0.05).passed for answer in (190, 210, 211)] == [True, True, False]
    assert [score("20%", answer, abs_tol=1).passed for answer in ("21%", 0.21, 0.9)] == [True, True, False]


@pytest.mark.parametrize("expected", [None, "many", "1 or 2", "1,5", True, float("nan"), {"tools": [1]}])
def test_an_expectation_that_is_not_one_number_stops_the_run(expected):
    assert "one number" in scorers.number().lacks(Case("a", "?", expected))


@given(st.decimals(-(10**12), 10**12, places=2), st.sampled_from(["{}", "{:,}", "It is {:,}.", "**{:,} USD**", "{:e}"]))
def test_a_number_is_read_back_from_pythons_own_formats(value, layout):
    assert score(str(value), layout.format(value)).passed
    assert not score(str(value + 1), layout.format(value)).passed
