"""Fitting a case to a graph's input keys, and finding the answer in its final state."""

import copy
import dataclasses
import typing
from collections.abc import Callable, Iterable
from typing import Any

from langchain_core.messages import BaseMessage, HumanMessage, convert_to_messages
from pydantic import BaseModel
from typing_extensions import is_typeddict

from caseflip._base.errors import EvalError, listing, suggestion
from caseflip._base.jsonform import ABSENT, Json, describe_error, json_form, look_up
from caseflip._graph.answers import DefaultAnswer, added_since, held_messages
from caseflip._graph.structure import ROOT_STATE, Graph
from caseflip._graph.target import Target
from caseflip._model.case import Case
from caseflip._model.messages import is_message


class GraphIO:
    """`input_keys` and `output_keys` are None for a graph that takes or gives one value, such as an @entrypoint."""

    def __init__(self, target: Target, graph: Graph) -> None:
        self._input = target.input
        self._answer = target.answer
        builder = getattr(graph, "builder", None)
        self._schemas = getattr(builder, "schemas", {})
        self.input_keys = self._keys(builder, "input")
        self.output_keys = self._keys(builder, "output")
        self._output_schema = _schema(builder, "output")
        self._default_answer = DefaultAnswer(graph)

    def _keys(self, builder: Any, side: str) -> list[str] | None:
        keys = list(self._schemas.get(_schema(builder, side), ()))
        return keys if keys and keys != [ROOT_STATE] else None

    def check(self, cases: list[Case]) -> None:
        """Refuse, before anything is paid for, what would make every case fail for one slip.

        `cases` hold the inputs that are known beforehand, which may be none.
        """
        if isinstance(self._answer, str) and self.output_keys is not None:
            self._check_answer(self._answer, self.output_keys)
        if isinstance(self._input, str) and self.input_keys is not None and self._input not in self.input_keys:
            raise _no_such_key("input", self._input, "The graph's input keys", self.input_keys)
        if callable(self._input) and cases:
            self._check_input_function(cases[0])
        for case in cases:
            self.check_fit(case)

    @property
    def takes_messages(self) -> bool:
        return self._input == "messages" or (self._input is None and "messages" in (self.input_keys or ()))

    def _check_input_function(self, case: Case) -> None:
        try:
            value = self.input_for(case)
        except Exception as error:
            raise EvalError(f'The input function raised on case "{case.id}": {describe_error(error)}') from error
        if self.input_keys is not None and not _fills(value, self.input_keys):
            raise EvalError(
                f'For case "{case.id}", the input function must return a dict with some of the graph\'s '
                f"input keys: {listing(self.input_keys)}."
            )

    def check_fit(self, case: Case) -> None:
        value, keys = case.input, self.input_keys
        if keys is None or self._input is not None:
            return
        if not _fills(value, keys) and not ("messages" in keys and _is_conversation(value)):
            kind = f"has the keys {listing(value)}" if isinstance(value, dict) else f"is a {type(value).__name__}"
            raise EvalError(
                f'The input of case "{case.id}" {kind}, and the graph\'s input keys are {listing(keys)}. '
                "Name the key that takes it: Target(input=...) or --input."
            )

    def _check_answer(self, path: str, keys: list[str]) -> None:
        if path in keys:
            return
        parts = path.split(".")
        if parts[0] not in keys:
            raise _no_such_key("answer", parts[0], "The graph's output keys", keys)
        schema = self._output_schema
        for number, part in enumerate(parts):
            fields = _declared_fields(schema)
            if fields is None:
                return
            if part not in fields:
                raise _no_such_key("answer", part, f'The fields of "{".".join(parts[:number])}"', fields)
            schema = fields[part]

    def input_for(self, case: Case) -> Any:
        """A copy, since a node may change what it is given."""
        value = self._input(case) if callable(self._input) else case.input
        if type(value) is not str:
            value = copy.deepcopy(value)
        if self._input == "messages" and isinstance(value, str):
            return {"messages": [HumanMessage(value)]}
        if isinstance(self._input, str):
            is_turn = case.recorded_tools is not None and isinstance(value, list) and _is_conversation(value)
            return {self._input: convert_to_messages(value) if is_turn else value}
        if self._input is None and self.input_keys is not None and _is_conversation(value):
            return {"messages": convert_to_messages([value] if isinstance(value, str) else value)}
        return value

    def answer_in(self, state: Any, form: Json, given: list[str]) -> Json:
        """The answer, or ABSENT. A function gets the state as the graph returned it."""
        if callable(self._answer):
            return json_form(self._answer(state))
        if self._answer is None:
            answer = self._default_answer.find(form, given)
            return form if answer is ABSENT else answer
        return look_up(form, self._answer)

    def answer_of_turn(self, state: Any, earlier: list[Any], given: list[str], form: Callable[[Any], Json]) -> Json:
        """As `answer_in`, for a state whose `earlier` messages are from the turns before. `form` converts a state."""
        if callable(self._answer):
            return json_form(self._answer(state))
        if self._answer is not None:
            return look_up(json_form(_part_with(state, self._answer)), self._answer)
        if not held_messages(state):
            return self.answer_in(state, form(state), given)
        answer = self._default_answer.find(form(added_since(earlier, state)), given)
        return "" if answer is ABSENT else answer


def _schema(builder: Any, side: str) -> Any:
    # 0.2.60 calls them `input` and `output`, and its `input_schema` does not exist.
    return getattr(builder, f"{side}_schema", None) or getattr(builder, side, None)


def _part_with(state: Any, path: str) -> Any:
    """Converting the whole state after every turn would take the square of a conversation's length."""
    key = path.partition(".")[0]
    return {name: state[name] for name in (path, key) if name in state} if type(state) is dict else state


def _fills(value: Any, keys: list[str]) -> bool:
    if isinstance(value, dict):
        return not value or any(key in value for key in keys)
    return isinstance(value, BaseModel) or dataclasses.is_dataclass(value)


def _is_conversation(value: Any) -> bool:
    if isinstance(value, list | tuple):
        return all(isinstance(item, BaseMessage | str) or is_message(json_form(item)) for item in value)
    return isinstance(value, str)


def _declared_fields(schema: Any) -> dict[str, Any] | None:
    """The fields of a TypedDict, dataclass or pydantic model. None for a type that may hold any key."""
    options = [option for option in typing.get_args(schema) if option is not type(None)]
    if type(None) in typing.get_args(schema) and len(options) == 1:
        schema = options[0]
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        open_ended = schema.model_config.get("extra") == "allow" or issubclass(schema, BaseMessage)
        return None if open_ended else {name: field.annotation for name, field in schema.model_fields.items()}
    try:
        return typing.get_type_hints(schema) if is_typeddict(schema) or dataclasses.is_dataclass(schema) else None
    except NameError:
        return None


def _no_such_key(role: str, key: str, holder: str, keys: Iterable[str]) -> EvalError:
    return EvalError(f'There is no {role} key "{key}". {holder} are {listing(keys, 40)}.{suggestion(key, keys)}')
