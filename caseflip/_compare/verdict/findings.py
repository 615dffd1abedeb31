"""The parts that a verdict is made of."""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from caseflip._base.errors import counted, listing
from caseflip._base.text import Quoted, Sentence

Status = Literal["pass", "fail", "undecided"]

_NAMED = 5


class Finding(NamedTuple):
    status: Status
    reason: Sentence
    # The ids that it counts against the change.
    blamed: tuple[str, ...] = ()


def finding(status: Status, *parts: str, blamed: Iterable[str] = ()) -> Finding:
    return Finding(status, Sentence(*parts), tuple(blamed))


def named(*names: str) -> Quoted:
    return Quoted(listing(names, _NAMED))


def about(status: Status, ids: list[str], what: str, advice: str = "", *, noun: str = "case") -> list[Finding]:
    """`3 cases <what>: "a", "b", "c". <advice>`, or nothing without ids."""
    if not ids:
        return []
    parts = f"{counted(len(ids), noun)} {what}: ", named(*ids), f". {advice}".rstrip()
    return [finding(status, *parts, blamed=ids if status == "fail" else ())]
