"""What every report says about a case, or about an edited prompt, in plain text."""

import difflib
from functools import cached_property
from typing import NamedTuple

from caseflip._base.text import visible
from caseflip._compare.causes import Cause
from caseflip._compare.comparison import Comparison
from caseflip._compare.pairs import Pair
from caseflip._compare.picks import why_retired
from caseflip._compare.sentences import cause_sentence
from caseflip._compare.setups import SetupChange

_MOST_EDITED_LINES = 40
_PARTS = {"prompt": "prompt", "tools": "list of tools", "model": "model"}


class Edit(NamedTuple):
    """Each line starts with `-`, `+` or a space, as in a patch."""

    title: str
    lines: list[str]


def in_words(name: str) -> str:
    """`newly_broken` as a heading."""
    return name.replace("_", " ").capitalize()


def edit_of(change: SetupChange) -> Edit:
    patch = list(difflib.unified_diff(change.old.splitlines(), change.new.splitlines(), n=0, lineterm=""))[2:]
    lines = [f"{line[0]} {visible(line[1:])}" for line in patch if not line.startswith("@@")]
    rest = [f"  and {len(lines) - _MOST_EDITED_LINES:,} more lines"] if lines[_MOST_EDITED_LINES:] else []
    return Edit(f'The {_PARTS[change.part]} of "{change.node}" changed', lines[:_MOST_EDITED_LINES] + rest)


class CaseNotes:
    def __init__(self, comparison: Comparison) -> None:
        self._comparison = comparison

    @cached_property
    def causes(self) -> dict[str, Cause]:
        return {id: cause for cause in self._comparison.causes for id in cause.ids}

    def of(self, pair: Pair) -> list[str]:
        notes = []
        if pair.outcome == "retired" and (why := why_retired(self._comparison, pair.id)):
            notes.append(f"Why: {why}")
        if cause := self.causes.get(pair.id):
            notes.append(f"Lead: {cause_sentence(cause)}.")
        return notes
