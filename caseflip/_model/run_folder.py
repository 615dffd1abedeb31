"""Finding the runs among some files and folders, and reading them in the order in which they were made."""

from collections.abc import Iterable, Iterator
from datetime import datetime
from pathlib import Path

from caseflip._base.errors import EvalError, counted, listing
from caseflip._model.header import KIND
from caseflip._model.run_data import RunData
from caseflip._model.run_file import PARTIAL, read_header

# A run's first line has its kind within this many bytes.
_START = 200


class StoredRuns:
    """`remarks` says what was left out or could not be ordered. It is whole once the runs have been read."""

    def __init__(self, places: Iterable[Path]) -> None:
        self.remarks: list[str] = []
        self._dates: dict[Path, datetime | None] = {}
        seen: set[Path] = set()
        for place in places:
            if not place.exists():
                raise EvalError(f"There is no file or folder {place}.")
            for path in filter(_may_be_a_run, sorted(place.rglob("*"))) if place.is_dir() else [place]:
                if path.resolve() not in seen:
                    seen.add(path.resolve())
                    self._date(path)

    def _date(self, path: Path) -> None:
        try:
            with path.open("rb") as file:
                self._dates[path] = read_header(file, path).date
        except (OSError, ValueError, TypeError) as error:
            self.remarks.append(f"Left out: cannot read {path}: {getattr(error, 'strerror', None) or error}.")
        except EvalError as error:
            self.remarks.append(f"Left out: {error}")

    def __iter__(self) -> Iterator[RunData]:
        undated = [path for path, date in self._dates.items() if date is None]
        dated = {path: date for path, date in self._dates.items() if date}
        if undated:
            # Only older releases stored no date, so those runs are the older ones.
            place = " and come first" * bool(dated)
            which = f"{counted(len(undated), 'run')} with no date"
            self.remarks.append(f"The {which} keep the order given{place}: {listing(undated, 3)}.")
        for path in [*undated, *sorted(dated, key=dated.__getitem__)]:
            try:
                run = RunData.load(path)
            except EvalError as error:
                self.remarks.append(f"Left out: {error}")
                continue
            if not run.finished:
                self.remarks.append(f"{path} is unfinished or cut off, so some of its cases have no result.")
            yield run


def _may_be_a_run(path: Path) -> bool:
    if not path.is_file() or path.name.endswith(PARTIAL):
        return False
    try:
        with path.open("rb") as file:
            start = file.read(_START)
    except OSError:
        return path.suffix == ".jsonl"
    # An empty file, or one that git or an editor has spoiled, is to be named.
    is_spoiled = path.suffix == ".jsonl" and not start.lstrip(b"\xef\xbb\xbf \r\n").startswith((b"{", b"["))
    return is_spoiled or (start.lstrip().startswith(b"{") and KIND.encode() in start)
