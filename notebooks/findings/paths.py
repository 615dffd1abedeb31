"""Lining up two paths, as a diff lines up two files."""

from collections import Counter
from difflib import SequenceMatcher

import pandas as pd


def aligned(old_paths: pd.Series, new_paths: pd.Series) -> pd.DataFrame:
    """A row for each step of each inquiry whose path changed. A step that one version lacks is "" there."""
    gained = Counter(new_paths.explode())
    gained.subtract(old_paths.explode())
    rows = [
        (inquiry, step, *nodes)
        for inquiry, old, new in zip(old_paths.index, old_paths, new_paths, strict=True)
        if old != new
        for step, nodes in enumerate(_steps(old, new, gained), start=1)
    ]
    return pd.DataFrame(rows, columns=["inquiry", "step", "v1", "v2"]).set_index(["inquiry", "step"])


def _steps(old: list[str], new: list[str], gained: Counter[str]) -> list[tuple[str, str]]:
    steps = []
    for _, old_start, old_end, new_start, new_end in SequenceMatcher(None, old, new, autojunk=False).get_opcodes():
        was, now = old[old_start:old_end], new[new_start:new_end]
        # Beside a changed branch, the added node is the one that gained the most calls over all the cases.
        added = sorted(range(len(now)), key=lambda place: -gained[now[place]])[: max(len(now) - len(was), 0)]
        removed = sorted(range(len(was)), key=lambda place: gained[was[place]])[: max(len(was) - len(now), 0)]
        for side, gaps in ((was, added), (now, removed)):
            for place in sorted(gaps):
                side.insert(place, "")
        steps += zip(was, now, strict=True)
    return steps
