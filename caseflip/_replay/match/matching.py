"""Finding the recordings that fit a request: equal ones, or else those that differ only in what may differ."""

import re
from collections.abc import Callable, Iterable, Sequence

from caseflip._base.jsonform import Json
from caseflip._replay.store.calls import Call, Key
from caseflip._replay.store.clock import Moment, are_both_now, between, stamps

Ignore = Sequence[re.Pattern[str]]

# Not "", so that a text in which a pattern finds nothing differs from one in which it does.
_IGNORED = "\0"


class Unused:
    """The recordings that have not been played."""

    def __init__(self, calls: Iterable[Call], ignore: Ignore) -> None:
        self._ignore = ignore
        self._equal: dict[Key, list[Call]] = {}
        self._in_order = dict.fromkeys(calls)
        for call in self._in_order:
            self._equal.setdefault(call.key, []).append(call)

    def fitting(self, asked: Call, usable: Callable[[Call], bool] = bool) -> list[Call]:
        equal = [call for call in self._equal.get(asked.key, ()) if usable(call)]
        if equal or not (asked.moment or self._ignore):
            return equal
        return [call for call in self._in_order if fits(call, asked, self._ignore) and usable(call)]

    def remove(self, call: Call) -> None:
        self._equal[call.key].remove(call)
        del self._in_order[call]

    def left(self) -> list[Call]:
        return list(self._in_order)


def fits(recorded: Call, asked: Call, ignore: Ignore) -> bool:
    old, new = recorded.request, asked.request
    if recorded.by_scorer != asked.by_scorer or len(old.digests) != len(new.digests):
        return False
    likeness = Likeness(recorded.moment, asked.moment, ignore)
    # From the end: recordings of one case differ most in their last message.
    pairs = zip(reversed(old.parts), reversed(new.parts), strict=True)
    return all(before.digest == now.digest or likeness.holds(before.form, now.form) for before, now in pairs)


class Likeness:
    """Equality, once the ignored texts and each side's own "now" are set aside."""

    def __init__(self, then: Moment | None, now: Moment | None, ignore: Ignore) -> None:
        self._moments = (then, now) if then and now else None
        self._ignore = ignore

    def holds(self, old: Json, new: Json) -> bool:
        if type(old) is not type(new):
            return False
        if isinstance(old, dict):
            return old.keys() == new.keys() and all(self.holds(old[key], new[key]) for key in old)
        if isinstance(old, list):
            return len(old) == len(new) and all(map(self.holds, old, new))
        return bool(old == new) or self._texts_fit(str(old), str(new))

    def _texts_fit(self, old: str, new: str) -> bool:
        if self._differ_in_the_clock(old, new):
            return True
        for pattern in self._ignore:
            old, new = (pattern.sub(lambda found: found[0] and _IGNORED, text) for text in (old, new))
        return bool(self._ignore) and (old == new or self._differ_in_the_clock(old, new))

    def _differ_in_the_clock(self, old: str, new: str) -> bool:
        if not self._moments or between(old) != between(new):
            return False
        then, now = self._moments
        return all(
            old[before.start : before.end] == new[after.start : after.end] or are_both_now(before, then, after, now)
            for before, after in zip(stamps(old), stamps(new), strict=True)
        )
