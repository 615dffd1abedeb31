"""Running a graph on an eval set."""

import asyncio
from collections.abc import Iterable
from concurrent.futures import Executor
from contextlib import nullcontext, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError, listing, warn
from caseflip._base.files import StrPath
from caseflip._model.active import Abandoned
from caseflip._model.case import Case
from caseflip._model.draft import Draft
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData
from caseflip._model.run import Run, public_run
from caseflip._model.run_data import RunData
from caseflip._run.arguments import check_count, check_limits, open_cassette, say_what_is_not_watched
from caseflip._run.execution import find_answer
from caseflip._run.extras import edited_extras
from caseflip._run.journal import Journal
from caseflip._run.parallel.dispatch import Dispatcher
from caseflip._run.progress import EarlyWarning, progress_bar
from caseflip._run.rescore import score_again
from caseflip._run.resuming import Resume, has_no_answers
from caseflip._run.runner import Runner
from caseflip._run.sampling import Sampler
from caseflip._run.scoring import Scorers
from caseflip._run.waiting import Loop, in_thread, unlimited_threads
from caseflip._sets.evalset import EvalSet

if TYPE_CHECKING:
    from caseflip._replay import Cassette

_RESUME_WITH_RIGHT_KEY = " Correct it and resume (resume=True, or --resume): no case runs again."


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
    also what ended in an error, a timeout or an outage. Nothing goes to LangSmith unless `tracing` is set.
    """
    options = _Options(name, out, resume, repeats, concurrency, timeout, cassette, executor, tracing)
    return public_run(_Evaluation(target, evalset, scorers, options).run())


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
    """`evaluate`, with the builder and all async code running on the caller's event loop."""
    options = _Options(name, out, resume, repeats, concurrency, timeout, cassette, executor, tracing)
    evaluation = _Evaluation(target, evalset, scorers, options)
    with unlimited_threads(loop := asyncio.get_running_loop()):
        work = asyncio.wrap_future(in_thread(evaluation.run, loop))
        try:
            run: RunData = await asyncio.shield(work)
        except asyncio.CancelledError:
            evaluation.stop()
            # The run's file is free for a resume only once the work has wound down.
            with suppress(Abandoned):
                await work
            raise
    return public_run(run)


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
        check_count("repeats", self.repeats)
        check_limits(self.concurrency, self.timeout)
        if self.resume not in (False, True, "errors"):
            raise EvalError(f'resume must be False, True or "errors", not {self.resume!r}.')
        if self.resume and self.out is None:
            raise EvalError("resume needs out, the file of the run to go on with.")
        if self.resume and getattr(self.cassette, "mode", None) == "prune":
            raise EvalError("A resumed run cannot prune a cassette: it replays only some of the cases. Run them all.")
        if self.executor is not None and not hasattr(self.executor, "submit"):
            raise EvalError(f"executor must be a concurrent.futures.Executor, not {type(self.executor).__name__}.")


class _Evaluation:
    def __init__(self, target: Any, evalset: Any, scorers: Scorers, options: _Options) -> None:
        self._options = options
        self._sampler = Sampler(
            target, evalset, scorers, concurrency=options.concurrency, timeout=options.timeout, tracing=options.tracing
        )
        self._plan = self._sampler.plan
        self._journal = None if options.out is None else Journal(options.out)
        self._dispatcher = None if options.executor is None else Dispatcher(self._plan, options.executor)
        self._runner: Runner | Dispatcher | None = None
        self._stopped = False
        self._results: dict[tuple[str, int], ResultData] = {}

    def stop(self) -> None:
        self._stopped = True
        if self._runner:
            self._runner.stop()

    def run(self, loop: Loop = None) -> RunData:
        journal, sampler = self._journal, self._sampler
        with (
            journal.held(self._options.resume) if journal else nullcontext(),
            open_cassette(self._options.cassette) as session,
            sampler.opened(loop),
        ):
            if session:
                session.start(sampler.built.source_graph)
            header = self._header(session)
            if journal:
                header = self._start_journal(journal, header, session)
            if self._dispatcher:
                self._runner = self._dispatcher.sharing(sampler.built, session and session.for_workers())
            else:
                self._runner = sampler.new_runner()
            say_what_is_not_watched(sampler.cases.values())
            self._run_missing(header.name, session)
            run = RunData(header, [self._results[key] for key in self._everything()])
            sampler.check_answers_found(run.results, _RESUME_WITH_RIGHT_KEY if journal else "")
            if journal:
                journal.finish(run)
            if session:
                session.finish(run)
        _warn_of_cache(run)
        return run

    def _header(self, session: Any) -> Header:
        options = self._options
        name = str(options.name or (Path(options.out).stem if options.out else "run"))
        header = replace(self._sampler.header, name=name, repeats=int(options.repeats), replayed=False)
        return replace(header, replayed=session.replayed, replayed_tools=session.replayed_tools) if session else header

    def _start_journal(self, journal: Journal, header: Header, session: Any) -> Header:
        sampler, target = self._sampler, self._plan.target
        settings = (target.graph, target.input, target.answer, target.user, target.setup, target.replies)
        code = [sampler.built.source_graph, *filter(callable, settings)]
        header, kept = journal.reuse(header, code, sampler.fingerprints, self._options.resume)
        if edited := edited_extras(kept, sampler.stored, any_key=header.reads_extra):
            raise EvalError(
                f"Cannot resume {self._options.out}: an extra field that the Target or a scorer reads has changed "
                f"in {listing(edited, 5)}. Undo that, or delete the file to start again."
            )
        kept = self._with_answers(kept, session)
        journal.start(header, kept)
        self._results = {(result.id, result.repeat): result for result in kept}
        return header

    def _with_answers(self, kept: list[ResultData], session: Any) -> list[ResultData]:
        """A run that was paid for under a mistyped answer key gets its answers from its stored states."""
        if not (isinstance(self._plan.target.answer, str) and has_no_answers(kept)):
            return kept
        # A conversation keeps only its last state, so it runs again.
        drafts = [Draft.of(result) for result in kept if not (result.no_answer and result.is_conversation)]
        for draft in drafts:
            if draft.result.no_answer:
                find_answer(draft, self._sampler.built, None, [])
                score_again(
                    draft, self._sampler.cases[draft.result.id], self._plan.scorers, session, self._plan.timeout
                )
        return [draft.result for draft in drafts]

    def _everything(self) -> list[tuple[str, int]]:
        return [(id, repeat) for id in self._sampler.cases for repeat in range(self._options.repeats)]

    def _run_missing(self, name: str, session: Any) -> None:
        missing = [key for key in self._everything() if key not in self._results]
        early_warning = EarlyWarning(len(missing), self._plan.target.answer)

        def deliver(result: ResultData) -> None:
            if self._journal:
                self._journal.add(result)
            self._results[result.id, result.repeat] = result
            bar.update()
            early_warning.see(result)

        with progress_bar(name, len(missing) + len(self._results), len(self._results)) as bar:
            if not self._stopped:
                self._sampler.run(missing, deliver, session, self._runner)
        if self._stopped:
            raise Abandoned


def _warn_of_cache(run: RunData) -> None:
    if ids := {result.id: None for result in run.results if result.repeat and result.cache_hits}:
        warn(
            f"LangChain's LLM cache answered the repeats of {listing(ids, 5)}, so they cannot show how the agent "
            "varies. Turn it off for the run: set_llm_cache(None), or cache=False on the model."
        )
