"""A user that says what the case lists."""

from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.text import one_line
from caseflip._model.case import Case
from caseflip._model.events import Turn
from caseflip._sets.cells import list_in
from caseflip._users.builtin import BuiltinUser


class _Scripted(BuiltinUser):
    """The case's input is the list of its turns. In a table, that is a JSON list in one cell."""

    def __init__(self) -> None:
        self.identity = {"builtin": "scripted", "revision": 1}

    def __call__(self, case: Case, turns: list[Turn]) -> Any:
        inputs = self.known_inputs(case)
        return inputs[len(turns)] if len(turns) < len(inputs) else None

    def known_inputs(self, case: Case) -> list[Any]:
        inputs = list_in(case.input)
        if not isinstance(inputs, list | tuple) or not inputs or any(turn is None for turn in inputs):
            raise EvalError(
                f'users.scripted needs a list of turns, such as ["Hello", "Where is order 12?"], and the input of '
                f'case "{case.id}" is {one_line(repr(case.input))}. In a table, write the list as JSON in one cell.'
            )
        return list(inputs)


scripted = _Scripted()
