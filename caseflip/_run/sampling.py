"""A graph that is built once, and then runs and scores whichever repeats of a set's cases are asked for."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, counted, listing, warn
from caseflip._graph.built import BuiltTarget
from caseflip._graph.target import Target
from caseflip._graph.tracing import tracing_allowed
from caseflip._model.case import Case, case_digest, stored_case, with_fields
from caseflip._model.draft import of_case
from caseflip._model.header import Header, Identity
from caseflip._model.result_data import ResultData
from caseflip._run.arguments import active_cases, check_guard
from caseflip._run.building import building
from caseflip._run.header import set_fields, surroundings
from caseflip._run.identity import identify, ignore_state_changes
from caseflip._run.resuming import has_no_answers
from caseflip._run.runner import Job, Plan, Runner
from caseflip._run.scoring import Scorers, check_cases, name_scorers
from caseflip._run.waiting import Loop
from caseflip._sets.cells import list_in
from caseflip._users.builtin import BuiltinUser

if TYPE_CHECKING:
    from caseflip._run.parallel.dispatch import Dispatcher


class Sampler:
    """`built`, `header` and `run` are for use inside `opened()`. The header is of one repeat, named "run"."""

    built: BuiltTarget
    header: Header

    def __init__(
        self, target: Any, evalset: Any, scorers: Scorers, *, concurrency: int, timeout: float | None, tracing: bool
    ) -> None:
        self._evalset, cases = active_cases(evalset)
        target = target if isinstance(target, Target) else Target(target)
        self.plan = Plan(target, name_scorers(scorers, cases), int(concurrency), timeout, tracing)
        check_cases(self.plan.scorers, cases)
        self.cases = {case.id: case for case in cases}
        self.stored = {case.id: stored_case(case) for case in cases}
        self.fingerprints = {id: case_digest(stored) for id, stored in self.stored.items()}
        self._loop: Loop = None

    @contextmanager
    def opened(self, loop: Loop = None) -> Iterator["Sampler"]:
        with tracing_allowed(self.plan.tracing), building(self.plan.target, loop) as self.built:
            _check_inputs(self.built, list(self.cases.values()))
            check_guard(self.cases.values())
            self._loop, self.header = loop, self._header()
            try:
                yield self
            finally:
                self._ignore_state_changes()

    def new_runner(self) -> Runner:
        return Runner(self.plan, self.built, self._loop)

    def run(
        self,
        wanted: Iterable[tuple[str, int]],
        deliver: Callable[[ResultData], None],
        session: Any = None,
        runner: "Runner | Dispatcher | None" = None,
    ) -> None:
        """`wanted` holds ids with repeats. `session` is an open cassette."""

        def finish(job: Job, happened: ResultData) -> None:
            id = job.case.id
            # The recording first: a result without it would be skipped on resume, and then missed on replay.
            if session:
                session.keep(job.recordings)
            deliver(of_case(happened, id, job.repeat, self.stored[id], self.fingerprints[id]))

        jobs = (Job(self.cases[id], repeat, session and session.recordings(id, repeat)) for id, repeat in wanted)
        (runner or self.new_runner()).run_all(jobs, finish)

    def check_answers_found(self, results: Iterable[ResultData], advice: str = "") -> None:
        """A path into a plain dict can only be checked by running. A declared key that stays unset is a fault."""
        path = self.plan.target.answer
        ended = [result for result in results if result.status == "ok" and not result.untrusted]
        if path not in (self.built.io.output_keys or ()) and has_no_answers(ended):
            raise EvalError(
                f'No final state holds the answer key "{path}". In case "{ended[0].id}", the paths are '
                f"{listing(_dotted_paths(ended[0].state), 30)}.{advice}"
            )

    def _header(self) -> Header:
        target = self.plan.target
        settings = {"input": target.input, "answer": target.answer}
        return Header(
            name="run",
            target={name: "<function>" if callable(setting) else setting for name, setting in settings.items()},
            graph=self.built.structure.shape(),
            repeats=1,
            user=_identify_user(target.user),
            checkpointer=self.built.checkpointer,
            **set_fields(self._evalset, self.fingerprints, self.plan.scorers),
            **surroundings(),
        )

    def _ignore_state_changes(self) -> None:
        ignore_state_changes(self.plan.scorers, self.header.scorers)
        user: Any = self.plan.target.user
        if user and not isinstance(user, BuiltinUser):
            ignore_state_changes({"user": user}, {"user": self.header.user})


def _identify_user(user: Any) -> Identity | None:
    if user is None:
        return None
    return user.identity if isinstance(user, BuiltinUser) else identify(user)


def _check_inputs(built: BuiltTarget, cases: list[Case]) -> None:
    """Of the inputs that the graph will get, check those that are known before the run."""
    built.check_context(cases)
    user, setup = built.target.user, built.target.setup
    if isinstance(user, BuiltinUser) and setup is None:
        built.io.check([with_fields(case, input=said) for case in cases for said in user.known_inputs(case)])
    elif user or setup:
        # A setup may bring a user of its own.
        built.io.check([])
    else:
        built.io.check(cases)
        if built.io.takes_messages and (ids := [case.id for case in cases if _looks_like_turns(case.input)]):
            warn(
                f"The input of {counted(len(ids), 'case')} is a list of texts, and reaches the graph as one turn: "
                f"{listing(ids, 5)}. To send them one by one, use Target(user=users.scripted), or --user scripted."
            )


def _looks_like_turns(given: Any) -> bool:
    items = list_in(given)
    return isinstance(items, list | tuple) and len(items) > 1 and all(isinstance(item, str) for item in items)


def _dotted_paths(state: Any, prefix: str = "") -> list[str]:
    if not isinstance(state, dict) or not state:
        return [prefix.removesuffix(".")] if prefix else []
    return [path for key, value in state.items() for path in _dotted_paths(value, f"{prefix}{key}.")]
