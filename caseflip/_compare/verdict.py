"""The gate: a pure function of a comparison and the user's limits."""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from numbers import Real
from typing import TYPE_CHECKING, Any, Literal

from caseflip._base.errors import EvalError, counted, listing, suggestion
from caseflip._base.text import as_text
from caseflip._compare.pairs import COUNTERS, Pair, cost_of

if TYPE_CHECKING:
    from caseflip._compare.comparison import Comparison

Status = Literal["pass", "fail", "undecided"]
_Finding = tuple[Status, str]

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3}
_NAMED = 5
_LARGEST_SET = 10_000_000
_ROUNDING = 1e-9


@dataclass(frozen=True)
class Verdict:
    """`pass`, `fail` or `undecided`, and why."""

    __module__ = "caseflip"

    status: Status
    reasons: list[str]
    # The ids that count against the change, for a report that has one test per case.
    _blamed: frozenset[str] = field(default=frozenset(), repr=False)


@dataclass(frozen=True)
class Gate:
    allow_broken: frozenset[str]
    max_drop: float | None
    protect: frozenset[str]
    max_cost_increase: dict[str, float]
    same_paths: bool

    @classmethod
    def of(cls, allow_broken: Any, max_drop: Any, protect: Any, max_cost_increase: Any, same_paths: Any) -> "Gate":
        if max_drop is not None and not (_is_fraction(max_drop) and max_drop < 1):
            raise EvalError(f"max_drop is a fraction from 0 to below 1, such as 0.02 for two points; got {max_drop!r}.")
        if max_cost_increase is not None and not isinstance(max_cost_increase, Mapping):
            raise EvalError('max_cost_increase maps a counter to a fraction, such as {"tokens": 0.1}.')
        for counter, limit in (max_cost_increase or {}).items():
            if counter not in COUNTERS:
                hint = suggestion(str(counter), COUNTERS)
                raise EvalError(f'There is no counter "{counter}". The counters are {listing(COUNTERS)}.{hint}')
            if not _is_fraction(limit):
                raise EvalError(f"The limit for {counter} is a fraction, 0 or more, such as 0.1; got {limit!r}.")
        return cls(_texts(allow_broken), max_drop, _texts(protect), dict(max_cost_increase or {}), bool(same_paths))


def _is_fraction(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool) and 0 <= float(value) < math.inf


def _texts(names: Any) -> frozenset[str]:
    several = isinstance(names, Iterable) and not isinstance(names, str)
    return frozenset(map(as_text, names if several else [] if names is None else [names]))


def decide(comparison: "Comparison", gate: Gate) -> Verdict:
    broken = [id for id in comparison.newly_broken if id not in gate.allow_broken] if gate.max_drop is None else []
    protected = _protected_and_worse(comparison, gate.protect)
    by_interval = list(_by_interval(comparison, gate.max_drop))
    findings = [
        *_by_name(comparison, broken, gate),
        *by_interval,
        *([_about("fail", protected, "protected case", "did worse")] if protected else []),
        *_by_cost(comparison, gate.max_cost_increase),
        *(_by_path(comparison) if gate.same_paths else []),
        *(_passed_over(comparison) if gate.same_paths or gate.max_cost_increase else []),
        *_gaps(comparison),
    ]
    order: list[Status] = ["fail", "undecided", "pass"]
    findings.sort(key=lambda finding: order.index(finding[0]))
    status = findings[0][0]
    # Under a fail, good news is left to the lists; what kept a case from being judged is not.
    reasons = [text for kind, text in findings if kind != "pass" or status == "pass"]
    if any(kind == "fail" for kind, _ in by_interval):
        broken = [id for id in comparison.newly_broken if id not in gate.allow_broken]
    return Verdict(status, reasons, frozenset(broken + protected))


def _about(status: Status, ids: list[str], noun: str, what: str, advice: str = "") -> _Finding:
    return status, f"{counted(len(ids), noun)} {what}: {listing(ids, _NAMED)}.{advice and ' '}{advice}"


def _by_name(comparison: "Comparison", broken: list[str], gate: Gate) -> Iterator[_Finding]:
    if comparison.old_accuracy == 0:
        yield "pass", "No case passes in the old run, so none could break. Check its errors and its answer key."
    if gate.max_drop is not None:
        return
    if broken:
        yield _about("fail", broken, "case", "newly broken")
    elif comparison.newly_broken:
        yield _about("pass", comparison.newly_broken, "case", "newly broken, and allowed")
    elif comparison.old_accuracy != 0:
        yield "pass", "No case is newly broken."


def _by_interval(comparison: "Comparison", max_drop: float | None) -> Iterator[_Finding]:
    if not comparison._shared or (max_drop is None and not comparison._repeated):
        return
    low, high = comparison.interval
    told = f"The change in accuracy lies between {low * 100:+.1f} and {high * 100:+.1f} points"
    if max_drop is None:
        if high < 0:
            yield "fail", f"{told}, wholly below zero."
        return
    limit = f"the allowed drop of {max_drop * 100:g}"
    if low > -max_drop:
        yield "pass", f"{told}, within {limit}."
    elif high < -max_drop:
        yield "fail", f"{told}, beyond {limit}."
    else:
        yield "undecided", f"{told}, on both sides of {limit}. {_cases_to_decide(comparison, max_drop)}"


def _cases_to_decide(comparison: "Comparison", max_drop: float) -> str:
    def decides(cases: int) -> bool:
        low, high = comparison._interval_with(cases)
        return low > -max_drop or high < -max_drop

    needed = bisect_left(range(_LARGEST_SET), True, lo=min(len(comparison._shared) + 1, _LARGEST_SET), key=decides)
    if needed == _LARGEST_SET:
        return "The change is so near the limit that no likely number of cases would decide."
    unit = 10 ** max(len(str(needed)) - 2, 0)
    return f"At these rates, about {math.ceil(needed / unit) * unit:,} cases would decide."


def _protected_and_worse(comparison: "Comparison", protect: frozenset[str]) -> list[str]:
    if not protect:
        return []
    labels = {pair.id: _labels(pair) for pair in comparison._pairs}
    known = set().union(*labels.values())
    # A slip here would protect nothing and say nothing.
    if unknown := sorted(protect - known):
        raise EvalError(f"No case has the tag or expected label {listing(unknown)}.{suggestion(unknown[0], known)}")
    return [pair.id for pair in comparison._shared if pair.new_rate < pair.old_rate and labels[pair.id] & protect]


def _labels(pair: Pair) -> set[str]:
    """From both runs, so that removing a tag does not lift its protection."""
    labels = set()
    for result in (*pair.old[:1], *pair.new[:1]):
        case = result.case
        expected = case.expected if isinstance(case.expected, list) else [case.expected]
        labels |= {*case.tags, *(as_text(label) for label in expected if not isinstance(label, dict))}
    return labels


def _by_cost(comparison: "Comparison", limits: dict[str, float]) -> Iterator[_Finding]:
    steady = [pair for pair in comparison._shared if pair.steady] if limits else []
    for counter, limit in sorted(limits.items()):
        cost = cost_of(steady, counter)
        old, new = cost["old"], cost["new"]
        if old is None or new is None:
            yield "undecided", f"The limit on {counter} cannot be checked: a model reported no usage."
            continue
        growth = f" ({new / old - 1:+.1%})" if old else ""
        told = f"{counter} went from {round(old, 1):,} to {round(new, 1):,}{growth}"
        if new > old * (1 + limit) + _ROUNDING:
            yield "fail", f"{told}, over the limit of +{limit * 100:g}%."
        else:
            yield "pass", f"{told}, within the limit of +{limit * 100:g}%."


def _by_path(comparison: "Comparison") -> Iterator[_Finding]:
    unsteady = {pair.id for pair in comparison._shared if not pair.steady}
    if moved := [change.id for change in comparison.path_changes if change.id not in unsteady]:
        yield _about("fail", moved, "case", "took a different path")


def _passed_over(comparison: "Comparison") -> Iterator[_Finding]:
    if unsteady := [pair.id for pair in comparison._shared if not pair.steady]:
        why = "A timeout, or an error beside parallel branches, left counts that depend on timing."
        yield _about("pass", unsteady, "case", "left out of the limits on cost and paths", why)


def _gaps(comparison: "Comparison") -> Iterator[_Finding]:
    for name, run in zip(comparison._names, (comparison.old, comparison.new), strict=True):
        if not run._finished:
            yield "undecided", f'The run "{name}" is unfinished. Resume it.'
    if comparison.unmeasured:
        yield _about("undecided", comparison.unmeasured, "case", "could not be measured")
    if comparison.changed:
        advice = "Rescore the old run for a new expectation, or run it again for a new input."
        yield _about("undecided", comparison.changed, "case", "changed between the runs", advice)
    if comparison.missing:
        advice = "A case that should go is retired, not deleted." if comparison.new._finished else ""
        yield _about("undecided", comparison.missing, "case", "missing from the new run", advice)
    if not comparison._shared:
        yield "undecided", "The runs share no case that is unchanged and measured."
    for outcome in ("retired", "added", "flaky"):
        if ids := getattr(comparison, outcome):
            yield _about("pass", ids, "case", outcome)
