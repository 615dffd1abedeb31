"""Hearing what LangChain's retrievers return."""

from collections.abc import Iterator, Sequence
from contextvars import ContextVar
from dataclasses import dataclass
from threading import get_ident
from typing import Any
from uuid import UUID

from caseflip._base.jsonform import Json, JsonObject, canonical
from caseflip._base.text import as_text
from caseflip._graph.forms import timed_form
from caseflip._graph.tool_log import ToolRun
from caseflip._model.events import Retrieval

# A retriever that calls another without passing its callbacks on is not that one's parent run.
_latest: ContextVar[UUID | None] = ContextVar("caseflip_latest_retriever", default=None)


@dataclass(slots=True, eq=False)
class Search:
    """One call of a retriever. `documents` stays None if it does not return."""

    query: Json
    thread: int
    documents: list[JsonObject] | None = None
    # The tool that made it, or else the last one that its node ran before it.
    follows: ToolRun | None = None
    in_tool: bool = False


class Searches:
    """Only the outermost retriever counts: what a reranker or an ensemble dropped never reached the agent."""

    def __init__(self) -> None:
        self._open: dict[UUID | None, Search | None] = {}

    def start(self, query: Any, run: UUID, parent_run: UUID | None) -> Search | None:
        if parent_run in self._open or _latest.get() in self._open:
            self._open[run] = None
        else:
            _latest.set(run)
            self._open[run] = Search(timed_form(query), get_ident())
        return self._open[run]

    def end(self, run: UUID, returned: Any = None) -> None:
        if (search := self._open.pop(run, None)) and returned is not None:
            search.documents = list(map(_document, returned if isinstance(returned, list | tuple) else [returned]))


def _document(document: Any) -> JsonObject:
    text, metadata = timed_form([getattr(document, "page_content", document), getattr(document, "metadata", {})])
    return {"text": as_text(text), "metadata": metadata}


def retrievals(
    searches: Sequence[Search], runs: list[ToolRun], thread: int, node: str, step: int | None, turn: int
) -> Iterator[Retrieval]:
    """Those of one step, whose tools are `runs` and whose own code ran on `thread`."""

    def after(search: Search) -> int:
        return runs.index(search.follows) + 1 if search.follows in runs else 0

    def place(search: Search) -> tuple[int, str]:
        # Threads start in any order, and a replayed tool keeps none. A judge's request must not depend on either.
        is_steady = search.thread == thread and not search.in_tool
        return after(search), "" if is_steady else canonical([search.query, search.documents])

    for search in sorted(searches, key=place):
        if search.documents is not None:
            yield Retrieval(
                query=search.query, documents=search.documents, node=node, turn=turn, step=step, after=after(search)
            )
