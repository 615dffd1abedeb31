"""One case for a terminal: in two columns where the versions differ, and across both where they agree."""

import re
import shutil
import unicodedata
from collections.abc import Iterator
from itertools import zip_longest

from caseflip._base.errors import counted
from caseflip._base.text import visible
from caseflip._report.case.alignment import Row
from caseflip._report.case.entries import Entry
from caseflip._report.case.marks import Line, Span, lines_of
from caseflip._report.case.view import CaseView
from caseflip._report.terminal import printable

_USUAL_WIDTH, _NARROWEST, _WIDEST = 100, 60, 200
# A longer change of the prompt would push the case itself off the screen.
_SHORT_EDIT = 10


def case_text(case: CaseView, full: bool = False) -> str:
    """With `full`, nothing is folded."""
    width = min(max(shutil.get_terminal_size((_USUAL_WIDTH, 0)).columns, _NARROWEST), _WIDEST)
    page = _Page(width, full)
    blocks = [list(page.head(case)), list(page.facts(case)), list(page.transcript(case))]
    return printable("\n\n".join("\n".join(line.rstrip() for line in lines) for lines in blocks if lines))


class _Page:
    def __init__(self, width: int, full: bool) -> None:
        self._width = width
        self._column = (width - 5) // 2
        self._full = full

    def head(self, case: CaseView) -> Iterator[str]:
        yield f"{case.outcome}: {visible(case.id)}"
        for note in [*case.notes, *(f"{name}: {line}" for name, lines in case.repeats.items() for line in lines)]:
            yield from _wrapped(f"  {visible(note)}", self._width, "    ")
        for entry in case.about:
            yield from (f"  {line}" for line in self._entry(entry, None, self._width - 2))
        for edit in case.edits:
            yield f"  {visible(edit.title)}"
            if len(edit.lines) > _SHORT_EDIT and not self._full:
                yield f"    … {len(edit.lines):,} lines …"
                continue
            for line in edit.lines:
                yield from _wrapped(f"    {visible(line)}", self._width, "      ")

    def facts(self, case: CaseView) -> Iterator[str]:
        names = [_wrapped(visible(name), self._column, "") for name in case.names]
        yield from self._columns(" ", *names) if case.is_paired else [f"  {line}" for name in names for line in name]
        for row in case.facts:
            yield from self._row(row)

    def transcript(self, case: CaseView) -> Iterator[str]:
        for start, rows, folded in case.stretches():
            if folded and not self._full:
                yield f"  … {len(rows):,} equal entries …"
                continue
            for place, row in enumerate(rows, start):
                if place == case.first:
                    yield "> The first difference that matters ".ljust(self._width, "-")
                yield from self._row(row)

    def _row(self, row: Row) -> Iterator[str]:
        if row.same:
            return (f"  {line}" for line in self._entry(row.entry, None, self._width - 2, row.place))
        old, new = (
            self._entry(entry, other, self._column, entry.place) if entry else []
            for entry, other in ((row.old, row.new), (row.new, row.old))
        )
        return self._columns("!", old, new)

    def _columns(self, sign: str, old: list[str], new: list[str]) -> Iterator[str]:
        for left, right in zip_longest(old, new, fillvalue=""):
            yield f"{sign} {left}{' ' * (self._column - _width(left))} | {right}"

    def _entry(self, entry: Entry, other: Entry | None, width: int, place: str = "") -> list[str]:
        lines = self._shown(*lines_of(entry, other))
        if entry.kind == "fact" and len(lines) == 1:
            return _wrapped(f"{entry.heading}: {lines[0]}", width, "  ")
        place = f"«{place}»" if other and other.content == entry.content else place
        heading = _wrapped(entry.heading + (f"  ({place})" if place else ""), width, "  ")
        return heading + [part for line in lines for part in _wrapped(f"  {line}", width, "  ")]

    def _shown(self, lines: list[Line], rest: list[Line]) -> list[str]:
        kept = lines + rest if self._full else lines
        texts = [(f"{label}: " if label else "") + "".join(map(self._span, spans)) for label, spans in kept]
        return texts + ([f"… {counted(len(rest), 'more field')} …"] if rest and not self._full else [])

    def _span(self, span: Span) -> str:
        if span.look == "folded" and not self._full:
            return f" … {len(span.text):,} characters … "
        return f"«{span.text}»" if span.look == "marked" else span.text


def _width(text: str) -> int:
    if text.isascii():
        return len(text)
    return sum(0 if unicodedata.combining(c) else 2 if unicodedata.east_asian_width(c) in "WF" else 1 for c in text)


def _wrapped(text: str, width: int, indent: str) -> list[str]:
    """By columns and not by characters, which textwrap counts: Korean and Chinese take two each."""
    lines = [""]
    for word in re.findall(r"\n| +|[^ \n]+", text.expandtabs(4)):
        for piece in [word] if _width(word) <= width - len(indent) else word:
            if piece == "\n" or _width(lines[-1] + piece) > width:
                lines.append(indent + piece.lstrip())
            else:
                lines[-1] += piece
    return lines
