"""eval_report.json: evalkit's keys first, then the rest. The same runs give the same bytes."""

import json
import re
from dataclasses import asdict
from typing import Any

from caseflip._base.files import FORMAT
from caseflip._base.memory import collector_paused
from caseflip._base.text import UNPRINTABLE
from caseflip._compare.causes import Cause
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import SHARED, UNSHARED, tidy
from caseflip._compare.sentences import caveats
from caseflip._compare.tally import Tally, by_case
from caseflip._compare.verdict import Verdict
from caseflip._model.run import Run


def report_json(comparison: Comparison, verdict: Verdict) -> str:
    with collector_paused():
        report = _evalkit_keys(comparison) | _further_keys(comparison, verdict)
        text = json.dumps(report, ensure_ascii=False, indent=2)
    # JSON leaves some unprintable characters raw, and a terminal would act on them.
    return UNPRINTABLE.sub(_escape, text) + "\n"


def _escape(found: re.Match[str]) -> str:
    return found[0] if found[0] == "\n" else f"\\u{ord(found[0]):04x}"


def _evalkit_keys(comparison: Comparison) -> dict[str, Any]:
    cost = comparison.cost["calls"]
    tally = Tally(by_case(comparison.old).values())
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


def _further_keys(comparison: Comparison, verdict: Verdict) -> dict[str, Any]:
    return {
        "format": FORMAT,
        "verdict": {"status": verdict.status, "reasons": verdict.reasons},
        "runs": {"old": _about(comparison.old), "new": _about(comparison.new)},
        "statistics": {
            "shared_cases": len(comparison._shared),
            "method": comparison.method,
            "p_value": comparison.p_value,
            "interval": list(comparison.interval),
            "caveats": caveats(comparison),
        },
        "counters": comparison.cost,
        "causes": list(map(_cause, comparison.causes)),
        "flaky_rates": {
            pair.id: {"old": pair.old_rate, "new": pair.new_rate} for pair in comparison._by_outcome["flaky"]
        },
        "path_changed": [change.id for change in comparison.path_changes],
        **{outcome: getattr(comparison, outcome) for outcome in SHARED + UNSHARED},
    }


def _cause(cause: Cause) -> dict[str, Any]:
    """The first release gave the counts under their private names, so those stay."""
    return asdict(cause) | {"broken_count": cause._broken_count, "passing_count": cause._passing_count}


def _about(run: Run) -> dict[str, Any]:
    header = run._header
    return {
        "name": run.name,
        "set": header.set.name,
        "set_version": header.set.version,
        "repeats": header.repeats,
        "finished": run._finished,
    }
