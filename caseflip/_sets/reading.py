"""The reader for each kind of file."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from caseflip._base.errors import EvalError
from caseflip._sets.delimited import delimited_rows
from caseflip._sets.documents import document_records, json_lines_records, parse_json
from caseflip._sets.records import Records
from caseflip._sets.source import CONFLICT_MARKER, decode, is_lfs_pointer, option, unmerged
from caseflip._sets.tables import HeaderScore, table_records

TABLES = (".csv", ".tsv", ".txt", ".xlsx")
_DOCUMENTS = (".json", ".jsonl", ".ndjson", ".yaml", ".yml")


def read_records(
    content: bytes,
    path: Path,
    score: HeaderScore,
    *,
    source: str,
    encoding: str | None = None,
    columns: Sequence[str] | None = None,
) -> Records:
    """The records in `content`. `path` tells the kind of file, and `source` is its name in messages."""
    kind = path.suffix.lower()
    if kind not in TABLES + _DOCUMENTS:
        raise EvalError(f"{source} is not a kind of file that is read. Use {', '.join(TABLES + _DOCUMENTS)}.")
    if columns and kind not in TABLES:
        raise EvalError(f"{source} is not a table, so {option('columns')} does not apply. Leave it out.")
    if is_lfs_pointer(content):
        raise EvalError(f"{source} is a Git LFS pointer, not the file itself. Fetch the file with `git lfs pull`.")
    if kind == ".xlsx":
        from caseflip._sets.workbook import workbook_rows

        rows, doubt = workbook_rows(content, source, score, has_header=not columns)
        records = table_records(source, rows, score, columns)
        return replace(records, doubt=doubt or records.doubt)
    text = decode(content, source, encoding)
    _check_opening(text, source)
    if kind in TABLES:
        return table_records(source, delimited_rows(text, source, score, columns), score, columns)
    if marker := CONFLICT_MARKER.search(text):
        line = text.count("\n", 0, marker.start()) + 1
        raise unmerged(f"{source}, line {line}", marker[0])
    if kind in (".jsonl", ".ndjson"):
        return json_lines_records(text, source)
    if kind == ".json":
        return document_records(parse_json(text, source), source)
    from caseflip._sets.yaml_text import parse_yaml

    return document_records(parse_yaml(text, source), source)


def _check_opening(text: str, source: str) -> None:
    if not text.strip():
        raise EvalError(f"{source} is empty.")
    if "\0" in text[:4]:
        raise EvalError(
            f"{source} is not UTF-8: it opens with a zero byte, as UTF-16 does. Save the file as UTF-8, "
            f"or name its encoding with {option('encoding')}."
        )
    if text.lstrip().startswith("```"):
        raise EvalError(f"{source} is wrapped in a Markdown fence. Delete the lines that begin with ```.")
