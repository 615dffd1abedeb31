"""Applying today's expectations and scorers to a stored run."""

from collections.abc import Iterable
from contextlib import nullcontext
from contextvars import copy_context
from dataclasses import replace
from operator import attrgetter
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, counted, listing, warn
from caseflip._base.jsonform import canonical, exact_json_form
from caseflip._base.wrapping import inner
from caseflip._graph.tracing import tracing_allowed
from caseflip._model.active import ActiveCase, active_case
from caseflip._model.case import Case, case_digest, record_of, stored_case
from caseflip._model.draft import Draft, of_case
from caseflip._model.header import Header
from caseflip._model.mismatch import pin_differences
from caseflip._model.result_data import ResultData
from caseflip._model.run import Run, public_run
from caseflip._model.run_data import RunData
from caseflip._run.arguments import active_cases, open_cassette
from caseflip._run.extras import edited_extras
from caseflip._run.header import set_fields
from caseflip._run.identity import ignore_state_changes
from caseflip._run.masking import hide_echoed_keys
from caseflip._run.progress import progress_bar
from caseflip._run.scoring import Scorers, check_cases, name_scorers, score
from caseflip._scorers.builtin import Scorer
from caseflip._sets.evalset import EvalSet

if TYPE_CHECKING:
    from caseflip._replay import Cassette


def rescore(
    run: Run, evalset: EvalSet | Iterable[Case], scorers: Scorers = None, *, cassette: "Cassette | None" = None
) -> Run:
    """A new run with the same answers, paths and costs, judged by `evalset` and `scorers`. No graph runs."""
    if not isinstance(run, Run):
        raise EvalError(f"Expected a Run, not {type(run).__name__}. Read a stored one with Run.load(path).")
    return public_run(_rescored(inner(run), evalset, scorers, cassette))


def _rescored(run: RunData, evalset: Any, scorers: Scorers, cassette: "Cassette | None") -> RunData:
    evalset, cases = active_cases(evalset)
    named = name_scorers(scorers, cases)
    results: dict[str, list[ResultData]] = {}
    for result in run.results:
        results.setdefault(result.id, []).append(result)
    never_run = [case.id for case in cases if case.id not in results]
    cases = [case for case in cases if case.id in results]
    stored = {case.id: stored_case(case) for case in cases}
    fingerprints = {id: case_digest(case) for id, case in stored.items()}
    header = replace(run.header, **set_fields(evalset, fingerprints, named))
    _check_rescorable(run, header, results, cases, {case.id for case in evalset.cases})
    check_cases(named, cases)
    if scorers is None and list(run.header.scorers) != list(named):
        warn(f"The run was scored by {listing(run.header.scorers)}. With no scorers given, it now is by {min(named)}.")
    if never_run:
        warn(f"The run has no result for {counted(len(never_run), 'case')} of the set: {listing(never_run, 5)}.")
    first_pass = [result for case in cases for result in results[case.id]]
    reruns = [result for result in run.reruns if result.id in stored]
    by_id = {case.id: case for case in cases}
    total = len(first_pass) + len(reruns)
    with tracing_allowed(False), open_cassette(cassette) as session, progress_bar(run.name, total, 0) as bar:

        def rescored(result: ResultData) -> ResultData:
            draft = Draft.of(of_case(result, result.id, result.repeat, stored[result.id], fingerprints[result.id]))
            score_again(draft, by_id[result.id], named, session)
            bar.update()
            return draft.result

        again = RunData(header, list(map(rescored, first_pass)), run.finished, list(map(rescored, reruns)))
    ignore_state_changes(named, header.scorers)
    return again


def score_again(
    draft: Draft, case: Case, scorers: dict[str, Scorer], session: Any, timeout: float | None = None
) -> None:
    active = ActiveCase(case, draft.result.repeat, has_cassette=session is not None)
    copy_context().run(_score_as_active, draft, active, scorers, session, timeout)


def _score_as_active(
    draft: Draft, active: ActiveCase, scorers: dict[str, Scorer], session: Any, timeout: float | None
) -> None:
    active.unmeasured = draft.result.unmeasured if draft.result.untrusted else None
    draft.clear_scores()
    active_case.set(active)
    recordings = session.recordings(active.case.id, active.repeat, scoring_only=True) if session else None
    with recordings.playing() if recordings else nullcontext():
        hide_echoed_keys(draft, score(draft, active, scorers, timeout))
    if session:
        session.keep(recordings)


def _script(case: Case) -> Any:
    return case.extra.get("script")


def _check_rescorable(
    run: RunData, header: Header, results: dict[str, list[ResultData]], cases: list[Case], listed: set[str]
) -> None:
    if not cases:
        raise EvalError(f'The run "{run.name}" has a result for no case of this set.')
    differences = pin_differences(run.header, header)
    for what, read in (("input", attrgetter("input")), ("script", _script)):
        changed = [
            case.id
            for case in cases
            if canonical(exact_json_form(read(case))) != canonical(read(results[case.id][0].case))
        ]
        if changed:
            differences.append(f"the {what} changed in {listing(changed, 5)}")
    if changed := [c.id for c in cases if record_of(stored_case(c)) != record_of(results[c.id][0].stored["case"])]:
        differences.append(f"the recorded turn changed in {listing(changed, 5)}")
    if edited := edited_extras(run.results, {case.id: stored_case(case) for case in cases}):
        differences.append(f"an extra field that the Target reads changed in {listing(edited, 5)}")
    if differences:
        raise EvalError(
            f'Cannot rescore "{run.name}": {"; ".join(differences)}. '
            "The stored answers are to other questions, so run that version of the graph again."
        )
    # Dropping them here would let a deleted case vanish from the baseline without a trace.
    if deleted := [id for id in results if id not in listed]:
        raise EvalError(
            f'Cannot rescore "{run.name}": the set no longer has {listing(deleted, 5)}. '
            "Put each back and mark it `retired`, so that comparisons list it."
        )
