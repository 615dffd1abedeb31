"""An eval set: cases with a version, and the files that they depend on."""

import copy
import os
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, counted, listing, suggestion
from caseflip._base.files import StrPath, write_text
from caseflip._base.jsonform import canonical, exact_json_form
from caseflip._base.memory import collector_paused
from caseflip._base.wrapping import inner
from caseflip._model.case import Case
from caseflip._sets.building import build, refuse
from caseflip._sets.fields import Choices
from caseflip._sets.pins import pin_hash, seen_from
from caseflip._sets.reading import read_records
from caseflip._sets.sampling import spread_order
from caseflip._sets.source import option, read_bytes
from caseflip._sets.writing import set_text

if TYPE_CHECKING:
    import pandas as pd


@dataclass
class SetFile:
    """The inside of an EvalSet: what is known of the file that it came from."""

    # Pins are relative to this.
    folder: Path = field(default_factory=Path.cwd)
    # The file itself and how it was read, so that another version of it can be read alike.
    path: Path | None = None
    options: dict[str, Any] = field(default_factory=dict)
    # The file's other keys, such as a description, which `save` writes back.
    others: dict[str, Any] = field(default_factory=dict)
    # The ids whose `retired` says no. To `convert`, that differs from a blank.
    said_running: frozenset[str] = frozenset()
    # Which of the file's fields were read, for a command to say.
    fields_read: str = ""


class EvalSet:
    """Cases in a fixed order. `cases` includes the retired ones.

    Two sets are equal when their cases, versions and pins are. The name is only a label.
    """

    __module__ = "caseflip"

    def __init__(
        self, cases: Iterable[Case], *, name: str = "", version: str = "", pins: Iterable[StrPath] = ()
    ) -> None:
        self.cases = tuple(cases)
        self.name = name
        self.version = str(version)
        self.pins = tuple(Path(pin).as_posix() for pin in ([pins] if isinstance(pins, str | Path) else pins))
        self._file = SetFile()
        for case in self.cases:
            if not isinstance(case, Case):
                raise EvalError(f"An EvalSet holds Case objects, not {type(case).__name__}.")
        repeated = [id for id, count in Counter(case.id for case in self.cases).items() if count > 1]
        if repeated:
            raise EvalError(f"More than one case has the id {listing(repeated)}. Give each case its own id.")

    @classmethod
    def load(
        cls,
        path: StrPath,
        *,
        input: str | Sequence[str] | None = None,
        expected: str | Sequence[str] | None = None,
        id: str | None = None,
        encoding: str | None = None,
        columns: Sequence[str] | None = None,
    ) -> "EvalSet":
        """Read JSON, JSON Lines, YAML, CSV, TSV, delimited text or xlsx.

        `input`, `expected` and `id` name fields whose names are not the usual ones; a list of fields makes
        a dict, and "a.b" reaches into a field. `columns` names the columns of a table that has no header.
        """
        file = Path(path).expanduser()
        return parse_set(
            read_bytes(file),
            file,
            str(file),
            input=input,
            expected=expected,
            id=id,
            encoding=encoding,
            columns=columns,
        )

    @classmethod
    def from_frame(
        cls,
        frame: "pd.DataFrame",
        *,
        input: str | Sequence[str] | None = None,
        expected: str | Sequence[str] | None = None,
        id: str | None = None,
    ) -> "EvalSet":
        """One case per row of a DataFrame. Its columns are found as `load` finds fields."""
        from caseflip._sets.frames import frame_records

        return cls(Case(**case) for case in build(frame_records(frame), Choices(input, expected, id)).cases)

    def save(self, path: StrPath) -> None:
        """Write the set as JSON, replacing the file in one step."""
        file = Path(path).expanduser()
        if file.suffix.lower() != ".json":
            raise EvalError(f"A set is saved as JSON, so {file} must end in .json.")
        pins = [seen_from(pin, self._file.folder, file.absolute().parent) for pin in self.pins]
        name = "" if self.name == file.stem else self.name
        write_text(file, set_text(self.cases, name=name, version=self.version, pins=pins, others=self._file.others))

    def select(
        self,
        *,
        ids: Iterable[str] | None = None,
        tags: Iterable[str] | None = None,
        sample: int | None = None,
        seed: int = 0,
    ) -> "EvalSet":
        """The cases that have one of `ids` and one of `tags`, or a `sample` of those, in the set's order.

        A sample is spread over the expected values. Retired cases do not count towards it, and stay in the
        selection so that a comparison can list them.
        """
        cases = self.cases
        if ids is not None:
            wanted = _known(ids, {case.id for case in self}, "id")
            cases = tuple(case for case in cases if case.id in wanted)
        if tags is not None:
            wanted = _known(tags, {tag for case in self for tag in case.tags}, "tag")
            cases = tuple(case for case in cases if wanted.intersection(case.tags))
        if sample is not None:
            wanted = _sample([case for case in cases if not case.retired], sample, seed)
            cases = tuple(case for case in cases if case.retired or case.id in wanted)
        if not cases:
            raise EvalError("The selection has no cases. Ask for more ids or tags.")
        selection = copy.copy(self)
        selection.cases = cases
        return selection

    def __len__(self) -> int:
        return len(self.cases)

    def __iter__(self) -> Iterator[Case]:
        return iter(self.cases)

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, EvalSet):
            return NotImplemented
        return (self.cases, self.version, self.pins) == (other.cases, other.version, other.pins)

    def __repr__(self) -> str:
        name = f" {self.name!r}" if self.name else ""
        version = f" version {self.version!r}" if self.version else ""
        retired = sum(bool(case.retired) for case in self)
        aside = f", {retired:,} of them retired" if retired else ""
        return f"<EvalSet{name}{version}: {counted(len(self), 'case')}{aside}>"

    def __inner__(self) -> SetFile:
        return self._file


def pin_hashes(evalset: EvalSet) -> dict[str, str]:
    return {pin: pin_hash(inner(evalset).folder / pin) for pin in evalset.pins}


def parse_set(
    content: bytes,
    path: Path,
    source: str,
    *,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
    on_repeat: Callable[[str], None] = refuse,
    **fields: Any,
) -> EvalSet:
    """The set that `path` would hold with this content. `source` is its name in messages."""
    if columns is not None and (isinstance(columns, str) or not all(isinstance(c, str) for c in columns)):
        raise EvalError(f'{option("columns")} takes a list of names, such as ["text", "label"].')
    choices = Choices(**fields)
    with collector_paused():
        records = read_records(content, path, choices.header_score, source=source, encoding=encoding, columns=columns)
        arguments, fields_read = build(records, choices, on_repeat)
        cases = [Case(**case) for case in arguments]
    evalset = EvalSet(cases, name=records.name or path.stem, version=records.version, pins=records.pins)
    inner(evalset).folder = Path(os.path.abspath(path)).parent
    inner(evalset).path = Path(os.path.realpath(path))
    inner(evalset).options = {"encoding": encoding, "columns": columns, **fields}
    inner(evalset).others = records.others
    inner(evalset).fields_read = fields_read
    inner(evalset).said_running = frozenset(case["id"] for case in arguments if case["retired"] is False)
    return evalset


def _known(asked: Iterable[str], known: Collection[str], noun: str) -> set[str]:
    wanted = {str(name) for name in ([asked] if isinstance(asked, str | int) else asked)}
    if unknown := sorted(wanted.difference(known)):
        raise EvalError(f"No case has the {noun} {listing(unknown)}.{suggestion(unknown[0], known)}")
    return wanted


def _sample(cases: list[Case], size: int, seed: int) -> set[str]:
    if isinstance(size, bool) or not isinstance(size, int) or size < 1:
        raise EvalError(f"sample= is a number of cases, 1 or more, not {size!r}.")
    labels = {case.id: canonical(exact_json_form(case.expected)) for case in cases}
    return set(spread_order(labels, seed)[:size])
