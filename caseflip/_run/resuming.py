"""What a resumed run may keep of an earlier one, and how it stays true about where that came from."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Literal

from caseflip._base.errors import EvalError, counted, listing, warn
from caseflip._base.fingerprint import Fingerprint
from caseflip._base.text import visible
from caseflip._model.draft import Draft
from caseflip._model.events import Origin
from caseflip._model.header import Header
from caseflip._model.mismatch import named_differences, pin_differences, scorer_differences, shape_differences
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData

Resume = bool | Literal["errors"]

_MADE_BY = ("created", "commit", "uncommitted", "code", "versions", "replayed", "replayed_tools")
# The first release stored no digests of the code, so its commit stands for them.
_COMMIT = "the commit"


def reuse(
    source: Path, header: Header, fingerprints: Mapping[str, str], resume: Resume
) -> tuple[Header, list[ResultData]]:
    """The header of the resumed run, and the results of `source` that need not run again."""
    earlier = RunData.load(source)
    _check_same_run(earlier, header, fingerprints, source)
    kept = [result for result in earlier.results if not (resume == "errors" and _deserves_another_try(result))]
    missing = len(fingerprints) * header.repeats - len(kept)
    old = earlier.header
    if missing:
        kept = [_with_origin(result, old, header) for result in kept]
        header = replace(header, reused=len(kept) or None)
    else:
        # Nothing runs, so the run is still wholly that of the earlier code.
        edited = sorted(_edits(_code_of(old), header))
        made_by = {name: getattr(old, name) for name in _MADE_BY}
        header = replace(header, **made_by, reused=len(kept), edited_since=edited or None)
    _tell(RunData(header, kept), source, missing)
    return header, kept


def has_no_answers(results: list[ResultData]) -> bool:
    """Whether cases ended well, and the answer key was in none of their states."""
    found = [not result.no_answer for result in results if result.status == "ok"]
    return bool(found) and not any(found)


def _deserves_another_try(result: ResultData) -> bool:
    # No rescoring can measure an untrusted case, such as one whose setup raised.
    return result.status in ("error", "timeout") or result.outage or result.untrusted


def _code_of(header: Header) -> dict[str, str]:
    return {_COMMIT: str(header.commit)} if header.code is None else header.code


def _edits(then: dict[str, str], header: Header) -> dict[str, str]:
    now = Fingerprint.of_those_seen({**(header.code or {}), _COMMIT: str(header.commit)})
    return {part: then[part] for part in Fingerprint.of_those_seen(then).differences(now)}


def _with_origin(result: ResultData, old: Header, new: Header) -> ResultData:
    then = result.origin or Origin(old.commit, {})
    origin = Origin(then.commit, _edits(_code_of(old) | then.code, new))
    if result.origin is None and origin == (new.commit, {}):
        return result
    draft = Draft.of(result)
    draft.set_origin(origin)
    return draft.result


def _tell(run: RunData, source: Path, missing: int) -> None:
    reused = f"Reused {counted(len(run.results), 'result')} from {visible(str(source))}"
    print(f"{reused}; {missing:,} to run." if missing else f"{reused}; nothing to run.", file=sys.stderr)
    if edited := run.edited_meanwhile or run.header.edited_since:
        warn(
            f"The reused results were made before an edit to {listing(edited, 5)}, so no verdict on this version "
            "will pass. To run every case on today's code, delete the run's file and start again."
        )


def _check_same_run(earlier: RunData, header: Header, fingerprints: Mapping[str, str], source: Path) -> None:
    old = earlier.header
    differences = [*scorer_differences(old, header), *pin_differences(old, header), *shape_differences(old, header)]
    settings = old.target
    if header.target["answer"] not in (None, "<function>") and has_no_answers(earlier.results):
        settings = settings | {"answer": header.target["answer"]}
    differences += named_differences("Target's settings", settings, header.target)
    if old.user != header.user:
        differences.append("the user is another")
    if old.repeats != header.repeats:
        differences.append(f"repeats was {old.repeats} and is {header.repeats}")
    if (old.set.digest, old.set.version) != (header.set.digest, header.set.version):
        changed = {result.id: None for result in earlier.results if result.fingerprint != fingerprints.get(result.id)}
        differences.append(
            f"the set was {old.set.label} with {counted(old.set.cases, 'case')}, "
            f"and is {header.set.label} with {header.set.cases:,} and other contents"
            + (f" (changed or gone: {listing(changed, 5)})" if changed else "")
        )
    if differences:
        raise EvalError(
            f"Cannot resume {source}: {'; '.join(differences)}. Undo that, or delete the file to start again."
        )
