"""Stored files: replaced whole or not at all, and marked with their format."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from caseflip._base.errors import EvalError

FORMAT = 1

StrPath = str | os.PathLike[str]


def check_format(found: object, path: StrPath, newest: int = FORMAT) -> None:
    if type(found) is not int or found < 1:
        raise EvalError(f'{path}: "format" is {found!r}, which no release of caseflip writes.')
    if found > newest:
        raise EvalError(
            f"{path} is in format {found}, and this caseflip reads up to format {newest}. Upgrade caseflip."
        )


def utf8(text: str) -> bytes:
    # Half of a surrogate pair has no UTF-8 form. Its backslash form is also its JSON escape.
    return text.encode("utf-8", "backslashreplace")


def cannot_write(path: StrPath, error: OSError) -> EvalError:
    # mkdir reports a file in a folder's place as "File exists", which points the wrong way.
    cause = f"{error.filename} is not a folder" if isinstance(error, FileExistsError) else error.strerror
    return EvalError(f"Cannot write {path}: {cause or error}.")


@contextmanager
def replacing(path: StrPath) -> Iterator[BinaryIO]:
    """A file that takes the place of `path` when the block ends well. Folders are made as needed."""
    target = Path(os.path.realpath(path))
    draft = target.parent / f".{uuid.uuid4().hex}.tmp"
    try:
        target.parent.mkdir(parents=True, exist_ok=True)
        with draft.open("wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise cannot_write(path, error) from error
    finally:
        with suppress(OSError):
            draft.unlink()


def write_text(path: StrPath, text: str) -> None:
    with replacing(path) as file:
        file.write(utf8(text))
