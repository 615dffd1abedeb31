"""What `caseflip history` prints and writes."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any, NamedTuple

from caseflip._base.errors import counted, listing
from caseflip._base.text import visible
from caseflip._compare.history import Fall, History
from caseflip._report.as_json import printable_json
from caseflip._report.commands import investigate_command
from caseflip._report.terminal import printable

_MOST_CASES = 20
_SHORT_COMMIT = 12


class Onset(NamedTuple):
    """The cases that began to fail between the same two runs. `command` is empty where no commit is known."""

    title: str
    ids: list[str]
    advice: str
    command: str


class HistoryReport:
    """`remarks` are about how the runs were found and ordered."""

    def __init__(self, history: History, remarks: list[str]) -> None:
        self.history, self._remarks = history, remarks
        self.falls = history.falls["agent"]

    @property
    def title(self) -> str:
        began = f"{counted(len(self.falls), 'case')} began" if self.falls else "No case is known to have begun"
        return f"{began} to fail, over {counted(len(self.history.headers), 'run')}"

    def onsets(self) -> Iterator[Onset]:
        for (new, old), falls in groupby(sorted(self.falls, key=_between), _between):
            title = f"Since {self._run(new)}, after passing in {self._run(old)}"
            yield Onset(title, [fall.id for fall in falls], self._advice(old, new), self._command(old))

    def notes(self) -> Iterator[str]:
        falls = {blamed: [fall.id for fall in its] for blamed, its in self.history.falls.items()}
        for ids, what in (
            (falls["noise"], "Failing now, but no more than noise explains"),
            (falls["edit"], "Failing since an edit to the case or its scorer"),
            (self.history.dropped, "Missing from the last run"),
        ):
            if ids:
                yield f"{what} ({len(ids):,}): {listing(ids, 5)}."
        yield from self.history.disorder()
        yield from self._remarks

    def text(self) -> str:
        sections = [[f"{self.title}."], *map(_lines, self.onsets()), list(self.notes())]
        return printable("\n\n".join("\n".join(map(visible, lines)) for lines in sections if lines))

    def json(self) -> str:
        runs = [
            {"name": name, "created": header.created, "commit": header.commit}
            for name, header in zip(self.history.names, self.history.headers, strict=True)
        ]
        falls = self.history.falls
        others = {"maybe_noise": falls["noise"], "edited": falls["edit"]}
        found = {"first_failures": list(map(self._record, self.falls))}
        ids = {key: [fall.id for fall in its] for key, its in others.items()}
        return printable_json(found | ids | {"runs": runs, "notes": list(self.notes())})

    def _record(self, fall: Fall) -> dict[str, Any]:
        names = {
            "last_passed": self.history.names[fall.last_passed],
            "first_failed": self.history.names[fall.first_failed],
        }
        commit = self.history.headers[fall.first_failed].commit
        return {"id": fall.id, **names, "commit": commit, "command": self._command(fall.last_passed) or None}

    def _run(self, place: int) -> str:
        header = self.history.headers[place]
        known = [f"{header.date:%Y-%m-%d %H:%M} UTC" if header.date else "", (header.commit or "")[:_SHORT_COMMIT]]
        return f'"{self.history.names[place]}"' + (f" ({', '.join(filter(None, known))})" if any(known) else "")

    def _command(self, passed: int) -> str:
        commit = self.history.headers[passed].commit
        typed = next((header for header in reversed(self.history.headers) if header.command), self.history.headers[-1])
        return investigate_command(typed, commit[:_SHORT_COMMIT]) if commit else ""

    def _advice(self, passed: int, failed: int) -> str:
        old, new = self.history.headers[passed], self.history.headers[failed]
        if not old.commit:
            return "That run stored no commit. To find the line, give a revision that passed to `caseflip investigate`."
        if old.commit == new.commit and old.uncommitted == new.uncommitted == []:
            return "Both runs are of one commit, so look at the model, the data and the packages. To check the code:"
        return "To find the line, in the folder from which the runs were made:"


def _between(fall: Fall) -> tuple[int, int]:
    return fall.first_failed, fall.last_passed


def _lines(onset: Onset) -> list[str]:
    rest = [f"and {len(onset.ids) - _MOST_CASES:,} more; --json and --out list them all"] * (
        len(onset.ids) > _MOST_CASES
    )
    advice = [onset.advice, *[f"  {onset.command}"] * bool(onset.command)]
    return [f"{onset.title}:", *(f"  {line}" for line in [*onset.ids[:_MOST_CASES], *rest]), *advice]
