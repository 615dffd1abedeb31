"""Notebook 03: what two runs of the research assistant show."""

from collections.abc import Callable, Iterable
from statistics import mean
from typing import Any

import matplotlib.pyplot as plt
import pandas as pd
from IPython.display import Image

from caseflip import Comparison, Result, Run, Verdict
from findings.display import BETTER, CHART_STYLE, GREY, NOTABLE, WORSE, Shown, counted, finding, listed, picture, table

_TOKENS = "tokens (estimated)"
_COSTS = ["model calls", _TOKENS]
_TONES = {"✓": BETTER, "✗": WORSE, "?": NOTABLE}
_SIGNS = {"PASS": "✓", "FAIL": "✗", "UNMEASURED": "?"}
_VERDICT_TONES = {"pass": BETTER, "fail": WORSE, "undecided": NOTABLE}


def _mark(result: Result) -> str:
    return "UNMEASURED" if result.unmeasured else "PASS" if result.passed else "FAIL"


def _signed(result: Result) -> str:
    return f"{_SIGNS[_mark(result)]}\u00a0{_mark(result)}"


def _failed(run: Run) -> list[Result]:
    return [result for result in run.results if _mark(result) == "FAIL"]


def _scorers(run: Run) -> list[str]:
    return list(dict.fromkeys(name for result in run.results for name in result.scores))


def _passes(run: Run, scorer: str) -> int:
    return sum(scorer in result.scores and result.scores[scorer].passed for result in run.results)


def _frame(rows: dict[str, dict[str, object]]) -> pd.DataFrame:
    # As objects, so that a count stays whole beside a missing one.
    return pd.DataFrame.from_dict(rows, orient="index", dtype=object)


def versions(**builders: Callable[[], Any]) -> Shown:
    """Where each node can lead, in each version."""
    columns = {}
    for name, build in builders.items():
        edges = pd.DataFrame([(edge.source, edge.target) for edge in build().get_graph().edges], columns=["node", "to"])
        columns[f"next in {name}"] = edges.groupby("node").to.agg(lambda nodes: " or ".join(sorted(nodes)))
    return table(pd.DataFrame(columns).rename_axis(None))


def per_case(run: Run) -> Shown:
    """The result comes first, so that a narrow screen shows it."""
    return table(_measures(run).assign(result=[_signed(result) for result in run.results]), _TONES)


def _measures(run: Run) -> pd.DataFrame:
    return _frame(
        {
            result.id: {
                "result": _mark(result),
                **{name: score.value for name, score in result.scores.items()},
                "model calls": result.model_calls,
                _TOKENS: result.estimated_tokens,
            }
            for result in run.results
        }
    )


def reasons(run: Run) -> Shown:
    """Each case that did not pass, with the note of every scorer that it failed. Two columns fit a phone."""
    rows = [
        (f"{_signed(result)}\n{result.id}", f"{_why(result)}\nAnswer: {result.answer or '(empty)'}")
        for result in run.results
        if not result.passed
    ]
    if not rows:
        return finding(f"No case fails in {run.name}.")
    return table(pd.DataFrame(rows, columns=["case", "why"]), _TONES, index=False)


def _why(result: Result) -> str:
    notes = [f"{name}: {score.note or 'failed'}" for name, score in result.scores.items() if not score.passed]
    return "\n".join(filter(None, [result.error, result.unmeasured, *notes])) or result.status


def summary(runs: Iterable[Run], set_version: str) -> Shown:
    """A column for each run."""
    return table(pd.DataFrame({run.name: {"set version": set_version, **_totals(run)} for run in runs}))


def _totals(run: Run) -> dict[str, str]:
    frame = _measures(run)
    return {
        "passed": f"{sum(frame.result == 'PASS')} of {len(frame)}",
        # A case that crashed has no scores, and counts as 0.
        **{f"mean {name}": f"{frame[name].astype(float).fillna(0).mean():.0%}" for name in _scorers(run)},
        **{f"mean {cost}": f"{frame[cost].astype(float).mean():.1f}" for cost in _COSTS},
    }


def on_score(run: Run) -> Shown:
    total = len(run.results)
    alone = [f"{name} passes {_passes(run, name)}" for name in _scorers(run)]
    unscored = [result.id for result in run.results if not result.scores]
    return finding(
        f"{run.name} passes {sum(result.passed for result in run.results)} of {counted(total, 'case')}.",
        f"Each scorer alone: {listed(alone)}." if len(alone) > 1 else "",
        f"Not scored, as they did not end well: {listed(unscored)}." if unscored else "",
    )


def on_cheapness(run: Run) -> Shown:
    passes = [result.model_calls for result in run.results if result.passed]
    failures = [result.model_calls for result in _failed(run)]
    if not passes or not failures:
        return finding(
            f"No case {'fails' if passes else 'passes'} in {run.name}, so there is nothing to set side by side."
        )
    counts = f"Model calls per case: {_span(passes)} for a pass, and {_span(failures)} for a failure."
    if mean(failures) >= mean(passes):
        return finding("The failing cases are not cheaper than the passing ones.", counts)
    headline = (
        "Every failing case is cheaper than every passing one."
        if max(failures) < min(passes)
        else "The failing cases are cheaper on average."
    )
    return finding(headline, counts, "A score that rewarded low cost would favour the failures.")


def _span(counts: list[int]) -> str:
    return str(counts[0]) if min(counts) == max(counts) else f"{min(counts)} to {max(counts)} (mean {mean(counts):.1f})"


@plt.rc_context(CHART_STYLE | {"font.size": 11, "axes.titlesize": 11, "axes.spines.bottom": False})
def cost_chart(run: Run) -> Image:
    costs = _measures(run).astype(dict.fromkeys(_COSTS, float)).fillna({_TOKENS: 0}).sort_values(_COSTS)
    figure, axes = plt.subplots(1, 2, figsize=(5.4, 0.6 + 0.3 * len(costs)), sharey=True)
    colours = [{"PASS": BETTER, "FAIL": WORSE}.get(mark, GREY) for mark in costs.result]
    for ax, column in zip(axes, _COSTS, strict=True):
        ax.bar_label(ax.barh(costs.index + "  " + costs.result, costs[column], color=colours), padding=3)
        ax.set(title=column, xticks=[], xmargin=0.3)
    bars = "; ".join(f"{id} {row.result}, {row[_COSTS[0]]:.0f} and {row[_TOKENS]:.0f}" for id, row in costs.iterrows())
    return picture(figure, f"Bar charts of model calls and estimated tokens for each case of {run.name}: {bars}.")


def on_flips(diff: Comparison) -> Shown:
    fixed, broken = diff.newly_fixed, diff.newly_broken
    return finding(
        f"{diff.new.name} fixes {counted(len(fixed), 'case')} and breaks {counted(len(broken), 'case')}.",
        f"✗ Broken: {listed(broken)}" if broken else "",
        f"✓ Fixed: {listed(fixed)}" if fixed else "",
        f"Still failing: {listed(diff.still_failing)}" if diff.still_failing else "",
        f"✗ Got worse: {listed(case.id for case in diff.worsened)}" if diff.worsened else "",
        f"? Not measured: {listed(diff.unmeasured)}" if diff.unmeasured else "",
        _calls(diff),
        tone=WORSE if broken or diff.worsened else NOTABLE if diff.unmeasured else BETTER if fixed else GREY,
        size=19,
    )


def _pairs(diff: Comparison) -> list[tuple[Result, Result]]:
    return list(zip(diff.old.results, diff.new.results, strict=True))


def changes(diff: Comparison) -> Shown:
    rows = [(f"{_flip(old, new)}\n{old.id}", _what_moved(old, new, diff)) for old, new in _pairs(diff)]
    return table(pd.DataFrame(rows, columns=["case", "what moved"]), _TONES, index=False)


def _flip(old: Result, new: Result) -> str:
    sign = "" if _mark(old) == _mark(new) else f"{_SIGNS[_mark(new)]} "
    return f"{sign}{_mark(old)} → {_mark(new)}"


def _what_moved(old: Result, new: Result, diff: Comparison) -> str:
    answer = "Same answer" if old.answer == new.answer else "Another answer"
    if new.status != "ok":
        answer = f"No answer ({new.status})"
    paths = [f"{run.name}: {' › '.join(result.path)}" for run, result in ((diff.old, old), (diff.new, new))]
    return "\n".join([f"{answer}. Model calls: {old.model_calls} → {new.model_calls}", *paths])


def on_paths(diff: Comparison) -> Shown:
    pairs = _pairs(diff)
    rerouted = [(old, new) for old, new in pairs if old.path != new.path]
    if not rerouted:
        return finding("No case changed its path.")
    added = sorted({node for _, new in pairs for node in new.path} - {node for old, _ in pairs for node in old.path})
    dearer = [new for old, new in pairs if new.model_calls > old.model_calls]
    in_vain = [result.id for result in dearer if not result.passed]
    return finding(
        f"The path changed for {len(rerouted)} of {counted(len(pairs), 'case')}. "
        f"The answer is the same for {sum(old.answer == new.answer for old, new in rerouted)} of those.",
        f"Only {diff.new.name} goes through {listed(added)}." if added else "",
        f"Model calls rose for {counted(len(dearer), 'case')}.",
        f"More calls, and no pass: {listed(in_vain)}." if in_vain else "",
    )


def _calls(diff: Comparison) -> str:
    old, new = (diff.cost["model_calls"][side] for side in ("old", "new"))
    if old == new:
        return f"Both versions make {counted(old, 'model call')}."
    return f"Model calls {'rise' if new > old else 'fall'} from {old} to {new}."


def on_verdict(gate: str, verdict: Verdict) -> Shown:
    return finding(f"{verdict.status.upper()} {gate}.", *verdict.reasons, tone=_VERDICT_TONES[verdict.status])
