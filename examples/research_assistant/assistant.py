"""A research assistant that searches a small Chinese corpus, reads a document, and answers with a citation.

v1 is the usual tool loop. v2 checks the answer's citations, and sends a faulty answer back to the model once.
Both take any LangChain chat model, and by default play each case's script.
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

from caseflip import ScriptedModel, scorers

CORPUS: dict[str, str] = json.loads(Path(__file__).with_name("corpus.json").read_text(encoding="utf-8"))
SCORERS = {"success": scorers.well_formed(endings="。"), "citation": scorers.citations(CORPUS)}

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
    graph = _tool_loop(model)
    graph.add_conditional_edges("agent", tools_condition, {"tools": "tools", END: END})
    return graph.compile()


def v2(model: BaseChatModel | None = None) -> CompiledStateGraph:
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
