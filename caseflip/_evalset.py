"""An eval set: cases with a version, and the files that they depend on."""

import hashlib
from collections import Counter
from collections.abc import Iterable, Iterator
from pathlib import Path

from caseflip._cases import Case
from caseflip._errors import EvalError, listing
from caseflip._files import StrPath


class EvalSet:
    """Cases in a fixed order. `cases` includes the retired ones."""

    __module__ = "caseflip"

    def __init__(
        self, cases: Iterable[Case], *, name: str = "", version: str = "", pins: Iterable[StrPath] = ()
    ) -> None:
        self.cases = tuple(cases)
        self.name = name
        self.version = str(version)
        self.pins = tuple(Path(pin).as_posix() for pin in ([pins] if isinstance(pins, str | Path) else pins))
        # Pins are relative to this folder: the set's own where it came from a file.
        self._folder = Path.cwd()
        for case in self.cases:
            if not isinstance(case, Case):
                raise EvalError(f"An EvalSet holds Case objects, not {type(case).__name__}.")
        repeated = [id for id, count in Counter(case.id for case in self.cases).items() if count > 1]
        if repeated:
            raise EvalError(f"More than one case has the id {listing(repeated)}. Give each case its own id.")

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def _pin_hashes(self) -> dict[str, str]:
        hashes = {}
        for pin in self.pins:
            try:
                hashes[pin] = hashlib.sha256((self._folder / pin).read_bytes()).hexdigest()
            except OSError as error:
                raise EvalError(f"The set pins {self._folder / pin}: {error.strerror}.") from error
        return hashes
