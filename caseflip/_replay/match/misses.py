"""Saying how a request differs from the nearest recorded one, and what would make it match."""

import heapq
import json
import re
from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from caseflip._base.errors import counted
from caseflip._base.jsonform import Json, JsonObject, canonical
from caseflip._base.text import excerpts, visible
from caseflip._replay.match.matching import Ignore, Likeness, fits
from caseflip._replay.store.calls import Call
from caseflip._replay.store.clock import between

_RECORD_IT = 'Record it with mode="update", or --update.'
_MOST_DIFFERENCES = 4
_MOST_CANDIDATES = 50
_BEFORE, _WIDTH = 30, 110
_ABSENT = object()
# What is new on every run, narrowest first.
_FRESH = {
    "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}": "a random id",
    "0x[0-9a-f]{8,}": "an address in memory",
    "[0-9a-f]{16,}": "a random id",
    "[a-z]+_[A-Za-z0-9]{12,}": "a random id",
    "[0-9a-f]{8,}": "a random id",
    "[0-9]+:[0-9][0-9](?::[0-9.]+)?": "a time of day",
}


class _Difference(NamedTuple):
    place: str
    old: Json
    new: Json


def why_missed(asked: Call, recorded: list[Call], unused: list[Call], ignore: Ignore) -> str:
    """`asked` has no outcome yet, and the others are the calls of its case."""
    recorded, unused = ([call for call in calls if _is_same_kind(call, asked)] for calls in (recorded, unused))
    if not recorded:
        caller = "a scorer" if asked.by_scorer else "the graph"
        callee = f' to the tool "{visible(asked.request.tool)}"' if asked.request.tool else ""
        return f"It holds no call by {caller}{callee} for this case and repeat.\n{_RECORD_IT}"
    if equal := [call for call in recorded if fits(call, asked, ignore)]:
        if any(call.outcome.get("cut_short") for call in equal):
            return f"Its reply was a stream, and was not read to the end when it was recorded.\n{_RECORD_IT}"
        return f"It was recorded {counted(len(equal), 'time')}, and is now made more often.\n{_RECORD_IT}"
    return how_it_differs(asked, unused or recorded, ignore)


def how_it_differs(asked: Call, candidates: list[Call], ignore: Ignore) -> str:
    nearest = _nearest(asked, candidates)
    likeness = Likeness(nearest.moment, asked.moment, ignore)
    differences = list(_differences(nearest.request.form(), asked.request.form(), "", likeness))
    lines = ["It differs from the nearest recorded request in:"]
    for place, old, new in differences[:_MOST_DIFFERENCES]:
        if place == "code" and asked.request.arguments:
            lines.append("  its source code")
            continue
        before, now = excerpts(_shown(old), _shown(new), _WIDTH, _BEFORE)
        lines += [f"  {visible(place)}", f"    recorded: {before}", f"    now:      {now}"]
    if (more := len(differences) - _MOST_DIFFERENCES) > 0:
        lines.append(f"  and {counted(more, 'other place')}")
    return "\n".join([*lines, *_remedies(nearest, asked, differences, ignore)])


def _is_same_kind(call: Call, asked: Call) -> bool:
    return (call.by_scorer, call.request.tool) == (asked.by_scorer, asked.request.tool)


def _nearest(asked: Call, candidates: list[Call]) -> Call:
    parts = set(asked.request.digests)

    def roughly(call: Call) -> tuple[bool, int]:
        same_site = all(call.site.get(key) == asked.site.get(key) for key in ("node", "scorer"))
        return same_site, -len(parts.symmetric_difference(call.request.digests))

    def by_words(call: Call) -> tuple[bool, int, float]:
        # A true edit distance takes minutes on long prompts.
        old, new = _words(call, asked), _words(asked, call)
        return *roughly(call), (old & new).total() / max(1, (old | new).total())

    closest = heapq.nlargest(_MOST_CANDIDATES, candidates, key=roughly)
    return max((call for call in closest if roughly(call) == roughly(closest[0])), key=by_words)


def _words(call: Call, other: Call) -> Counter[str]:
    shared = set(other.request.digests)
    own = [part.form for part in call.request.parts if part.digest not in shared]
    return Counter(canonical(own).replace('"', " ").split())


def _differences(old: Json, new: Json, place: str, likeness: Likeness) -> Iterator[_Difference]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            # A request leaves its settings out when there are none.
            absent = {} if key == "settings" else _ABSENT
            yield from _differences(old.get(key, absent), new.get(key, absent), f"{place}.{key}".lstrip("."), likeness)
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            before, now = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _differences(before, now, f"{place}[{index}]", likeness)
    elif not likeness.holds(old, new):
        yield _Difference(place, old, new)


def _remedies(nearest: Call, asked: Call, differences: list[_Difference], ignore: Ignore) -> list[str]:
    """Recording again does not help where the next run will differ too."""
    tools = sorted(_tools_behind(nearest, asked))
    if tools:
        flag = " ".join(map(visible, tools))
        return [
            "A tool gave another result. If it reaches the outside, or its result is new on every run, record it too: "
            f"tools={visible(json.dumps(tools, ensure_ascii=False))}, or --cassette-tools {flag}.",
            f"Then, or if you changed the tool: {_RECORD_IT[0].lower()}{_RECORD_IT[1:]}",
        ]
    for pattern, what in _FRESH.items():
        if fits(nearest, asked, [*ignore, re.compile(pattern)]):
            return [
                f"That looks like {what}. If it is new on every run, set it aside: "
                f"ignore=[\"{pattern}\"], or --cassette-ignore '{pattern}'.",
                f"Otherwise: {_RECORD_IT[0].lower()}{_RECORD_IT[1:]}",
            ]
    is_dates = all(isinstance(old, str) and between(old) == between(str(new)) for _, old, new in differences)
    if is_dates and nearest.old:
        return [f"If that is the current date or time, one more recording will last. {_RECORD_IT}"]
    if is_dates:
        return [f"That date or time was not the current one on both sides. If it moves, use ignore. {_RECORD_IT}"]
    return [_RECORD_IT]


def _tools_behind(nearest: Call, asked: Call) -> set[str]:
    """The tools whose results are all that differs."""
    old, new = nearest.request, asked.request
    if len(old.digests) != len(new.digests):
        return set()
    likeness = Likeness(nearest.moment, asked.moment, ())
    pairs = zip(old.parts, new.parts, strict=True)
    changed = [
        now for before, now in pairs if before.digest != now.digest and not likeness.holds(before.form, now.form)
    ]
    if not all(part in new.messages and part.form.get("type") == "tool" for part in changed):
        return set()
    calls = [call for message in new.messages for call in message.form.get("tool_calls", ())]
    return set(filter(None, (_tool_name(part.form, calls) for part in changed)))


def _tool_name(result: JsonObject, calls: list[JsonObject]) -> str | None:
    name: str | None = calls[result["answers_call"] - 1]["name"] if "answers_call" in result else result.get("name")
    return name


def _shown(value: Json) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
