"""The words by which `protect` can name a case."""

from collections.abc import Iterable

from caseflip._base.jsonform import Json
from caseflip._base.text import as_text
from caseflip._scorers.expectations import PARTS


def labels_of(tags: Iterable[str], expected: Json) -> set[str]:
    return {*tags, *_labels_in(expected)}


def _labels_in(expected: Json) -> list[str]:
    if isinstance(expected, dict):
        # The parts for other scorers hold names of nodes and tools, which are no labels.
        expected = [value for key, value in expected.items() if key == "answer" or key not in PARTS]
    if isinstance(expected, list):
        return [label for item in expected for label in _labels_in(item)]
    return [as_text(expected)]
