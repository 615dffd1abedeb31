"""One repeat of one case, up to its scoring: its world, its turns, and how it ended."""

from collections.abc import Callable
from contextlib import AbstractContextManager, ExitStack, nullcontext
from contextvars import copy_context
from functools import partial
from typing import Any

from caseflip._base.jsonform import ABSENT, Json, copied, describe_error, exact_json_form
from caseflip._graph.answers import held_messages
from caseflip._graph.built import BuiltTarget
from caseflip._graph.driver import Drive
from caseflip._graph.recorder import Recorder, SideMeter, recording
from caseflip._graph.target import Target, User
from caseflip._graph.turn_state import missing_key_advice
from caseflip._llm.outages import is_loop_error
from caseflip._model.active import Abandoned, ActiveCase
from caseflip._model.case import Case, with_fields
from caseflip._model.draft import Draft
from caseflip._model.events import Turn
from caseflip._run.extras import WatchedExtra
from caseflip._run.holding import held
from caseflip._run.scoring import note_failure
from caseflip._run.waiting import Clock, HeldUp, Loop, OutOfTime, ask, await_within, call_within
from caseflip._run.world import world_of
from caseflip._users.builtin import BuiltinUser, LastWords, NeverEnds

# For a user that has no limit of its own. Every turn may be spending money.
MAX_TURNS = 200

_OTHER_LOOP = (
    "A client is tied to another event loop, as after an `await` by hand. "
    "Use `await aevaluate(...)`, or make the client inside the graph's builder."
)


class StaleConnection(Exception):
    """The case met a connection of another event loop before it had done anything, and can start again."""


class Execution:
    """The turns are taken in the calling thread. Only the graph, and the user's async functions, run elsewhere."""

    def __init__(self, built: BuiltTarget, case: Case, repeat: int, timeout: float | None, loop: Loop) -> None:
        self._built = built
        self._timeout = timeout
        self._loop = loop
        self._recorder = Recorder(built.structure, built.is_async, is_timed=timeout is not None)
        self.active = ActiveCase(case, repeat, self._recorder.position)
        self._extra = WatchedExtra(case.extra) if built.sees_case else None
        self._case = case if self._extra is None else with_fields(case, extra=self._extra)
        self._clock = None if timeout is None else Clock(timeout, self._recorder.own_seconds)
        self._draft = Draft()
        self._drive: Drive | None = None
        self._turns: list[Turn] = []
        # All that was raised, even if it was caught.
        self.errors = self._recorder.errors
        self._guarded: Callable[[], AbstractContextManager[None]] = nullcontext

    def abandon(self) -> None:
        """Safe from any thread."""
        self._recorder.abandoned = True
        if self._drive:
            self._drive.abandon()

    def run(self, may_retry: bool) -> Draft:
        draft = self._draft
        if self._case.recorded_tools is None:
            self._play_in_world()
        else:
            # Here, so that other runs load none of its machinery.
            from caseflip._replay.guarding import guarding

            with guarding(self.active, self._built, draft) as self._guarded:
                self._play_in_world()
        if any(map(is_loop_error, self.errors)):
            self._after_loop_error(may_retry)
        if self._extra is not None and self._extra.read:
            draft.set_extra_read(sorted(self._extra.read))
        if self.active.unmeasured:
            # No scorer can fix this, so rescoring must keep it.
            draft.mark_untrusted()
        return draft

    def _after_loop_error(self, may_retry: bool) -> None:
        result = self._draft.result
        answered = any(usage.calls > usage.failed for step in result.outlines for usage in step.models.values())
        if may_retry and not (answered or result.tool_calls or self._turns[1:]):
            raise StaleConnection
        if result.status == "error":
            self.active.unmeasured = self.active.unmeasured or _OTHER_LOOP
            self._draft.set_outage(True)

    def _play_in_world(self) -> None:
        if (setup := self._built.target.setup) is None:
            self._play(self._built.target, None)
            return
        stack = ExitStack()
        try:
            given = stack.enter_context(held(setup(self._case, self.active.repeat), self._loop))
        except (Exception, SystemExit) as error:
            self._failed("The setup", error)
            self._write(None)
            return
        try:
            world = world_of(given, self._built.target)
            self._play(world.target, world.store)
            if world.observe:
                self._observe(world.observe)
        finally:
            try:
                stack.close()
            except (Exception, SystemExit) as error:
                self._failed("The setup's teardown", error)

    def _observe(self, observe: Any) -> None:
        try:
            # With no limit, so that it runs in the thread of the setup and can use its SQLite connection.
            self._draft.set_observed(exact_json_form(ask(observe, (), None, self._loop)))
        except (Exception, SystemExit) as error:
            self._failed('The setup\'s "observe"', error)

    def _failed(self, who: str, error: BaseException) -> None:
        self.errors.append(error)
        note_failure(self._draft, self.active, who, error)

    def _play(self, target: Target, store: Any) -> None:
        drive = self._drive = Drive(self._built, target, store, self._case, self._recorder)
        try:
            if target.user is None:
                if target.setup:
                    self._built.io.check_fit(self._case)
                self._run_graph(drive, target, self._case)
            else:
                with SideMeter() as meter:
                    apart = copy_context()
                self._converse(drive, target, partial(apart.run, self._next_turn, target.user))
                self._draft.set_side_usage("user", meter.usage())
                self.errors += meter.errors
        finally:
            # From here on, what is left of a hung case stops at its next node or model call.
            self._recorder.abandoned = True
            drive.close()
        self._write(drive)

    def _converse(self, drive: Drive, target: Target, next_turn: Callable[[], Case | None]) -> None:
        recorder, result = self._recorder, self._draft.result
        earlier: list[Any] = []
        while result.status == "ok" and (turn := next_turn()):
            if self._turns:
                recorder.next_turn()
            self._run_graph(drive, target, turn)
            answer = self._answer_of_turn(earlier, drive.given_texts) if result.status == "ok" else None
            self._turns.append(Turn(exact_json_form(turn.input), answer, *recorder.latest_turn()))
            earlier = held_messages(recorder.state)
            if self.active.unmeasured or self.active.error or result.last_words:
                break

    def _next_turn(self, user: User) -> Case | None:
        """The case with the user's next input. None ends the conversation."""
        if self._recorder.abandoned:
            raise Abandoned
        turns = [Turn(copied(turn.input), copied(turn.answer), turn.path, turn.tools) for turn in self._turns]
        try:
            said = ask(user, (self._case, turns), self._timeout, self._loop)
            if said is None:
                if not turns:
                    self.active.unmeasured = self.active.unmeasured or "The user ended before the first turn."
                return None
            if len(turns) == MAX_TURNS and not isinstance(user, BuiltinUser):
                raise NeverEnds(f"The user did not end the conversation within {MAX_TURNS} turns.")
            if isinstance(said, LastWords):
                said = str(said)
                self._draft.mark_last_words()
            turn = with_fields(self._case, input=said)
            self._built.io.check_fit(turn)
        except NeverEnds as ending:
            self._draft.set_ending("error", str(ending))
        except (Exception, SystemExit) as error:
            self._failed(f"In turn {len(turns) + 1}, the user", error)
        else:
            return turn
        return None

    def _answer_of_turn(self, earlier: list[Any], given: list[str]) -> Json:
        state, form = self._recorder.state, self._recorder.form
        return _set_answer(self._draft, partial(self._built.io.answer_of_turn, state, earlier, given, form))

    def _run_graph(self, drive: Drive, target: Target, turn: Case) -> None:
        draft = self._draft
        token = recording.set(self._recorder)
        try:
            with self._guarded():
                if self._built.is_async:
                    await_within(drive.arun(turn), self._clock, self._loop)
                elif self._clock is None:
                    drive.run(turn)
                else:
                    call_within(partial(drive.run, turn), self._clock)
        except (KeyboardInterrupt, Abandoned, HeldUp):
            raise
        except OutOfTime:
            draft.set_ending("timeout", f"No answer within {self._timeout:g} s.")
            draft.mark_unsteady()
            self._recorder.note_silence((self._timeout or 0) / 2)
        except BaseException as error:
            text = describe_error(error)
            advice = self._built.advice(text, target, drive.graph) or missing_key_advice(self._case, drive.graph, text)
            draft.set_ending("error", f"{text.removesuffix('.')}.{advice}" if advice else text)
            self.errors.append(error)
        else:
            if drive.pause:
                draft.set_ending("paused", drive.pause)
        finally:
            recording.reset(token)

    def _write(self, drive: Drive | None) -> None:
        draft, recorder = self._draft, self._recorder
        if self.active.error and draft.result.status in ("ok", "paused"):
            draft.set_ending("error", self.active.error)
        recorder.write_state(draft)
        if self._turns and self._turns[-1].answer is None and not draft.result.no_answer:
            # A turn that ended badly must not show the answer of the turn before.
            draft.set_answer(None)
        elif drive and not self._turns and drive.has_started and draft.result.status == "ok":
            find_answer(draft, self._built, recorder.state, drive.given_texts)
        tool_calls = recorder.write(draft, self.active)
        for number, turn in enumerate(self._turns):
            draft.add_turn(turn.input, turn.answer, tool_calls[number])


def find_answer(draft: Draft, built: BuiltTarget, state: Any, given: list[str]) -> None:
    _set_answer(draft, partial(built.io.answer_in, state, draft.result.state, given))


def _set_answer(draft: Draft, find: Any) -> Json:
    try:
        answer = find()
    except Exception as error:
        draft.set_ending("error", f"The answer function raised {describe_error(error)}")
        return None
    draft.set_answer(None if answer is ABSENT else answer, found=answer is not ABSENT)
    return draft.result.answer
