"""Ids for cases that have none. They depend on the case alone, so they survive reordering."""

from collections import defaultdict
from collections.abc import Iterable
from itertools import count
from typing import Any

from caseflip._base.jsonform import canonical, digest, exact_json_form
from caseflip._sets.records import clean

_LONGEST_ID = 80
_HASH_DIGITS = 8


def derive_ids(cases: list[dict[str, Any]], taken: Iterable[str]) -> list[str]:
    """An id for each of `cases`, given as the arguments of Case, that differs from all that are `taken`."""
    ids = [_own_id(case["input"]) for case in cases]
    given = set(taken)
    used = given | set(ids)
    if len(used) == len(given) + len(ids):
        return ids
    holders = defaultdict(list)
    for index, id in enumerate(ids):
        holders[id].append(index)
    for id, indexes in holders.items():
        if len(indexes) > 1:
            # By content, not by position: the same text with two labels must not swap ids when sorted.
            indexes.sort(key=lambda index: _content(cases[index]))
        numbered = (name for number in count(2) if (name := f"{id} #{number}") not in used)
        for index in indexes if id in given else indexes[1:]:
            ids[index] = next(numbered)
    return ids


def _content(case: dict[str, Any]) -> str:
    return canonical(exact_json_form([case["input"], case["expected"], case["extra"], case["tags"]]))


def _own_id(input: Any) -> str:
    text = " ".join(clean(input).split()) if isinstance(input, str) else ""
    if not text:
        return digest(exact_json_form(input))
    if len(text) <= _LONGEST_ID:
        return text
    return f"{text[: _LONGEST_ID - _HASH_DIGITS - 1]}…{digest(text)[:_HASH_DIGITS]}"
