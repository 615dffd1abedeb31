"""The edits that a report shows as patches: those that an investigation blames, and changed prompts."""

import difflib
from collections.abc import Iterator
from itertools import groupby
from typing import NamedTuple

from caseflip._base.errors import counted
from caseflip._base.text import Sentence, excerpt_start, visible
from caseflip._compare.comparison_data import ComparisonData, Culprit
from caseflip._compare.verdict.findings import named
from caseflip._summary.prompts import SetupChange

_MOST_LINES, _LONGEST_LINE, _LEAD_IN = 30, 400, 100
_PARTS = {"prompt": "prompt", "tools": "list of tools", "model": "model"}


class ShownEdit(NamedTuple):
    """Each line starts with `-`, `+` or a space, as in a patch."""

    title: str
    lines: list[str]


class ShownCulprit(NamedTuple):
    """Edits that must be undone together, and the cases that then pass again."""

    sentence: str
    edits: list[ShownEdit]
    ids: list[str]
    is_of_cost: bool = False


def edit_of(change: SetupChange) -> ShownEdit:
    patch = list(difflib.unified_diff(change.old.split("\n"), change.new.split("\n"), n=0, lineterm=""))[2:]
    title = Sentence(f"The {_PARTS[change.part]} of ", named(change.node), " changed")
    return ShownEdit(title, _shown([line for line in patch if not line.startswith("@@")]))


def blames(comparison: ComparisonData) -> Iterator[ShownCulprit]:
    for (ids, counter), culprits in groupby(comparison.culprits, lambda culprit: (culprit.ids, culprit.counter)):
        edits = [
            ShownEdit(_place(culprit), _shown(culprit.patch.removesuffix("\n").split("\n"))) for culprit in culprits
        ]
        undone = "this edit" if len(edits) == 1 else f"these {len(edits):,} edits"
        if counter:
            tried = f"{counted(len(ids), 'case')} where it rose most"
            told = f"The cost in {counter} rose. Undoing {undone} takes back most of the rise, in the {tried}"
            yield ShownCulprit(told, edits, ids, is_of_cost=True)
            continue
        cases = "it" if len(ids) == 1 else "both" if len(ids) == 2 else f"all {len(ids):,}"
        # A worsened case may have failed before, too.
        noun, did, will = "case", "got worse", "recover"
        if set(ids) <= set(comparison.newly_broken):
            is_turn = set(ids) <= comparison.turns.keys()
            noun, did, will = ("turn", "changed", "go as recorded") if is_turn else ("case", "broke", "pass again")
        yield ShownCulprit(f"{counted(len(ids), noun)} {did}. Undoing {undone} makes {cases} {will}", edits, ids)


def _place(culprit: Culprit) -> str:
    first, last = culprit.lines
    return f"{culprit.file}:{first}" + (f"-{last}" if last > first else "")


def _shown(patch: list[str]) -> list[str]:
    """A long edit keeps the start of both its sides."""
    half = _MOST_LINES // 2 if len(patch) > _MOST_LINES else _MOST_LINES
    kept = sorted(at for sign in "-+\\" for at in [at for at, line in enumerate(patch) if line[:1] == sign][:half])
    lines = [f"{patch[at][0].replace(chr(92), ' ')} {_excerpt(patch, at)}" for at in kept]
    return lines + ([f"  and {counted(len(patch) - len(kept), 'more line')}"] if len(patch) > _MOST_LINES else [])


def _excerpt(patch: list[str], at: int) -> str:
    """A prompt may be one long line. That is shown from where it parts from its other version."""
    line = patch[at][1:].removesuffix("\r")
    if len(line) <= _LONGEST_LINE:
        return visible(line, keep="\t")
    others = [other[1:] for other in patch[: 2 * _MOST_LINES] if other[:1] != patch[at][0]]
    start = max((excerpt_start(line, other, _LEAD_IN) for other in others), default=0)
    cut = visible(line[start : start + _LONGEST_LINE], keep="\t")
    return ("…" if start else "") + cut + ("…" if line[start + _LONGEST_LINE :] else "")
