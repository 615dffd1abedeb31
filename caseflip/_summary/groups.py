"""The outcomes of the shared cases, by tag, by expected label and by mistake."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from caseflip._base.text import as_text
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._model.case import Case
from caseflip._summary.node_counts import one_pass
from caseflip._summary.picks import covered_cases
from caseflip._summary.sentences import answer_or_ending

NO_TAG, NO_LABEL = "(no tag)", "(no label)"


class Group(NamedTuple):
    name: str
    cases: int
    newly_broken: int
    newly_fixed: int
    net: int
    old_accuracy: float
    new_accuracy: float


class Mistake(NamedTuple):
    expected: str
    answer: str
    old: int | float
    new: int | float
    delta: int | float


def tag_groups(comparison: ComparisonData) -> list[Group]:
    return _grouped(comparison, lambda case: case.tags or [NO_TAG])


def label_groups(comparison: ComparisonData) -> list[Group]:
    return _grouped(comparison, lambda case: labels_of(case) or [NO_LABEL])


def labels_of(case: Case) -> list[str]:
    return labels_in(case.expected)


def labels_in(value: object) -> list[str]:
    listed = value if isinstance(value, list) else [value]
    return [as_text(label) for label in listed if label is not None and not isinstance(label, dict)]


def _grouped(comparison: ComparisonData, names_of: Callable[[Case], Iterable[str]]) -> list[Group]:
    """Worst first."""
    members: dict[str, list[Pair]] = defaultdict(list)
    for pair in comparison.shared:
        for name in set(names_of(pair.new[0].case)):
            members[name].append(pair)
    return sorted(map(_group, members, members.values()), key=lambda one: (one.net, -one.newly_broken, one.name))


def _group(name: str, pairs: list[Pair]) -> Group:
    outcomes = Counter(pair.outcome for pair in pairs)
    broken, fixed = outcomes["newly_broken"], outcomes["newly_fixed"]
    old, new = sum(pair.old_rate for pair in pairs), sum(pair.new_rate for pair in pairs)
    return Group(name, len(pairs), broken, fixed, fixed - broken, old / len(pairs), new / len(pairs))


def changed_mistakes(comparison: ComparisonData) -> list[Mistake]:
    """How often each expected value got each failing answer, where that changed; by size of change."""
    counts: dict[tuple[str, str], dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for side, cases in covered_cases(comparison).items():
        for results in cases:
            for result in results:
                if not result.passed:
                    counts[as_text(result.case.expected), as_text(answer_or_ending(result))][side][len(results)] += 1
    found = []
    for (expected, answer), by_side in sorted(counts.items()):
        old, new = one_pass(by_side["old"]), one_pass(by_side["new"])
        if old != new:
            found.append(Mistake(expected, answer, old, new, new - old))
    return sorted(found, key=lambda one: (-abs(one.delta), -one.delta))
