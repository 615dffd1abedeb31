"""Which of a case's earlier recordings stay, when it has made new ones."""

from collections import Counter
from dataclasses import dataclass

from caseflip._replay import Mode
from caseflip._replay.store.calls import Call, Key
from caseflip._replay.store.failures import is_about_a_reply, may_pass


@dataclass(frozen=True)
class Ending:
    scoring_only: bool
    # Whether a call went out and had no outcome.
    left_waiting: bool
    # Whether the graph raised or ran out of time, and so may not have reached its calls.
    crashed: bool = False


def playable(calls: list[Call], mode: Mode) -> list[Call]:
    """The recordings that `mode` answers from."""
    if mode != "update":
        return [] if mode == "record" else calls
    # Otherwise an outage or a wrong key would be replayed for ever.
    answered = {call.key for call in calls if not _is_worth_asking_again(call)}
    paused = {call.key for call in calls if "paused" in call.outcome}
    return [call for call in calls if call.key in answered and call.key not in paused]


def merged(earlier: list[Call], made: list[Call], mode: Mode, ending: Ending | None) -> list[Call]:
    """`ending` is None for an execution that was interrupted."""
    if mode == "record":
        return _recorded_again(earlier, made, ending)
    # What could not be played has been asked again, though perhaps with another time or id in it.
    played, askers = set(playable(earlier, mode)), {call.by_scorer for call in made}
    return [call for call in earlier if call in played or call.by_scorer not in askers] + made


def _is_worth_asking_again(call: Call) -> bool:
    error = call.outcome.get("error")
    # Most errors of a tool are its answer, such as an unknown order.
    return bool(error and (error.get("outage") if call.request.tool else may_pass(error)))


def _recorded_again(earlier: list[Call], made: list[Call], ending: Ending | None) -> list[Call]:
    staying = unasked = [call for call in earlier if ending and ending.scoring_only and not call.by_scorer]
    if ending and ending.crashed:
        asked = set(map(_question, made))
        staying = [call for call in earlier if _question(call) not in asked]
    if ending and not ending.left_waiting and all(map(_is_answer, made)):
        return staying + made
    old, new = _answered(earlier) - _answered(unasked), _answered(made)
    refused = any(new[key] < max(1, old[key]) for key in (_question(call) for call in made if not _is_answer(call)))
    if old - new and (refused or (ending and ending.left_waiting)):
        # All of them stay: the later requests were built on the earlier replies.
        return _replacing(earlier, [call for call in made if _question(call) not in old])
    return _replacing(staying if ending else earlier, made)


def _answered(calls: list[Call]) -> Counter[Key]:
    return Counter(_question(call) for call in calls if _is_answer(call))


def _is_answer(call: Call) -> bool:
    error = call.outcome.get("error")
    # A model's not by status: some providers answer a wrong key or an empty account with 400.
    return not error or (not error.get("outage") if call.request.tool else is_about_a_reply(error))


def _question(call: Call) -> Key:
    """The same on any day and in either format, so that an outage never hides the reply that it failed to replace."""
    described = call.request.callee.form
    asked = (part.undated for part in call.request.parts[1:])
    return call.by_scorer, (str(described.get("tool") or described.get("model")), *asked)


def _replacing(earlier: list[Call], made: list[Call]) -> list[Call]:
    asked_anew = {call.key for call in made}
    return [call for call in earlier if call.key not in asked_anew] + made
