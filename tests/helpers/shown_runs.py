"""Small real runs for the tests of views, displays and reports. Each docstring gives what must come out."""

import operator
from itertools import count, cycle
from typing import Annotated, Any, TypedDict

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langgraph.graph import END, START, StateGraph

import caseflip as cf
import evalkit
from caseflip._base.wrapping import inner

AWKWARD = [
    "<script>alert(1)</script>",
    '"><img src=x onerror=alert(2)>',
    "I got $20, not $100",
    "fee $5 % or $6",
    "a | b `c` **d** [e](f) @someone #1",
    "one\ntwo",
    "bell\x07 escape\x1b[31m null\x00",
    "=1+1",
    "환불 退款",
    "]]> &amp; \ud800",
    "_private",
]


class State(TypedDict, total=False):
    text: Any
    label: Any
    info: dict
    notes: Annotated[list, operator.add]


class Metered(BaseChatModel):
    """Reports `usage`, as input and output tokens, or none. Two more numbers are the cache's reads and writes."""

    model: str
    usage: Any = None

    @property
    def _llm_type(self):
        return "metered"

    def _generate(self, messages, stop=None, run_manager=None, **options):
        if self.usage == "refuse":
            raise ConnectionError("refused")
        usage = self.usage and {
            "input_tokens": self.usage[0],
            "output_tokens": self.usage[1],
            "total_tokens": sum(self.usage[:2]),
            "input_token_details": dict(zip(("cache_read", "cache_creation"), self.usage[2:], strict=False)),
        }
        reply = AIMessage("ok", usage_metadata=usage, response_metadata={"model_name": self.model})
        return ChatResult(generations=[ChatGeneration(message=reply)])


def chain(**nodes):
    graph = StateGraph(State)
    for name, node in nodes.items():
        graph.add_node(name, node)
    for source, target in zip([START, *nodes], [*nodes, END], strict=True):
        graph.add_edge(source, target)
    return graph.compile()


def run(graph, cases, name="run", **options):
    return cf.evaluate(cf.Target(graph, input="text", answer="label"), cases, name=name, **options)


def echo(answer=lambda text: text, node="reply"):
    return chain(**{node: lambda state: {"label": answer(state["text"])}})


def scripted(answers):
    """One case that expects "a", with a repeat for each letter of `answers`, in that order."""
    turns = cycle(answers)
    return run(echo(lambda text: next(turns)), [cf.Case("c", "text", "a")], repeats=len(answers))


def golden():
    """evalkit's v1 and v2 on GOLDEN."""
    cases = [cf.Case(text, text, label) for text, label in evalkit.GOLDEN]
    return cf.compare(*(run(evalkit.build_graph(name), cases, name) for name in ("v1", "v2")))


def awkward():
    """Each awkward text is an id, an input, a label, a tag and an answer, and each case breaks."""
    cases = [cf.Case(text, text, text, tags=[text], reason=text) for text in AWKWARD]
    old = run(echo(node="<b>$a$ 환불"), cases, "_<i>$old$")
    return cf.compare(old, run(echo(lambda text: text + "!", node="<b>$a$ 환불"), cases, "<u>新 | `new`"))


def every_outcome():
    """Three repeats. Each id is its outcome, but for `raises`, which is newly broken."""
    turns = count()

    def new_answer(text):
        if text == "raises":
            raise ValueError("no such order")
        failing = text in ("newly_broken", "still_failing") or (text == "flaky" and next(turns) == 1)
        return "no" if failing else "crash" if text == "unmeasured" else "yes"

    def right(case, result):
        return 1 / (result.answer != "crash") == 1 and result.answer == case.expected

    both = ["newly_broken", "newly_fixed", "still_passing", "still_failing", "flaky", "unmeasured", "raises"]
    old_cases = [cf.Case(id, id, "yes") for id in [*both, "changed", "missing", "retired"]]
    new_cases = [cf.Case(id, id, "yes") for id in [*both, "added"]]
    new_cases += [cf.Case("changed", "other", "yes"), cf.Case("retired", "retired", retired="A duplicate.")]
    old = echo(lambda text: "never" if text in ("newly_fixed", "still_failing") else "yes")
    options = {"scorers": [right], "repeats": 3}
    return cf.compare(run(old, old_cases, "v1", **options), run(echo(new_answer), new_cases, "v2", **options))


def agent(version):
    """`plan`, then `docs` and `web` (at once in v1, in turn in v2), the subgraph `write`, and `review`.

    A case is its number of drafts, and is right with that many; v2 stops at 2. A draft costs `large` 100 and
    10 tokens, and `plan` costs `small` 20 and 2. No case reaches `legal`, which only v2 has.
    """

    def plan(state):
        Metered(model="small", usage=(20, 2)).invoke("plan")
        return {"label": 0, "info": {"size": {"drafts": state["text"]}}}

    def draft(state):
        Metered(model="large", usage=(100, 10)).invoke("draft")
        return {"label": state["label"] + 1}

    def again(state):
        return "draft" if state["label"] < min(state["text"], 9 if version == "v1" else 2) else "polish"

    write = StateGraph(State)
    write.add_node("draft", draft)
    write.add_node("polish", lambda state: {"notes": ["polished"]})
    write.add_edge(START, "draft")
    write.add_conditional_edges("draft", again, ["draft", "polish"])
    write.add_edge("polish", END)

    graph = StateGraph(State)
    graph.add_node("plan", plan)
    graph.add_node("write", write.compile())
    for name in ["docs", "web", "review"] + ["legal"] * (version == "v2"):
        graph.add_node(name, lambda state, name=name: {"notes": [name]})
    graph.add_edge(START, "plan")
    graph.add_edge("plan", "docs")
    graph.add_edge("plan" if version == "v1" else "docs", "web")
    graph.add_edge(["docs", "web"] if version == "v1" else "web", "write")
    graph.add_edge("write", "review")
    graph.add_conditional_edges("review", lambda state: END, ["plan", END] + ["legal"] * (version == "v2"))
    return graph.compile()


def agents(**options):
    """The cases 1, 2 and 4: 7 drafts in v1, 5 in v2, and `four` breaks."""
    cases = [cf.Case(id, drafts, drafts) for id, drafts in {"one": 1, "two": 2, "four": 4}.items()]
    return cf.compare(*(run(agent(name), cases, name, **options) for name in ("v1", "v2")))


def multiplied(comparison, times):
    """The same runs with each case there `times` over, under other ids."""

    def copies(source):
        rows = (
            cf.Result(inner(result).stored | {"id": f"{result.id} {number:06}"})
            for number in range(times)
            for result in source.results
        )
        return cf.Run(inner(source).header, rows)

    return cf.compare(copies(comparison.old), copies(comparison.new))
