"""Grouping the newly broken cases by their leads."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

from caseflip._base.jsonform import Json
from caseflip._compare.causes.difference import Difference
from caseflip._compare.causes.leads import Evidence, Rank
from caseflip._compare.pairs import Pair


@dataclass(frozen=True)
class Cause:
    """Newly broken cases whose runs differ at one node or tool, in one way. A lead to follow, not a proof.

    `kind` is `wrote` (other values for `keys`), `route`, `error`, `timeout`, `paused`, `ran` (in one run only),
    `retrieved` (other documents for the same query) or `stopped` (a reply was cut off, filtered or refused).
    It is `outside` when no node differs, and `unclear` when no difference stands out; then `node` is empty.
    With a `tool`, the keys of `wrote` are "output" or "arguments", and `node` is the one that acted differently:
    the model's where it chose another call.

    `old`, `new` and `turn` are those of the case `example`; `turn` counts from 0, and is None with no user. The
    rates are the shares of broken and of still-passing cases that show this difference, among those that reach the
    node or call the tool; `passing_rate` is None when no still-passing case does.
    """

    node: str
    keys: list[str]
    ids: list[str]
    kind: str
    example: str
    old: Json
    new: Json
    broken_rate: float
    passing_rate: float | None
    tool: str | None = None
    turn: int | None = None


@dataclass(frozen=True, kw_only=True)
class CountedCause(Cause):
    # Behind each rate: the cases that show the difference, and those that reach the node.
    broken_count: tuple[int, int]
    passing_count: tuple[int, int]


class _Place(NamedTuple):
    node: str
    kind: str
    keys: tuple[str, ...] = ()
    tool: str | None = None
    # Errors of two types are two faults. So are a tool that is now called and one that no longer is.
    detail: tuple[str, ...] = ()


class _Member(NamedTuple):
    pair: Pair
    rank: Rank
    lead: list[Difference]


def find_causes(broken: list[Pair], passing: list[Pair], others: Iterable[Pair] = ()) -> list[CountedCause]:
    """Those with firm evidence come first, by size. `others` only show how the tools behaved."""
    if not broken:
        return []
    evidence = Evidence(broken, passing, others)
    groups: dict[_Place, list[_Member]] = defaultdict(list)
    for pair in broken:
        member = _Member(pair, *evidence.lead(pair.id))
        groups[_place(member)].append(member)

    def order(place: _Place) -> tuple[object, ...]:
        rank = min(member.rank for member in groups[place])
        firmness = Rank.SAME_INPUT if place.kind == "outside" else rank
        return max(firmness, Rank.ALSO_IN_PASSING), -len(groups[place]), rank, place._replace(tool=place.tool or "")

    return [_cause(place, groups[place], evidence) for place in sorted(groups, key=order)]


def _place(member: _Member) -> _Place:
    if not member.lead:
        old, new = member.pair.shown_repeats()
        return _Place("", "outside" if old.has_steps_of(new) else "unclear")
    node, kind, path, tool = member.lead[0].signature
    if kind != "wrote":
        return _Place(node, kind, tool=tool, detail=path)
    keys = tuple(dict.fromkeys(one.signature.path[0] for one in member.lead))
    # Only a case that made the same call in both runs may be told that it did.
    return _Place(node, kind, keys, tool, ("no same call",) if tool and not _has_old_value(member) else ())


def _cause(place: _Place, members: list[_Member], evidence: Evidence) -> CountedCause:
    shown = list(map(_old_and_new, members))
    texts = list(map(repr, shown))
    counts = Counter(texts)
    usual = max(range(len(members)), key=lambda at: (_has_old_value(members[at]), counts[texts[at]]))
    example = members[usual]
    if signatures := list({one.signature for member in members for one in member.lead}):
        broken_count, passing_count = evidence.suspects.counts(signatures), evidence.control.counts(signatures)
    else:
        broken_count, passing_count = (len(members), len(members)), (0, 0)
    return CountedCause(
        node=place.node,
        keys=list(place.keys),
        ids=[member.pair.id for member in members],
        kind=place.kind,
        example=example.pair.id,
        old=shown[usual][0],
        new=shown[usual][1],
        broken_rate=broken_count[0] / broken_count[1],
        passing_rate=passing_count[0] / passing_count[1] if passing_count[1] else None,
        broken_count=broken_count,
        passing_count=passing_count,
        tool=place.tool,
        turn=example.lead[0].turn if example.lead and example.pair.new[0].is_conversation else None,
    )


def _has_old_value(member: _Member) -> bool:
    return any(difference.old is not None for difference in member.lead)


def _old_and_new(member: _Member) -> tuple[Json, Json]:
    if not member.lead:
        old, new = member.pair.shown_repeats()
        return old.answer, new.error or new.answer
    first = member.lead[0]
    if first.signature.kind != "wrote":
        return first.old, first.new
    by_key = {one.signature.path[0]: one for one in reversed(member.lead)}
    return {key: by_key[key].old for key in sorted(by_key)}, {key: by_key[key].new for key in sorted(by_key)}
