"""Reading a filled sheet."""

import unicodedata
from dataclasses import dataclass
from pathlib import Path

from caseflip._base.errors import EvalError, listing
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._review.sample import is_readable, key_of
from caseflip._sets.fields import plain
from caseflip._sets.reading import TABLES, read_records
from caseflip._sets.source import read_bytes

# "x" is left out: it is a tick to some, and a cross to others.
_WORDS = {
    True: "pass passed yes y true 1 ok good correct ✓ 통과 합격 通过 合格",
    False: "fail failed no n false 0 bad wrong incorrect ✗ 실패 불합격 失败 不通过 不合格",
}
_MEANINGS = {word: passed for passed, words in _WORDS.items() for word in words.split()}
_NEEDED = {"key", "verdict"}


@dataclass(frozen=True)
class Rating:
    result: ResultData
    # None where the person has not decided.
    passed: bool | None
    note: str


def read_ratings(run: RunData, path: Path, encoding: str | None) -> list[Rating]:
    results = {key_of(result): result for result in run.results}
    ratings: dict[str, Rating] = {}
    for place, row in _rows(path, encoding):
        key = row.get("key", "").lower()
        if not key and "verdict" not in row:
            continue
        if key not in results:
            raise EvalError(
                f'{place}: the run "{run.name}" has no such answer for "{row.get("id", "")}". '
                "Give the run that the sheet was made from, and leave the key column as it was."
            )
        if key in ratings:
            raise EvalError(f'{place}: "{results[key].id}" is in the sheet twice. Keep one row.')
        if not is_readable(results[key]):
            raise EvalError(f'{place}: "{results[key].id}" has no scores in this run. Rescore the run.')
        ratings[key] = Rating(results[key], _meaning(row.get("verdict"), place), row.get("note", ""))
    if all(rating.passed is None for rating in ratings.values()):
        raise EvalError(f'{path} holds no verdicts yet. Write "pass" or "fail" in its verdict column.')
    return list(ratings.values())


def is_untouched(path: Path) -> bool:
    """Whether `path` is a sheet in which nobody has written anything."""
    try:
        rows = _rows(path, None)
    except EvalError:
        return False
    return all(row.keys() <= {"id", "input", "expected", "answer", "key"} for _, row in rows)


def _rows(path: Path, encoding: str | None) -> list[tuple[str, dict[str, str]]]:
    if path.suffix.lower() not in TABLES:
        raise EvalError(f"{path} is not a kind of sheet that is read. Save it as .xlsx or .csv.")
    records = read_records(read_bytes(path), path, _header_score, source=str(path), encoding=encoding)
    if absent := sorted(_NEEDED.difference(map(plain, records.fields))):
        raise EvalError(
            f"{path} has no column {listing(absent)}. Its columns are {listing(records.fields)}. "
            "Give a sheet that `caseflip review --sample` wrote, with its header in the first row."
        )
    return [
        (records.place(number), {plain(name): cell for name, cell in row.items()}) for number, row in records.numbered
    ]


def _header_score(cells: list[str]) -> int:
    return len(_NEEDED.intersection(plain(cell) for cell in cells if len(cell) < 20))


def _meaning(word: str | None, place: str) -> bool | None:
    if word is None:
        return None
    # NFKC, since a Chinese or Korean keyboard may type full-width letters.
    meaning = _MEANINGS.get(unicodedata.normalize("NFKC", word).casefold().rstrip(".。"))
    if meaning is None:
        raise EvalError(f'{place}: the verdict "{word}" is not known. Write "pass" or "fail", or leave it empty.')
    return meaning
