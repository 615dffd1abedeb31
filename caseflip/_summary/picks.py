"""The cases and the repeats that deserve a reader's look."""

from collections import Counter
from statistics import fmean

from caseflip._base.jsonform import canonical
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Count, Pair, tidy
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._summary.node_counts import Repeats, by_case


def in_reading_order(comparison: ComparisonData) -> list[Pair]:
    return [pair for pairs in comparison.by_outcome.values() for pair in pairs]


def rerouted_pairs(comparison: ComparisonData) -> list[Pair]:
    moved = {change.id for change in comparison.path_changes}
    return [
        pair
        for pair in in_reading_order(comparison)
        if pair.id in moved and _ending(_usual(pair.old)) == _ending(new := _usual(pair.new)) and new.status == "ok"
    ]


def differently_failing_pairs(comparison: ComparisonData) -> list[Pair]:
    """With repeats, the usual ending of one run must never occur in the other, or chance alone would be a change."""
    return [
        pair
        for pair in comparison.by_outcome["still_failing"]
        if _ending(_usual(pair.old)) not in map(_ending, pair.new)
        or _ending(_usual(pair.new)) not in map(_ending, pair.old)
    ]


def cheaper_pairs(comparison: ComparisonData, counter: str) -> list[Pair]:
    def is_cheaper(pair: Pair) -> bool:
        old, new = mean_count(pair.old, counter), mean_count(pair.new, counter)
        return old is not None and new is not None and new < old

    return list(filter(is_cheaper, comparison.by_outcome["newly_broken"]))


def _ending(result: ResultData) -> tuple[str, str]:
    return result.status, canonical(result.answer)


def _usual(results: Repeats) -> ResultData:
    """A repeat with the commonest ending. The order of the repeats does not decide a tie."""
    if len(results) == 1:
        return results[0]
    counts = Counter(map(_ending, results))
    return min(results, key=lambda result: (-counts[_ending(result)], _ending(result), result.passed))


def shown_repeat(results: Repeats) -> ResultData:
    """The repeat that needs a look: one that could not be measured, else one that failed, else the first."""
    return min(results, key=lambda result: (not result.unmeasured, result.passed))


def shown_results(pair: Pair) -> tuple[ResultData | None, ResultData | None]:
    if pair.old and pair.new and pair.outcome != "unmeasured":
        return (
            (_usual(pair.old), _usual(pair.new))
            if pair.old_rate == pair.new_rate and not pair.lost
            else pair.shown_repeats()
        )
    return shown_repeat(pair.old) if pair.old else None, shown_repeat(pair.new) if pair.new else None


def why_retired(comparison: ComparisonData, id: str) -> str:
    return str(comparison.new.header.retired.get(id) or comparison.old.header.retired.get(id, ""))


def mean_score(results: list[ResultData], scorer: str) -> float | None:
    """A result that did not end `ok` counts as 0. One that is unmeasured, or not for this scorer, does not count."""
    values = [score.value for result in results if not result.unmeasured and (score := result.scores.get(scorer))]
    return fmean(values) if values else None


def mean_count(results: Repeats, counter: str) -> Count:
    return mean([result.count(counter) for result in results])


def mean(counts: list[int | None]) -> Count:
    return None if None in counts else tidy(sum(filter(None, counts)) / len(counts))


def covered_cases(source: RunData | ComparisonData) -> dict[str, list[Repeats]]:
    """The cases that figures cover: all of a run, or in `old` and `new` those that two runs share."""
    if isinstance(source, RunData):
        return {"run": list(by_case(source).values())}
    return {"old": [pair.old for pair in source.shared], "new": [pair.new for pair in source.shared]}
