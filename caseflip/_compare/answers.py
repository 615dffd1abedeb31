"""The cases whose answers differ beyond wording, whatever their scorers say."""

from dataclasses import dataclass

from caseflip._base.jsonform import Json
from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData
from caseflip._scorers.alike import answer_difference


@dataclass(frozen=True)
class AnswerChange:
    """A case whose answer differs beyond wording."""

    id: str
    old: Json
    new: Json


def answer_change(pair: Pair) -> AnswerChange | None:
    """With repeats or reruns, no new answer may be like any old one, or chance alone would be a change."""
    sides = ([*pair.old, *pair.old_reruns], [*pair.new, *pair.new_reruns])
    before, now = ([result for result in side if result.status == "ok" and not result.unmeasured] for side in sides)
    if before and now and all(_differ(old, new) for old in before for new in now):
        return AnswerChange(pair.id, before[0].answer, now[0].answer)
    return None


def _differ(old: ResultData, new: ResultData) -> bool:
    def conversation() -> Json:
        return [[turn.input for turn in new.turns], [use.output for use in new.tool_log or ()]]

    return old.answer != new.answer and bool(answer_difference(old.answer, new.answer, conversation))
