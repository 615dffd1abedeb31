"""Seeded random graphs with loops, routers, parallel branches, Sends, retries and subgraphs.

The same seed gives the same graph. `fault` and `noise` make a second version of it.
"""

import itertools
import random
import zlib
from typing import Annotated, TypedDict

from langgraph.graph import END, START, StateGraph
from langgraph.types import RetryPolicy, Send
from small_graphs import LANGGRAPH, Entries


def merge(left, right):
    return left | right


class Work(TypedDict, total=False):
    text: str
    values: Annotated[dict, merge]
    notes: Annotated[dict, merge]
    answer: int


def mix(*parts):
    return zlib.crc32(repr(parts).encode())


class RandomGraph:
    """`fault` is (node, kind), and strikes a share of the inputs. `noise` maps a node to the share of inputs for
    which it rewords a note that nothing reads."""

    def __init__(self, seed, *, fault=None, noise=None, retries=False):
        self.random = random.Random(seed)
        self.fault, self.noise, self.retries = fault or (None, None), noise or {}, retries
        self.entries = Entries()
        self.first_tries = Entries()
        self.workers, self.routers = [], []
        self.numbers = itertools.count()
        self.graph = self._graph("", 0)

    def _graph(self, prefix, depth):
        builder = StateGraph(Work)
        last = self._worker(builder, prefix)
        builder.add_edge(START, last)
        blocks = [self._plain, self._branch, self._parallel, self._loop, self._sends]
        for _ in range(self.random.randint(1, 4 - depth)):
            block = self.random.choice(blocks + [self._subgraph] * 2 * (depth < 2))
            following = self._worker(builder, prefix)
            block(builder, prefix, depth, last, following)
            last = following
        if not depth:
            builder.add_node("reply", self._reply)
            builder.add_edge(last, "reply")
            last = "reply"
        builder.add_edge(last, END)
        return builder.compile()

    def _reply(self, state):
        self.entries.hit("reply")
        return {"answer": mix(sorted(state["values"].items()))}

    def _struck(self, node, kind, state):
        return self.fault == (node, kind) and mix(state["text"], "fault") % 100 < 35

    def _worker(self, builder, prefix):
        name = f"n{next(self.numbers)}"
        path = prefix + name
        flaky = self.random.random() < 0.2 and self.retries
        self.workers.append(path)

        def work(state):
            self.entries.hit(path)
            seen = sorted(state.get("values", {}).items())
            if flaky and self.first_tries.hit((path, repr(state))) == 1:
                raise ConnectionError("try again")
            if self._struck(path, "error", state):
                raise ValueError("planted")
            value = mix(state["text"], path, seen) + self._struck(path, "wrote", state)
            reworded = mix(state["text"], path) % 100 < 100 * self.noise.get(path, 0)
            turns = state.get("values", {}).get(f"{path} turns", 0) + 1
            return {"values": {path: value, f"{path} turns": turns}, "notes": {path: reworded}}

        policy = RetryPolicy(initial_interval=0, jitter=False)
        builder.add_node(name, work, **{"retry" if LANGGRAPH < (0, 5) else "retry_policy": policy})
        return name

    def _plain(self, builder, prefix, depth, last, following):
        builder.add_edge(last, following)

    def _branch(self, builder, prefix, depth, last, following):
        arms = [self._worker(builder, prefix) for _ in range(self.random.randint(2, 3))]
        self.routers.append(prefix + last)

        def choose(state):
            return arms[(mix(state["text"], last) + self._struck(prefix + last, "route", state)) % len(arms)]

        builder.add_conditional_edges(last, choose, arms)
        for arm in arms:
            builder.add_edge(arm, following)

    def _parallel(self, builder, prefix, depth, last, following):
        arms = [self._worker(builder, prefix) for _ in range(self.random.randint(2, 3))]
        for arm in arms:
            builder.add_edge(last, arm)
        builder.add_edge(arms, following)

    def _loop(self, builder, prefix, depth, last, following):
        body = self._worker(builder, prefix)

        def again(state):
            turns = state["values"][f"{prefix}{body} turns"]
            return body if turns <= mix(state["text"], body) % 3 else following

        builder.add_edge(last, body)
        builder.add_conditional_edges(body, again, [body, following])

    def _sends(self, builder, prefix, depth, last, following):
        worker = self._worker(builder, prefix)
        builder.add_conditional_edges(
            last, lambda state: [Send(worker, dict(state))] * (1 + mix(state["text"]) % 3), [worker]
        )
        builder.add_edge(worker, following)

    def _subgraph(self, builder, prefix, depth, last, following):
        name = f"sub{next(self.numbers)}"
        inner = self._graph(f"{prefix}{name}/", depth + 1)
        builder.add_node(name, self.entries.node(prefix + name, lambda state: inner.invoke(state)))
        builder.add_edge(last, name)
        builder.add_edge(name, following)
