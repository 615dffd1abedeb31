"""What every reader gives: records with their places, and what the file says about the set."""

import unicodedata
from dataclasses import dataclass, field
from typing import Any

Record = dict[str, Any]

# The format of a set with recorded turns. Release 0.2 would run their tools, and so must refuse it.
RECORDED_FORMAT = 2


@dataclass(frozen=True)
class Records:
    source: str
    # What a record's number counts, for messages: "row", "line" or "case".
    unit: str
    fields: list[str]
    numbered: list[tuple[object, Record]]
    # What to try where no field is the input.
    advice: str = ""
    # Why the header may be the wrong one. Naming the input field settles it.
    doubt: str = ""
    # In any other file, a field called "recorded_tools" is the user's own.
    has_recorded_turns: bool = False
    name: str = ""
    version: str = ""
    pins: tuple[str, ...] = ()
    # The set's other keys, such as a description.
    others: Record = field(default_factory=dict)

    def place(self, number: object) -> str:
        return f"{self.source}, {self.unit} {number}"


def clean(text: str) -> str:
    return unicodedata.normalize("NFC", text).strip()
