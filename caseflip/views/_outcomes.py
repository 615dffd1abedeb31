"""How the outcomes of the shared cases are spread."""

from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Iterator
from fractions import Fraction

import pandas as pd

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import tidy
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._sets.records import clean
from caseflip._summary.groups import Group, Mistake, changed_mistakes, label_groups, tag_groups
from caseflip._summary.labels import LabelRates, label_rates
from caseflip._summary.node_counts import Repeats
from caseflip._summary.picks import covered_cases
from caseflip.views._frames import frame, require

_TOTAL = "total"


def confusion(comparison: Comparison) -> pd.DataFrame:
    """Old result by new result. Each cell is the list of its ids."""
    data = require(comparison, Comparison)
    cells = {
        "new passes": [list(data.still_passing), list(data.newly_fixed)],
        "new fails": [list(data.newly_broken), list(data.still_failing)],
    }
    rows = ["old passes", "old fails"]
    if data.flaky:
        cells = {name: [*ids, []] for name, ids in cells.items()}
        cells["flaky"] = [[], [], list(data.flaky)]
        rows.append("flaky")
    return pd.DataFrame(cells, index=rows, dtype="object")


def transitions(comparison: Comparison, outcome: Callable[[Case, Result], Hashable]) -> pd.DataFrame:
    """The number of cases by old and new outcome, with totals. `outcome(case, result)` names an outcome."""
    data = require(comparison, Comparison)
    moves: dict[tuple[str, str], Fraction] = defaultdict(Fraction)
    for pair in data.shared:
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
    counts = Counter(_outcome_of(Result(result), outcome) for result in results)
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
    data = require(comparison, Comparison)
    return _groups("tag", tag_groups(data))


def by_label(comparison: Comparison) -> pd.DataFrame:
    """Broken and fixed cases for each expected label, worst first, with its precision, recall and F1."""
    data = require(comparison, Comparison)
    table = _groups("label", label_groups(data))
    rates = {side: label_rates(cases) for side, cases in covered_cases(data).items()}
    for measure in LabelRates._fields:
        for side, by_name in rates.items():
            values = [getattr(by_name.get(clean(label)), measure, None) for label in table.index]
            table[f"{side}_{measure}"] = pd.Series(values, index=table.index, dtype="float64")
    return table


def _groups(index: str, groups: list[Group]) -> pd.DataFrame:
    rows = ({index: group.name} | group._asdict() for group in groups)
    return frame(rows, [index, *Group._fields[1:]], index=index, numbers=Group._fields[1:])


def mistakes(comparison: Comparison) -> pd.DataFrame:
    """How often each expected value got each failing answer, where that changed; by size of change."""
    data = require(comparison, Comparison)
    rows = (mistake._asdict() for mistake in changed_mistakes(data))
    return frame(rows, Mistake._fields, numbers=["old", "new", "delta"])
