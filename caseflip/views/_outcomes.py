"""How the outcomes of the shared cases are spread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator
from fractions import Fraction
from typing import Any

import pandas as pd

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._base.text import as_text
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import Pair, tidy
from caseflip._compare.tally import Repeats, one_pass
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip.views._frames import frame, require, sides

NO_TAG, NO_LABEL = "(no tag)", "(no label)"
_TOTAL = "total"
_GROUP = ("cases", "newly_broken", "newly_fixed", "net", "old_accuracy", "new_accuracy")


def confusion(comparison: Comparison) -> pd.DataFrame:
    """Old result by new result. Each cell is the list of its ids."""
    require(comparison, Comparison)
    cells = {
        "new passes": [list(comparison.still_passing), list(comparison.newly_fixed)],
        "new fails": [list(comparison.newly_broken), list(comparison.still_failing)],
    }
    rows = ["old passes", "old fails"]
    if comparison.flaky:
        cells = {name: [*ids, []] for name, ids in cells.items()}
        cells["flaky"] = [[], [], list(comparison.flaky)]
        rows.append("flaky")
    return pd.DataFrame(cells, index=rows, dtype="object")


def transitions(comparison: Comparison, outcome: Callable[[Case, Result], Hashable]) -> pd.DataFrame:
    """The number of cases by old and new outcome, with totals. `outcome(case, result)` names an outcome."""
    require(comparison, Comparison)
    moves: dict[tuple[str, str], Fraction] = defaultdict(Fraction)
    for pair in comparison._shared:
        for move, share in _moves(_shares(pair.old, outcome), _shares(pair.new, outcome)):
            moves[move] += share
    sizes: dict[str, Fraction] = defaultdict(Fraction)
    for (old, new), cases in moves.items():
        sizes[old] += cases
        sizes[new] += cases
    if _TOTAL in sizes:
        raise EvalError(f'An outcome cannot be called "{_TOTAL}": that is the last row and column.')
    names = sorted(sizes, key=lambda name: (-sizes[name], name))
    counts = [[moves[old, new] for new in names] for old in names]
    counts.append([sum(column, Fraction()) for column in zip(*counts, strict=True)])
    return pd.DataFrame(
        [[tidy(float(cases)) for cases in (*row, sum(row))] for row in counts],
        index=pd.Index([*names, _TOTAL], name="old", dtype="object"),
        columns=pd.Index([*names, _TOTAL], name="new", dtype="object"),
    )


def _shares(results: Repeats, outcome: Callable[[Case, Result], Hashable]) -> dict[str, Fraction]:
    counts = Counter(_outcome_of(result, outcome) for result in results)
    return {name: Fraction(count, len(results)) for name, count in counts.items()}


def _moves(old: dict[str, Fraction], new: dict[str, Fraction]) -> Iterator[tuple[tuple[str, str], Fraction]]:
    """Repeats have no partners in the other run, so as much of a case as can stays put, and only the rest moves."""
    kept = {name: min(old[name], new[name]) for name in old.keys() & new.keys()}
    yield from (((name, name), share) for name, share in kept.items())
    if moved := 1 - sum(kept.values()):
        for source in old:
            for target in new:
                yield (
                    (source, target),
                    (old[source] - kept.get(source, 0)) * (new[target] - kept.get(target, 0)) / moved,
                )


def _outcome_of(result: Result, outcome: Callable[[Case, Result], Hashable]) -> str:
    try:
        return str(outcome(result.case, result))
    except Exception as error:
        raise EvalError(f'outcome(case, result) raised on case "{result.id}": {describe_error(error)}') from error


def by_tag(comparison: Comparison) -> pd.DataFrame:
    """Broken and fixed cases for each tag, worst first."""
    return _grouped(comparison, "tag", lambda case: case.tags or [NO_TAG])


def by_label(comparison: Comparison) -> pd.DataFrame:
    """Broken and fixed cases for each expected label, worst first."""
    return _grouped(comparison, "label", lambda case: _labels(case) or [NO_LABEL])


def _labels(case: Case) -> list[str]:
    expected = case.expected if isinstance(case.expected, list) else [case.expected]
    return [as_text(label) for label in expected if label is not None and not isinstance(label, dict)]


def _grouped(comparison: Comparison, index: str, names_of: Callable[[Case], Iterable[str]]) -> pd.DataFrame:
    require(comparison, Comparison)
    groups: dict[str, list[Pair]] = defaultdict(list)
    for pair in comparison._shared:
        for name in set(names_of(pair.new[0].case)):
            groups[name].append(pair)
    rows: list[dict[str, Any]] = [{index: name} | _group_figures(pairs) for name, pairs in groups.items()]
    rows.sort(key=lambda row: (row["net"], -row["newly_broken"], row[index]))
    return frame(rows, [index, *_GROUP], index=index, numbers=_GROUP)


def _group_figures(pairs: list[Pair]) -> dict[str, Any]:
    outcomes = Counter(pair.outcome for pair in pairs)
    return {
        "cases": len(pairs),
        "newly_broken": outcomes["newly_broken"],
        "newly_fixed": outcomes["newly_fixed"],
        "net": outcomes["newly_fixed"] - outcomes["newly_broken"],
        "old_accuracy": sum(pair.old_rate for pair in pairs) / len(pairs),
        "new_accuracy": sum(pair.new_rate for pair in pairs) / len(pairs),
    }


def mistakes(comparison: Comparison) -> pd.DataFrame:
    """How often each expected value got each failing answer, where that changed; by size of change."""
    require(comparison, Comparison)
    counts: dict[tuple[str, str], dict[str, Counter[int]]] = defaultdict(lambda: defaultdict(Counter))
    for side, cases in sides(comparison).items():
        for results in cases:
            for result in results:
                if not result.passed:
                    answer = as_text(result.answer) if result.status == "ok" else f"({result.status})"
                    counts[as_text(result.case.expected), answer][side][len(results)] += 1
    rows: list[dict[str, Any]] = []
    for (expected, answer), by_side in sorted(counts.items()):
        old, new = one_pass(by_side["old"]), one_pass(by_side["new"])
        if old != new:
            rows.append({"expected": expected, "answer": answer, "old": old, "new": new, "delta": new - old})
    rows.sort(key=lambda row: (-abs(row["delta"]), -row["delta"]))
    return frame(rows, ["expected", "answer", "old", "new", "delta"], numbers=["old", "new", "delta"])
