"""Holding the calls that happened against those that were expected."""

from dataclasses import dataclass
from typing import Literal

from caseflip._base.jsonform import Json
from caseflip._base.text import one_line
from caseflip._scorers.equality import same

Match = Literal["in_order", "any_order", "subset", "superset", "subsequence"]
_MOST_NAMED = 8


@dataclass(frozen=True)
class Occurrence:
    """A node or a tool. An expected one with no arguments accepts any."""

    name: str
    arguments: Json = None
    # Of an expected call: it accepts more arguments than it gives.
    partial: bool = False
    # Of a call that happened: it raised, so it meets no expectation.
    failed: bool = False

    def describes(self, found: "Occurrence") -> bool:
        fits = _holds if self.partial else same
        return self.name == found.name and (self.arguments is None or fits(self.arguments, found.arguments))

    def accepts(self, found: "Occurrence") -> bool:
        return not found.failed and self.describes(found)

    def __str__(self) -> str:
        call = self.name if self.arguments is None else f"{self.name}({one_line(self.arguments, 200)})"
        return f"{call}, which failed" if self.failed else call


def _holds(given: Json, found: Json) -> bool:
    if isinstance(given, dict) and isinstance(found, dict):
        return all(key in found and _holds(value, found[key]) for key, value in given.items())
    return same(given, found)


def difference(expected: list[Occurrence], found: list[Occurrence], match: Match) -> str:
    """What differs, or nothing where the two match."""
    if match == "subset":
        found = [got for got in found if not (got.failed and any(wanted.describes(got) for wanted in expected))]
    missing, unexpected = _unpaired(expected, found)
    notes = []
    if missing and match != "subset":
        notes.append(f"missing: {_named(missing)}")
    if match not in ("superset", "subsequence"):
        notes += [f"not expected: {_named(unexpected)}"] if unexpected else []
    elif failed := [got for got in unexpected if got.failed and any(wanted.describes(got) for wanted in missing)]:
        notes.append(f"called: {_named(failed)}")
    return "; ".join(notes) or _disorder(expected, found, match)


def _disorder(expected: list[Occurrence], found: list[Occurrence], match: Match) -> str:
    if match == "in_order":
        for number, (wanted, got) in enumerate(zip(expected, found, strict=True), start=1):
            if not wanted.accepts(got):
                return f"out of order: number {number} is {got}, not {wanted}"
    if match == "subsequence":
        rest = iter(found)
        for number, wanted in enumerate(expected):
            if not any(map(wanted.accepts, rest)):
                return f"out of order: no {wanted} follows {expected[number - 1]}"
    return ""


def _unpaired(expected: list[Occurrence], found: list[Occurrence]) -> tuple[list[Occurrence], list[Occurrence]]:
    takers: dict[int, Occurrence] = {}

    def place(wanted: Occurrence, tried: set[int]) -> bool:
        free = next((at for at, got in enumerate(found) if at not in takers and wanted.accepts(got)), None)
        if free is not None:
            takers[free] = wanted
            return True
        # One that gives some of the arguments may have taken the only call that suits this one.
        for at, taker in list(takers.items()) if wanted.partial and wanted.arguments is not None else ():
            if at not in tried and taker != wanted and wanted.accepts(found[at]):
                tried.add(at)
                if place(taker, tried):
                    takers[at] = wanted
                    return True
        return False

    # Those with arguments choose first: a bare name could take the only call that suits them.
    missing = [call for call in sorted(expected, key=lambda call: call.arguments is None) if not place(call, set())]
    return missing, [got for at, got in enumerate(found) if at not in takers]


def _named(calls: list[Occurrence]) -> str:
    rest = f" and {len(calls) - _MOST_NAMED:,} more" if len(calls) > _MOST_NAMED else ""
    return ", ".join(map(str, calls[:_MOST_NAMED])) + rest
