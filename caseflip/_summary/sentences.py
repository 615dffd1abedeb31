"""The sentences that the terminal, the notebook and the reports all use. They are plain text, not yet escaped."""

from typing import TYPE_CHECKING

from caseflip._base.errors import counted
from caseflip._base.jsonform import Json, canonical
from caseflip._base.text import Quoted, Sentence, as_text, excerpts
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.causes.difference import LOOP_ERROR
from caseflip._compare.pairs import Count, Pair
from caseflip._compare.verdict.findings import named
from caseflip._model.result_data import ResultData
from caseflip._model.step import END, RETURNED
from caseflip._summary.lookalikes import told_apart
from caseflip._summary.node_counts import bad_endings

if TYPE_CHECKING:
    from caseflip._compare.comparison_data import ComparisonData

_SIGNIFICANT = 0.05
# An interval that reaches further than this from zero leaves room for a change that a team would care about.
_WIDE = 0.02
_VALUE_WIDTH, _LEAD_IN = 60, 20

CAUSES_HEADING = "Where the runs diverge (a lead, not a proof)"
ANSWERS_HEADING = "Other answers that changed"


def accuracy_sentence(comparison: "ComparisonData") -> str:
    """It says why, where the broken and the fixed cases alone would give other figures."""
    if comparison.old_accuracy is None or comparison.new_accuracy is None:
        return "No shared cases, so no accuracy to compare."
    old, new = f"{comparison.old_accuracy:.1%}", f"{comparison.new_accuracy:.1%}"
    moved = f"stays at {old}" if old == new else f"{old} → {new}"
    return f"Accuracy {moved} on {counted(len(comparison.shared), 'case')}. {accuracy_note(comparison)}".rstrip()


def accuracy_note(comparison: "ComparisonData") -> str:
    """Empty where accuracy moved by just the broken and the fixed cases."""
    whole = {"newly_broken": -1, "newly_fixed": 1}
    others = [pair for pair in comparison.shared if pair.new_rate - pair.old_rate != whole.get(pair.outcome, 0)]
    if not others:
        return ""
    if comparison.repeated:
        return "Each case counts by the share of its repeats that passed."
    if flipped := sum(pair.outcome not in whole for pair in others):
        return f"That is of the first pass, with {counted(flipped, 'flip')} that reruns did not confirm."
    return "That is of the first pass, before the reruns."


def statistics_sentence(comparison: "ComparisonData") -> str:
    if comparison.old_accuracy is None or comparison.new_accuracy is None:
        return ""
    low, high = comparison.interval
    p_value = "p < 0.0001" if comparison.p_value < 0.0001 else f"p = {comparison.p_value:.3g}"
    return (
        f"The change in accuracy on {counted(len(comparison.shared), 'shared case')} is "
        f"{(comparison.new_accuracy - comparison.old_accuracy) * 100:+z.1f} points, "
        f"between {low * 100:+z.1f} and {high * 100:+z.1f}, {p_value}. Method: {comparison.method}."
    )


def score_sentences(comparison: "ComparisonData") -> list[Sentence]:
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


def repeats_sentence(comparison: "ComparisonData") -> str:
    """Empty where each case ran once."""
    old, new = (run.header.repeats for run in (comparison.old, comparison.new))
    if old == new == 1:
        return ""
    times = "each run" if old == new else f"the old run and {counted(new, 'time')} in the new"
    return (
        f"Each case ran {counted(old, 'time')} in {times}, and counts as the mean of its repeats. "
        f"Flaky: {counted(len(comparison.flaky), 'case')}."
    )


def caveats(comparison: "ComparisonData") -> list[str]:
    return list(filter(None, [*comparison.warnings, size_warning(comparison)]))


def size_warning(comparison: "ComparisonData") -> str:
    if comparison.shared and comparison.p_value >= _SIGNIFICANT and max(map(abs, comparison.interval)) > _WIDE:
        return (
            "This set is too small to tell whether accuracy moved, and no evidence of a change is "
            "not evidence of no change. Go by the named cases."
        )
    return ""


def cause_sentence(cause: CountedCause) -> Sentence:
    """What happened at the node or the tool, to follow the number of cases."""
    if cause.kind == "outside":
        return Sentence("no node differs: the runs diverge outside the nodes")
    if cause.kind == "unclear":
        return Sentence("no difference stands out")
    if cause.tool and cause.kind == "ran":
        return Sentence("a call to the tool ", named(cause.tool), f" is only in the {_side_that_ran(cause)} version")
    if cause.tool:
        return Sentence("the tool ", named(cause.tool), _at_tool(cause))
    if cause.kind == "wrote" and cause.keys != [RETURNED]:
        return Sentence(named(cause.node), " wrote ", named(*cause.keys), " differently")
    return Sentence(named(cause.node), _at_node(cause))


def _side_that_ran(cause: CountedCause) -> str:
    return "new" if cause.new == "ran" else "old"


def _at_tool(cause: CountedCause) -> str:
    if cause.kind == "error":
        return " failed" if cause.new else " no longer failed"
    if "arguments" in cause.keys:
        return " was called with other arguments"
    if cause.old["output"] is None:
        return " gave a result unlike those in the old run"
    return " gave another result for the same call"


def _at_node(cause: CountedCause) -> str:
    if cause.kind == "ran":
        return f" ran only in the {_side_that_ran(cause)} version"
    if cause.kind == "error" and str(cause.new).startswith(LOOP_ERROR):
        return f" kept the graph going until its recursion limit ({LOOP_ERROR})"
    if cause.kind == "error":
        return " raised an error" if cause.new else " no longer raised an error"
    if cause.kind == "stopped":
        return f" got a reply that was {str(cause.new).partition(':')[0].partition(' (')[0]}"
    deeds = {"wrote": " returned something else", "timeout": " timed out", "paused": " stayed paused"}
    deeds["retrieved"] = " retrieved other documents for the same query"
    return deeds.get(cause.kind, " chose a different route")


def in_turn(cause: CountedCause) -> str:
    """To follow the id of the cause's example."""
    return "" if cause.turn is None else f", turn {cause.turn + 1}"


def rates_sentence(cause: CountedCause) -> str:
    if cause.kind == "outside":
        return "Look at the answer function, the scorers, a static pause or the recursion limit."
    if cause.kind == "unclear":
        return "The versions differ in wording, or as they do in passing cases. Open a case to see it step by step."
    shown, reached = cause.passing_count
    where = "" if cause.tool and cause.kind == "ran" else " with this tool" if cause.tool else " through this node"
    if not reached:
        return f"There is no passing case{where} to compare with."
    if not shown:
        return f"It happens in no passing case{where} ({reached:,} checked)."
    return f"It also happens in {shown:,} of the {counted(reached, 'passing case')}{where}."


def cause_values(cause: CountedCause) -> tuple[Json, Json]:
    """The example's old and new value, as a reader would say them."""
    if cause.kind == "route":
        old, new = (", ".join(route).replace(END, "end") or "no route" for route in (cause.old, cause.new))
        return old, new
    if cause.kind in ("error", "timeout", "paused"):
        return cause.old or "no error", cause.new or "no error"
    if cause.kind == "wrote" and cause.tool:
        old, new = cause.old[cause.keys[0]], cause.new[cause.keys[0]]
        return "(no such call)" if old is None else old, new
    return cause.old, cause.new


def where_they_differ(old: Json, new: Json) -> str:
    """Two values, each cut to the stretch where they begin to differ."""
    old_text, new_text = map(as_text, told_apart([old, new]))
    return " → ".join(text or '""' for text in excerpts(old_text, new_text, _VALUE_WIDTH, _LEAD_IN))


def answer_or_ending(result: ResultData) -> Json:
    return result.answer if result.status == "ok" else f"({result.status})"


def both_answers(old: ResultData, new: ResultData) -> str:
    """Nothing where they are the same, as when only a tool call differs."""
    answers = answer_or_ending(old), answer_or_ending(new)
    return "" if canonical(answers[0]) == canonical(answers[1]) else where_they_differ(*answers)


def endings_in_words(results: list[ResultData]) -> str:
    """Each way in which a case's repeats ended badly, with its message. Nothing if none did."""
    return "; ".join(
        ending + (f" in {count} of {len(results)}" if len(results) > 1 else "") + (f": {message}" if message else "")
        for (ending, message), count in bad_endings(results).items()
    )


def pass_counts(pair: Pair) -> str:
    """`3/3 → 1/3`"""
    return str(pair.counts)


def why_it_failed(result: ResultData) -> str:
    """The error, or what the failing scorers noted. Empty where the answer is all there is to say."""
    notes = [f"{name}: {score.note}" for name, score in result.scores.items() if not score.passed and score.note]
    return result.unmeasured or result.error or "; ".join(notes)


def amount(count: Count, signed: bool = False) -> str:
    return "unknown" if count is None else format(round(count, 1), "+," if signed and count else ",")
