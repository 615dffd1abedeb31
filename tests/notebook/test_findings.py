"""The notebooks' helpers, for any paths and cases."""

import re
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import evalkit

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
PATHS = st.lists(st.sampled_from("abcd"), max_size=6)

with pytest.MonkeyPatch.context() as patch:
    patch.syspath_prepend(NOTEBOOKS)
    from findings.checks import check_cases
    from findings.paths import aligned


def steps(old, new):
    return aligned(pd.Series([old]), pd.Series([new]))


@settings(max_examples=40)
@given(PATHS, PATHS)
def test_aligned_paths_keep_every_step_in_order(old, new):
    diff = steps(old, new)
    kept = [[node for node in diff[version] if node] for version in ("v1", "v2")]
    assert kept == ([old, new] if old != new else [[], []])


@settings(max_examples=40)
@given(PATHS, PATHS)
def test_an_inserted_node_is_the_only_step_that_differs(before, after):
    diff = steps([*before, *after], [*before, "new", *after])
    assert diff[diff.v1 != diff.v2].to_numpy().tolist() == [["", "new"]]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([("a", "환불"), ("b", "refund")], r"MINE has \('b', 'refund'\). The label 'refund' .* Write '환불'"),
        ([("a", "배송 ")], r"The label '배송 ' is not one of 환불, 배송, 기타. Write '배송'"),
        ([("a", "환불"), ("a", "배송")], r"already a case, with the label '환불'"),
        (["환불"], r"MINE has '환불'. A case must be a pair"),
        ([("a", "환불", "b")], r"must be a pair"),
        ({"a": "환불"}, "MINE must be a list of pairs"),
    ],
)
def test_a_faulty_case_is_named(cases, message):
    with pytest.raises(ValueError, match=message):
        check_cases(cases, "MINE", evalkit.ROUTE)


def test_nothing_that_init_copies_imports_a_private_name():
    files = [*NOTEBOOKS.glob("0*.ipynb"), *NOTEBOOKS.glob("findings/*.py")]
    private = re.compile(r"caseflip[\w.]*(\._|\s+import [\w, ]*\b_)")
    assert len(files) > 3 and [file.name for file in files if private.search(file.read_text("utf-8"))] == []
