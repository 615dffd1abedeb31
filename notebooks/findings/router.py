"""Notebook 01's sentences, and the look of its tables."""

import hashlib
import inspect
import re
from collections.abc import Callable, Collection, Mapping

import pandas as pd
from markupsafe import Markup
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexers import PythonLexer

from findings.display import BETTER, NOTABLE, WORSE, Shown, change, counted, finding, listed, tint

ENGLISH = {
    "환불": "refund",
    "배송": "shipping",
    "기타": "other",
    "환불 절차 알려 주세요": "Tell me how to get a refund",
    "반품하고 싶어요": "I want to return this",
    "배송비 환불되나요": "Is the shipping fee refunded?",
    "배송 언제 오나요": "When will my delivery come?",
    "영수증 좀 보내 주세요": "Please send me a receipt",
    "반품 배송비는 누가 내나요": "Who pays for return shipping?",
    "환불은 됐고 배송만 빨리 해 주세요": "Forget the refund, just ship it soon",
    "배송 온 상품 반품할게요": "I am returning what was delivered",
    "택배가 아직 안 왔어요": "My parcel has not come yet",
}
_TONES = {"✗": WORSE, "✓": BETTER, "≠": NOTABLE}
_COLUMNS_ON_A_PHONE = 6
_TABLE_STYLE = [
    {"selector": "", "props": "margin: 6px 0; table-layout: auto; font-size: 13px"},
    {"selector": "th, td", "props": "text-align: left; vertical-align: top; word-break: keep-all; padding: 6px"},
]


def table(frame: pd.DataFrame, routes: Mapping[str, str] | None = None) -> Shown:
    """Every row and character, with the English under the Korean. A label that has none gets its node in `routes`."""
    if frame.empty:
        return Shown("", "")
    english = {**(routes or {}), **ENGLISH}

    def html(value: object) -> str:
        gloss = english.get(str(value).removeprefix("✗ "))
        below = Markup('<br><small style="font-weight: 400; opacity: .75">{}</small>').format(gloss) if gloss else ""
        return str(Markup.escape(value) + below)

    def css(text: str) -> str:
        colour = f"background: {tint(_TONES[text[0]], 0.25)}; font-weight: 600" if text[:1] in _TONES else ""
        return f"white-space: nowrap; {colour}" if colour or " → " in text else ""

    texts = frame.apply(lambda column: _texts(column, frame.get("gold")))
    plain = texts.to_string()
    # The default id is random, so every run would change the saved notebook.
    style = texts.style.set_uuid(hashlib.sha256(ascii(plain).encode()).hexdigest()[:8]).set_table_styles(_TABLE_STYLE)
    style.format(html).format_index(html).format_index(html, axis="columns").hide(names=True).map(css)
    if len(frame.columns) > _COLUMNS_ON_A_PHONE:
        style.map_index(lambda _: "min-width: 10em")
    return Shown(style.to_html(), plain)


def _texts(column: pd.Series, gold: pd.Series | None) -> pd.Series:
    if isinstance(column.name, tuple) and column.name[0] == "ms":
        # Finer times are noise, and would change the page on every run.
        return column.map(lambda ms: "< 1" if 0 < ms < 1 else f"{ms:,.0f}")
    texts = column.map(lambda value: " → ".join(map(str, value)) if isinstance(value, list) else str(value))
    is_label = gold is not None and re.fullmatch(r"v\d+(_label)?", str(column.name))
    return texts.where(column == gold, "✗ " + texts) if is_label else texts


def _flips(broken: Collection[str], fixed: Collection[str]) -> list[str]:
    def named(text: str) -> str:
        return f"{text} (“{ENGLISH[text]}”)" if text in ENGLISH else f"“{text}”"

    lists = {"✗ Broken": broken, "✓ Fixed": fixed}
    return [f"{title}: {listed(map(named, texts), 3)}" for title, texts in lists.items() if len(texts)]


def decision(ship: bool, broken: pd.DataFrame, fixed: pd.DataFrame, total_calls: Mapping[str, int]) -> Shown:
    return finding(
        f"Decision: {'Ship v2' if ship else 'Keep v1'}.",
        f"v2 breaks {counted(len(broken), 'case')} and fixes {counted(len(fixed), 'case')}.",
        *_flips(broken.index, fixed.index),
        change("Node calls", total_calls["v1"], total_calls["v2"]),
        tone=BETTER if ship else WORSE,
        size=19,
    )


def _source(rule: Callable[[str], str]) -> str:
    try:
        return inspect.getsource(rule)
    except (OSError, TypeError):
        return f"# The source of this {type(inspect.unwrap(rule)).__name__} cannot be shown.\n"


def code(rules: Mapping[str, Callable[[str], str]]) -> Shown:
    text = "\n".join(f"# {version}\n{_source(rule)}" for version, rule in rules.items())
    # Jupyter and the exported page both have colours for Pygments' classes, light and dark.
    style = "margin: 0; padding: 8px; font: 13px/1.4 monospace; white-space: pre-wrap; background: none"
    return Shown(highlight(text, PythonLexer(), HtmlFormatter(prestyles=style)), text)


def on_scores(results: pd.DataFrame) -> Shown:
    old, new, total = results.v1_ok.sum(), results.v2_ok.sum(), len(results)
    if old == new:
        return finding(f"The score is the same: each version gets {old} of {total} right.")
    return finding(f"The score {'rose' if new > old else 'fell'}: v1 gets {old} of {total} right, and v2 gets {new}.")


def squares(confusion: pd.DataFrame) -> Shown:
    """The crosstab of v1_ok and v2_ok, with a name for each square."""

    def square(old: bool, new: bool, sign: str, name: str) -> str:
        count = confusion.loc[old, new]
        return f"{sign if count else ''}{count} {name}"

    named = {
        "v2 right": [square(True, True, "", "still right"), square(False, True, "✓ ", "fixed")],
        "v2 wrong": [square(True, False, "✗ ", "broken"), square(False, False, "", "still wrong")],
    }
    return table(pd.DataFrame(named, index=["v1 right", "v1 wrong"]))


def on_rows(rows: pd.DataFrame, verb: str) -> Shown:
    return finding(f"v2 {verb} {counted(len(rows), 'case')}.")


def on_ledger(ledger: pd.DataFrame) -> Shown:
    def busiest(calls: pd.Series) -> str:
        nodes = sorted(calls.index[calls == calls.max()])
        return f"{listed(nodes)}, with {counted(calls.max(), 'call')}{' each' if len(nodes) > 1 else ''}"

    old, new = busiest(ledger.calls.v1), busiest(ledger.calls.v2)
    return finding(f"Busiest in both versions: {old}." if old == new else f"Busiest in v1: {old}. In v2: {new}.")


def on_cost(calls: pd.DataFrame) -> Shown:
    moved = [f"{node} {row.v2 - row.v1:+} (from {row.v1})" for node, row in calls.iterrows() if row.v1 != row.v2]
    return finding(
        change("Node calls", calls.v1.sum(), calls.v2.sum()),
        f"By node: {', '.join(moved)}." if moved else "Each node is called as often in v2 as in v1.",
    )


def on_paths(path_diff: pd.DataFrame) -> Shown:
    def kind(old: str, new: str) -> str:
        return f"v2 runs {new} in place of {old}" if old and new else f"v2 adds {new}" if new else f"v2 skips {old}"

    changed = path_diff[path_diff.v1 != path_diff.v2].reset_index()
    counts = changed.groupby(["v1", "v2"], sort=False).inquiry.nunique()
    return finding(
        f"The path changed for {counted(changed.inquiry.nunique(), 'case')}.",
        *(f"In {counted(count, 'case')}, {kind(*nodes)}." for nodes, count in counts.items()),
    )


def marked(path_diff: pd.DataFrame) -> pd.DataFrame:
    """With ≠ before each node that the other version does not have at that step."""
    same = path_diff.v1 == path_diff.v2
    return path_diff.where(same, "≠ " + path_diff, axis="index").mask(path_diff == "", "–")


def on_third_rule(comparison: Mapping[str, list[str]]) -> Shown:
    broken, fixed = comparison["newly_broken"], comparison["newly_fixed"]
    return finding(
        f"Against v1, v3 breaks {counted(len(broken), 'case')} and fixes {counted(len(fixed), 'case')}.",
        *_flips(broken, fixed),
    )


def on_unseen(right: pd.Series, total: int) -> Shown:
    if not total:
        return finding("There is no unseen inquiry to try.")
    scores = (f"{version} gets {count} of {total}" for version, count in right.items())
    doubt = "These inquiries give no reason to prefer v3." if right.v3 <= right.drop("v3").max() else ""
    return finding(f"Right answers: {listed(scores)}.", doubt)
