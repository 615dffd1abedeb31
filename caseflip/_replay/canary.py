"""Whether replay can be trusted on a newer LangChain, whose private methods its patches stand in for."""

import asyncio
import functools
import itertools
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import langsmith
from langchain_core.embeddings import Embeddings
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import START, StateGraph

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import describe_error
from caseflip._graph.versions import newer_than_tested, our_fault
from caseflip._model.active import ActiveCase, active_case
from caseflip._model.case import Case
from caseflip._replay import Cassette, Mode
from caseflip._replay.session import open_session

_TOOL = "caseflip_canary"
_MODES: tuple[Mode, ...] = ("record", "replay")
# Each call that really runs gives another number, so only a replay can repeat one.
_numbers = itertools.count()


def check_patches() -> None:
    """Refuses before any case runs: with a patch that misses, a replay would call real models and tools."""
    if flaw := _flaw_if_newer():
        raise EvalError(our_fault("replays a known graph wrongly", flaw))


@functools.cache
def _flaw_if_newer() -> str | None:
    return flaw_in_replay() if newer_than_tested() else None


def flaw_in_replay() -> str | None:
    # A new thread has an empty context and no running loop, even in a notebook.
    with ThreadPoolExecutor(1) as thread, tempfile.TemporaryDirectory() as folder:
        try:
            recorded, replayed = (thread.submit(_run, Path(folder, "calls.json"), mode).result() for mode in _MODES)
        except Exception as error:
            return describe_error(error)
    return next((f"{call} was not replayed" for call in recorded if replayed[call] != recorded[call]), None)


def _run(path: Path, mode: Mode) -> dict[str, Any]:
    builder: Any = StateGraph(dict)
    graph = builder.add_node("ask", _ask).add_edge(START, "ask").compile()
    with langsmith.tracing_context(enabled=False), open_session(Cassette(path, mode, tools=[_TOOL])) as session:
        active_case.set(ActiveCase(Case("canary", None), 0, has_cassette=True))
        recordings = session.recordings("canary", 0)
        with recordings.playing():
            found: dict[str, Any] = asyncio.run(graph.ainvoke({"asked": True}))
        session.keep(recordings)
    return found


async def _ask(state: Any) -> dict[str, Any]:
    model, embeddings = _Model(cache=False), _Embeddings()
    tool = StructuredTool.from_function(_draw, _draw_later, name=_TOOL)
    return {
        "a model's reply": model.invoke("One.").content,
        "a model's async reply": (await model.ainvoke("Two.")).content,
        "a stream": [chunk.content for chunk in model.stream("Three.")],
        "an async stream": [chunk.content async for chunk in model.astream("Four.")],
        "a tool": tool.invoke({"label": "five"}),
        "an async tool": await tool.ainvoke({"label": "six"}),
        "an embedding": embeddings.embed_query("Seven."),
    }


def _draw(label: str) -> int:
    """Draw a number."""
    return next(_numbers)


async def _draw_later(label: str) -> int:
    return next(_numbers)


class _Model(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return _TOOL

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=AIMessage(str(next(_numbers))))])

    def _stream(self, *_: Any, **__: Any) -> Iterator[ChatGenerationChunk]:
        yield ChatGenerationChunk(message=AIMessageChunk(content=str(next(_numbers))))


class _Embeddings(Embeddings):
    def embed_query(self, text: str) -> list[float]:
        return [float(next(_numbers))]

    def embed_documents(self, texts: list[str]) -> list[list[float]]:
        return list(map(self.embed_query, texts))
