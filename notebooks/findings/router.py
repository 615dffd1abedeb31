"""Notebook 01: what one run of evalkit's routers shows."""

import functools
import inspect
import os
import unicodedata
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

import pandas as pd
from IPython.display import Image
from matplotlib.axes import Axes
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from findings.display import (
    BETTER,
    NOTABLE,
    WORSE,
    Mistake,
    Shown,
    counted,
    finding,
    listed,
    picture,
    table,
)

VERSIONS = ("v1", "v2")
_TONES = {"✗": WORSE, "✓": BETTER, "≠": NOTABLE}
_ENGLISH = {
    "환불 절차 알려 주세요": "Tell me how to get a refund",
    "반품하고 싶어요": "I want to return this",
    "배송비 환불되나요": "Is the shipping fee refunded?",
    "배송 언제 오나요": "When will my delivery come?",
    "영수증 좀 보내 주세요": "Please send me a receipt",
    "반품 배송비는 누가 내나요": "Who pays for return shipping?",
}
_RUN_ALL = "run all the cells (Run > Run All Cells)"

Case = tuple[str, str]


def checked(cases: object, name: str, evalkit: ModuleType) -> list[Case]:
    """`cases`, if each is a new inquiry with a known label. A mistyped label would fail in every version, unnoticed."""
    if not isinstance(cases, list | tuple):
        raise Mistake(f'{name} must be a list of pairs, such as [("환불해 주세요", "환불")]. It is {cases!r}.')
    labels: dict[str, str] = {}
    for index, case in enumerate(cases):
        match case:
            case (str(text), _) if text in labels:
                problem = f"That inquiry is already a case, with the label {labels[text]!r}. Keep one of the two."
            case (str(text), label) if label in evalkit.LABELS:
                labels[text] = label
                continue
            case (str(), label):
                problem = f"The label {label!r} is not one of {', '.join(evalkit.LABELS)}.{_hint(label, evalkit)}"
            case _:
                problem = 'A case must be a pair of texts: ("inquiry", "label").'
        raise Mistake(f"{name}[{index}] is {case!r}. {problem}")
    return list(labels.items())


def _hint(label: object, evalkit: ModuleType) -> str:
    typed = unicodedata.normalize("NFC", str(label)).strip().lower()
    meant = [known for known, node in evalkit.ROUTE.items() if typed in (known, node)]
    return f" Write {meant[0]!r}." if meant else ""


class _Row(NamedTuple):
    """One case, with its label and its path in each version."""

    text: str
    gold: str
    got: dict[str, str]
    paths: dict[str, list[str]]

    def passes(self, version: str) -> bool:
        return self.got[version] == self.gold


class Study:
    """v1 and v2 on the golden cases, as they are when this is made."""

    latest: "Study | None" = None

    def __init__(self, evalkit: ModuleType, folder: Path) -> None:
        self._evalkit, self.folder = evalkit, folder
        self._cases = checked(evalkit.GOLDEN, "evalkit.GOLDEN", evalkit)
        if not self._cases:
            raise Mistake("There are no golden cases to measure. Add some to MY_CASES.")
        self._rules = {version: self._steadied(version) for version in VERSIONS}
        self._rows = self._run(self._cases, VERSIONS)
        self._broken, self._fixed = self._with_results(True, False), self._with_results(False, True)
        self._cost = evalkit.cost_delta(*VERSIONS)
        self.nodes = [node for node in evalkit.build_graph().nodes if node != "__start__"]
        Study.latest = self

    def _steadied(self, version: str) -> Any:
        """A rule that asks a model may answer differently each time. One answer per text serves all three reports."""
        rule = functools.cache(getattr(self._evalkit, f"classify_{version}"))
        setattr(self._evalkit, f"classify_{version}", rule)
        return rule

    def _run(self, cases: list[Case], versions: tuple[str, ...]) -> list[_Row]:
        rows = [_Row(text, gold, {}, {}) for text, gold in cases]
        for version in versions:
            graph = self._evalkit.build_graph(version)
            for row in rows:
                state = graph.invoke({"text": row.text})
                row.got[version], row.paths[version] = state["label"], state["trace"]
        return rows

    def _with_results(self, v1: bool, v2: bool) -> list[_Row]:
        return [row for row in self._rows if (row.passes("v1"), row.passes("v2")) == (v1, v2)]

    def check_unchanged(self) -> None:
        """A later cell that changes what was measured would give files that differ from the page."""
        changed = [f"classify_{v}" for v in VERSIONS if getattr(self._evalkit, f"classify_{v}") is not self._rules[v]]
        if checked(self._evalkit.GOLDEN, "evalkit.GOLDEN", self._evalkit) != self._cases:
            changed.append("GOLDEN")
        if changed:
            raise Mistake(
                f"No report was written: {listed(f'evalkit.{name}' for name in changed)} changed after the decision "
                f"was made. Add cases only to MY_CASES, and change v1 or v2 in evalkit.py. Then {_RUN_ALL}."
            )

    def decision(self) -> Shown:
        counts = len(self._rows), len(self._broken), len(self._fixed), self._cost["delta"]
        decision = self._evalkit._decide(*counts)
        return finding(
            decision.verdict.english,
            decision.reason.english,
            *(
                f"{title}: {listed((_named(row.text) for row in rows), 3)}"
                for title, rows in (("✗ Broken", self._broken), ("✓ Fixed", self._fixed))
                if rows
            ),
            tone=BETTER if decision.ship else WORSE,
            size=19,
        )

    def rules(self) -> Shown:
        text = "\n".join(_source(rule) for rule in self._rules.values())
        # Jupyter and the exported page both have colours for Pygments' classes, light and dark.
        style = "margin: 0; padding: 8px; font: 13px/1.4 monospace; white-space: pre-wrap; background: none"
        return Shown(highlight(text, PythonLexer(), HtmlFormatter(prestyles=style)), text)

    def on_scores(self) -> Shown:
        old, new = (sum(row.passes(version) for row in self._rows) for version in VERSIONS)
        total, broken, fixed = len(self._rows), len(self._broken), len(self._fixed)
        headline = (
            f"The score is the same: each version gets {old} of {total} right."
            if old == new
            else f"The score {'rose' if new > old else 'fell'}: v1 gets {old} of {total} right, and v2 gets {new}."
        )
        hidden = f"That hides {counted(broken, 'broken case')} and {counted(fixed, 'fixed case')}."
        return finding(headline, hidden if broken and fixed else "")

    def on_flips(self) -> Shown:
        broken, fixed = self._broken, self._fixed
        stories = [
            f"{sign} {_named(row.text)} is {row.gold}. v1 says {row.got['v1']}, and v2 says {row.got['v2']}."
            for sign, rows in (("✗", broken), ("✓", fixed))
            for row in rows
        ]
        return finding(f"v2 breaks {counted(len(broken), 'case')} and fixes {counted(len(fixed), 'case')}.", *stories)

    def confusion(self) -> Shown:
        def square(title: str, v1: bool, v2: bool) -> str:
            rows = self._with_results(v1, v2)
            # An empty square has no sign, and so no colour.
            return "\n".join([f"{title if rows else title.lstrip('✓✗ ')} ({len(rows)})", *(row.text for row in rows)])

        squares = {
            "v2 passes": [square("Still passing", True, True), square("✓ FIXED", False, True)],
            "v2 fails": [square("✗ BROKEN", True, False), square("Still failing", False, False)],
        }
        return table(pd.DataFrame(squares, index=["v1 passes", "v1 fails"]), _TONES)

    def on_ledger(self, ledger: pd.DataFrame) -> Shown:
        busiest = {version: _busiest(ledger.loc[version, "calls"]) for version in VERSIONS}
        if busiest["v1"] == busiest["v2"]:
            return finding(f"Busiest in both versions: {busiest['v1']}.")
        return finding(" ".join(f"Busiest in {version}: {nodes}." for version, nodes in busiest.items()))

    def on_cost(self, cost: dict[str, int], calls: pd.DataFrame) -> Shown:
        moved = [f"{node} {change:+}" for node, change in (calls["v2"] - calls["v1"]).items() if change]
        lengths = {len(path) for row in self._rows for path in row.paths.values()}
        delta = f"{cost['delta']:+}" if cost["delta"] else "0"
        return finding(
            f"v1 makes {cost['old_calls']} node calls and v2 makes {cost['new_calls']}: a delta of {delta}.",
            f"Every path is {counted(*lengths, 'node')} long, so a wrong route cannot move the total."
            if len(lengths) == 1
            else "",
            f"Calls per node changed: {listed(moved)}. That matters if one node costs more than another."
            if moved
            else "Each node is called as often in v2 as in v1.",
        )

    def on_paths(self, changes: list[dict[str, Any]]) -> Shown:
        if not changes:
            return finding("No case changed its path.")
        shared = (os.path.commonprefix([change["old"], change["new"]]) for change in changes)
        places = Counter(f"right after {start[-1]}" if start else "at the first step" for start in shared)
        where = listed(f"{place} ({counted(count, 'case')})" for place, count in places.items())
        return finding(
            f"The path changed for {len(changes)} of {counted(len(self._rows), 'case')}.",
            f"The versions diverge {where}. Look at that code first.",
        )

    def on_third_rule(self, comparison: dict[str, Any]) -> Shown:
        total, broken, fixed = len(self._evalkit.GOLDEN), comparison["newly_broken"], comparison["newly_fixed"]
        return finding(
            f"v3 gets {round(comparison['new_accuracy'] * total)} of {total} right. "
            f"Against v1, it breaks {counted(len(broken), 'case')} and fixes {counted(len(fixed), 'case')}.",
            f"✗ Broken: {listed(map(_named, broken))}" if broken else "",
            f"✓ Fixed: {listed(map(_named, fixed))}" if fixed else "",
        )

    def on_unseen(self, cases: object) -> list[Shown]:
        """A finding, and the table behind it."""
        versions = (*VERSIONS, "v3")
        rows = self._run(checked(cases, "UNSEEN", self._evalkit), versions)
        if not rows:
            return [finding("UNSEEN is empty, so no rule was tried on an unseen inquiry.")]
        right = {version: sum(row.passes(version) for row in rows) for version in versions}
        golden = {text for text, _ in self._cases}
        seen = [row.text for row in rows if row.text in golden]
        said = finding(
            "Right answers: " + ", ".join(f"{v} gets {count} of {len(rows)}" for v, count in right.items()) + ".",
            _on_best(right, len(rows)),
            f"Not unseen, as the golden cases have them too: {listed(seen)}." if seen else "",
        )
        marks = [[row.gold, *(f"{'✓' if row.passes(v) else '✗'} {row.got[v]}" for v in versions)] for row in rows]
        frame = pd.DataFrame(marks, index=[row.text for row in rows], columns=["right label", *versions])
        return [said, table(frame, _TONES)]


def _busiest(calls: pd.Series) -> str:
    nodes = sorted(calls.index[calls == calls.max()])
    return f"{listed(nodes)}, with {counted(calls.max(), 'call')}{' each' if len(nodes) > 1 else ''}"


def _on_best(right: dict[str, int], total: int) -> str:
    most = max(right.values())
    if not most:
        return "No version gets any of them right."
    best = [version for version, count in right.items() if count == most]
    leader = "No version does better than another." if len(best) == len(right) else f"The best here: {listed(best)}."
    if "v3" not in best:
        leader += " These inquiries give no reason to prefer v3."
    return leader + (" No version gets them all right." if most < total else "")


def _named(text: str) -> str:
    return f"{text} (“{_ENGLISH[text]}”)" if text in _ENGLISH else f"“{text}”"


def _source(rule: Any) -> str:
    try:
        return inspect.getsource(rule)
    except (OSError, TypeError):
        return f"# The source of this {type(inspect.unwrap(rule)).__name__} cannot be shown.\n"


def whole_ms(ms: float) -> str:
    # Finer times are noise, and would change the page on every run.
    return "< 1" if ms < 1 else f"{ms:,.0f}"


def labelled(chart: Axes, calls: pd.DataFrame) -> Image:
    """The bar chart of `calls`, with each bar's number, each version's total, and alt text."""
    for bars in chart.containers:
        chart.bar_label(bars, padding=2)
    totals = [f"{version}: {total} calls" for version, total in calls.sum().items()]
    chart.figure.legend(chart.containers, totals, ncols=2, loc="outside lower center")
    chart.set(yticks=[], ylim=(0, 1.15 * calls.max(axis=None)))
    counts = "; ".join(f"{node} {old} and {new}" for node, old, new in calls.itertuples())
    return picture(chart.figure, f"Bar chart of calls per node in v1 and v2: {counts}.")


def path_diff(changes: list[dict[str, Any]]) -> list[Shown]:
    """A table with both paths of each case, or none."""
    index = [(change["text"], version) for change in changes for version in VERSIONS]
    rows = [_steps(change[one], change[other]) for change in changes for one, other in (("old", "new"), ("new", "old"))]
    return [table(pd.DataFrame(rows, index=pd.MultiIndex.from_tuples(index)).fillna(""), _TONES)] if changes else []


def _steps(path: list[str], rival: list[str]) -> dict[str, str]:
    return {f"step\u00a0{n + 1}": node if node in rival[n : n + 1] else f"≠\u00a0{node}" for n, node in enumerate(path)}


@contextmanager
def all_reports_or_none() -> Iterator[Path]:
    """The folder for the reports. If one of them fails, none is left to pass for a whole run's."""
    if (study := Study.latest) is None:
        raise Mistake(f"No report was written: nothing has been measured yet. First {_RUN_ALL}.")
    try:
        study.check_unchanged()
        yield study.folder
    except BaseException:
        for suffix in ("json", "md", "html"):
            (study.folder / f"eval_report.{suffix}").unlink(missing_ok=True)
        raise
