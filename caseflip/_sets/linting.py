"""The rules that keep a set under control."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.jsonform import canonical, exact_json_form
from caseflip._base.wrapping import inner
from caseflip._model.case import Case
from caseflip._model.run_data import RunData
from caseflip._model.script import ScriptError, replies_of
from caseflip._sets.changes import changes
from caseflip._sets.evalset import EvalSet, parse_set
from caseflip._sets.history import Snapshot, earlier, on_disk
from caseflip._sets.pins import pin_hash
from caseflip._sets.reading import TABLES
from caseflip._sets.records import clean
from caseflip._sets.source import read_bytes


@dataclass
class Findings:
    evalset: EvalSet
    errors: list[str]
    warnings: list[str] = field(default_factory=list)
    changes: list[list[str]] = field(default_factory=list)


def lint(path: Path, options: Mapping[str, Any], against: str | None, run: RunData | None) -> Findings:
    """Check the set in `path`, which is read with `options` as `EvalSet.load` takes them."""
    repeated: list[str] = []
    evalset = parse_set(read_bytes(path), path, str(path), on_repeat=repeated.append, **options)
    found = Findings(evalset, [*_version_errors(evalset, path), *repeated, *_pin_errors(evalset)])
    found.errors += [error for case in evalset for error in _case_errors(case)]
    found.warnings += [*_contradictions(evalset), *_lookalike_labels(evalset)]
    if run is not None:
        found.warnings += _saturation(evalset, run)
    if against is not None:
        if old := earlier(path, against, options):
            _check_history(old, found)
        else:
            found.warnings.append(
                f"{path} is not in {against}, so it counts as new. If it was renamed, give the old file."
            )
    return found


def _version_errors(evalset: EvalSet, path: Path) -> Iterator[str]:
    if evalset.version:
        return
    if path.suffix.lower() in (*TABLES, ".jsonl", ".ndjson"):
        yield "The set has no version, and this kind of file cannot hold one. Run `caseflip convert` on it."
    else:
        yield 'The set has no version. Put "version" beside "cases".'


def _pin_errors(evalset: EvalSet) -> Iterator[str]:
    for pin in evalset.pins:
        try:
            pin_hash(inner(evalset).folder / pin)
        except EvalError as error:
            yield str(error)


def _case_errors(case: Case) -> Iterator[str]:
    if not case.reason.strip():
        yield f'"{case.id}" has no reason. Say what it guards.'
    # A field of that name with anything but a list in it is not meant for a ScriptedModel.
    if isinstance(case.extra.get("script"), list) and not case.retired:
        try:
            replies_of(case)
        except ScriptError as error:
            yield str(error)


def _contradictions(evalset: EvalSet) -> Iterator[str]:
    by_input = defaultdict(list)
    for case in evalset:
        # Real turns that begin alike may go on differently, since their tools said different things.
        if not case.retired and case.recorded_tools is None:
            by_input[canonical(exact_json_form(case.input))].append(case)
    for cases in by_input.values():
        if len(cases) > 1 and len({canonical(exact_json_form(case.expected)) for case in cases}) > 1:
            ids = listing((case.id for case in cases), len(cases))
            yield f"{ids} have the same input and different expectations. Retire one, or accept both answers."


def _lookalike_labels(evalset: EvalSet) -> Iterator[str]:
    labels = Counter(label for case in evalset if not case.retired for label in _labels(case.expected))
    spellings = defaultdict(list)
    for label, cases in labels.most_common():
        spellings[_without_case_or_punctuation(label)].append(f'"{label}" ({counted(cases, "case")})')
    for alike in spellings.values():
        if len(alike) > 1:
            yield f"The labels {', '.join(alike)} differ only in letter case or punctuation. Spell them one way."


def _labels(expected: Any) -> list[str]:
    label = expected.get("answer") if isinstance(expected, dict) else expected
    # "-5" is not "5". And a list of accepted answers may hold several spellings on purpose.
    return [clean(label)] if isinstance(label, str) and any(map(str.isalpha, label)) else []


def _without_case_or_punctuation(label: str) -> str:
    def kept(mark: re.Match[str]) -> str:
        return "" if mark[0].isspace() or unicodedata.category(mark[0]).startswith("P") else mark[0]

    # A mark between digits, or a sign before them, is part of a number.
    return re.sub(
        r"(?<!\d)(?!(?<!\w)-\d)[\W_]|(?<=\d)[\W_](?!\d)", kept, unicodedata.normalize("NFKC", label).casefold()
    )


def _saturation(evalset: EvalSet, run: RunData) -> Iterator[str]:
    live = {case.id for case in evalset if not case.retired}
    results = [result for result in run.results if result.id in live]
    if not results:
        raise EvalError(f'The run "{run.name}" holds none of this set\'s cases. Give --run a run of this set.')
    if all(result.passed for result in results):
        ran = len({result.id for result in results})
        which = "Every case" if ran == len(live) else f"Every case that ran ({ran:,} of {len(live):,})"
        yield f'{which} passes in the run "{run.name}", so the set can show no fix. Add cases that fail.'


def _check_history(old: Snapshot, found: Findings) -> None:
    new = found.evalset
    found.changes = changes(old, on_disk(new))
    if found.changes and new.version and new.version == old.evalset.version:
        found.errors.append(
            f'The set has {counted(len(found.changes), "change")}, and its version is still "{new.version}". '
            "Give it a new version."
        )
    kept = {case.id for case in new}
    found.errors += [
        f'"{case.id}" was deleted. Put it back, with "retired" saying why it no longer runs.'
        for case in old.evalset
        if case.id not in kept
    ]
