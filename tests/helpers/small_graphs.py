"""Small real graphs and models for the tests of running and comparing."""

import operator
import threading
from collections import Counter
from importlib.metadata import version
from typing import Annotated, TypedDict
from uuid import uuid4

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, AIMessageChunk
from langchain_core.outputs import ChatGeneration, ChatGenerationChunk, ChatResult
from langgraph.graph import END, START, StateGraph

import caseflip as cf

LANGGRAPH = tuple(int(number) for number in version("langgraph").split(".")[:2])
OLD_LANGGRAPH = LANGGRAPH == (0, 2)


def from_langgraph(*first):
    """For a feature that earlier versions lack: there, the test is not collected."""
    return lambda test: test if first <= LANGGRAPH else None


from_langgraph_1 = from_langgraph(1, 0)
sync_and_async = pytest.mark.parametrize("use_async", [False, True], ids=["sync", "async"])


class State(TypedDict, total=False):
    text: str
    out: object
    n: int
    log: Annotated[list, operator.add]


class Entries(Counter):
    """Counts entries into node bodies from inside them: the truth that a ledger is held against."""

    lock = threading.Lock()

    def hit(self, name):
        with self.lock:
            self[name] += 1
            return self[name]

    def node(self, name, body=lambda state: {"log": [1]}):
        def counted(state):
            self.hit(name)
            return body(state)

        return counted


def chain(schema=State, **nodes):
    """An uncompiled graph that runs the nodes in order."""
    builder = StateGraph(schema)
    previous = START
    for name, node in nodes.items():
        builder.add_node(name, node)
        builder.add_edge(previous, name)
        previous = name
    builder.add_edge(previous, END)
    return builder


def always(case, result):
    return True


def run_once(graph, given=None, *, timeout=None, **target):
    cases = [cf.Case("one", {"text": "hi"} if given is None else given)]
    return cf.evaluate(cf.Target(graph, **target), cases, [always], timeout=timeout).results[0]


def tally(result, field):
    counts = Counter()
    for step in result.steps:
        if not step.node.endswith("__start__"):
            counts[step.node] += getattr(step, field)
    return dict(+counts)


def answering(function):
    """A Target whose one node answers with `function(text)`."""
    graph = chain(reply=lambda state: {"out": function(state["text"])}).compile()
    return cf.Target(graph, input="text", answer="out")


def cases_of(*ids, **fields):
    return cf.EvalSet([cf.Case(id, id, "yes", **fields) for id in ids])


def run_passing(passing, cases, scorers=None, **options):
    """A real run in which just the inputs in `passing` get the answer "yes"."""
    return cf.evaluate(answering(lambda text: "yes" if text in passing else "no"), cases, scorers, **options)


def asking_for(*calls):
    """A reply that asks for each (tool, arguments), with ids as a provider would make them."""
    return AIMessage("", tool_calls=[{"name": name, "args": args, "id": uuid4().hex} for name, args in calls])


class MeteredModel(BaseChatModel):
    """Plays `replies` in turn, then says "ok". Each call reports 10 tokens in and 3 out, unless told not to."""

    replies: list = []
    reports_usage: bool = True

    @property
    def _llm_type(self):
        return "metered"

    def bind_tools(self, tools, **options):
        return self

    def _usage(self):
        return {"input_tokens": 10, "output_tokens": 3, "total_tokens": 13} if self.reports_usage else None

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = self.replies.pop(0) if self.replies else AIMessage("ok")
        if isinstance(reply, Exception):
            raise reply
        reply.usage_metadata = self._usage()
        return ChatResult(generations=[ChatGeneration(message=reply)])

    def _stream(self, messages, stop=None, run_manager=None, **options):
        yield ChatGenerationChunk(message=AIMessageChunk("o"))
        yield ChatGenerationChunk(message=AIMessageChunk("k", usage_metadata=self._usage()))
