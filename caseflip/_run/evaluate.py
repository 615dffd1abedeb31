"""Running a graph on an eval set."""

import asyncio
import math
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, listing
from caseflip._base.files import StrPath
from caseflip._graph.driver import BuiltTarget
from caseflip._graph.target import Target
from caseflip._graph.tracing import tracing_allowed
from caseflip._model.active import Abandoned
from caseflip._model.case import Case, fingerprint
from caseflip._model.draft import Draft, of_case
from caseflip._model.header import Header
from caseflip._model.result import Result
from caseflip._model.run import Run
from caseflip._run.arguments import active_cases, open_cassette
from caseflip._run.execute import Job, Plan, Runner, find_answer
from caseflip._run.header import set_fields, surroundings
from caseflip._run.identity import remember_wear
from caseflip._run.journal import Journal, Resume, has_no_answers
from caseflip._run.progress import EarlyWarning, progress_bar
from caseflip._run.rescore import score_again
from caseflip._run.scoring import Scorers, check_cases, name_scorers
from caseflip._run.waiting import in_thread, unlimited_threads
from caseflip._run.workers import Dispatcher
from caseflip._sets.evalset import EvalSet

if TYPE_CHECKING:
    from caseflip._replay import Cassette


def evaluate(
    target: Any,
    evalset: EvalSet | Iterable[Case],
    scorers: Scorers = None,
    *,
    name: str | None = None,
    out: StrPath | None = None,
    resume: Resume = False,
    repeats: int = 1,
    concurrency: int = 1,
    timeout: float | None = None,
    cassette: "Cassette | None" = None,
    executor: Executor | None = None,
    tracing: bool = False,
) -> Run:
    """Run every case that is not retired through `target`, a Target or a bare graph, and score it.

    A case that raises, runs past `timeout` seconds or stays paused fails, and the run goes on. With `out`, each
    result is on disk as soon as it is known; `resume=True` then runs only what is missing, and `resume="errors"`
    also what ended in an error or a timeout. Nothing goes to LangSmith unless `tracing` is set.
    """
    options = _Options(name, out, resume, repeats, concurrency, timeout, cassette, executor, tracing)
    return _Evaluation(target, evalset, scorers, options).run()


async def aevaluate(
    target: Any,
    evalset: EvalSet | Iterable[Case],
    scorers: Scorers = None,
    *,
    name: str | None = None,
    out: StrPath | None = None,
    resume: Resume = False,
    repeats: int = 1,
    concurrency: int = 1,
    timeout: float | None = None,
    cassette: "Cassette | None" = None,
    executor: Executor | None = None,
    tracing: bool = False,
) -> Run:
    """`evaluate`, with an async graph running on the caller's event loop."""
    options = _Options(name, out, resume, repeats, concurrency, timeout, cassette, executor, tracing)
    evaluation = _Evaluation(target, evalset, scorers, options)
    # Built here, since a builder may make clients that need the running loop.
    evaluation.build()
    with unlimited_threads(loop := asyncio.get_running_loop()):
        work = asyncio.wrap_future(in_thread(evaluation.run, loop))
        try:
            run: Run = await asyncio.shield(work)
        except asyncio.CancelledError:
            evaluation.stop()
            # The run's file is free for a resume only once the work has wound down.
            with suppress(Abandoned):
                await work
            raise
    return run


@dataclass(frozen=True)
class _Options:
    name: str | None
    out: StrPath | None
    resume: Resume
    repeats: int
    concurrency: int
    timeout: float | None
    cassette: "Cassette | None"
    executor: Executor | None
    tracing: bool

    def __post_init__(self) -> None:
        for name, count in (("repeats", self.repeats), ("concurrency", self.concurrency)):
            if not isinstance(count, Integral) or count < 1:
                raise EvalError(f"{name} must be a whole number, 1 or more, not {count!r}.")
        if self.timeout is not None and not (isinstance(self.timeout, Real) and 0 < self.timeout < math.inf):
            raise EvalError(f"timeout must be a number of seconds above 0, not {self.timeout!r}.")
        if self.resume not in (False, True, "errors"):
            raise EvalError(f'resume must be False, True or "errors", not {self.resume!r}.')
        if self.resume and self.out is None:
            raise EvalError("resume needs out, the file of the run to go on with.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise EvalError(f"executor must be a concurrent.futures.Executor, not {type(self.executor).__name__}.")


class _Evaluation:
    def __init__(self, target: Any, evalset: Any, scorers: Scorers, options: _Options) -> None:
        self._options = options
        self._evalset, self._cases = active_cases(evalset)
        self._plan = Plan(
            target if isinstance(target, Target) else Target(target),
            name_scorers(scorers),
            int(options.concurrency),
            options.timeout,
            options.tracing,
        )
        check_cases(self._plan.scorers, self._cases)
        self._stored = {case.id: case._stored() for case in self._cases}
        self._fingerprints = {id: fingerprint(stored) for id, stored in self._stored.items()}
        self._journal = None if options.out is None else Journal(options.out)
        self._dispatcher = None if options.executor is None else Dispatcher(self._plan, options.executor)
        self._built: BuiltTarget | None = None
        self._runner: Runner | Dispatcher | None = None
        self._stopped = False
        self._results: dict[tuple[str, int], Result] = {}

    def build(self) -> BuiltTarget:
        if self._built is None:
            with tracing_allowed(self._plan.tracing):
                self._built = BuiltTarget(self._plan.target)
                self._built.io.check(self._cases)
        return self._built

    def stop(self) -> None:
        self._stopped = True
        if self._runner:
            self._runner.stop()

    def run(self, loop: asyncio.AbstractEventLoop | None = None) -> Run:
        journal, resume = self._journal, self._options.resume
        with ExitStack() as stack:
            if journal:
                stack.enter_context(journal.held(resume))
            built = self.build()
            header = self._header(built)
            stack.enter_context(tracing_allowed(self._plan.tracing))
            stack.callback(remember_wear, self._plan.scorers, header.scorers)
            session = stack.enter_context(open_cassette(self._options.cassette))
            if journal:
                kept = journal.earlier_results(header, self._fingerprints, resume)
                kept = self._with_answers(kept, built, session)
                journal.start(header, kept)
                self._results = {(result.id, result.repeat): result for result in kept}
            self._runner = self._dispatcher.sharing(built) if self._dispatcher else Runner(self._plan, built, loop)
            self._run_missing(self._runner, header.name, session)
            run = Run(header, (self._results[case.id, repeat] for case, repeat in self._everything()))
            self._check_answers_found(run, built)
            if journal:
                journal.finish(run)
            return run

    def _with_answers(self, kept: list[Result], built: BuiltTarget, session: Any) -> list[Result]:
        """A run that was paid for under a mistyped answer key gets its answers from its stored states."""
        if not (isinstance(self._plan.target.answer, str) and has_no_answers(kept)):
            return kept
        cases = {case.id: case for case in self._cases}
        drafts = [Draft.of(result) for result in kept]
        for draft in drafts:
            if draft.result._no_answer:
                find_answer(draft, built, None, [])
                score_again(draft, cases[draft.result.id], self._plan.scorers, session)
        return [draft.result for draft in drafts]

    def _everything(self) -> list[tuple[Case, int]]:
        return [(case, repeat) for case in self._cases for repeat in range(self._options.repeats)]

    def _run_missing(self, runner: Runner | Dispatcher, name: str, session: Any) -> None:
        missing = [(case, repeat) for case, repeat in self._everything() if (case.id, repeat) not in self._results]
        early_warning = EarlyWarning(len(missing), self._plan.target.answer)

        def deliver(job: Job, happened: Result) -> None:
            id = job.case.id
            result = of_case(happened, id, job.repeat, self._stored[id], self._fingerprints[id])
            # The recording first: a result without it would be skipped on resume, and then missed on replay.
            if session:
                session.keep(job.recordings)
            if self._journal:
                self._journal.add(result)
            self._results[id, job.repeat] = result
            bar.update()
            early_warning.see(result)

        jobs = (Job(case, repeat, session.recordings(case.id, repeat) if session else None) for case, repeat in missing)
        with progress_bar(name, len(missing) + len(self._results), len(self._results)) as bar:
            if not self._stopped:
                runner.run_all(jobs, deliver)
        if self._stopped:
            raise Abandoned

    def _header(self, built: BuiltTarget) -> Header:
        options, target = self._options, self._plan.target
        settings = {"input": target.input, "answer": target.answer}
        return Header(
            name=str(options.name or (Path(options.out).stem if options.out else "run")),
            target={name: "<function>" if callable(setting) else setting for name, setting in settings.items()},
            graph=built.structure.shape(),
            repeats=int(options.repeats),
            **set_fields(self._evalset, self._fingerprints, self._plan.scorers),
            **surroundings(),
        )

    def _check_answers_found(self, run: Run, built: BuiltTarget) -> None:
        """A path into a plain dict can only be checked by running. A declared key that stays unset is a fault."""
        path = self._plan.target.answer
        ended = [result for result in run.results if result.status == "ok"]
        if path not in (built.io.output_keys or ()) and has_no_answers(ended):
            state = ended[0].state
            kept = " Correct it and resume (resume=True, or --resume): no case runs again." if self._journal else ""
            raise EvalError(
                f'No final state holds the answer key "{path}". In case "{ended[0].id}", the paths are '
                f"{listing(_dotted_paths(state), 30)}.{kept}"
            )


def _dotted_paths(state: Any, prefix: str = "") -> list[str]:
    if not isinstance(state, dict) or not state:
        return [prefix.removesuffix(".")] if prefix else []
    return [path for key, value in state.items() for path in _dotted_paths(value, f"{prefix}{key}.")]
