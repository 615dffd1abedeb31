"""What the built-in users have in common."""

from abc import ABC, abstractmethod
from typing import Any

from caseflip._model.case import Case
from caseflip._model.events import Turn
from caseflip._model.header import Identity


class BuiltinUser(ABC):
    """Known by its name and arguments, not by its source, so that an upgrade keeps old runs comparable."""

    identity: Identity

    @abstractmethod
    def __call__(self, case: Case, turns: list[Turn]) -> Any: ...

    @abstractmethod
    def known_inputs(self, case: Case) -> list[Any]:
        """What can be checked against the graph before the run. Raises EvalError for a case that it cannot play."""

    def __repr__(self) -> str:
        return f"<user {self.identity['builtin']}>"


class LastWords(str):
    """A message that the agent still answers, and after which the user is not asked again."""


class NeverEnds(Exception):
    """The conversation has reached its limit of turns, which fails the case."""
