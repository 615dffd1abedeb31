"""Which words of two texts differ. explore.js does the same in the browser, for the case that is open."""

import re
from difflib import SequenceMatcher
from typing import Literal, NamedTuple

from caseflip._report.case.entries import Entry

# Chinese and Japanese have no spaces between words, so each of their characters is one.
_WORD = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+|\s+|.", re.DOTALL)
_MOST_PAIRS = 1_000_000
# Texts that share less than this are two texts, and marking the stray words in common only distracts.
_LEAST_SHARED = 0.4
_LONGEST_STRETCH, _KEPT = 700, 250
_FIRST_FIELDS = 8


class Span(NamedTuple):
    """`folded` is the middle of a long stretch, which a reader may open."""

    text: str
    look: Literal["plain", "marked", "folded"] = "plain"


class Line(NamedTuple):
    label: str
    spans: list[Span]


def lines_of(entry: Entry, other: Entry | None = None) -> tuple[list[Line], list[Line]]:
    """The entry's fields, marked where those of `other` differ: those to show, and those that may fold."""
    is_comparable = other is not None and other.subject == entry.subject
    theirs = dict(other.fields if other and is_comparable else entry.fields)
    shown: list[Line] = []
    rest: list[Line] = []
    for place, (label, text) in enumerate(entry.fields):
        is_shown = place < _FIRST_FIELDS or len(entry.fields) <= _FIRST_FIELDS + 2 or theirs.get(label) != text
        (shown if is_shown else rest).append(Line(label, _folded(_marked(text, theirs.get(label)))))
    return shown, rest


def _marked(text: str, other: str | None) -> list[Span]:
    if other is None or text == other:
        return [Span(text, "marked" if other is None else "plain")]
    words, others = _WORD.findall(text), _WORD.findall(other)
    kept = _kept_places(words, others)
    if sum(len(words[place]) for place in kept) < _LEAST_SHARED * min(len(text), len(other)):
        return [Span(text, "marked")]
    marked = [place not in kept for place in range(len(words))]
    runs: list[tuple[bool, list[str]]] = []
    for place, word in enumerate(words):
        between = word.isspace() and 0 < place < len(words) - 1 and marked[place - 1] and marked[place + 1]
        if not runs or runs[-1][0] != (marked[place] or between):
            runs.append((marked[place] or between, []))
        runs[-1][1].append(word)
    return [Span("".join(run), "marked" if is_marked else "plain") for is_marked, run in runs]


def _kept_places(words: list[str], others: list[str]) -> set[int]:
    start = _shared_start(words, others)
    end = _shared_start(words[start:][::-1], others[start:][::-1])
    kept = {*range(start), *range(len(words) - end, len(words))}
    middle, other_middle = words[start : len(words) - end], others[start : len(others) - end]
    if len(middle) * len(other_middle) <= _MOST_PAIRS:
        for block in SequenceMatcher(None, middle, other_middle, autojunk=False).get_matching_blocks():
            kept.update(range(start + block.a, start + block.a + block.size))
    return kept


def _shared_start(words: list[str], others: list[str]) -> int:
    pairs = enumerate(zip(words, others, strict=False))
    return next((place for place, (word, other) in pairs if word != other), min(len(words), len(others)))


def _folded(spans: list[Span]) -> list[Span]:
    shown = []
    for text, look in spans:
        if len(text) > _LONGEST_STRETCH:
            shown += [Span(text[:_KEPT], look), Span(text[_KEPT:-_KEPT], "folded"), Span(text[-_KEPT:], look)]
        else:
            shown.append(Span(text, look))
    return shown
