"""A cost limit that failed, restated as cases that the search can tell good from bad."""

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.money import charges, spend
from caseflip._compare.verdict.cost_limits import by_cost_and_path
from caseflip._compare.verdict.gate import Gate
from caseflip._model.result_data import ResultData

# One edit usually raises the cost of many cases, and a few are enough to find it.
_MOST_CASES = 3


class Ceiling(NamedTuple):
    """Halfway between what one case spent on the two versions."""

    counter: str
    amount: float
    status: str

    def holds(self, result: ResultData) -> bool:
        # A version that crashes spends little, and is no cure.
        spent = _spent(result, self.counter)
        return result.status in ("ok", self.status) and spent is not None and spent <= self.amount


def rises(comparison: ComparisonData, gate: Gate) -> Iterator[tuple[str, dict[str, Ceiling]]]:
    """Each counter that is over its limit, with the cases in which it rose most."""
    for counter, limit in sorted(gate.max_cost_increase.items()):
        alone = replace(gate, max_cost_increase={counter: limit}, same_paths=False)
        if any(found.status == "fail" for found in by_cost_and_path(comparison, alone)):
            yield counter, _ceilings(comparison, counter)


def _ceilings(comparison: ComparisonData, counter: str) -> dict[str, Ceiling]:
    risen = []
    for pair in comparison.shared:
        old, new = _spent(pair.old[0], counter), _spent(pair.new[0], counter)
        if pair.steady and old is not None and new is not None and new > old:
            risen.append((old - new, pair.id, Ceiling(counter, (old + new) / 2, pair.old[0].status)))
    return {id: ceiling for _, id, ceiling in sorted(risen)[:_MOST_CASES]}


def _spent(result: ResultData, counter: str) -> float | None:
    return spend(charges([[result]])).money if counter == "money" else result.count(counter)
