"""Undone the hunks that only load together, such as those of a rename, by the names that they add or remove."""

import io
import itertools
import keyword
import re
import tokenize
from collections.abc import Sequence
from contextlib import suppress
from pathlib import PurePosixPath

from caseflip._investigate.edits import ChangedFile, Edit, Hunk

Group = tuple[Hunk, ...]

_WORD = re.compile(r"[^\W\d]\w*")
# In a text, only a placeholder or a quoted key or path is a name. Prose would tie every prompt to every other.
_NAME_IN_TEXT = re.compile(r"""\{\s*([^\W\d]\w*)|["']([\w./:-]+)["']""")


def grouped(files: Sequence[ChangedFile]) -> list[Group]:
    """Every edit is in one hunk, and every hunk in one group. Both keep the order of the files."""
    names = _Names(files)
    hunks = [part for file in files for hunk in file.hunks for part in _renames_apart(hunk, names)]
    leaders = list(range(len(hunks)))
    first_with: dict[str, int] = {}

    def leader(index: int) -> int:
        while leaders[index] != index:
            leaders[index] = index = leaders[leaders[index]]
        return index

    for index, hunk in enumerate(hunks):
        for name in set().union(*map(names.moved_by, hunk)):
            leaders[leader(index)] = leader(first_with.setdefault(name, index))
    groups: dict[int, list[Hunk]] = {}
    for index, hunk in enumerate(hunks):
        groups.setdefault(leader(index), []).append(hunk)
    return list(map(tuple, groups.values()))


def _renames_apart(hunk: Hunk, names: "_Names") -> list[Hunk]:
    """A line that only follows a rename must not tie its neighbours to that rename."""
    return [tuple(part) for _, part in itertools.groupby(hunk, names.is_rename)]


class _Names:
    """The names that only one of the two versions has."""

    def __init__(self, files: Sequence[ChangedFile]) -> None:
        self._in_line: dict[tuple[str, bytes | None], set[str]] = {}
        self._of_file = {file.name: {_stem(file.name)} for file in files if not (file.old and file.new)}
        old = set().union(*(self._read(file.name, file.old_lines or []) for file in files))
        new = set().union(*(self._read(file.name, file.new_lines or []) for file in files))
        self._moved = (old ^ new).union(*self._of_file.values())

    def _read(self, file: str, lines: list[bytes]) -> set[str]:
        texts = [line.decode(errors="replace") for line in lines]
        found = [set(_WORD.findall(" ".join(itertools.chain(*_NAME_IN_TEXT.findall(text))))) for text in texts]
        if file.endswith(".py"):
            with suppress(tokenize.TokenError, SyntaxError, IndexError):
                for token in tokenize.generate_tokens(io.StringIO("".join(texts), newline=None).readline):
                    if token.type == tokenize.NAME and not keyword.iskeyword(token.string):
                        found[token.start[0] - 1].add(token.string)
        for line, names in zip(lines, found, strict=True):
            self._in_line.setdefault((file, line), set()).update(names)
        return set().union(*found)

    def moved_by(self, edit: Edit) -> set[str]:
        in_lines = (self._in_line.get((edit.file, line), set()) for line in (edit.old, edit.new))
        return self._of_file.get(edit.file, set()).union(*in_lines) & self._moved

    def is_rename(self, edit: Edit) -> bool:
        if edit.old is None or edit.new is None or not (moved := self.moved_by(edit)):
            return False
        old, new = (
            _WORD.sub(lambda word: "" if word[0] in moved else word[0], line.decode(errors="replace")).strip()
            for line in (edit.old, edit.new)
        )
        return old == new


def _stem(file: str) -> str:
    """The name by which other files import or open it."""
    path = PurePosixPath(file)
    return path.parent.name if path.stem == "__init__" else path.stem
