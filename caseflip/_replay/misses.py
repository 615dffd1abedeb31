"""Saying how a request differs from the nearest recorded one."""

import json
from collections import Counter
from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._base.jsonform import Json, JsonObject, canonical
from caseflip._base.text import excerpts, visible

_MOST_DIFFERENCES = 4
_BEFORE, _WIDTH = 30, 110
_ABSENT = object()


def why_missed(asked: JsonObject, recorded: list[JsonObject], unused: list[JsonObject]) -> str:
    """`asked` is a call with no reply yet, and the others are those of its case."""
    if not recorded:
        caller = "a scorer" if "scorer" in asked else "the graph"
        return f"It holds no call by {caller} for this case and repeat."
    if equal := [call for call in recorded if canonical(call["request"]) == canonical(asked["request"])]:
        if any(call.get("cut_short") for call in equal):
            return "Its reply was a stream, and was not read to the end when it was recorded."
        return f"It was recorded {counted(len(equal), 'time')}, and is now made more often."
    nearest = max(unused or recorded, key=lambda call: _likeness(call, asked))
    differences = list(_differences(nearest["request"], asked["request"], ""))
    lines = ["It differs from the nearest recorded request in:"]
    for place, old, new in differences[:_MOST_DIFFERENCES]:
        before, now = excerpts(_shown(old), _shown(new), _WIDTH, _BEFORE)
        lines += [f"  {visible(place)}", f"    recorded: {before}", f"    now:      {now}"]
    if (more := len(differences) - _MOST_DIFFERENCES) > 0:
        lines.append(f"  and {counted(more, 'other place')}")
    return "\n".join(lines)


def _likeness(call: JsonObject, asked: JsonObject) -> tuple[bool, float]:
    # By shared words: a true edit distance takes minutes on long prompts.
    old, new = (Counter(canonical(each["request"]).replace('"', " ").split()) for each in (call, asked))
    same_place = all(call.get(key) == asked.get(key) for key in ("node", "scorer"))
    return same_place, (old & new).total() / (old | new).total()


def _differences(old: Json, new: Json, place: str) -> Iterator[tuple[str, Json, Json]]:
    if isinstance(old, dict) and isinstance(new, dict):
        for key in old | new:
            # A request leaves its settings out when there are none.
            absent = {} if key == "settings" else _ABSENT
            yield from _differences(old.get(key, absent), new.get(key, absent), f"{place}.{key}".lstrip("."))
    elif isinstance(old, list) and isinstance(new, list):
        for index in range(max(len(old), len(new))):
            before, now = (side[index] if index < len(side) else _ABSENT for side in (old, new))
            yield from _differences(before, now, f"{place}[{index}]")
    elif _shown(old) != _shown(new):
        yield place, old, new


def _shown(value: Json) -> str:
    return "nothing" if value is _ABSENT else json.dumps(value, ensure_ascii=False)
