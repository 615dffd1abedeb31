"""What the reports say about a run and about a case, in plain text that is not yet escaped."""

from collections.abc import Iterator, Mapping
from functools import cached_property
from statistics import fmean
from typing import Any

from caseflip._base.errors import counted
from caseflip._base.text import Quoted, Sentence
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.money import dollars
from caseflip._compare.pairs import Pair
from caseflip._compare.verdict.findings import named
from caseflip._model.run_data import RunData
from caseflip._report.edits import blames
from caseflip._summary.picks import why_retired
from caseflip._summary.sentences import amount, cause_sentence, pass_counts

_OF_TURNS = {
    "newly_broken": "Changed",
    "newly_fixed": "Back as recorded",
    "still_passing": "As recorded",
    "still_failing": "Not reproduced",
    "changed": "Edited",
}


def in_words(name: str) -> str:
    """`newly_broken` as a heading."""
    return name.replace("_", " ").capitalize()


def outcome_words(comparison: ComparisonData, outcome: str) -> str:
    """A snapshot may be wrong, so a turn that leaves it has changed, and need not be broken."""
    are_turns = comparison.turns and len(comparison.turns) == len(comparison.shared)
    return _OF_TURNS[outcome] if are_turns and outcome in _OF_TURNS else in_words(outcome)


def set_sentence(comparison: ComparisonData) -> Sentence:
    old, new = (_set_name(run) for run in (comparison.old, comparison.new))
    cases = counted(sum(bool(pair.new) for pair in comparison.pairs), "case")
    if old == new:
        return Sentence("Set: ", new, f", {cases}.")
    return Sentence("Set: ", new, f", {cases}. The old run had ", old, ".")


def is_same_set(comparison: ComparisonData) -> bool:
    return _set_name(comparison.old) == _set_name(comparison.new)


def _set_name(run: RunData) -> Sentence:
    name, version = run.header.set.name, run.header.set.version
    return Sentence(named(name) if name else "unnamed", *([" version ", Quoted(version)] if version else []))


def run_sentences(runs: Mapping[str, RunData]) -> Iterator[str]:
    """How the runs were made, where that bears on what they prove."""
    if any(result.is_conversation for run in runs.values() for result in run.results):
        shared = set.intersection(*({result.id for result in run.results} for run in runs.values()))
        means = [amount(mean_turns(run, shared)) for run in runs.values()]
        if len(set(means)) == len(means):
            yield f"Turns in a conversation, on average: {' → '.join(means)}."
    for name, run in runs.items():
        header = run.header
        if header.reused:
            commits = sorted({origin.commit for r in run.results if (origin := r.origin) and origin.commit})
            at = [" They were made at ", named(*commits), "."] if commits else []
            yield Sentence(named(name), f" was resumed, and reused {counted(header.reused, 'result')}.", *at)
        if replayed := run.replayed_tools():
            yield Sentence(
                "In ",
                named(name),
                ", these tools were replayed, and so not tested: ",
                named(*replayed),
                ".",
            )


def checkpointer_sentences(runs: Mapping[str, RunData]) -> Iterator[str]:
    if lacking := [name for name, run in runs.items() if run.header.checkpointer == "added"]:
        yield Sentence("The graph had no checkpointer in ", named(*lacking), ", and was given one in memory.")


def mean_turns(run: RunData, ids: set[str] | None = None) -> int | float:
    results = [result for result in run.results if not ids or result.id in ids]
    turns = fmean([len(result.stored.get("turns", [None])) for result in results] or [0])
    return int(turns) if turns.is_integer() else turns


def investigation_sentences(comparison: ComparisonData) -> Iterator[str]:
    investigation = comparison.investigation
    if investigation is None:
        return
    if reran := rerun_ids(comparison):
        yield f"Reruns: {', '.join(f'{len(ids):,} {verdict}' for verdict, ids in reran.items() if ids)}."
    if unexplained := investigation.get("not_isolated"):
        yield Sentence("No edit was isolated for ", named(*unexplained["ids"]), f". {unexplained['why']}")
    if rises := investigation.get("rises_not_isolated"):
        yield f"No edit was isolated for the rise in {' or '.join(rises)}."
    if baseline := investigation.get("baseline"):
        unseen = (
            "settings and environment" if baseline["known_clean"] else "settings, environment and uncommitted edits"
        )
        yield Sentence(
            f"The old version's first pass took {counted(baseline['results'], 'result')} from ",
            named(baseline["name"]),
            f". That run's {unseen} could not be checked.",
        )
    stages = {"first_pass": "in the first pass", "confirming": "to confirm", "bisecting": "to find the edit"}
    spent = [(investigation.get("spend", {}).get(stage), words) for stage, words in stages.items()]
    if parts := [f"{_runs_and_tokens(its)} {words}" for its, words in spent if its and its["runs"]]:
        reused = investigation.get("reused")
        yield f"Spent: {'; '.join(parts)}." + (
            f" An earlier try had already made {reused:,} of them." if reused else ""
        )


def _runs_and_tokens(spent: Mapping[str, Any]) -> str:
    tokens = "tokens unknown" if spent["tokens"] is None else counted(spent["tokens"], "token")
    details = [tokens] * (spent["tokens"] != 0) + [dollars(money) for money in [spent.get("money")] if money]
    details += [counted(n, "version") for n in [spent.get("versions")] if n]
    return counted(spent["runs"] or 0, "run") + (f" ({', '.join(details)})" if details else "")


def rerun_ids(comparison: ComparisonData) -> dict[str, list[str]]:
    """The cases that flipped in an investigation, by what its reruns showed. Nothing where there were none."""
    found: dict[str, list[str]] = {"confirmed": [], "dismissed": [], "left open": []}
    for pair in comparison.shared:
        if pair.open or pair.new_reruns:
            found[_rerun_verdict(pair)].append(pair.id)
    return found if any(found.values()) else {}


def _rerun_verdict(pair: Pair) -> str:
    if pair.lost or pair.outcome in ("newly_broken", "newly_fixed"):
        return "confirmed"
    return "left open" if pair.open else "dismissed"


def passes(pair: Pair) -> str:
    """Nothing where the case ran once in each version."""
    if not (pair.repeated and pair.old and pair.new):
        return "left open: no rerun was left" if pair.open else ""
    if pair.new_reruns and pair.how:
        return f"passed {pass_counts(pair)}, and reruns confirmed that it got worse"
    return f"passed {pass_counts(pair)}" + (f", {_rerun_verdict(pair)} by reruns" if pair.new_reruns else "")


class CaseNotes:
    def __init__(self, comparison: ComparisonData) -> None:
        self._comparison = comparison

    @cached_property
    def causes(self) -> dict[str, CountedCause]:
        return {id: cause for cause in self._comparison.causes for id in cause.ids}

    @cached_property
    def _blamed_places(self) -> dict[str, str]:
        found = blames(self._comparison)
        return {id: " and ".join(edit.title for edit in blame.edits) for blame in found for id in blame.ids}

    @cached_property
    def _turns(self) -> dict[str, int]:
        return {change.id: change.turn for change in self._comparison.path_changes if change.turn is not None}

    def of(self, pair: Pair) -> list[str]:
        id = pair.id
        notes = [f"Worsened: {pair.how}." if pair.how else "", pair.why_changed]
        notes.append(f"{counts[0].upper()}{counts[1:]}." if (counts := passes(pair)) else "")
        if pair.outcome == "retired" and (why := why_retired(self._comparison, id)):
            notes.append(f"Why: {why}")
        if id in self._blamed_places:
            notes.append(f"The edit at fault: {self._blamed_places[id]}.")
        if id in self.causes and self.causes[id].kind != "unclear":
            notes.append(
                f"{'What it did' if id in self._blamed_places else 'Lead'}: {cause_sentence(self.causes[id])}."
            )
        if pair.new and pair.new[0].is_conversation and id in self._turns:
            notes.append(f"The path changes in turn {self._turns[id] + 1}.")
        return list(filter(None, notes))
