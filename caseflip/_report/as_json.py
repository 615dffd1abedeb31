"""eval_report.json: evalkit's keys first, then the rest. The same runs give the same bytes, but for prices."""

import json
import re
from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

from caseflip._base.files import FORMAT
from caseflip._base.memory import collector_paused
from caseflip._base.text import UNPRINTABLE
from caseflip._compare.causes.causes import CountedCause
from caseflip._compare.comparison_data import ComparisonData
from caseflip._compare.money import Spend
from caseflip._compare.pairs import SHARED, UNSHARED, Pair, tidy
from caseflip._compare.prices import price_date
from caseflip._compare.verdict.verdict import Verdict
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._report.costs import Costs
from caseflip._report.endings import ending_totals
from caseflip._report.notes import mean_turns, rerun_ids
from caseflip._report.overview import Overview
from caseflip._summary.node_counts import NodeCounts, bad_endings, by_case
from caseflip._summary.sentences import caveats


def report_json(comparison: ComparisonData, verdict: Verdict) -> str:
    return json_of(Overview(comparison, verdict))


def json_of(overview: Overview) -> str:
    with collector_paused():
        report = _evalkit_keys(overview.comparison) | _further_keys(overview.comparison, overview.verdict)
        report |= (
            _regressions(overview) | _spending(overview.costs) | {"notes": [*overview.sentences, *overview.method]}
        )
        return printable_json(report)


def printable_json(report: dict[str, Any]) -> str:
    text = json.dumps(report, ensure_ascii=False, indent=2)
    # JSON leaves some unprintable characters raw, and a terminal would act on them.
    return UNPRINTABLE.sub(_escape, text) + "\n"


def _escape(found: re.Match[str]) -> str:
    return found[0] if found[0] == "\n" else f"\\u{ord(found[0]):04x}"


def _evalkit_keys(comparison: ComparisonData) -> dict[str, Any]:
    cost = comparison.cost["calls"]
    tally = NodeCounts(by_case(comparison.old).values())
    calls = {node: count for node in tally.nodes if (count := tally.count(node, "calls"))}
    return {
        "old_accuracy": comparison.old_accuracy,
        "new_accuracy": comparison.new_accuracy,
        "newly_broken": comparison.newly_broken,
        "newly_fixed": comparison.newly_fixed,
        "cost": {"old_calls": cost["old"], "new_calls": cost["new"], "delta": cost["delta"]},
        "path_changes": len(comparison.path_changes),
        "busiest": min(calls, key=lambda node: (-calls[node], node), default=""),
        "total_calls": tidy(round(sum(calls.values()), 9)),
    }


def _further_keys(comparison: ComparisonData, verdict: Verdict) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "verdict": {"status": verdict.status, "reasons": verdict.reasons},
        "runs": {"old": _about(comparison.old), "new": _about(comparison.new)},
        "statistics": {
            "shared_cases": len(comparison.shared),
            "method": comparison.method,
            "p_value": comparison.p_value,
            "interval": list(comparison.interval),
            "caveats": caveats(comparison),
        },
        "counters": comparison.cost,
        "causes": list(map(_cause, comparison.causes)),
        "flaky_rates": {pair.id: _rates(pair) for pair in comparison.by_outcome["flaky"]},
        "path_changed": [change.id for change in comparison.path_changes],
        **{outcome: getattr(comparison, outcome) for outcome in SHARED + UNSHARED},
    }


def _regressions(overview: Overview) -> dict[str, Any]:
    comparison = overview.comparison
    return {
        "worsened": list(map(asdict, comparison.worsened)),
        "scores": comparison.scores,
        "culprits": [{key: it for key, it in asdict(one).items() if it is not None} for one in comparison.culprits],
        "untested": comparison.untested,
        "answer_changes": list(map(asdict, comparison.answer_changes)),
        "investigation": _investigation(comparison),
        "pass_counts": {pair.id: _counts(pair) for pair in comparison.shared if _is_uneven(pair)},
        "endings": {pair.id: its for pair in comparison.pairs if (its := _endings(pair.old, pair.new))},
        "rerun_endings": {p.id: its for p in comparison.shared if (its := _endings(p.old_reruns, p.new_reruns))},
        "setup_changes": list(map(asdict, overview.setup_changes)),
        "path_turns": {change.id: change.turn for change in comparison.path_changes if change.turn is not None},
    }


def _rates(pair: Pair) -> dict[str, float]:
    return {side: counts["passed"] / counts["runs"] for side, counts in _counts(pair).items()}


def _counts(pair: Pair) -> dict[str, dict[str, int]]:
    old_passes, old_runs, new_passes, new_runs = pair.counts
    return {"old": {"passed": old_passes, "runs": old_runs}, "new": {"passed": new_passes, "runs": new_runs}}


def _is_uneven(pair: Pair) -> bool:
    return pair.repeated and pair.outcome not in ("still_passing", "still_failing")


def _endings(old: Sequence[ResultData], new: Sequence[ResultData]) -> dict[str, list[dict[str, Any]]]:
    """Empty where all ended well."""
    found = {
        side: [{"ending": ending, "message": message, "count": n} for (ending, message), n in bad_endings(its).items()]
        for side, its in (("old", old), ("new", new))
    }
    return found if any(found.values()) else {}


def _investigation(comparison: ComparisonData) -> dict[str, Any] | None:
    stored = comparison.investigation
    if stored is None:
        return None
    reran = rerun_ids(comparison)
    found = {name.replace(" ", "_"): reran.get(name, []) for name in ("confirmed", "dismissed", "left open")}
    return found | {
        key: stored.get(key)
        for key in ("against", "max_runs", "spend", "reused", "not_isolated", "set_edits", "assume_same", "baseline")
    }


def _spending(costs: Costs) -> dict[str, Any]:
    def sides(spent: list[Spend]) -> dict[str, Any]:
        return {side: its._asdict() for side, its in zip(("old", "new"), spent, strict=True)}

    old, new = costs.money
    return {
        "money": {"old": old, "new": new, "delta": None if old is None or new is None else new - old},
        "price_date": price_date().isoformat() if costs.by_model or costs.others else None,
        "models": {model: sides(spent) for model, spent in costs.by_model.items()},
        "other_spenders": {name: sides(spent) for name, spent in costs.others.items()},
    }


def _cause(cause: CountedCause) -> dict[str, Any]:
    """The first release gave the counts under their private names, so those stay."""
    # 0.1 wrote the counts under these two keys.
    return asdict(cause) | {"_broken_count": cause.broken_count, "_passing_count": cause.passing_count}


def _about(run: RunData) -> dict[str, Any]:
    header = run.header
    return {
        "name": run.name,
        "set": header.set.name,
        "set_version": header.set.version,
        "repeats": header.repeats,
        "finished": run.finished,
        "results": len(run.results),
        "endings": ending_totals(run.results),
        "reruns": len(run.reruns),
        "rerun_endings": ending_totals(run.reruns),
        "mean_turns": mean_turns(run),
        "reused": header.reused or 0,
        "replayed_tools": run.replayed_tools(),
    }
