"""What an investigation of a git revision could not see of the change, or gave both versions alike."""

from collections.abc import Iterator
from pathlib import PurePosixPath

from caseflip._base.text import Quoted, Sentence
from caseflip._compare.comparison_data import ComparisonData


def is_assumed(comparison: ComparisonData, file: str) -> bool:
    """Whether `assume_same` names this file, or a folder that holds it. Paths are from the repository's root."""
    assumed = (comparison.investigation or {}).get("assume_same", ())
    return any(PurePosixPath(file).is_relative_to(path) for path in assumed)


def disclosures(comparison: ComparisonData) -> Iterator[Sentence]:
    """What every verdict ends with, whatever its status."""
    if assumed := (comparison.investigation or {}).get("assume_same"):
        yield Sentence("Assumed to make no difference: ", Quoted(", ".join(f'"{path}"' for path in assumed)), ".")
