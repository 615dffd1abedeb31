"""A notebook writes every version to the same files. So a note beside each says what made its results."""

import json
import uuid
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path

from caseflip._base.files import write_text
from caseflip._base.fingerprint import Fingerprint, file_digest
from caseflip._base.jsonform import Json


@dataclass
class Provenance:
    # Each key is shown to the user when its value has changed.
    parts: dict[str, Json]
    # A digest of each file that was imported. A node may import more as it runs.
    files: dict[str, str | None] = field(default_factory=dict)
    # The time of the whole run's file, once there is one.
    saved: int | None = None
    # Until both versions have run.
    is_open: bool = True
    id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def beside(cls, results: Path) -> "Provenance | None":
        with suppress(OSError, ValueError, TypeError):
            return cls(**json.loads(_note(results).read_bytes()))
        return None

    def change(self, parts: dict[str, Json]) -> str | None:
        """The first thing that is no longer as it was."""
        now = Fingerprint(parts | {file: file_digest(file) for file in self.files}, parts.keys() - self.parts.keys())
        changed = Fingerprint(self.parts | self.files).differences(now)
        return next((Path(name).name if name in self.files else name for name in changed), None)

    @contextmanager
    def kept_beside(self, results: Path, files: Iterable[str]) -> Iterator[None]:
        """`files` is read again at the end."""
        self.write(results, files)
        try:
            yield
        finally:
            self.write(results, files)

    def write(self, results: Path, files: Iterable[str] = ()) -> None:
        self.files |= {file: file_digest(file) for file in sorted(files) if file not in self.files}
        write_text(_note(results), json.dumps(asdict(self)))


def _note(results: Path) -> Path:
    return results.with_name(f".{results.name}.provenance")
