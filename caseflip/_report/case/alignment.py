"""Two transcripts side by side. Entries are matched by what they hold, so a renamed or added node shifts nothing."""

from collections.abc import Collection, Iterator, Sequence
from difflib import SequenceMatcher
from itertools import chain
from typing import NamedTuple

from caseflip._base.text import visible
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.causes import CountedCause
from caseflip._report.case.entries import Entry

# The places of an entry in the old transcript and in the new. None where only the other has it.
Link = tuple[int | None, int | None]

# Past this many pairs of entries, weighing each would take seconds. Equal stretches are then set aside first.
_MOST_WEIGHED = 90_000
_PROSE_WORDS = 8


class Row(NamedTuple):
    old: Entry | None
    new: Entry | None
    same: bool

    @property
    def entry(self) -> Entry:
        entry = self.new or self.old
        assert entry is not None
        return entry

    @property
    def place(self) -> str:
        """For an equal row, which is shown once."""
        was = self.old.node if self.old and self.old.node != self.entry.node else ""
        return self.entry.place + (f", was {visible(was)}" if was else "")


def links(old: Sequence[Entry], new: Sequence[Entry]) -> list[Link]:
    numbers: dict[object, int] = {}
    old_keys, new_keys = (
        [(numbers.setdefault(entry.content, len(numbers)), entry) for entry in side] for side in (old, new)
    )
    contents = [[number for number, _ in side] for side in (old_keys, new_keys)]
    if contents[0] == contents[1]:
        return [(place, place) for place in range(len(old))]
    if len(old) * len(new) <= _MOST_WEIGHED:
        return list(_weighed(old_keys, new_keys, 0, 0))
    found: list[Link] = []
    for verb, start, end, new_start, new_end in SequenceMatcher(None, contents[0], contents[1]).get_opcodes():
        if verb != "equal" and (end - start) * (new_end - new_start) <= _MOST_WEIGHED:
            found += _weighed(old_keys[start:end], new_keys[new_start:new_end], start, new_start)
        else:
            found += _in_step(range(start, end), range(new_start, new_end))
    return found


def _in_step(old: range, new: range) -> list[Link]:
    shared = min(len(old), len(new))
    return [*zip(old, new, strict=False), *((at, None) for at in old[shared:]), *((None, at) for at in new[shared:])]


def _weighed(old: list[tuple[int, Entry]], new: list[tuple[int, Entry]], start: int, new_start: int) -> Iterator[Link]:
    """The matching, in order, with the greatest total likeness."""
    best = [[0] * (len(new) + 1) for _ in range(len(old) + 1)]
    for at in reversed(range(len(old))):
        row, below, (number, entry) = best[at], best[at + 1], old[at]
        for to in reversed(range(len(new))):
            score = below[to] if below[to] > row[to + 1] else row[to + 1]
            if entry.kind == new[to][1].kind or entry.node == new[to][1].node:
                score = max(score, below[to + 1] + _likeness(entry, new[to][1], number == new[to][0]))
            row[to] = score
    at = to = 0
    while at < len(old) or to < len(new):
        likeness = _likeness(old[at][1], new[to][1], old[at][0] == new[to][0]) if at < len(old) and to < len(new) else 0
        if likeness and best[at][to] == best[at + 1][to + 1] + likeness:
            yield start + at, new_start + to
            at, to = at + 1, to + 1
        elif at < len(old) and best[at][to] == best[at + 1][to]:
            yield start + at, None
            at += 1
        else:
            yield None, new_start + to
            to += 1


def _likeness(old: Entry, new: Entry, equal: bool) -> int:
    if old.kind != new.kind:
        # An error stands beside what the same node did in the other version.
        return 1 if old.node == new.node and {old.kind, new.kind} & {"error", "step"} else 0
    same_node = old.node == new.node
    if old.kind == "step":
        return 2 + 4 * same_node
    if equal:
        return 12 + same_node
    if old.name != new.name:
        return 0 if old.kind == "fact" else 1 + same_node
    return (8 if old.kind in ("call", "result") else 3) + same_node


def rows(old: Sequence[Entry], new: Sequence[Entry], renamed: Collection[str]) -> list[Row]:
    """`renamed` holds the nodes that only one of the two graphs has."""
    return [row_of(old, new, link, renamed) for link in links(old, new)]


def row_of(old: Sequence[Entry], new: Sequence[Entry], link: Link, renamed: Collection[str]) -> Row:
    before, now = (None if place is None else side[place] for side, place in zip((old, new), link, strict=True))
    return Row(before, now, bool(before and now and _is_same(before, now, renamed)))


def _is_same(old: Entry, new: Entry, renamed: Collection[str]) -> bool:
    def is_same_node(before: str, now: str) -> bool:
        return before == now or (before in renamed and now in renamed)

    if old.content != new.content or not is_same_node(old.node, new.node):
        return False
    # A step with no route had no router, or is from a release that did not record that router.
    if old.route == new.route or not (old.route and new.route):
        return True
    return len(old.route) == len(new.route) and all(map(is_same_node, old.route, new.route))


def first_that_matters(found: Sequence[Row], cause: CountedCause | None, both_passed: bool) -> int | None:
    """The place of the row that shows the case's cause; else of the first difference that is more than wording."""
    differing = [place for place, row in enumerate(found) if not row.same]
    if not differing:
        return None
    of_cause = [place for place in differing if cause and _shows(found[place], cause)]
    weighty = (place for place in of_cause or differing if _is_more_than_wording(found[place], found))
    if both_passed and not cause:
        return next((_call_behind(found, place) for place in weighty), None)
    # Of words alone, the last are the answer, which is what a scorer reads.
    answers = [place for place in differing if found[place].entry.kind == "model"][-1:]
    return _call_behind(found, next(chain(weighty, of_cause, answers, differing)))


def _shows(row: Row, cause: CountedCause) -> bool:
    entries = [entry for entry in (row.old, row.new) if entry]
    if cause.tool:
        if cause.kind == "error":
            return any(entry.name == cause.tool and entry.failed for entry in entries)
        kind = "result" if cause.keys == ["output"] else "call"
        return any((entry.kind, entry.name) == (kind, cause.tool) for entry in entries) and (
            cause.kind == "ran" or len(entries) == 2
        )
    at_node = [entry for entry in entries if entry.node == cause.node.replace("__start__", "start")]
    if cause.kind == "retrieved":
        return any(entry.kind == "documents" for entry in at_node)
    if cause.kind in ("error", "timeout", "stopped"):
        return any(entry.failed for entry in at_node)
    return bool(cause.node and at_node)


def _is_more_than_wording(row: Row, found: Sequence[Row]) -> bool:
    old, new = row.old, row.new
    if row.entry.kind in ("user", "model", "system") or (row.entry.kind == "step" and not (old and new)):
        return False
    if old is None or new is None:
        # A call that only came earlier or later is not a difference in what was done.
        others = (other.new if new is None else other.old for other in found if not other.same)
        return not any(other and other.content == row.entry.content for other in others)
    if old.content == new.content or old.subject != new.subject:
        return True
    changed = {(label, steady_text(text)) for label, text in old.fields}
    changed ^= {(label, steady_text(text)) for label, text in new.fields}
    return any(old.kind in ("result", "documents") or len(text.split()) < _PROSE_WORDS for _, text in changed)


def _call_behind(found: Sequence[Row], place: int) -> int:
    """Other arguments explain another result."""
    entry = found[place].entry
    if entry.kind == "result":
        for earlier in reversed(range(place)):
            row = found[earlier]
            if any(side and (side.kind, side.name) == ("call", entry.name) for side in (row.old, row.new)):
                return place if row.same else earlier
    return place
