"""Judging the whole set: its accuracy, and the mean of each score."""

import math
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable, Iterator, Mapping

from caseflip._base.errors import EvalError, counted, listing, suggestion
from caseflip._base.text import Quoted, one_line
from caseflip._compare import stats
from caseflip._compare.aspects import PASSING
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.confirming import pooled_flips
from caseflip._compare.pairs import Pair
from caseflip._compare.scores import PairedValues
from caseflip._compare.verdict.findings import Finding, Status, finding, named
from caseflip._compare.verdict.gate import Gate
from caseflip._model.run_data import RunData

_LARGEST_SET = 10_000_000
# Two-sided, as the interval is.
_SIGNIFICANT = 0.05
_ERROR_WIDTH = 200


def by_accuracy(comparison: ComparisonData, gate: Gate) -> Iterator[Finding]:
    if gate.min_accuracy is not None:
        yield _against_floor(comparison.new, gate.min_accuracy)
    if not comparison.shared:
        return
    judged = [pair for pair in comparison.shared if pair.id not in gate.allow_broken]
    drops: list[Finding] = []
    if gate.max_drop is not None:
        drops = [_against_max_drop(comparison, gate.max_drop, [pair.id for pair in judged if pair.lost])]
    elif comparison.confirming:
        unconfirmed = [pair for pair in judged if pair.outcome not in ("newly_broken", "newly_fixed")]
        drops = [*_pooled_drop(unconfirmed, comparison.strictness.pooled_below)]
    elif comparison.repeated and judged:
        drops = [*_spread_drop(judged, "" if len(judged) == len(comparison.shared) else " outside allow_broken")]
    if any(drop.status == "fail" for drop in drops):
        yield from _crashes_behind_a_drop(judged)
    yield from drops


def _crashes_behind_a_drop(pairs: list[Pair]) -> Iterator[Finding]:
    """Where new errors make up most of what was lost, the error is the news and the drop only follows from it."""
    old = [result for pair in pairs for result in pair.with_rounds()[0]]
    new = [result for pair in pairs for result in pair.with_rounds()[1]]
    before, now = ([result for result in side if result.status in ("error", "timeout")] for side in (old, new))
    if not now or 2 * (len(now) / len(new) - len(before) / len(old)) < PASSING.counts(old, new).drop:
        return
    errors = Counter(result.error or result.status for result in now)
    commonest = min(errors, key=lambda error: (-errors[error], error))
    ids = sorted({result.id for result in now if (result.error or result.status) == commonest})
    yield finding(
        "fail",
        f"The new version crashed in {len(now):,} of {counted(len(new), 'run')}, and the old one in {len(before):,}. "
        f"The {'commonest ' * (len(errors) > 1)}error is ",
        Quoted(one_line(commonest, _ERROR_WIDTH)),
        ", in ",
        named(*ids),
        ".",
    )


def _against_floor(run: RunData, floor: float) -> Finding:
    """Over the whole new run, added cases included. What is unmeasured or has not run might go either way."""
    passed = sum(result.passed for result in run.results)
    failed = sum(not result.passed and not result.unmeasured for result in run.results)
    total = max(len(run.results), 1 if run.finished else run.header.set.cases * run.header.repeats)
    told = f"The new run passes {passed:,} of {total:,} ({passed / total * 100:.4g}%), which"
    limit = f"the floor of {floor * 100:.6g}%"
    if passed / total >= floor:
        return finding("pass", f"{told} reaches {limit}.")
    if (total - failed) / total < floor:
        return finding("fail", f"{told} is below {limit}.")
    unknown = counted(total - passed - failed, "unmeasured result")
    return finding("undecided", f"{told} is below {limit}, but {unknown} could lift it there.")


def _against_max_drop(comparison: ComparisonData, max_drop: float, worse: list[str]) -> Finding:
    old, new = zip(*map(_rates_that_count, comparison.shared), strict=True)
    values = PairedValues(old, new, shares=True, repeated=comparison.repeated)
    status, low, high, ending = _judge(values, max_drop, lambda limit: f"{limit * 100:g}")
    counting = f", counting {counted(len(comparison.worsened), 'case')} that got worse," if comparison.worsened else ""
    told = f"The change in accuracy{counting} lies between {low * 100:+z.1f} and {high * 100:+z.1f} points, {ending}"
    return finding(status, told, blamed=worse if status == "fail" else ())


def _rates_that_count(pair: Pair) -> tuple[float, float]:
    """For a case that got worse, those of the aspect that fell furthest."""
    if not pair.how:
        return pair.old_rate, pair.new_rate
    counts = max((aspect.counts(pair.old, pair.new) for aspect in pair.lost), key=lambda counts: counts.drop)
    return counts.old_held / counts.old_total, counts.new_held / counts.new_total


def _spread_drop(pairs: list[Pair], where: str) -> Iterator[Finding]:
    values = PairedValues([p.old_rate for p in pairs], [p.new_rate for p in pairs], shares=True, repeated=True)
    low, high = values.interval()
    mean = math.fsum(values.changes) / len(pairs)
    if high < 0:
        span = f"between {low * 100:+z.1f} and {high * 100:+z.1f} points"
        yield finding("fail", f"The change in accuracy{where} lies {span}, wholly below zero.")
    # The interval leaves room for cases that the set lacks, and so hides a small drop in a steady agent.
    elif mean < 0 and stats.sign_flip_test(values.changes) < _SIGNIFICANT:
        yield finding("fail", f"Accuracy{where} fell by {-mean * 100:.1f} points, which is more than chance explains.")


def _pooled_drop(unconfirmed: list[Pair], below: float) -> Iterator[Finding]:
    down, up, p_value = pooled_flips(unconfirmed)
    if p_value < below:
        worse = [pair.id for pair in unconfirmed if pair.counts.drop > 0]
        yield finding(
            "fail",
            f"{counted(len(worse), 'case')} passed less often without being confirmed as broken: ",
            named(*worse),
            f". Among all but the confirmed cases, a pass became a failure {down:,} "
            f"times, and the reverse happened {counted(up, 'time')}. That is more than chance explains.",
        )


def by_score(comparison: ComparisonData, limits: Mapping[str, float]) -> Iterator[Finding]:
    known = comparison.new.header.scorers
    for name, limit in sorted(limits.items()):
        if name not in known:
            raise EvalError(f'There is no scorer "{name}". The scorers are {listing(known)}.{suggestion(name, known)}')
        if name not in comparison.paired_scores:
            yield finding("undecided", "The scorer ", named(name), " scored no case that both runs share.")
        else:
            status, low, high, ending = _judge(comparison.paired_scores[name], limit, "{:g}".format)
            change = comparison.scores[name]
            went = f" went from {change['old']:.4g} to {change['new']:.4g}."
            yield finding(
                status,
                "The score ",
                named(name),
                f"{went} The change lies between {low:+.3g} and {high:+.3g}, {ending}",
            )


def _judge(values: PairedValues, limit: float, shown: Callable[[float], str]) -> tuple[Status, float, float, str]:
    low, high = values.interval()
    allowed = f"the allowed drop of {shown(limit)}"
    status = _side(low, high, limit)
    if status == "undecided":
        return status, low, high, f"on both sides of {allowed}. {_cases_to_decide(values, limit)}"
    return status, low, high, f"{'within' if status == 'pass' else 'beyond'} {allowed}."


def _side(low: float, high: float, limit: float) -> Status:
    # Rounded, since 0.9 - 0.95 is a little less than -0.05.
    low, high = round(low, 12), round(high, 12)
    return "pass" if low >= -limit else "fail" if high < -limit else "undecided"


def _cases_to_decide(values: PairedValues, limit: float) -> str:
    def decides(cases: int) -> bool:
        return _side(*values.interval(cases), limit) != "undecided"

    needed = bisect_left(range(_LARGEST_SET), True, lo=min(len(values.changes) + 1, _LARGEST_SET), key=decides)
    if needed == _LARGEST_SET:
        return "The change is so near the limit that no likely number of cases would decide."
    unit = 10 ** max(len(str(needed)) - 2, 0)
    return f"At these rates, about {math.ceil(needed / unit) * unit:,} cases would decide."
