"""What keeps a comparison from being evidence. A pass needs none of these."""

from collections import Counter
from collections.abc import Container, Iterable, Iterator

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, Sentence
from caseflip._compare.aspects import PASSING, Counts, side_aspects
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.movement import FLIP
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.findings import Finding, about, finding, named
from caseflip._model.case import case_digest, stored_case, with_fields
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData

_CRASHES = ("error", "timeout")
# Fewer failures than this, of one tool or at one node, may well be chance.
_SEVERAL = 3
_MOST_FALLS = 5


def gaps(comparison: ComparisonData, allowed: frozenset[str], protected: set[str]) -> Iterator[Finding]:
    for name, run in zip(comparison.names, (comparison.old, comparison.new), strict=True):
        flaws = _flaws(run, is_judged=run is comparison.new)
        yield from (finding("undecided", "The run ", named(name), " ", flaw) for flaw in flaws)
    yield from _uncompared(comparison)
    yield from _changed(comparison, allowed, protected)
    yield from _no_baseline(comparison, allowed)
    yield from _left_open(comparison, allowed - protected)
    yield from _spoiled_reruns(comparison, allowed - protected)
    judged = [pair for pair in comparison.shared if pair.id not in allowed and pair.outcome != "newly_broken"]
    yield from _too_few_repeats(judged)
    yield from _moved_pauses(judged, comparison.new.header.graph.nodes)
    yield from _dead_models(judged)
    yield from _dead_tools(judged)
    if (comparison.old.header.checkpointer, comparison.new.header.checkpointer) == ("own", "added"):
        yield finding(
            "undecided",
            "The old version had a checkpointer of its own, and the new one has none. caseflip added one, so these "
            "results do not show whether the agent remembers. Restore it, or make a new baseline.",
        )
    for outcome in ("retired", "added", "flaky"):
        yield from about("pass", getattr(comparison, outcome), outcome)


def _flaws(run: RunData, is_judged: bool) -> Iterator[str]:
    if not run.finished:
        yield "is unfinished. Resume it."
    if run.newer_partial:
        yield "is out of date: a newer, unfinished .partial file lies beside it. Resume that run, or delete the file."
    if edited := run.edited_meanwhile:
        yield Sentence("mixes two versions: it was resumed after an edit to ", named(*edited), ". Run it afresh.")
    # A baseline is meant to be of older code.
    if is_judged and (since := run.header.edited_since):
        yield Sentence("was made before an edit to ", named(*since), ", and resuming it ran nothing. Run it afresh.")


def _uncompared(comparison: ComparisonData) -> Iterator[Finding]:
    outage = any(result.outage for pair in comparison.by_outcome["unmeasured"] for result in (*pair.old, *pair.new))
    retry = 'use resume="errors" or --retry-errors' if comparison.investigation is None else "investigate again"
    advice = f"A provider had an outage. To retry, {retry}." if outage else ""
    yield from about("undecided", comparison.unmeasured, "could not be measured", advice)
    advice = "A case that should go is retired, not deleted." if comparison.new.finished else ""
    yield from about("undecided", comparison.missing, "missing from the new run", advice)


def _changed(comparison: ComparisonData, allowed: frozenset[str], protected: set[str]) -> Iterator[Finding]:
    """To allow a protected case does not lift its protection, so it must meet its new expectation."""
    changed = comparison.by_outcome["changed"]
    allowable = {
        pair.id for pair in changed if _has_new_expectation(pair) and (pair.id not in protected or pair.new_rate == 1)
    }
    meant = allowable & allowed
    yield from about("pass", sorted(meant), "with a new expectation, and allowed")
    rest = [pair for pair in changed if pair.id not in meant]
    advice = "Rescore the old run for a new expectation, or run it again for a new input."
    if any(pair.why_changed for pair in rest):
        advice = "Run the old version again for a new baseline."
    if allowable - meant:
        advice += " To accept an expectation that changed on purpose, use allow_broken."
    yield from about("undecided", [pair.id for pair in rest], "changed between the runs", advice)


def _has_new_expectation(pair: Pair) -> bool:
    """And the graph was given the same in both runs."""
    old, new = pair.old[0], pair.new[0]
    edited = with_fields(old.case, expected=new.case.expected)
    return old.fingerprint != new.fingerprint == case_digest(stored_case(edited))


def _no_baseline(comparison: ComparisonData, allowed: frozenset[str]) -> Iterator[Finding]:
    shared, added = comparison.shared, comparison.by_outcome["added"]
    if not shared:
        yield finding("undecided", "The runs share no case that is unchanged and measured.")
    elif all(result.status in _CRASHES for pair in shared for result in pair.old):
        why = "Every shared case ended in an error or a timeout in the old run, so none could break."
        advice = "Fix that, and make a new baseline. If this change is the fix, judge it by its own accuracy."
        yield finding("undecided", f"{why} {advice}")
    # Recorded turns have a rule of their own, which counts reruns too.
    elif comparison.old_accuracy == comparison.new_accuracy == 0 and not comparison.turns:
        why = "No case passes in the old run or in the new, so none could break."
        yield finding("undecided", f"{why} Check the errors, the answer key and the scorers.")
    if 0 < len(shared) < len(added):
        why = f"The old run has only {len(shared):,} of the cases, and lacks {len(added):,}."
        yield finding("undecided", f"{why} Run the old version on the whole set.")
    crashed = [pair.id for pair in added if pair.id not in allowed and any(r.status in _CRASHES for r in pair.new)]
    advice = "Run the old version on the whole set, or accept this with allow_broken."
    yield from about("undecided", crashed, "ended in an error or a timeout", advice, noun="added case")


def _left_open(comparison: ComparisonData, allowed: frozenset[str]) -> Iterator[Finding]:
    waiting = [flip for flip in comparison.flips if flip.status == "open" and flip.pair.open]
    worse = {flip.pair.id: flip.pair for flip in waiting if not flip.is_fix and flip.pair.id not in allowed}
    advice = "Allow more with max_runs or --max-runs."
    if any(len(pair.rounds) < len(pair.new_reruns) for pair in worse.values()):
        advice = "Some reruns could not be measured, or LangChain's LLM cache answered them. Fix that, and try again."
    # A turn is also rerun where both versions missed it, in different ways.
    what = "may have changed" if comparison.turns else "did worse"
    yield from about("undecided", list(worse), f"{what}, and the reruns did not settle why", advice)
    yield from about("pass", [flip.pair.id for flip in waiting if flip.is_fix], "may be fixed, but is not confirmed")


def _spoiled_reruns(comparison: ComparisonData, allowed: frozenset[str]) -> Iterator[Finding]:
    """A service that went down after the first pass fails both versions alike, which would dismiss every flip."""
    worse = (flip.pair for flip in comparison.flips if flip.status == "dismissed" and not flip.is_fix)
    dismissed = {pair.id: pair for pair in worse if not pair.lost and pair.id not in allowed}
    ids = [id for id, pair in dismissed.items() if all(old.status in _CRASHES for old, _ in pair.rounds)]
    # An old version that crashes now and then anyway is merely noisy.
    if ids and not any(result.status in _CRASHES for result in comparison.old.results):
        what = "did worse, and then the old version crashed in every rerun"
        advice = "Check the services that the agent needs, and that a case can run twice."
        yield from about("undecided", ids, what, advice)


def _too_few_repeats(pairs: list[Pair]) -> Iterator[Finding]:
    """Leaving out --repeats in one run must not be the reason why a large drop could be chance."""
    uneven = [pair for pair in pairs if len(pair.old) != len(pair.new) and not pair.lost]
    fallen = [pair.id for pair in uneven if pair.counts.drop >= FLIP]
    advice = "Give both runs the same number of repeats."
    yield from about("undecided", fallen, "passed far less often, in too few repeats to rule out chance", advice)


def large_but_unproven(comparison: ComparisonData, allowed: frozenset[str]) -> Iterator[Sentence]:
    """A noisy agent shows such a drop too often for it to block a change, but no verdict leaves it unsaid."""
    fallen = {
        pair.id: worst
        for pair in comparison.shared
        if len(pair.old) == len(pair.new) > 1 and not (pair.lost or pair.id in allowed or pair.new_reruns)
        if (worst := _largest_fall(pair)).drop >= FLIP
    }
    if fallen:
        shown = ", ".join(f'"{id}" ({counts})' for id, counts in list(fallen.items())[:_MOST_FALLS])
        rest = f" and {len(fallen) - _MOST_FALLS:,} more" * (len(fallen) > _MOST_FALLS)
        yield Sentence(
            f"{counted(len(fallen), 'case')} did far worse, though chance could explain it: ",
            Quoted(shown),
            f"{rest}." + " `caseflip investigate` reruns such cases to find out." * (not comparison.confirming),
        )


def _largest_fall(pair: Pair) -> Counts:
    every = (aspect.counts(pair.old, pair.new) for aspect in (PASSING, *side_aspects(pair.old, pair.new)))
    return max(every, key=lambda counts: counts.drop)


def _moved_pauses(pairs: list[Pair], nodes: Container[str]) -> Iterator[Finding]:
    """A question that was added elsewhere keeps the count of pauses level, and would hide a lost approval."""

    def askers(result: ResultData) -> set[str]:
        return {pause.node for pause in result.pauses or ()}

    moved = [
        pair.id
        for pair in pairs
        if pair.old[0].pauses and not pair.lost and all(result.pauses for result in pair.new)
        if any(node in nodes for node in set.intersection(*map(askers, pair.old)).difference(*map(askers, pair.new)))
    ]
    advice = "Check that it still asks for the same approval, and accept that with allow_broken."
    yield from about("undecided", moved, "paused at another node than before", advice)


def _dead_models(pairs: list[Pair]) -> Iterator[Finding]:
    """A fallback can keep every case passing while the model that is meant to answer never does."""
    dead = _never_answered(result for pair in pairs for result in pair.new)
    before = _never_answered(result for pair in pairs for result in pair.old) if dead else {}
    if dead := {model: nodes for model, nodes in dead.items() if model not in before}:
        advice = "The agent went on without its answer. Check the model's name and settings, and its provider."
        for model in sorted(dead):
            where = (" from ", named(*sorted(dead[model]))) if dead[model] else ()
            yield finding("undecided", "Every call to ", named(model), *where, f" failed in the new run. {advice}")


def _never_answered(results: Iterable[ResultData]) -> dict[str, list[str]]:
    """The models that failed every call, and those that failed every one of several calls at the nodes given."""
    failed: Counter[tuple[str, str]] = Counter()
    answered: set[tuple[str, str]] = set()
    for step in (step for result in results if result.model_calls for step in result.outlines):
        for model, usage in step.models.items():
            failed[model, step.node] += usage.failed
            if usage.calls > usage.failed or usage.cache_hits:
                answered.add((model, step.node))
    working = {model for model, _ in answered}
    silent = {place: calls for place, calls in failed.items() if calls and place not in answered}
    dead: dict[str, list[str]] = {model: [] for model, _ in silent if model not in working}
    for (model, node), calls in silent.items():
        if model in working and calls >= _SEVERAL:
            dead.setdefault(model, []).append(node)
    return dead


def _dead_tools(pairs: list[Pair]) -> Iterator[Finding]:
    """An agent can talk its way around a tool that no longer works, and no scorer may notice."""
    failing = {pair.id: _tools(pair.new, "error") for pair in pairs}
    lost = Counter(name for pair in pairs if failing[pair.id] for name in failing[pair.id] & _tools(pair.old, "ok"))
    if dead := {name for name, cases in lost.items() if cases >= _SEVERAL}:
        dead -= _tools([result for pair in pairs for result in pair.new], "ok")
    if dead:
        advice = "It worked in the old run. Check the tool, and the service behind it."
        yield finding("undecided", "Every call to the tool ", named(*sorted(dead)), f" failed in the new run. {advice}")


def _tools(results: list[ResultData], status: str) -> set[str]:
    return {use.name for result in results for use in result.tool_log or () if use.status == status}
