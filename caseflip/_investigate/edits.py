"""The difference between two versions of a file, as edits of one line that can be undone in any combination."""

import difflib
import functools
import itertools
import warnings
from collections.abc import Iterator, Sequence, Set
from dataclasses import dataclass
from pathlib import Path

# Above these sizes a file is data, and difflib's time grows with the square of its lines.
_MOST_BYTES = 500_000
_MOST_LINES = 10_000
_MOST_PAIRS_WEIGHED = 2_500


@dataclass(frozen=True, eq=False)
class Edit:
    """One line that was added, removed or replaced. With a `remark`, it is the whole file."""

    file: str
    # In today's file. For a removed line, the line that took its place.
    line: int
    old: bytes | None = None
    new: bytes | None = None
    remark: str = ""


Hunk = tuple[Edit, ...]


class ChangedFile:
    """`old` and `new` are where its two versions lie. One is None for a file that was added or deleted."""

    def __init__(self, name: str, old: Path | None, new: Path | None) -> None:
        self.name, self.old, self.new = name, old, new
        self.old_lines, self.new_lines = _lines(old), _lines(new)
        self._rows: list[bytes | Edit] = []
        if new and self.old_lines is not None and self.new_lines is not None:
            self._rows = list(_rows(name, self.old_lines, self.new_lines))
        runs = itertools.groupby(self._rows, lambda row: isinstance(row, Edit))
        self.hunks: list[Hunk] = [tuple(row for row in run if isinstance(row, Edit)) for edited, run in runs if edited]
        if not self.hunks:
            self.hunks = [(self._as_one_edit(),)]
        self.edits = frozenset(itertools.chain(*self.hunks))

    def _as_one_edit(self) -> Edit:
        if self.new is None:
            return Edit(self.name, 1, old=b"".join(self.old_lines or ()) or None, remark="The file was deleted")
        return Edit(self.name, 1, remark="The file changed as a whole" if self.old else "The file was added")

    def without(self, undone: Set[Edit]) -> bytes | Path | None:
        """Today's file with some edits undone: its text, a file to copy, or None where there is no file."""
        if self.edits <= undone:
            return self.old
        if self.hunks[0][0].remark:
            return self.new
        chosen = (row if isinstance(row, bytes) else row.old if row in undone else row.new for row in self._rows)
        lines = [line for line in chosen if line is not None]
        # A last line may have no line break, and need one now that another follows it.
        return b"".join([line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines[:-1]] + lines[-1:])

    def has_syntax_error(self, undone: Set[Edit]) -> bool:
        """Whether undoing these edits makes one. Knowing that costs no process and no run."""
        if not self.name.endswith(".py") or not isinstance(text := self.without(undone), bytes):
            return False
        return not _compiles(text) and _compiles(b"".join(self.new_lines or ()))


def _compiles(source: bytes) -> bool:
    try:
        with warnings.catch_warnings(action="ignore"):
            compile(source, "", "exec", dont_inherit=True)
    except (SyntaxError, ValueError):
        return False
    return True


def _lines(path: Path | None) -> list[bytes] | None:
    """None for what cannot be split: a link, a binary file or a large one."""
    if path is None:
        return []
    if path.is_symlink() or path.stat().st_size > _MOST_BYTES or b"\0" in (content := path.read_bytes()):
        return None
    lines = content.splitlines(keepends=True)
    return lines if len(lines) <= _MOST_LINES else None


def _rows(file: str, old: list[bytes], new: list[bytes]) -> Iterator[bytes | Edit]:
    # Line ends are no edit: an editor or git may have changed every one.
    bare = [[line.rstrip(b"\r\n") for line in lines] for lines in (old, new)]
    for kind, old_start, old_end, start, end in difflib.SequenceMatcher(None, bare[0], bare[1]).get_opcodes():
        if kind == "equal":
            yield from new[start:end]
            continue
        for before, after in _paired(old[old_start:old_end], new[start:end]):
            yield Edit(file, max(1, min(start + 1, len(new))), before, after)
            start += after is not None


def _paired(old: Sequence[bytes], new: Sequence[bytes]) -> list[tuple[bytes | None, bytes | None]]:
    """Each old line beside the new line that is most like it, in order."""
    if len(old) * len(new) > _MOST_PAIRS_WEIGHED or not (old and new):
        return list(itertools.zip_longest(old, new))
    old_words, new_words = ([set(line.split()) for line in lines] for lines in (old, new))
    Pairs = list[tuple[bytes | None, bytes | None]]

    @functools.cache
    def best(i: int, j: int) -> tuple[float, Pairs]:
        if i == len(old) or j == len(new):
            return 0.0, list(itertools.zip_longest(old[i:], new[j:]))
        shared = len(old_words[i] & new_words[j]) / (len(old_words[i] | new_words[j]) or 1)
        # A little for any pair, so that unlike lines stand side by side too.
        ways = [(0.01 + shared**2, 1, 1), (0.0, 1, 0), (0.0, 0, 1)]
        gain, down, right = max(ways, key=lambda way: way[0] + best(i + way[1], j + way[2])[0])
        rest, pairs = best(i + down, j + right)
        return gain + rest, [(old[i] if down else None, new[j] if right else None), *pairs]

    # From the end, which keeps the recursion shallow.
    for i, j in itertools.product(reversed(range(len(old))), reversed(range(len(new)))):
        best(i, j)
    return best(0, 0)[1]


def patch_of(edits: Sequence[Edit]) -> str:
    """The old lines after a minus, and then today's after a plus."""
    sides = [("-", edit.old) for edit in edits] + [("+", edit.new) for edit in edits]
    lines = [sign + line.decode(errors="replace") for sign, text in sides if text for line in text.splitlines()]
    return "".join(f"{line}\n" for line in [*(f"\\ {edit.remark}" for edit in edits if edit.remark), *lines])


def span_of(edits: Sequence[Edit]) -> tuple[int, int]:
    """The first and last line in today's file."""
    lines = [edit.line for edit in edits if edit.new is not None] or [edits[0].line]
    return min(lines), max(lines)
