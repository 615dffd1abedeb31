"""The data inside explore.html: every case, with its transcripts already aligned.

Each distinct text, entry, result and alignment is stored once, in a table, and is named by its place there.
"""

import json
from collections.abc import Callable, Hashable, Iterable, Sequence
from itertools import product
from typing import Any, Generic, NamedTuple, TypeVar

from markupsafe import Markup

from caseflip._base.text import one_line, visible
from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData
from caseflip._report.case.alignment import Row, first_that_matters, rows
from caseflip._report.case.entries import Entry, fields_of
from caseflip._report.case.facts import about, ending_in_words, facts
from caseflip._report.case.transcript import transcript
from caseflip._report.case.view import renamed_nodes
from caseflip._report.html.grid import Cell, grid_row, is_scored
from caseflip._report.overview import LEADING, TRAILING, Overview
from caseflip._summary.groups import NO_LABEL, NO_TAG, labels_of
from caseflip._summary.node_counts import bad_endings
from caseflip._summary.picks import shown_results
from caseflip._summary.sentences import answer_or_ending, cause_sentence

# In characters of JSON. Once the cases so far have taken this much, the rest come without their transcripts.
MOST_CHARACTERS = 25_000_000
_LONGEST_TEXT, _LONGEST_WITHOUT_TRANSCRIPT, _FIELDS_WITHOUT_TRANSCRIPT = 100_000, 300, 8
_MOST_PAIRINGS = 25
_PREVIEW = 90
_TABLES = ("texts", "entries", "lists", "results", "alignments", "rows")
# About how many characters a number takes in a list.
_REFERENCE = 6

_Key = TypeVar("_Key", bound=Hashable)


class ExploreData(NamedTuple):
    json: Markup
    # How many cases of each outcome have no transcripts.
    left_out: dict[str, int]


class _Table(Generic[_Key]):
    def __init__(self, form: Callable[[_Key], Any]) -> None:
        self._form = form
        self._places: dict[_Key, int] = {}
        self.items: list[Any] = []
        self.size = 0

    def place(self, key: _Key) -> int:
        if (place := self._places.get(key)) is None:
            place = self._places[key] = len(self.items)
            self.items.append(self._form(key))
            self.size += len(self.items[-1]) * (1 if isinstance(self.items[-1], str) else _REFERENCE)
        return place


class _Told(NamedTuple):
    ending: str
    facts: tuple[Entry, ...]
    transcript: tuple[Entry, ...]
    # The error and the scorers' notes, without our words around them, for the search.
    remarks: str


def explore_data(overview: Overview) -> ExploreData:
    return _Packer(overview).packed()


class _Packer:
    def __init__(self, overview: Overview) -> None:
        self._overview = overview
        comparison = overview.comparison
        self._renamed = renamed_nodes(comparison)
        self._causes = {id: place for place, cause in enumerate(comparison.causes) for id in cause.ids}
        self._moved = {change.id for change in comparison.path_changes}
        self._other_answer = {change.id for change in comparison.answer_changes}
        self._shared = {pair.id for pair in comparison.shared}
        self._texts: _Table[str] = _Table(lambda text: _cut(visible(text, keep="\n\t"), _LONGEST_TEXT))
        self._entries: _Table[Entry] = _Table(self._entry)
        self._lists: _Table[tuple[Entry, ...]] = _Table(lambda entries: list(map(self._entries.place, entries)))
        self._results: _Table[_Told] = _Table(self._result)
        self._alignments: _Table[tuple[int, int, int | None]] = _Table(self._alignment)
        self._rows: _Table[tuple[Cell, ...]] = _Table(self._row)
        self._scorers = list({**comparison.new.header.scorers, **comparison.old.header.scorers})
        self._told: dict[int, _Told] = {}

    def packed(self) -> ExploreData:
        lists = self._overview.lists(*LEADING, *TRAILING)
        cases = {}
        left_out: dict[str, int] = {}
        for outcome, pairs, _ in lists:
            for pair in pairs:
                if pair.id not in cases:
                    has_room = sum(table.size for table in (self._texts, self._entries, self._lists)) < MOST_CHARACTERS
                    cases[pair.id] = self._case(pair, has_room)
                    if not has_room:
                        left_out[outcome] = left_out.get(outcome, 0) + 1
        tables = {name: getattr(self, f"_{name}").items for name in _TABLES}
        data = self._headings([cases.outcome for cases in lists]) | tables | {"cases": list(cases.values())}
        text = json.dumps(data, ensure_ascii=False, separators=(",", ":"))
        # With no "<" in it, no text can end the element that holds it.
        return ExploreData(Markup(text.replace("<", "\\u003c")), left_out)

    def _headings(self, outcomes: list[str]) -> dict[str, Any]:
        overview = self._overview
        return {
            "names": list(map(visible, overview.names)),
            "outcomes": {it: overview.words(it) for it in [*outcomes, "changed_path", "changed_answer"]},
            "scorers": list(map(visible, self._scorers)),
            "causes": [visible(cause_sentence(cause)) for cause in overview.comparison.causes],
            "edits": [
                {"node": visible(change.node), "title": visible(edit.title), "lines": edit.lines}
                for change, edit in zip(overview.setup_changes, overview.edits, strict=True)
            ],
        }

    def _case(self, pair: Pair, whole: bool) -> dict[str, Any]:
        shown = shown_results(pair)
        latest = shown[1] or shown[0]
        previews = [one_line(answer_or_ending(result), _PREVIEW) if result else "" for result in shown]
        every = [*pair.old, *pair.old_reruns], [*pair.new, *pair.new_reruns]
        sides = [[self._place(result, whole) for result in results] for results in every]
        chosen = [
            next((at for at, it in enumerate(its) if it is best), 0)
            for its, best in zip((pair.old, pair.new), shown, strict=True)
        ]
        case = {
            "id": visible(pair.id),
            "previews": list(map(self._texts.place, previews)),
            "row": self._rows.place(grid_row(pair, self._scorers)),
            "notes": self._places(self._overview.notes.of(pair)),
            "about": self._lists.place(_fitted(about(latest) if latest else [], whole)),
            "sides": sides,
            "repeats": [[result.repeat for result in its] for its in every] if pair.repeated else None,
            "firstPass": [len(pair.old), len(pair.new)] if pair.new_reruns else None,
            "chosen": chosen if any(chosen) else None,
            "aligned": self._pairings(sides, chosen, self._causes.get(pair.id)),
            "short": None if whole else 1,
            **{name: self._places(map(visible, values)) for name, values in self._filters(pair).items()},
        }
        return {name: value for name, value in case.items() if value is not None and value != []}

    def _filters(self, pair: Pair) -> dict[str, Iterable[str]]:
        """For each filter, the values that find this case."""
        case, overview = pair.case, self._overview
        results = [*pair.old, *pair.new, *pair.old_reruns, *pair.new_reruns]
        latest = [*pair.new, *pair.new_reruns] or pair.old
        changes = {"worsened": pair.how, "changed_path": pair.id in self._moved}
        changes["changed_answer"] = pair.id in self._other_answer
        is_shared = pair.id in self._shared
        return {
            "outcome": [pair.outcome, *(change for change, is_so in changes.items() if is_so)],
            "tag": (case.tags or [NO_TAG] * (is_shared and bool(overview.tags))) if case else [],
            "label": (labels_of(case) or [NO_LABEL]) if case and overview.labels else [],
            "cause": [str(self._causes[pair.id])] if pair.id in self._causes else [],
            "scorer": sorted(
                {name for it in filter(is_scored, latest) for name, score in it.scores.items() if not score.passed}
            ),
            "ending": sorted({ending for ending, _ in bad_endings(latest)}),
            "node": sorted({step.node for result in results for step in result.outlines}),
            "tool": sorted({call.name for result in results for call in result.tool_log or result.tools}),
        }

    def _places(self, texts: Iterable[str]) -> list[int]:
        return list(map(self._texts.place, dict.fromkeys(texts)))

    def _place(self, result: ResultData, whole: bool) -> int:
        story = transcript(result) if whole else [Entry("user", "Input", fields_of(result.case.input))]
        said = [result.unmeasured or result.error, *(score.note for score in result.scores.values())]
        remarks = _cut("\n".join(filter(None, said)), _LONGEST_TEXT if whole else _LONGEST_WITHOUT_TRANSCRIPT)
        told = _Told(ending_in_words(result), _fitted(facts(result), whole), _fitted(story, whole), remarks)
        place = self._results.place(told)
        self._told.setdefault(place, told)
        return place

    def _result(self, told: _Told) -> list[int]:
        lists = map(self._lists.place, (told.facts, told.transcript))
        return [self._texts.place(told.ending), *lists, self._texts.place(told.remarks)]

    def _row(self, cells: tuple[Cell, ...]) -> list[Any]:
        return [[self._texts.place(cell.text), cell.change] for cell in cells]

    def _entry(self, entry: Entry) -> list[int]:
        head = [entry.kind, entry.name, entry.heading, entry.node, entry.place]
        return [int(entry.failed), *map(self._texts.place, head + [text for field in entry.fields for text in field])]

    def _pairings(self, sides: list[list[int]], chosen: list[int], cause: int | None) -> dict[str, int] | None:
        """With very many repeats, each is aligned only with the chosen repeat of the other version."""
        old, new = sides
        every = len(old) * len(new) <= _MOST_PAIRINGS
        wanted = (
            product(old, new)
            if every or not (old and new)
            else [*product(old, [new[chosen[1]]]), *product([old[chosen[0]]], new)]
        )
        return {f"{a} {b}": self._alignments.place((a, b, cause)) for a, b in wanted} or None

    def _alignment(self, key: tuple[int, int, int | None]) -> list[Any]:
        old, new = self._told[key[0]], self._told[key[1]]
        found = rows(old.transcript, new.transcript, self._renamed)
        cause = None if key[2] is None else self._overview.comparison.causes[key[2]]
        first = first_that_matters(found, cause, not any(fact.failed for fact in (*old.facts, *new.facts)))
        return [_signs(rows(old.facts, new.facts, ())), _signs(found), first]


def _signs(found: Sequence[Row]) -> str:
    """For each row: `=` equal, `!` different, `-` only in the old version, `+` only in the new."""
    return "".join("=" if row.same else "!" if row.old and row.new else "-" if row.old else "+" for row in found)


def _fitted(entries: Iterable[Entry], whole: bool) -> tuple[Entry, ...]:
    return tuple(entries if whole else map(_short, entries))


def _short(entry: Entry) -> Entry:
    fields = [(label, _cut(text, _LONGEST_WITHOUT_TRANSCRIPT)) for label, text in entry.fields]
    rest = [("", "… more fields are in the run's file")] if fields[_FIELDS_WITHOUT_TRANSCRIPT:] else []
    return entry._replace(fields=(*fields[:_FIELDS_WITHOUT_TRANSCRIPT], *rest))


def _cut(text: str, most: int) -> str:
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters are in the run's file]"
