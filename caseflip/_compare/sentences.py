"""The sentences that the terminal, the notebook and the reports all use. They are plain text, not yet escaped."""

from typing import TYPE_CHECKING

from caseflip._base.errors import counted
from caseflip._base.jsonform import Json
from caseflip._base.text import Quoted, Sentence
from caseflip._compare.causes import Cause
from caseflip._compare.pairs import Count, Pair
from caseflip._model.result import Result
from caseflip._model.step import END, RETURNED

if TYPE_CHECKING:
    from caseflip._compare.comparison import Comparison

_SIGNIFICANT = 0.05
# An interval that reaches further than this from zero leaves room for a change that a team would care about.
_WIDE = 0.02


def accuracy_sentence(comparison: "Comparison") -> str:
    if comparison.old_accuracy is None or comparison.new_accuracy is None:
        return "No shared cases, so no accuracy to compare."
    low, high = comparison.interval
    p_value = "p < 0.0001" if comparison.p_value < 0.0001 else f"p = {comparison.p_value:.3g}"
    return (
        f"Accuracy {comparison.old_accuracy:.1%} → {comparison.new_accuracy:.1%} on "
        f"{counted(len(comparison._shared), 'shared case')}: "
        f"{(comparison.new_accuracy - comparison.old_accuracy) * 100:+.1f} points, "
        f"between {low * 100:+.1f} and {high * 100:+.1f}, {p_value}. Method: {comparison.method}."
    )


def score_sentences(comparison: "Comparison") -> list[Sentence]:
    """One for each scorer whose mean moved, unless accuracy says the same."""
    accuracy = (comparison.old_accuracy, comparison.new_accuracy)
    return [
        Sentence(
            "Score ",
            Quoted(f'"{name}"'),
            f" {score['old']:.4g} → {score['new']:.4g}: {score['delta']:+.3g}, "
            f"between {score['interval'][0]:+.3g} and {score['interval'][1]:+.3g}.",
        )
        for name, score in comparison.scores.items()
        if round(score["delta"], 12) and not all(map(_is_close, (score["old"], score["new"]), accuracy))
    ]


def _is_close(mean: float, accuracy: float | None) -> bool:
    return not round(mean - (accuracy or 0), 12)


def repeats_sentence(comparison: "Comparison") -> str:
    """Empty where each case ran once."""
    old, new = (run._header.repeats for run in (comparison.old, comparison.new))
    if old == new == 1:
        return ""
    times = "each run" if old == new else f"the old run and {counted(new, 'time')} in the new"
    return (
        f"Each case ran {counted(old, 'time')} in {times}, and counts as the mean of its repeats. "
        f"Flaky: {counted(len(comparison.flaky), 'case')}."
    )


def caveats(comparison: "Comparison") -> list[str]:
    notes = list(comparison._warnings)
    if comparison._shared and comparison.p_value >= _SIGNIFICANT and max(map(abs, comparison.interval)) > _WIDE:
        notes.append(
            "This set is too small to tell whether accuracy moved, and no evidence of a change is "
            "not evidence of no change. Go by the named cases."
        )
    return notes


def cause_sentence(cause: Cause) -> str:
    """What happened at the node, to follow the number of cases."""
    if cause.kind == "outside":
        return "no node differs: the runs part outside the nodes"
    node = f'"{cause.node}"'
    if cause.kind == "wrote":
        keys = ", ".join(f'"{key}"' for key in cause.keys)
        return f"{node} returned something else" if cause.keys == [RETURNED] else f"{node} wrote {keys} differently"
    if cause.kind == "ran":
        return f"{node} ran only in the {'new' if cause.new == 'ran' else 'old'} version"
    if cause.kind in ("timeout", "paused"):
        return f"{node} {'timed out' if cause.kind == 'timeout' else 'stayed paused'}"
    if cause.kind == "error":
        return f"{node} raised an error" if cause.new else f"{node} no longer raised an error"
    return f"{node} chose a different route"


def rates_sentence(cause: Cause) -> str:
    if cause.kind == "outside":
        return "Look at the answer function, the scorers, a static pause or the recursion limit."
    (shown, reached), (passing_shown, passing_reached) = cause._broken_count, cause._passing_count
    control = f"{passing_shown:,} of {passing_reached:,} still-passing ({cause.passing_rate or 0:.0%})"
    sentence = f"Of the cases that reach it, {shown:,} of {reached:,} broken ({cause.broken_rate:.0%}) show this"
    sentence += f", and {control}." if passing_reached else "; no still-passing case reaches it."
    elsewhere = shown - len(cause.ids)
    return f"{sentence} Other groups hold {elsewhere:,} of the {shown:,}." if elsewhere > 0 else sentence


def cause_values(cause: Cause) -> tuple[Json, Json]:
    """The example's old and new value, as a reader would say them."""
    if cause.kind == "route":
        old, new = (", ".join(route).replace(END, "end") or "no route" for route in (cause.old, cause.new))
        return old, new
    if cause.kind in ("error", "timeout", "paused"):
        return cause.old or "no error", cause.new or "no error"
    return cause.old, cause.new


def pass_counts(pair: Pair) -> str:
    """`3/3 → 1/3`"""
    return str(pair.counts)


def why_it_failed(result: Result) -> str:
    """The error, or what the failing scorers noted. Empty where the answer is all there is to say."""
    notes = [f"{name}: {score.note}" for name, score in result.scores.items() if not score.passed and score.note]
    return result.unmeasured or result.error or "; ".join(notes)


def amount(count: Count, signed: bool = False) -> str:
    return "unknown" if count is None else format(round(count, 1), "+," if signed and count else ",")
