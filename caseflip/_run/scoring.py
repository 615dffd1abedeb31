"""Naming a run's scorers, and applying them to one result."""

from collections.abc import Iterable, Mapping
from functools import partial

from caseflip._base.errors import EvalError, counted, listing, suggestion, warn
from caseflip._base.jsonform import copied, describe_error
from caseflip._graph.recorder import SideMeter
from caseflip._llm.outages import is_loop_error, is_outage
from caseflip._model.active import ActiveCase
from caseflip._model.case import Case, stored_case
from caseflip._model.draft import Draft, of_case
from caseflip._model.result import Result
from caseflip._model.result_data import ResultData
from caseflip._model.score import Score
from caseflip._run.waiting import Loop, OutOfTime, ask
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured, covers, tags_of
from caseflip._scorers.equality import exact
from caseflip._scorers.returned import check_shape, checked
from caseflip._scorers.snapshot import has_snapshot, snapshot

Scorers = Scorer | Iterable[Scorer] | Mapping[str, Scorer] | None


def name_scorers(scorers: Scorers, cases: list[Case]) -> dict[str, Scorer]:
    if scorers is None or callable(scorers):
        scorers = [scorers or _default_scorer(cases)]
    if isinstance(scorers, str) or not isinstance(scorers, Iterable):
        raise EvalError(f"scorers must be a list or a dict of functions, not {type(scorers).__name__}.")
    named = {str(name): scorer for name, scorer in scorers.items()} if isinstance(scorers, Mapping) else _named(scorers)
    if not named:
        raise EvalError("There are no scorers, so every case would pass. Give at least one.")
    for name, scorer in named.items():
        check_shape(name, scorer)
    return named


def _default_scorer(cases: list[Case]) -> Scorer:
    without = [case.id for case in cases if not has_snapshot(case)]
    if without and any(case.recorded_tools is not None and has_snapshot(case) for case in cases):
        raise EvalError(
            f"Only some cases have a snapshot. {listing(without, 5)} {'have' if without[1:] else 'has'} none. "
            "Tag both kinds, and give each its scorer with scorers.when."
        )
    return exact if without else snapshot()


def _named(scorers: Iterable[Scorer]) -> dict[str, Scorer]:
    named: dict[str, Scorer] = {}
    for scorer in scorers:
        name = stem = _stem(scorer)
        number = 1
        while name in named:
            number += 1
            name = f"{stem}_{number}"
        named[name] = scorer
    return named


def _stem(scorer: Scorer) -> str:
    function = scorer.func if isinstance(scorer, partial) else scorer
    if isinstance(function, Builtin):
        return _stem(function.inner) if function.name == "when" and function.inner else function.name
    return getattr(function, "__name__", type(function).__name__).strip("<>")


def _check_tags(scorers: dict[str, Scorer], cases: list[Case]) -> None:
    known = {tag for case in cases for tag in case.tags}
    unused = sorted(set().union(*map(tags_of, scorers.values())) - known)
    slip = f"No case has the tag {listing(unused)}.{suggestion(unused[0], known)}" if unused else ""
    if bare := [case.id for case in cases if not any(covers(scorer, case) for scorer in scorers.values())]:
        raise EvalError(
            f"No scorer covers {counted(len(bare), 'case')}: {listing(bare, 5)}. Give each a tag that scorers.when "
            f"names, or add a scorer for all cases. {slip}".rstrip()
        )
    if slip:
        warn(f"A scorer under scorers.when scores nothing. {slip}")


def check_cases(scorers: dict[str, Scorer], cases: list[Case]) -> None:
    if any(map(tags_of, scorers.values())):
        _check_tags(scorers, cases)
    for name, scorer in scorers.items():
        if isinstance(scorer, Builtin):
            lacking = {case.id: need for case in cases if covers(scorer, case) and (need := scorer.lacks(case))}
            if lacking:
                raise EvalError(
                    f'The scorer "{name}" needs {next(iter(lacking.values()))}, which is missing from '
                    f"{counted(len(lacking), 'case')}: {listing(lacking, 5)}. Add it, name its field "
                    "(expected=... or --expected-field), or choose other scorers."
                )


def score(
    draft: Draft, active: ActiveCase, scorers: dict[str, Scorer], timeout: float | None = None, loop: Loop = None
) -> list[BaseException]:
    """Fill in `scores`, `passed` and `unmeasured`, and what the scorers' models spent. Returns what was raised."""
    result = draft.result
    scorers = {name: scorer for name, scorer in scorers.items() if covers(scorer, active.case)}
    scores: dict[str, Score | bool] = {}
    spent = {}
    errors: list[BaseException] = []
    if result.status != "ok":
        scores = dict.fromkeys(scorers, Score(0.0, passed=False, note=f"not scored: {result.status}"))
    elif not active.unmeasured:
        if result.is_conversation or not all(map(_is_ours, scorers.values())):
            # The case is added to a result only when it is kept, and the other built-ins do without it.
            result = of_case(result, active.case.id, active.repeat, stored_case(active.case), "")
        with SideMeter() as meter:
            for name, scorer in scorers.items():
                active.scorer = name
                given = (active.case, Result(result)) if _is_ours(scorer) else _copies(active.case, result)
                try:
                    returned = ask(scorer, given, timeout, loop)
                    scores[name] = returned if type(returned) is bool else checked(returned)
                except (Exception, SystemExit) as error:
                    errors.append(error)
                    note_failure(draft, active, f'The scorer "{name}"', error)
        spent = meter.usage()
        errors += meter.errors
        if spent and (outage := meter.outage()) and not _all_passed(scores, scorers):
            # A scorer that catches the error and says "fail" has not judged the answer.
            active.unmeasured = active.unmeasured or f"A scorer's model met an outage: {outage}"
            draft.set_outage(True)
    draft.set_side_usage("judge", spent)
    draft.set_scores(scores, active.unmeasured)
    return errors


def note_failure(draft: Draft, active: ActiveCase, who: str, error: BaseException) -> None:
    """Code that is not the agent's has failed, so the case says nothing about the agent."""
    if isinstance(error, OutOfTime):
        why = "ran past the timeout."
    elif isinstance(error, Unmeasured):
        why = f"could not tell: {error}"
    elif isinstance(error, EvalError):
        why = f"cannot be used: {error}"
    else:
        why = f"raised {describe_error(error)}"
    active.unmeasured = active.unmeasured or f"{who} {why}"
    if isinstance(error, OutOfTime) or is_outage(error) or is_loop_error(error):
        draft.set_outage(True)


def _is_ours(scorer: Scorer) -> bool:
    return isinstance(scorer, Builtin) and scorer.inner is None


def _all_passed(scores: dict[str, Score | bool], scorers: dict[str, Scorer]) -> bool:
    return len(scores) == len(scorers) and all(getattr(found, "passed", found) for found in scores.values())


def _copies(case: Case, result: ResultData) -> tuple[Case, Result]:
    """A scorer that sorts or pops what it is given must not change the record, the set or the next scorer's view."""
    return Case(**copied(vars(case))), Result(result.copy())
