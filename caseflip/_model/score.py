"""What one scorer found in one result."""

from dataclasses import KW_ONLY, dataclass


@dataclass(frozen=True)
class Score:
    """A scorer's finding: a number to average, whether it passes, and a note for the reader."""

    __module__ = "caseflip"

    value: float
    _: KW_ONLY
    passed: bool
    note: str = ""
