"""The difference between two versions of a file, as edits of one line that can be undone in any combination."""

import difflib
import filecmp
import functools
import itertools
import re
import stat
import warnings
from collections.abc import Iterator, Mapping, Sequence, Set
from dataclasses import dataclass, replace
from pathlib import Path

from caseflip._llm.secrets import HIDDEN

# Above these sizes a file is data, and difflib's time grows with the square of its lines.
_MOST_BYTES = 500_000
_MOST_LINES = 10_000
_MOST_PAIRS_WEIGHED = 2_500
_MOST_ORIGINS = 200
_QUOTES = re.compile(rb"""^[^"']*[=(] *[rf]?("{3}|'{3})\\?|("{3}|'{3})[^"'\r\n]*(?=[\r\n]*$)""")
_OF_SECRETS = re.compile(
    r"(^|/)(\.env[^/]*|\.(netrc|npmrc|pypirc|pgpass)|id_(rsa|ecdsa|ed25519)|[^/]*\.(env|pem|key)"
    r"|([^/]*[._-])?(secrets?|credentials?|service.account)([._-][^/]*)?(?<!\.md))$|(^|/)\.?secrets/",
    re.IGNORECASE,
)
_NAME_OF_VALUE = re.compile(r"""\s*(#\s*)?(export\s+)?["']?[A-Za-z_][\w.-]{0,40}["']?\s*(=(?!=|\s*$)|:(?=[\s"']))\s*""")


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

    def __init__(self, name: str, old: Path | None, new: Path | None, old_name: str | None = None) -> None:
        self.name, self.old, self.new, self.old_name = name, old, new, old_name or name
        self.old_lines, self.new_lines = _lines(old), _lines(new)
        self._rows: list[bytes | Edit] = []
        if new and self.old_lines is not None and self.new_lines is not None:
            self._rows = list(_rows(name, self.old_lines, self.new_lines))
        self.hunks = _runs(self._rows)
        self._whole = None if self.hunks or is_same(old, new) else self._as_one_edit()
        self._content = frozenset(itertools.chain(*self.hunks, filter(None, [self._whole])))
        self.rename = Edit(name, 1, remark=f"The file was renamed from {old_name}") if old_name else None
        self._mode = None
        if old and new and is_executable(old) != is_executable(new):
            self._mode = Edit(name, 1, remark=f"The file is {'now' if is_executable(new) else 'no longer'} executable")
        self.hunks += [(edit,) for edit in (self._whole, self._mode, self.rename) if edit]
        # For an added line that came from another file, how the text differs there.
        self._moved: dict[Edit, list[Edit]] = {}

    @property
    def edits(self) -> frozenset[Edit]:
        return frozenset(itertools.chain(*self.hunks))

    @property
    def has_moved_text(self) -> bool:
        return bool(self._moved)

    def _as_one_edit(self) -> Edit:
        if self.new is None:
            return Edit(self.name, 1, old=b"".join(self.old_lines or ()) or None, remark="The file was deleted")
        return Edit(self.name, 1, remark="The file changed as a whole" if self.old else "The file was added")

    def trace_moved_text(self, removed: Sequence[Sequence[bytes]]) -> None:
        """Where added lines are mostly one of the `removed` blocks, the lines that really differ become edits too.

        Their hunks come first, so that a search prefers one of them to the whole move.
        """
        for hunk in _runs(self._rows):
            added = [edit for edit in hunk if edit.new is not None]
            rows = _against_origin(self.name, [edit.new or b"" for edit in added], removed)
            found: list[bytes | Edit] = []
            at = 0
            for row in rows:
                outer = added[min(at, len(added) - 1)]
                if isinstance(row, Edit):
                    self._moved.setdefault(outer, []).append(row := replace(row, line=added[0].line + at))
                found.append(row)
                at += isinstance(row, bytes) or row.new is not None
            self.hunks[:0] = _runs(found)

    def name_without(self, undone: Set[Edit]) -> str:
        return self.old_name if self.rename in undone else self.name

    def is_executable_without(self, undone: Set[Edit]) -> bool:
        source = self.old if self._mode in undone or self.new is None else self.new
        return source is not None and is_executable(source)

    def without(self, undone: Set[Edit]) -> bytes | Path | None:
        """Today's file with some edits undone: its text, a file to copy, or None where there is no file."""
        is_old = self._content <= undone
        if is_old or self._whole or self.edits.isdisjoint(undone):
            source = self.old if is_old else self.new
            is_faithful = source is None or is_executable(source) == self.is_executable_without(undone)
            return source if source is None or is_faithful or source.is_symlink() else source.read_bytes()
        chosen = (
            line for row in self._rows for line in ([row] if isinstance(row, bytes) else self._shown(row, undone))
        )
        lines = [line for line in chosen if line is not None]
        # A last line may have no line break, and need one now that another follows it.
        return b"".join([line if line.endswith((b"\n", b"\r")) else line + b"\n" for line in lines[:-1]] + lines[-1:])

    def _shown(self, edit: Edit, undone: Set[Edit]) -> list[bytes | None]:
        if edit in undone:
            return [edit.old]
        inner = [one for one in self._moved.get(edit, ()) if one in undone]
        own = next((one.old for one in inner if one.new is not None), edit.new)
        restored = [one for one in inner if one.new is None]
        before, after = ([one.old for one in restored if (one.line > edit.line) == side] for side in (False, True))
        return [*before, own, *after]

    def has_syntax_error(self, undone: Set[Edit]) -> bool:
        """Whether undoing these edits makes one. Knowing that costs no process and no run."""
        if not self.name.endswith(".py") or not isinstance(text := self.without(undone), bytes):
            return False
        return not _compiles(text) and _compiles(b"".join(self.new_lines or ()))


def changed_files(
    names: Sequence[str], old: Mapping[str, Path], new: Mapping[str, Path], renamed: Mapping[str, str]
) -> list[ChangedFile]:
    """`old` and `new` say where each file lies. `renamed` gives the old name for today's."""
    gone = set(renamed.values())
    files = [
        ChangedFile(name, old.get(renamed.get(name, name)), new.get(name), renamed.get(name))
        for name in names
        if name not in gone
    ]
    removed = {file.name: [block for hunk in file.hunks if len(block := _removed(hunk)) > 2] for file in files}
    origins = [(name, block) for name, blocks in removed.items() for block in blocks][:_MOST_ORIGINS]
    for file in files:
        file.trace_moved_text([block for name, block in origins if name != file.name])
    return sorted(files, key=lambda file: not file.has_moved_text)


def is_executable(path: Path) -> bool:
    return not path.is_symlink() and bool(path.stat().st_mode & stat.S_IXUSR)


def is_same(old: Path | None, new: Path | None) -> bool:
    return bool(old and new and not (old.is_symlink() or new.is_symlink()) and filecmp.cmp(old, new, shallow=False))


def _runs(rows: Sequence[bytes | Edit]) -> list[Hunk]:
    runs = itertools.groupby(rows, lambda row: isinstance(row, Edit))
    return [tuple(row for row in run if isinstance(row, Edit)) for edited, run in runs if edited]


def _removed(hunk: Hunk) -> list[bytes]:
    return [line for edit in hunk for line in (edit.old or b"").splitlines(keepends=True)]


def _against_origin(file: str, added: list[bytes], removed: Sequence[Sequence[bytes]]) -> list[bytes | Edit]:
    """The added lines as an edit of the removed block that they came from. Nothing if they are new."""
    texts = {line.strip() for line in added} - {b""}
    block = max(removed, key=lambda block: len(texts.intersection(map(bytes.strip, block))), default=())
    shared = texts.intersection(map(bytes.strip, block))
    if len(shared) < 2 or 2 * len(shared) < min(len(texts), len(block)):
        return []
    (first, last), (start, end) = _span(block, shared), _span(added, shared)
    # One more line at each end, since that may be the one that changed. The quotes around a prompt are not its text.
    origin = [*_text_of(block[max(first - 1, 0) : first]), *block[first:last], *_text_of(block[last : last + 1])]
    indents = [line[: len(line) - len(line.lstrip())] for line in (block[first], added[start])]
    origin = [indents[1] + line.removeprefix(indents[0]) if line.strip() else line for line in origin]
    head, tail = (len(_text_of(lines)) for lines in (added[max(start - 1, 0) : start], added[end : end + 1]))
    start, end = start - head, end + tail
    return [*added[:start], *_rows(file, origin, added[start:end]), *added[end:]]


def _span(lines: Sequence[bytes], shared: Set[bytes]) -> tuple[int, int]:
    places = [at for at, line in enumerate(lines) if line.strip() in shared]
    return places[0], places[-1] + 1


def _text_of(lines: Sequence[bytes]) -> list[bytes]:
    texts = [_QUOTES.sub(b"", line) for line in lines]
    return [text for text, line in zip(texts, lines, strict=True) if text.strip() and (text == line or len(text) > 9)]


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
    if holds_secrets(edits[0].file):
        lines = [line[0] + _without_value(line[1:]) for line in lines]
    return "".join(f"{line}\n" for line in [*(f"\\ {edit.remark}" for edit in edits if edit.remark), *lines])


def holds_secrets(file: str) -> bool:
    """Whether its name says so. No report shows the values in such a file."""
    return bool(_OF_SECRETS.search(file))


def _without_value(line: str) -> str:
    name = _NAME_OF_VALUE.match(line)
    return (name[0] if name else "") + HIDDEN if line.strip() else line


def span_of(edits: Sequence[Edit]) -> tuple[int, int]:
    """The first and last line in today's file."""
    lines = [edit.line for edit in edits if edit.new is not None] or [edits[0].line]
    return min(lines), max(lines)
