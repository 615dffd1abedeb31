"""Finding a scorer's own part of what a case expects."""

from collections.abc import Mapping

from caseflip._base.jsonform import Json, exact_json_form
from caseflip._model.case import Case
from caseflip._sets.cells import list_in

# An expectation that serves several scorers is a dict with some of these keys.
PARTS = frozenset(
    {"answer", "contains", "matches", "path", "tools", "expected_points", "must_cite", "turns", "pauses", "snapshot"}
)


def part(case: Case, key: str) -> Json:
    """`expected[key]`, or None."""
    return exact_json_form(case.expected.get(key)) if isinstance(case.expected, Mapping) else None


def part_or_whole(case: Case, key: str) -> Json:
    """`expected[key]` where the expectation is a dict, and otherwise all of it."""
    return part(case, key) if isinstance(case.expected, Mapping) else exact_json_form(case.expected)


def as_list(value: Json) -> list[Json]:
    """A list as it is or as a table cell holds it; one item as a list of one."""
    items = list_in(value)
    # "[1]" is more likely a citation than a list.
    if isinstance(items, list) and all(isinstance(item, str | dict) for item in items):
        return items
    if value is None:
        return []
    return value if isinstance(value, list) else [value]


def as_texts(value: Json) -> list[str] | None:
    """The texts in `value`, or None if one is blank or no text: a blank text is found in every answer."""
    items = as_list(value)
    if all(type(item) in (str, int, float) and str(item).strip() for item in items):
        return [str(item) for item in items]
    return None
