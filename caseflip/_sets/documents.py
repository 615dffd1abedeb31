"""JSON, JSON Lines and what YAML parses to. Values are kept exactly."""

import difflib
import json
from collections import Counter
from typing import Any

from caseflip._base.errors import EvalError, listing, warn
from caseflip._base.files import check_format
from caseflip._base.text import one_line
from caseflip._sets.fields import USUAL_NAMES, plain
from caseflip._sets.records import RECORDED_FORMAT, Record, Records
from caseflip._sets.source import MAX_NESTING, too_deep, without_inner_marks

_SET_KEYS = ("format", "name", "version", "pins", "cases")
_OTHER_LIST_NAMES = ("examples", "tests", "test_cases", "samples", "questions", "data", "items", "rows", "records")


class _RepeatedKey(Exception):
    pass


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    mapping = dict(pairs)
    if len(mapping) < len(pairs):
        key = Counter(key for key, _ in pairs).most_common(1)[0][0]
        raise _RepeatedKey(f'the key "{key}" is given twice in {one_line(mapping)}. Keep one')
    return mapping


_decode = json.JSONDecoder(object_pairs_hook=_without_repeats).decode


def parse_json(text: str, source: str, line: int | None = None) -> Any:
    where = source if line is None else f"{source}, line {line}"
    try:
        return _decode(text)
    except json.JSONDecodeError as error:
        raise EvalError(
            f"{source}, line {line or error.lineno}, column {error.colno}: this is not JSON "
            f"({error.msg.removesuffix(' at')}). {_json_advice(error, line)}"
        ) from None
    except RecursionError:
        raise too_deep(where) from None
    except (_RepeatedKey, ValueError) as error:
        raise EvalError(f"{where}: {error}.") from None


def _json_advice(error: json.JSONDecodeError, line: int | None) -> str:
    if line is not None and error.pos >= len(error.doc.rstrip()):
        return "Each line must hold one whole case; a single JSON document belongs in a .json file."
    if line is None and error.msg == "Extra data":
        return "If the file holds one case on each line, name it .jsonl."
    return "Look there for a missing or extra comma, a comment, or quotes other than straight double ones."


def json_lines_records(text: str, source: str) -> Records:
    lines = enumerate(without_inner_marks(text).split("\n"), start=1)
    numbered = [(number, parse_json(line, source, number)) for number, line in lines if line.strip()]
    check_nesting([record for _, record in numbered], source)
    return _records(source, "line", numbered)


def document_records(document: Any, source: str) -> Records:
    check_nesting(document, source)
    if isinstance(document, list):
        document = {"cases": document}
    top = {plain(str(key)): value for key, value in document.items()} if isinstance(document, dict) else {}
    if isinstance(top.get("format"), int):
        check_format(top["format"], source, RECORDED_FORMAT)
    listed = _list_name(top)
    if not isinstance(top.get(listed), list):
        found = f" Its keys are {listing(document)}." if top and "cases" not in top else ""
        raise EvalError(f'{source} must hold a list of cases, or an object with such a list as "cases".{found}')
    for key in top:
        if key not in (*_SET_KEYS, listed) and (close := difflib.get_close_matches(key, _SET_KEYS, 1, 0.8)):
            warn(f'{source}: "{key}" is ignored. Did you mean "{close[0]}"?')
    return _records(
        source,
        "case",
        list(enumerate(top[listed], start=1)),
        has_recorded_turns=top.get("format") == RECORDED_FORMAT,
        name=str(top.get("name") or ""),
        version=_version(top.get("version"), source),
        pins=_pins(top.get("pins"), source),
        others={str(key): value for key, value in document.items() if plain(str(key)) not in (*_SET_KEYS, listed)},
    )


def _list_name(top: dict[str, Any]) -> str:
    """ "cases", or else the one list of objects that can be meant."""
    if "cases" in top:
        return "cases"
    lists = [key for key, value in top.items() if isinstance(value, list) and value and isinstance(value[0], dict)]
    usual = [key for key in lists if key in _OTHER_LIST_NAMES]
    # An object with an input of its own is one case, and a list in it is a part of that case.
    if not usual and top.keys().isdisjoint(set(USUAL_NAMES["input"]).difference(lists)):
        usual = lists
    return usual[0] if len(usual) == 1 else "cases"


def check_nesting(document: Any, source: str) -> None:
    level = [document]
    for _ in range(MAX_NESTING + 1):
        containers = [value for value in level if isinstance(value, dict | list)]
        if not containers:
            return
        level = [item for held in containers for item in (held.values() if isinstance(held, dict) else held)]
    raise too_deep(source)


def _records(source: str, unit: str, items: list[tuple[int, Any]], **about: Any) -> Records:
    numbered: list[tuple[object, Record]] = []
    for number, item in items:
        if not isinstance(item, dict):
            raise EvalError(
                f"{source}, {unit} {number} is {one_line(item, 40)}, "
                'but a case is an object, such as {"input": "..."}.'
            )
        numbered.append((number, {str(key): value for key, value in item.items()}))
    if not numbered:
        raise EvalError(f"{source} has no cases.")
    fields = list(dict.fromkeys(name for _, record in numbered for name in record))
    return Records(source, unit, fields, numbered, **about)


def _version(version: Any, source: str) -> str:
    # As numbers, 1.1 and 1.10 would be one version.
    if type(version) not in (str, int, type(None)):
        raise EvalError(f'{source}: "version" is {one_line(version, 40)}. Write it as a text, in quotes.')
    return "" if version is None else str(version).strip()


def _pins(pins: Any, source: str) -> tuple[str, ...]:
    listed = [pins] if isinstance(pins, str) else pins or []
    if not isinstance(listed, list) or not all(isinstance(pin, str) and pin for pin in listed):
        raise EvalError(f'{source}: "pins" must be a list of file names, such as ["corpus.json"].')
    return tuple(pin.replace("\\", "/") for pin in listed)
