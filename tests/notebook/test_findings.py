"""The sentences of notebook 01, for any rules and cases."""

import importlib.util
import json
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

CHECKOUT = Path(__file__).parents[2]
LABELS = st.sampled_from(["환불", "배송", "기타"])


def _own_evalkit():
    spec = importlib.util.spec_from_file_location("evalkit", CHECKOUT / "evalkit.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return module


@pytest.fixture(scope="module")
def findings():
    with pytest.MonkeyPatch.context() as patch:
        patch.syspath_prepend(CHECKOUT / "notebooks")
        from findings import router

        yield router, _own_evalkit


@pytest.mark.slow
@settings(max_examples=15)
@given(st.lists(st.tuples(LABELS, LABELS, LABELS), min_size=1, max_size=4))
def test_the_page_and_the_files_make_one_decision(findings, labels):
    router, load = findings
    evalkit = load()
    evalkit.GOLDEN = [(str(number), gold) for number, (gold, _, _) in enumerate(labels)]
    evalkit.classify_v1, evalkit.classify_v2 = (lambda text: labels[int(text)][1]), (lambda text: labels[int(text)][2])
    broken = sum(gold == old != new for gold, old, new in labels)
    fixed = sum(gold == new != old for gold, old, new in labels)
    with tempfile.TemporaryDirectory() as folder:
        study = router.Study(evalkit, Path(folder))
        evalkit.write_reports(folder)
        markdown = Path(folder, "eval_report.md").read_text("utf-8")
    verdict, reason, *_ = study.decision().text.splitlines()
    assert verdict == ("Decision: ship v2." if fixed and not broken else "Decision: keep v1; do not ship v2.")
    assert f"**{verdict}** {reason}" in markdown
    assert study.on_flips().text.startswith(f"v2 breaks {broken or 'no'} case")
    assert f"and fixes {fixed or 'no'} case" in study.on_flips().text


def test_a_rule_that_varies_gives_the_page_and_the_files_the_same_answers(findings, tmp_path):
    router, load = findings
    evalkit, answers = load(), iter(["기타"] + ["환불"] * 9)
    evalkit.GOLDEN, evalkit.classify_v2 = [("환불", "환불")], lambda text: next(answers)
    assert "✗ Broken: “환불”" in router.Study(evalkit, tmp_path).decision().text
    evalkit.write_reports(tmp_path)
    assert json.loads((tmp_path / "eval_report.json").read_bytes())["newly_broken"] == ["환불"]


@pytest.mark.parametrize(
    ("cases", "message"),
    [
        ([("a", "환불"), ("b", "refund")], r"MINE\[1\] is \('b', 'refund'\). The label 'refund' .* Write '환불'"),
        ([("a", "배송 ")], r"MINE\[0\] .* The label '배송 ' is not one of 환불, 배송, 기타. Write '배송'"),
        ([("a", "환불"), ("a", "배송")], r"MINE\[1\] .* already a case, with the label '환불'"),
        (["환불"], r"MINE\[0\] is '환불'. A case must be a pair"),
        ([("a", "환불", "b")], r"MINE\[0\] .* must be a pair"),
        ({"a": "환불"}, "MINE must be a list of pairs"),
    ],
)
def test_a_faulty_case_is_named(findings, cases, message):
    router, load = findings
    with pytest.raises(ValueError, match=message):
        router.checked(cases, "MINE", load())
