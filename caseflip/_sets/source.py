"""The bytes and the text of a user's file, within the stated limits."""

import re
from pathlib import Path

from caseflip._base.errors import EvalError

MAX_MEGABYTES = 256
MAX_BYTES = MAX_MEGABYTES * 2**20
MAX_NESTING = 64

CONFLICT_MARKER = re.compile(r"^(?:<{7}|>{7}|={7}$)(?: .*)?$", re.MULTILINE)

_FLAGS = {"input": "--input-field", "expected": "--expected-field", "id": "--id-field"}


def option(keyword: str) -> str:
    """An option of `EvalSet.load`, named for readers in Python and on the command line alike."""
    return f"{keyword}= (on the command line, {_FLAGS.get(keyword, f'--{keyword}')})"


def too_large(where: object) -> EvalError:
    return EvalError(f"{where} is larger than the limit of {MAX_MEGABYTES} MB. Split it into several sets.")


def too_deep(where: object) -> EvalError:
    return EvalError(f"{where} is nested deeper than the limit of {MAX_NESTING} levels. Flatten its values.")


def unmerged(where: str, marker: str) -> EvalError:
    return EvalError(f'{where}: "{marker[:40]}" marks a merge conflict. Resolve it, and delete the marker lines.')


def is_lfs_pointer(content: bytes) -> bool:
    return content.startswith(b"version https://git-lfs.")


def read_bytes(path: Path) -> bytes:
    try:
        if path.stat().st_size > MAX_BYTES:
            raise too_large(path)
        with path.open("rb") as file:
            # A pipe or a device states no size.
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise EvalError(f"Cannot read {path}: {error.strerror}.") from error
    if len(content) > MAX_BYTES:
        raise too_large(path)
    return content


def decode(content: bytes, where: object, encoding: str | None) -> str:
    try:
        text = content.decode(encoding or "utf-8").removeprefix("\ufeff")
    except LookupError:
        raise EvalError(f'"{encoding}" is not the name of an encoding. Check {option("encoding")}.') from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise EvalError(
            f"{where}, line {line}: the text is not {encoding or 'UTF-8'}. Save the file as UTF-8, or name "
            f"its encoding with {option('encoding')}. Excel writes cp949 in Korean, gbk in Chinese, cp1252 "
            'in western Europe and the Americas, and utf-16 for "Unicode Text".'
        ) from None
    return text.replace("\r\n", "\n").replace("\r", "\n")


def without_inner_marks(text: str) -> str:
    """Files that were joined end to end each bring their byte-order mark."""
    return text.replace("\n\ufeff", "\n")
