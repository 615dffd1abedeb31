"""One case, run once, as users and their scorers see it."""

from typing import Any

from caseflip._base.jsonform import Json
from caseflip._base.wrapping import Forwarded, public_part
from caseflip._model.case import Case
from caseflip._model.events import Pause, RetrievedDocument, ToolCall, ToolUse, Turn
from caseflip._model.result_data import ResultData
from caseflip._model.score import Score
from caseflip._model.step import Step
from caseflip._model.stored import StoredResult


class Result:
    """One case, run once. A view of its line in the run file, so fresh and loaded results cannot differ."""

    __module__ = "caseflip"
    __slots__ = ("_data",)

    id = Forwarded[str]()
    repeat = Forwarded[int]()
    case = Forwarded[Case]()
    status = Forwarded[str]()
    error = Forwarded[str | None]()
    answer = Forwarded[Json]()
    state = Forwarded[Json]()
    messages = Forwarded[list[Any]]()
    observed = Forwarded[Json]()
    path = Forwarded[list[str]]()
    steps = Forwarded[list[Step]]()
    turns = Forwarded[list[Turn]]()
    tools = Forwarded[list[ToolCall]]()
    scores = Forwarded[dict[str, Score]]()
    passed = Forwarded[bool]()
    unmeasured = Forwarded[str | None]()
    tool_calls = Forwarded[int]()
    model_calls = Forwarded[int]()
    input_tokens = Forwarded[int | None]()
    output_tokens = Forwarded[int | None]()
    estimated_tokens = Forwarded[int | None]()

    def __init__(self, stored: StoredResult | ResultData) -> None:
        self._data = stored if isinstance(stored, ResultData) else ResultData(stored)

    def __inner__(self) -> ResultData:
        return self._data

    @property
    def tool_log(self) -> list[ToolUse] | None:
        """None in a run of the first release, which kept none."""
        log = self._data.tool_log
        return None if log is None else [public_part(ToolUse, use) for use in log]

    @property
    def pauses(self) -> list[Pause] | None:
        """None in a run of the first release, which kept none."""
        pauses = self._data.pauses
        return None if pauses is None else [public_part(Pause, pause) for pause in pauses]

    @property
    def retrieved(self) -> list[RetrievedDocument] | None:
        """The documents that LangChain retrievers returned, in order. None in a run from before 0.3."""
        if (retrievals := self._data.retrievals) is None:
            return None
        return [RetrievedDocument(**document, node=found.node) for found in retrievals for document in found.documents]

    def __eq__(self, other: object) -> bool:
        return self._data == other.__inner__() if isinstance(other, Result) else NotImplemented

    def __hash__(self) -> int:
        return hash(self._data)

    def __repr__(self) -> str:
        return repr(self._data)
