"""The verdict: a pure function of a comparison and the user's limits."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.text import Sentence
from caseflip._compare.aspects import PASSING, side_aspects
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.change import by_change, disclosures, lifted_labels
from caseflip._compare.verdict.cost_limits import by_cost_and_path
from caseflip._compare.verdict.drop_limits import by_accuracy, by_score
from caseflip._compare.verdict.findings import Finding, Status, about, finding
from caseflip._compare.verdict.gaps import gaps, large_but_unproven
from caseflip._compare.verdict.gate import Gate
from caseflip._compare.verdict.labels import labels_of
from caseflip._compare.verdict.recorded_turns import by_recorded_turns, untested

EXIT_CODES = {"pass": 0, "fail": 1, "undecided": 3}

_MAY_BE_NOISE = Sentence(
    "This may be noise: the agent calls a live model, and cases flipped in both directions. "
    "`caseflip investigate` reruns them to find out."
)
_ANY_DROP_COUNTS = "With repeats, any drop counts, even one by chance. `caseflip investigate` tells the two apart."


class VerdictData(NamedTuple):
    # The ids that count against the change, for a report that has one test per case.
    blamed: frozenset[str] = frozenset()


@dataclass(frozen=True)
class Verdict:
    """`pass`, `fail` or `undecided`, and why."""

    __module__ = "caseflip"

    status: Status
    reasons: list[str]
    _data: VerdictData = field(default=VerdictData(), repr=False)

    def __inner__(self) -> VerdictData:
        return self._data


def decide(comparison: ComparisonData, gate: Gate) -> Verdict:
    protected = _protected(comparison, gate.protect)
    findings = [
        *(_by_name(comparison, gate.allow_broken) if gate.max_drop is None else []),
        *by_accuracy(comparison, gate),
        *by_score(comparison, gate.max_score_drop),
        *_by_protection(comparison, protected, gate.allow_broken),
        *by_cost_and_path(comparison, gate),
        *by_recorded_turns(comparison),
        *by_change(comparison, gate),
        *gaps(comparison, gate.allow_broken, protected),
    ]
    order: list[Status] = ["fail", "undecided", "pass"]
    findings.sort(key=lambda found: order.index(found.status))
    status = findings[0].status
    # Under a fail, good news is left to the lists; what kept a case from being judged is not.
    reasons: list[str] = [found.reason for found in findings if found.status != "pass" or status == "pass"]
    blamed = frozenset(id for found in findings for id in found.blamed)
    if blamed and gate.max_drop is None and _may_be_noise(comparison):
        reasons.append(_MAY_BE_NOISE)
    reasons += [*large_but_unproven(comparison, gate.allow_broken), *untested(comparison), *disclosures(comparison)]
    return Verdict(status, reasons, VerdictData(blamed))


def _by_name(comparison: ComparisonData, allowed: frozenset[str]) -> Iterator[Finding]:
    worsened = [case.id for case in comparison.worsened]
    # A snapshot may be wrong, so a turn that leaves it has changed, and need not be broken.
    changed = [id for id in comparison.newly_broken if id in comparison.turns]
    broken = [id for id in comparison.newly_broken if id not in comparison.turns]
    for ids, noun, what in (
        (changed, "turn", "changed"),
        (broken, "case", "newly broken"),
        (worsened, "case", "got worse"),
    ):
        yield from about("fail", [id for id in ids if id not in allowed], what, noun=noun)
        yield from about("pass", [id for id in ids if id in allowed], f"{what}, and allowed", noun=noun)
    if comparison.old_accuracy == 0:
        yield finding(
            "pass", "No case passes in the old run, so none could break. Check its errors and its answer key."
        )
    elif not comparison.newly_broken:
        yield finding("pass", "No turn changed." if comparison.turns else "No case is newly broken.")


def _protected(comparison: ComparisonData, protect: frozenset[str]) -> set[str]:
    if not protect:
        return set()
    labels = {pair.id: _labels(pair) for pair in comparison.pairs}
    known = set().union(*labels.values(), *lifted_labels(comparison).values())
    # A slip here would protect nothing and say nothing.
    if unknown := sorted(protect - known):
        raise EvalError(f"No case has the tag or expected label {listing(unknown)}.{suggestion(unknown[0], known)}")
    return {id for id in labels if labels[id] & protect}


def _by_protection(comparison: ComparisonData, protected: set[str], allowed: frozenset[str]) -> Iterator[Finding]:
    worse = [pair for pair in comparison.shared if pair.id in protected and _did_worse(comparison, pair)]
    advice = "" if all(pair.lost for pair in worse) else _ANY_DROP_COUNTS
    yield from about("fail", [pair.id for pair in worse], "did worse", advice, noun="protected case")
    retired = [id for id in comparison.retired if id in protected and id not in allowed]
    yield from about("undecided", retired, "retired", "To accept that, use allow_broken.", noun="protected case")


def _did_worse(comparison: ComparisonData, pair: Pair) -> bool:
    """Any lower rate of any aspect counts, unless reruns have looked into it."""
    if pair.lost or comparison.confirming:
        return bool(pair.lost)
    return any(aspect.counts(pair.old, pair.new).drop > 0 for aspect in (PASSING, *side_aspects(pair.old, pair.new)))


def _labels(pair: Pair) -> set[str]:
    """From both runs, so that removing a tag does not lift its protection."""
    cases = [result.case for result in (*pair.old[:1], *pair.new[:1])]
    return {label for case in cases for label in labels_of(case.tags, case.expected)}


def _may_be_noise(comparison: ComparisonData) -> bool:
    if comparison.investigation is not None or not comparison.newly_fixed or not comparison.newly_broken:
        return False
    flipped = [*comparison.by_outcome["newly_broken"], *comparison.by_outcome["newly_fixed"]]
    live = not comparison.new.header.replayed
    return live and any(result.model_calls and "script" not in result.case.extra for p in flipped for result in p.new)
