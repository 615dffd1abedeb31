"""Agents that search LangChain's own vector store, and a judge's view of them."""

import json
import re

from langchain_core.documents import Document
from langchain_core.embeddings import Embeddings
from langchain_core.tools import create_retriever_tool
from langchain_core.vectorstores import InMemoryVectorStore
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from small_graphs import chain

import caseflip as cf

WARRANTY, SHIPPING = "The warranty lasts 2 years.", "Shipping takes 1.5 days, and costs $1,200."


class Topics(Embeddings):
    def embed_query(self, text):
        return [0.01 + len(re.findall(topic, text.lower())) for topic in ("warranty", "shipping")]

    def embed_documents(self, texts):
        return list(map(self.embed_query, texts))


def retriever(*texts, k=1):
    documents = [Document(text, metadata={"page": page}) for page, text in enumerate(texts or (WARRANTY, SHIPPING), 1)]
    return InMemoryVectorStore.from_documents(documents, Topics()).as_retriever(search_kwargs={"k": k})


def pipeline(search, answer=None):
    """Searches for the input in one node, and answers in the next: by default with the first document."""
    graph = chain(
        retrieve=lambda state: {"log": [document.page_content for document in search.invoke(state["text"])]},
        reply=lambda state: {"out": state["log"][0] if answer is None else answer},
    )
    return cf.Target(graph.compile(), input="text", answer="out")


def agent(*tools):
    """A scripted model in a loop with a tool called "search", and any others."""
    model = cf.ScriptedModel()
    graph = StateGraph(MessagesState).add_node("model", lambda state: {"messages": [model.invoke(state["messages"])]})
    graph.add_node("tools", ToolNode([create_retriever_tool(retriever(), "search", "Search."), *tools]))
    graph.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")
    return graph.compile()


def call(name, **arguments):
    return {"tool_calls": [{"name": name, "arguments": arguments}]}


def scripted(*script, input="How long is the warranty?", expected=None):
    return cf.Case("w", input, expected, extra={"script": list(script)})


def shown(request):
    """The object that a judge was sent."""
    content = request["messages"][1]["content"]
    return json.loads(content if isinstance(content, str) else content[0]["text"])
