"""A small graph whose right record is known. It touches what the recorder knows of LangGraph's insides."""

import operator
from typing import Annotated, Any, TypedDict

import langsmith
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command, Send, interrupt

from caseflip._base.jsonform import describe_error
from caseflip._graph.recorder import Recorder, recording
from caseflip._graph.steps import StepWriter
from caseflip._graph.structure import Graph, Structure
from caseflip._llm.scripted import ScriptedModel
from caseflip._model.draft import Draft

_RIGHT = {
    "steps": [
        ("ask", 1, 1, {"log": ["asked"]}, ("work", "work")),
        ("work", 2, 1, {"log": [1]}, ()),
        ("work", 2, 1, {"log": [2]}, ()),
        ("outer", 3, 1, {}, ()),
        ("outer/inner", 1, 1, {"log": ["inner"]}, ("outer/__end__",)),
        ("jump", 4, 1, {"log": ["jumped"]}, ("pause",)),
        ("pause", 5, 2, {"log": ["yes"]}, ()),
    ],
    "questions": [("pause", "Sure?")],
    "usage": (1, 7, 2),
    "tool calls": [("caseflip_canary", {"number": 1}, "ok", "2")],
    "last writes": ["jumped", "yes"],
}


class _State(TypedDict):
    log: Annotated[list[Any], operator.add]


class _Model(ScriptedModel):
    """No cassette and no LLM cache stands in for a ScriptedModel."""

    def _generate(self, *_: Any, **__: Any) -> ChatResult:
        reply = AIMessage(
            "",
            tool_calls=[{"name": "caseflip_canary", "args": {"number": 1}, "id": "call"}],
            usage_metadata={"input_tokens": 7, "output_tokens": 2, "total_tokens": 9},
        )
        return ChatResult(generations=[ChatGeneration(message=reply)])


def flaw_in_record() -> str | None:
    try:
        with langsmith.tracing_context(enabled=False):
            found = _record(_graph())
    except Exception as error:
        return describe_error(error)
    return next((f"its {part} are wrong" for part, right in _RIGHT.items() if found[part] != right), None)


def _record(graph: Graph) -> dict[str, Any]:
    recorder, draft = Recorder(Structure.of(graph), is_async=False), Draft()
    recording.set(recorder)
    given: Any
    for given in ({"log": []}, Command(resume="yes")):
        list(graph.stream(given, {"configurable": {"thread_id": "1"}}, stream_mode=[]))
    if recorder.fault is not None:
        raise recorder.fault
    questions = [(call.name, question.value) for call, question in recorder.questions.values()]
    StepWriter(recorder.root, draft).write(())
    result = draft.result
    return {
        "steps": [(step.node, step.superstep, step.attempts, step.wrote, step.route) for step in result.steps],
        "questions": questions,
        "usage": (result.model_calls, result.input_tokens, result.output_tokens),
        "tool calls": [(use.name, use.arguments, use.status, use.output) for use in result.tool_log or ()],
        "last writes": recorder.state["log"][-2:],
    }


def _graph() -> Graph:
    builder: Any = StateGraph(_State)
    builder.add_node("ask", _ask)
    builder.add_node("work", lambda state: {"log": state["log"]})
    builder.add_node("outer", _run_a_new_subgraph)
    builder.add_node("jump", lambda state: Command(update={"log": ["jumped"]}, goto="pause"))
    builder.add_node("pause", lambda state: {"log": [interrupt("Sure?")]})
    builder.add_conditional_edges("ask", lambda state: [Send("work", {"log": [n]}) for n in (1, 2)], ["work"])
    builder.add_edge(START, "ask").add_edge("work", "outer").add_edge("outer", "jump")
    return builder.compile(checkpointer=MemorySaver())


def _ask(state: _State) -> dict[str, Any]:
    tool = StructuredTool.from_function(_double, name="caseflip_canary")
    tool.invoke(_Model().invoke("Double it.").tool_calls[0])
    return {"log": ["asked"]}


def _double(number: int) -> int:
    """Double a number."""
    return 2 * number


def _run_a_new_subgraph(state: _State) -> None:
    builder: Any = StateGraph(_State)
    builder.add_node("inner", lambda state: {"log": ["inner"], "unknown": 1}).add_edge(START, "inner")
    builder.add_conditional_edges("inner", lambda state: "done", {"done": END})
    builder.compile().invoke(state)
