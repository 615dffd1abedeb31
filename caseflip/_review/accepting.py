"""Accepting a change: what a run did becomes the snapshot."""

import copy
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import count, islice

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.jsonform import JsonObject
from caseflip._base.text import visible
from caseflip._base.wrapping import inner
from caseflip._model.case import Case, case_digest, stored_case, with_fields
from caseflip._model.result import Result
from caseflip._model.result_data import ResultData
from caseflip._model.run import Run
from caseflip._model.run_data import RunData
from caseflip._model.snapshot import ends_early, openings_of, snapshot_of
from caseflip._scorers.snapshot import SNAPSHOT, differs_from_the_start, has_snapshot, snapshot, snapshot_scorers
from caseflip._sets.evalset import EvalSet

_UNSETTLED = "The reruns did not settle it. Investigate with a higher --max-runs, or accept it with --case."
_SCORER = snapshot()


class _LeftOpen(Exception):
    """Why a case's behaviour cannot become its snapshot, and what settles that."""


@dataclass
class _Acceptance:
    # By id: the case with its new snapshot, and how that differs from the old one.
    altered: dict[str, tuple[Case, str]] = field(default_factory=dict)
    left_open: dict[str, str] = field(default_factory=dict)


def accept(run: Run, evalset: EvalSet, *, ids: Iterable[str] | None = None, reason: str) -> EvalSet:
    """The set in a new version, in which what `run` did is the snapshot of the cases that changed, or of `ids`.

    Of an investigation, give `comparison.new`: only its confirmed cases count as changed. A case gets what most of
    its samples did, and never a crash. Prints what it altered and what it left open. `evalset` stays as it is.
    """
    if not isinstance(run, Run) or not isinstance(evalset, EvalSet):
        raise EvalError("accept takes a Run, such as comparison.new, and an EvalSet.")
    if not isinstance(reason, str) or not reason.strip():
        raise EvalError("Say why the change is intended. The set keeps the reason.")
    found = _acceptance(inner(run), evalset, ids)
    if ids is not None and found.left_open:
        raise EvalError("\n".join(["Nothing was accepted.", *_left_open_lines(found)]))
    accepted = copy.copy(evalset)
    if found.altered:
        accepted.version = _next_version(evalset.version)
        note = f"Accepted in version {accepted.version}: {reason.strip()}"
        cases = {
            id: with_fields(case, reason=f"{case.reason} {note}".strip()) for id, (case, _) in found.altered.items()
        }
        accepted.cases = tuple(cases.get(case.id, case) for case in evalset)
    for line in _account(found, accepted.version):
        print(visible(line))
    return accepted


def _acceptance(run: RunData, evalset: EvalSet, ids: Iterable[str] | None) -> _Acceptance:
    scorers = snapshot_scorers(run.header.scorers)
    if not scorers or not any(map(has_snapshot, evalset)):
        raise EvalError(
            "Only snapshots can be accepted, from a run that scorers.snapshot scored. For another case, edit its "
            "expected value, and name it in --allow-broken."
        )
    samples = defaultdict(list)
    for result in (*run.results, *run.reruns):
        samples[result.id].append(result)
    if not any(case.id in samples for case in evalset):
        raise EvalError(f'The run "{run.name}" holds none of this set\'s cases. Give a run of this set.')
    found = _Acceptance()
    record = run.header.investigation
    if ids is not None:
        wanted = list(evalset.select(ids=ids))
    elif record is not None:
        wanted = [case for case in evalset if case.id in record.get("confirmed", ())]
        found.left_open = dict.fromkeys(record.get("open", ()), _UNSETTLED)
    else:
        wanted = [case for case in evalset if not all(result.passed for result in samples[case.id])]
    for case in wanted:
        try:
            if change := _change(case, samples[case.id], scorers):
                found.altered[case.id] = change
            elif record is not None and ids is None and not _holds_already(case, samples[case.id]):
                raise _LeftOpen("It got worse in a way that no snapshot holds. If that is meant, use --allow-broken.")
        except _LeftOpen as why:
            found.left_open[case.id] = str(why)
    return found


def _change(case: Case, samples: list[ResultData], scorers: list[str]) -> tuple[Case, str] | None:
    """None where the case still does what its snapshot holds."""
    if not has_snapshot(case):
        raise _LeftOpen("It has no snapshot. Edit its expected value, or use --allow-broken.")
    if not samples:
        raise _LeftOpen("The run does not hold it. Run it first.")
    if _holds_already(case, samples):
        return None
    if samples[0].fingerprint != case_digest(stored_case(case)):
        raise _LeftOpen("It was edited after the run. Run it again.")
    measured = [result for result in samples if not result.unmeasured]
    if not measured:
        raise _LeftOpen(f"It could not be measured: {samples[0].unmeasured}")
    ended = [result for result in measured if result.status == "ok"]
    if not _most(ended, measured):
        failure = next(result for result in measured if result.status != "ok")
        raise _LeftOpen(f"It did not finish ({failure.error}). Fix that, or use --allow-broken.")
    if _most([result for result in ended if not _misses(result, scorers)], measured):
        return None
    if agreed := _agreed(case, ended):
        new, sample = agreed
        tools, old = new.expected[SNAPSHOT]["tools"], case.expected[SNAPSHOT]["tools"]
        if (notes := _misses(sample, scorers)) and (not ends_early(tools) or differs_from_the_start(tools, old)):
            return new, notes[0]
    raise _LeftOpen(f"Its {len(measured):,} samples disagree, so none is its behaviour. Use --allow-broken.")


def _agreed(case: Case, samples: list[ResultData]) -> tuple[Case, ResultData] | None:
    """What the samples do, as far as they agree, with one that does it.

    Each step is put to those that came so far: in a long turn, most samples stray somewhere.
    """
    agreed, fewest = None, min(2, len(samples))
    for step in count():
        options = [(_with_snapshot(case, _up_to(step, one)), one) for one in samples]
        backing = [_meeting(new, samples) for new, _ in options]
        most = max(backing, key=len)
        rivals = (others for others in backing if set(map(id, others)).isdisjoint(map(id, most)))
        if len(most) < max(fewest, len(samples) / 2) or len(most) in map(len, rivals):
            break
        agreed, samples = options[backing.index(most)], most
        if not any(call.get("last") for call in agreed[0].expected[SNAPSHOT]["tools"]):
            break
    return agreed


def _up_to(step: int, result: ResultData) -> JsonObject:
    return next(islice(openings_of(result), step, None), None) or snapshot_of(result)


def _holds_already(case: Case, samples: list[ResultData]) -> bool:
    """The run was accepted before."""
    return samples[0].case.expected != case.expected and _most(_meeting(case, samples), samples)


def _misses(result: ResultData, scorers: list[str]) -> list[str]:
    """The notes of the snapshot scorers that it failed. One may have asked a judge, so they are not scored again."""
    return [score.note for name, score in result.scores.items() if name in scorers and not score.passed]


def _most(some: list[ResultData], whole: list[ResultData]) -> bool:
    return 2 * len(some) > len(whole)


def _meeting(case: Case, samples: list[ResultData]) -> list[ResultData]:
    return [result for result in samples if result.status == "ok" and _SCORER(case, Result(result)) is True]


def _with_snapshot(case: Case, new: JsonObject) -> Case:
    # The old tools stay among the tags, so that --protect still covers a turn that stopped calling one.
    tags = tuple(dict.fromkeys([*case.tags, *(call["name"] for call in new["tools"])]))
    return with_fields(case, expected={**case.expected, SNAPSHOT: new}, tags=tags)


def _next_version(version: str) -> str:
    raised, found = re.subn(r"\d+(?=\D*$)", lambda last: str(int(last[0]) + 1).zfill(len(last[0])), version)
    return raised if found else f"{version}.1".lstrip(".")


def _account(found: _Acceptance, version: str) -> Iterator[str]:
    if not found.altered:
        yield "No snapshot was altered."
    else:
        yield f"Version {version} has a new snapshot for {counted(len(found.altered), 'case')}:"
    for id, (case, note) in found.altered.items():
        yield f"  {id}: {note}"
        tools = case.expected[SNAPSHOT]["tools"]
        if unrecorded := [call["name"] for call in tools if call.get("recorded") is False]:
            yield f"    {listing(unrecorded)} has no recorded output, so the turn is compared only up to that call."
        elif ends_early(tools):
            yield f"    Its samples part after {counted(len(tools), 'call')}, so the turn is compared only that far."
    if found.left_open:
        yield f"Left open ({len(found.left_open):,}):"
    yield from _left_open_lines(found)


def _left_open_lines(found: _Acceptance) -> Iterator[str]:
    return (f"  {id}: {why}" for id, why in found.left_open.items())
