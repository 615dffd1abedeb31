"""May results be reused? Only while the fingerprint of what made them is the same."""

import hashlib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Any

from caseflip._base.files import StrPath


@dataclass(frozen=True)
class Fingerprint:
    """A digest or a plain value for each part, under a name that a message can show.

    An `optional` part counts only where both fingerprints have it, as a file that only one process imported.
    """

    parts: Mapping[str, Any]
    optional: Collection[str] = ()

    @classmethod
    def of_those_seen(cls, parts: Mapping[str, Any]) -> "Fingerprint":
        return cls(parts, optional=list(parts))

    def differences(self, other: "Fingerprint") -> list[str]:
        """The names of the parts that differ, in this one's order."""
        alone = (self.parts.keys() ^ other.parts.keys()) & {*self.optional, *other.optional}
        names = (name for name in {**self.parts, **other.parts} if name not in alone)
        return [name for name in names if self.parts.get(name, ...) != other.parts.get(name, ...)]


def file_digest(path: StrPath) -> str | None:
    """None where it cannot be read. Line ends count as LF, since git changes them on checkout.

    Run files store these digests, so the method must stay as it is.
    """
    if not os.path.isfile(path):
        return None
    hash = hashlib.blake2b(digest_size=8)
    try:
        with open(path, "rb") as file:
            for line in file:
                hash.update(line.replace(b"\r\n", b"\n"))
    except OSError:
        return None
    return hash.hexdigest()
