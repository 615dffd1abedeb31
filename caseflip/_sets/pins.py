"""The files that a set depends on."""

import hashlib
import os
from pathlib import Path
from typing import BinaryIO

from caseflip._base.errors import EvalError

# As far as git looks for a zero byte, to tell a binary file from a text.
_BINARY_PROBE = 8000


def content_hash(file: BinaryIO) -> str:
    """The SHA-256 of a file. A text's line ends count as LF, since git changes them on checkout."""
    binary = b"\0" in file.read(_BINARY_PROBE)
    file.seek(0)
    hash = hashlib.sha256()
    for line in file:
        hash.update(line if binary else line.replace(b"\r\n", b"\n"))
    return hash.hexdigest()


def pin_hash(path: Path) -> str:
    if not os.path.isfile(path):
        problem = "is not a file" if os.path.exists(path) else "is missing"
        raise EvalError(f'The set pins {path}, which {problem}. Restore it, or correct "pins".')
    try:
        with path.open("rb") as file:
            return content_hash(file)
    except OSError as error:
        raise EvalError(f"The set pins {path}, which cannot be read: {error.strerror}.") from error


def seen_from(pin: str, home: Path, folder: Path) -> str:
    """A pin that is relative to `home`, as a set in `folder` must write it."""
    if os.path.exists(folder / pin) or not os.path.exists(home / pin):
        return pin
    return Path(os.path.relpath(home / pin, folder)).as_posix()
