"""Precision, recall and F1 for each expected label."""

from collections import defaultdict
from typing import NamedTuple

from caseflip._model.messages import reply_text
from caseflip._model.result_data import ResultData
from caseflip._sets.records import clean
from caseflip._summary.groups import labels_in, labels_of
from caseflip._summary.node_counts import Repeats


class LabelRates(NamedTuple):
    # None where no answer gave the label.
    precision: float | None
    recall: float | None
    f1: float


def label_rates(cases: list[Repeats]) -> dict[str, LabelRates]:
    """Over the cases that expect a label, each weighing 1 however often it ran. The keys are trimmed and in NFC."""
    right: dict[str, float] = defaultdict(float)
    wanted, given = right.copy(), right.copy()
    for results in cases:
        for result in results:
            expected, answered = _labels(result)
            for counts, labels in ((right, expected & answered), (wanted, expected), (given, answered)):
                for label in labels:
                    counts[label] += 1 / len(results)
    return {
        label: LabelRates(
            right[label] / given[label] if given[label] else None,
            right[label] / wanted[label] if wanted[label] else None,
            2 * right[label] / (given[label] + wanted[label]),
        )
        for label in {*wanted, *given}
    }


def _labels(result: ResultData) -> tuple[set[str], set[str]]:
    """Those that the case expects, and those that its answer gave."""
    expected = set(map(clean, labels_of(result.case)))
    if not expected or result.status != "ok":
        return expected, set()
    answer = result.answer if (text := reply_text(result.answer)) is None else text
    answered = set(map(clean, labels_in(answer)))
    if answered & expected:
        # Of a list, one answer needs to be only one item.
        return expected if isinstance(answer, list) else answered, answered
    # A scorer such as `contains` accepts the label in other words.
    return expected, expected if result.passed else answered
