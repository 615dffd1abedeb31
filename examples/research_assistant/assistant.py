"""A research assistant that searches a small Chinese corpus, reads a document, and answers with a citation.

Both versions take any LangChain chat model, and by default play each case's script.
"""

import json
import re
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import HumanMessage, SystemMessage
from langchain_core.tools import tool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.graph.state import CompiledStateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from caseflip import Case, Result, Score, ScriptedModel, scorers

CORPUS: dict[str, str] = json.loads(Path(__file__).with_name("corpus.json").read_text(encoding="utf-8"))

INSTRUCTIONS = "你是研究助手。先搜索资料库，再阅读文档，然后用中文回答。用 [doc-id] 注明出处，并以句号结尾。"
REMINDER = "回答必须用 [doc-id] 引用资料库中确实存在的文档。请修改。"
MOST_HITS = 3


@tool
def search_corpus(q: str) -> str:
    """Find documents by keywords, with spaces between them. Gives the id and opening of the best matches."""
    words = q.casefold().split()
    hits = {id: sum(text.casefold().count(word) for word in words) for id, text in CORPUS.items()}
    best = sorted((id for id in hits if hits[id]), key=lambda id: -hits[id])[:MOST_HITS]
    return "\n".join(f"{id}: {CORPUS[id][:30]}…" for id in best) or "没有找到相关文档。"


@tool
def fetch_doc(doc_id: str) -> str:
    """Read the whole of one document."""
    return CORPUS.get(doc_id, f"文档 {doc_id} 不存在。")


TOOLS = [search_corpus, fetch_doc]


def v1(model: BaseChatModel | None = None) -> CompiledStateGraph:
    """The model calls tools until it answers."""
    graph = _tool_loop(model)
    graph.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: END})
    return graph.compile()


def v2(model: BaseChatModel | None = None) -> CompiledStateGraph:
    """As v1, but a check sends the answer back once if it cites nothing, or a document that does not exist."""
    graph = _tool_loop(model)
    graph.add_node("check", _check)
    graph.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: "check"})
    graph.add_conditional_edges("check", _after_check, ["agent", END])
    return graph.compile()


def _tool_loop(model: BaseChatModel | None) -> StateGraph:
    with_tools = (model or ScriptedModel()).bind_tools(TOOLS)

    def agent(state: MessagesState) -> dict:
        return {"messages": [with_tools.invoke([SystemMessage(INSTRUCTIONS), *state["messages"]])]}

    graph = StateGraph(MessagesState)
    graph.add_node("agent", agent)
    graph.add_node("tools", ToolNode(TOOLS))
    graph.add_edge(START, "agent")
    graph.add_edge("tools", "agent")
    return graph


def _check(state: MessagesState) -> dict | None:
    """The graph never sees what a case expects, so it can tell only whether the cited documents exist."""
    cited = re.findall(r"\[(doc-[a-z0-9-]+)\]", str(state["messages"][-1].content))
    sound = cited and all(id in CORPUS for id in cited)
    reminded = any(message.content == REMINDER for message in state["messages"])
    return None if sound or reminded else {"messages": [HumanMessage(REMINDER)]}


def _after_check(state: MessagesState) -> str:
    return "agent" if isinstance(state["messages"][-1], HumanMessage) else END


def retrieval(case: Case, result: Result) -> Score:
    """A script gives its answer whatever the tools return, so only this scorer notices a tool that is broken."""
    found = "\n".join(str(use.output) for use in result.tool_log if use.name == "search_corpus")
    fetched = {use.arguments.get("doc_id"): str(use.output) for use in result.tool_log if use.name == "fetch_doc"}
    faults = []
    for id in (case.expected or {}).get("must_cite", ()):
        if id not in found:
            faults.append(f'no search found "{id}"')
        if id in fetched and CORPUS[id] not in fetched[id]:
            faults.append(f'fetch_doc did not return the text of "{id}"')
    return Score(float(not faults), passed=not faults, note="; ".join(faults))


SCORERS = {"success": scorers.well_formed(endings="。"), "citation": scorers.citations(CORPUS), "retrieval": retrieval}
