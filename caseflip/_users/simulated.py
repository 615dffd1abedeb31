"""A user that a chat model plays."""

import re
import string
from typing import Any

from caseflip._base.errors import EvalError, counted
from caseflip._base.jsonform import Json, digest, exact_json_form
from caseflip._base.text import as_text
from caseflip._model.case import Case
from caseflip._model.events import Turn
from caseflip._model.messages import reply_text
from caseflip._users.builtin import BuiltinUser, LastWords, NeverEnds

# Changing a word here changes what the user says, and misses every recording: raise the revision with it.
_REVISION = 1
_END = "[END]"
_INSTRUCTIONS = """\
You play a person who is chatting with an assistant. This is who you are and what you want:

<brief>
{brief}
</brief>

Write only that person's next message, in a sentence or two. Never write the assistant's part.
Give a detail when it is needed. If the brief does not hold it, say that you do not know.
When you have what you came for, or it is clear that you will not get it, reply with {end} and nothing else.
Do not reply with {end} while the assistant still needs something from you."""
# Providers want a conversation to start with the other side, and refuse an empty message.
_OPENING = "Hello. How can I help you?"
_SILENCE = "(no reply)"
_ENDS = re.compile(r"[*`]*\[END\][*`]*|\A\W*END\W*\Z")
_NO_WORDS = string.punctuation + string.whitespace + "。“”"


def simulated(model: Any, *, max_turns: int = 20) -> BuiltinUser:
    """A chat model plays the user. The case's input is its brief: who the user is, and what they want.

    `model` is a LangChain chat model, or a function of no arguments that builds one. It sees the brief, its own
    messages and the agent's answers. A case fails if the user is not done after `max_turns` turns.
    """
    if type(max_turns) is not int or max_turns < 1:
        raise EvalError(f"max_turns must be a whole number, 1 or more, not {max_turns!r}.")
    return _Simulated(model, max_turns)


class _Simulated(BuiltinUser):
    def __init__(self, model: Any, max_turns: int) -> None:
        from caseflip._llm.portable import PortableModel

        self._model = PortableModel(model, "users.simulated(model)")
        self._max_turns = max_turns
        arguments = {"model": digest(self._model.description), "max_turns": digest(max_turns)}
        self.identity = {"builtin": "simulated", "revision": _REVISION, "arguments": arguments}

    def __call__(self, case: Case, turns: list[Turn]) -> str | None:
        messages = [("system", _INSTRUCTIONS.format(brief=_brief(case), end=_END)), ("human", _OPENING)]
        for turn in turns:
            # The roles are swapped: the model speaks as the user.
            messages += [("ai", turn.input), ("human", _as_seen(turn.answer) or _SILENCE)]
        said = _as_seen(exact_json_form(self._model.invoke(messages))).strip()
        if _ENDS.search(said):
            # What follows the mark is mostly the model's comment on its own part.
            parts = (part.strip() for part in _ENDS.split(said))
            return next((LastWords(part) for part in parts if part.strip(_NO_WORDS)), None)
        if not said:
            raise ValueError("the model's reply has no text")
        if len(turns) >= self._max_turns:
            raise NeverEnds(f"The user was not done after {counted(self._max_turns, 'turn')}, which is max_turns.")
        return said

    def known_inputs(self, case: Case) -> list[Any]:
        if case.input is None or not _brief(case):
            raise EvalError(f'users.simulated needs a brief, and the input of case "{case.id}" is empty.')
        return [_OPENING]


def _brief(case: Case) -> str:
    return as_text(exact_json_form(case.input)).strip()


def _as_seen(answer: Json) -> str:
    """Of a list of messages, a person sees the last reply: no tool call, tool result or reasoning."""
    text = reply_text(answer)
    return text if text is not None else "" if answer is None else as_text(answer)
