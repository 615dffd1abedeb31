"""Notebook 01's refusals: slips that would otherwise give a wrong page with no error."""

import json
import unicodedata
from collections.abc import Mapping

import pandas as pd

from findings.display import Mistake, listed


def check_cases(cases: object, name: str, routes: Mapping[str, str]) -> None:
    """A mistyped label would fail in every version, unnoticed."""
    if not isinstance(cases, list | tuple):
        raise Mistake(f'{name} must be a list of pairs, such as [("환불해 주세요", "환불")]. It is {cases!r}.')
    labels: dict[str, str] = {}
    for case in cases:
        match case:
            case (str(text), _) if text in labels:
                problem = f"That inquiry is already a case, with the label {labels[text]!r}. Keep one of the two."
            case (str(text), str(label)) if label in routes:
                labels[text] = label
                continue
            case (str(), label):
                typed = unicodedata.normalize("NFC", str(label)).strip().lower()
                hints = [f" Write {known!r}." for known, node in routes.items() if typed in (known, node)]
                problem = f"The label {label!r} is not one of {', '.join(routes)}.{''.join(hints[:1])}"
            case _:
                problem = 'A case must be a pair of texts: ("inquiry", "label").'
        raise Mistake(f"{name} has {case!r}. {problem}")


def check_recorded(paths: pd.Series, ledger: pd.DataFrame) -> None:
    """A node that runs outside the ledger would seem to cost nothing."""
    if paths.empty:
        raise Mistake("There are no golden cases to measure. Add some to MY_CASES.")
    if missing := sorted(set(paths.explode().dropna()) - set(ledger.index)):
        raise Mistake(
            f"The ledger has no calls for {listed(missing)}, which a path goes through. In evalkit.py, add each node "
            'as instrument(name, node), and have it put that same name in "trace".'
        )


def check_agreement(
    files: Mapping[str, bytes], results: pd.DataFrame, total_calls: Mapping[str, int], ship: bool
) -> None:
    """evalkit measures again for its two files, and they must say what the page says."""
    report = json.loads(files["eval_report.json"])
    pairs = {
        "the scores": ([report["old_accuracy"], report["new_accuracy"]], [results.v1_ok.mean(), results.v2_ok.mean()]),
        "the broken cases": (report["newly_broken"], sorted(results.index[results.v1_ok & ~results.v2_ok])),
        "the fixed cases": (report["newly_fixed"], sorted(results.index[~results.v1_ok & results.v2_ok])),
        "the paths": (report["path_changes"], sum(results.v1_path != results.v2_path)),
        "the cost": ([report["cost"]["old_calls"], report["cost"]["new_calls"]], list(total_calls.values())),
    }
    if differing := [name for name, (written, shown) in pairs.items() if written != shown]:
        raise Mistake(
            f"No report was written: the files and the page would differ on {listed(differing)}. A cell changed "
            "results, evalkit.GOLDEN or a rule after they were measured. Remove that change, save the notebook, "
            "then choose Run > Run All Cells."
        )
    if (b"Decision: ship v2." in files["eval_report.md"]) != ship:
        raise Mistake(
            "No report was written: the page and eval_report.md would make different decisions. Give `ship` here "
            "and `_decide` in evalkit.py the same rule, save both, then choose Run > Run All Cells."
        )
