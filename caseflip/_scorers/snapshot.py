"""A scorer for recorded turns: the agent does what it did then, in any words."""

import inspect
import json
from collections.abc import Iterator, Mapping
from typing import Any

from caseflip._base.jsonform import Json, JsonObject, exact_json_form
from caseflip._base.text import excerpts, one_line
from caseflip._base.wrapping import inner
from caseflip._model.case import Case, with_fields
from caseflip._model.header import Identity
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._model.snapshot import call_groups, ends_early
from caseflip._scorers.alike import Conversation, answer_difference, said, value_differences
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured
from caseflip._scorers.expectations import part
from caseflip._scorers.returned import check_shape, checked

SNAPSHOT = "snapshot"
_WIDTH, _LEAD_IN = 60, 20
_MOST_NOTED = 4


def snapshot(answer: Scorer | None = None) -> Builtin:
    """The agent does what `expected["snapshot"]` holds: the same tool calls, and an answer that is alike.

    Parallel calls may come in any order, and free text in an argument may be reworded. `answer` is another scorer
    for the answer, such as `no_worse(model)`. It gets the snapshot's answer as the case's expected value.
    """
    if answer is not None:
        check_shape(SNAPSHOT, answer)

    def score(case: Case, result: Result) -> Any:
        if result.tool_log is None:
            raise Unmeasured("this run was stored before requests for tools were recorded. Run the graph again.")
        wanted = part(case, SNAPSHOT)

        def conversation() -> Json:
            return exact_json_form([case.input, wanted, [use.output for use in result.tool_log or ()]])

        if notes := list(_call_differences(wanted["tools"], call_groups(inner(result)), conversation)):
            return _missed(notes)
        if wanted.get("answer") is None:
            return True
        if answer is not None:
            returned = answer(with_fields(case, expected=wanted["answer"]), result)
            return _awaited(returned) if inspect.isawaitable(returned) else _of_answer(returned)
        found = said(result.answer)
        how = answer_difference(wanted["answer"], found, conversation)
        return _missed([f"the answer {how}: {_change(wanted['answer'], found)}"]) if how else True

    return Builtin(SNAPSHOT, 1, {}, score, _lacks, inner=answer)


def has_snapshot(case: Case) -> bool:
    found = case.expected.get(SNAPSHOT) if isinstance(case.expected, Mapping) else None
    return isinstance(found, Mapping) and "tools" in found


def snapshot_scorers(identities: Mapping[str, Identity]) -> list[str]:
    """The names of those that hold a whole case against its snapshot. One may be within another, such as `when`."""
    kinds = {name: (it.get("builtin"), it.get("inner", {}).get("builtin")) for name, it in identities.items()}
    return [name for name in kinds if SNAPSHOT in kinds[name] and "each_turn" not in kinds[name]]


def differs_from_the_start(tools: list[JsonObject], old: list[JsonObject]) -> bool:
    """Whether these first calls of a turn already differ from those of its `old` snapshot."""
    return any(_group_differences(old[: len(tools)], tools, lambda: None))


def _lacks(case: Case) -> str | None:
    wanted = part(case, SNAPSHOT)
    calls = wanted.get("tools") if isinstance(wanted, dict) and wanted.keys() <= {"tools", "answer"} else None
    if isinstance(calls, list) and all(isinstance(c, dict) and {"name", "arguments"} <= c.keys() for c in calls):
        return None
    return '{"tools": [{"name": ..., "arguments": ...}], "answer": ...} as expected["snapshot"]'


def _missed(notes: list[str]) -> Score:
    rest = [f"and {len(notes) - _MOST_NOTED:,} more"] if notes[_MOST_NOTED:] else []
    return Score(0.0, passed=False, note="; ".join(notes[:_MOST_NOTED] + rest))


async def _awaited(returned: Any) -> Score | bool:
    return _of_answer(await returned)


def _of_answer(returned: Any) -> Score | bool:
    found = checked(returned)
    passed, note = (found, "") if isinstance(found, bool) else (found.passed, found.note)
    return passed or _missed([f"the answer fails its scorer: {note}".removesuffix(": ")])


def _call_differences(
    wanted: list[JsonObject], groups: list[list[JsonObject]], conversation: Conversation
) -> Iterator[str]:
    """Only where the two first part: what an agent does after that follows from it."""
    is_opening = ends_early(wanted)
    for group in groups:
        if is_opening and not wanted:
            return
        due, wanted = wanted[: len(group)], wanted[len(group) :]
        if notes := list(_group_differences(due, group, conversation)):
            yield from notes
            return
    yield from (f"no longer calls {_shown(call)}" for call in wanted)


def _group_differences(due: list[JsonObject], group: list[JsonObject], conversation: Conversation) -> Iterator[str]:
    def differences(old: JsonObject, new: JsonObject) -> list[tuple[str, Json, Json]]:
        return list(value_differences(old["arguments"], new["arguments"], conversation))

    group = list(group)
    # The nearest pairs go first, so that one changed call does not shift its siblings.
    named = [(old, new) for old in due for new in group if old["name"] == new["name"]]
    for old, new in sorted(named, key=lambda both: (len(differences(*both)), both[0] != both[1])):
        if any(old is call for call in due) and any(new is call for call in group):
            due, group = [call for call in due if call is not old], [call for call in group if call is not new]
            for path, before, now in differences(old, new):
                yield f"{new['name']}: {path or 'its input'}: {_change(before, now)}"
            if new.get("recorded", True) < old.get("recorded", True):
                yield f"{new['name']} has no recorded output"
    for new in group:
        yield f"calls {_shown(new)} in place of {_shown(due.pop(0))}" if due else f"also calls {_shown(new)}"


def _shown(call: JsonObject) -> str:
    return f"{call['name']}({one_line(call['arguments'], _WIDTH) if call['arguments'] else ''})"


def _change(old: Json, new: Json) -> str:
    texts = ["nothing" if value is None else json.dumps(value, ensure_ascii=False) for value in (old, new)]
    return " → ".join(excerpts(texts[0], texts[1], _WIDTH, _LEAD_IN))
