import time
import warnings
from functools import reduce
from operator import add

import pytest
from langchain_core.caches import InMemoryCache
from langchain_core.callbacks import BaseCallbackHandler
from langchain_core.globals import set_llm_cache
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import create_react_agent
from pydantic import BaseModel

import caseflip as cf

pytestmark = pytest.mark.both_versions

MODEL = cf.ScriptedModel()


@tool
def double(n: int) -> int:
    """Twice n."""
    return 2 * n


def call(n):
    return {"tool_calls": [{"name": "double", "arguments": {"n": n}}]}


def cases(*scripts):
    return cf.EvalSet(cf.Case(n, "go", "done", extra={"script": script}) for n, script in enumerate(scripts))


def agent():
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return create_react_agent(MODEL, [double])


def graph_of(**nodes):
    graph = StateGraph(MessagesState)
    for name, node in nodes.items():
        graph.add_node(name, node)
        graph.add_edge(START, name)
    return graph.compile()


def ask(state):
    return {"messages": [MODEL.invoke(state["messages"])]}


@pytest.mark.parametrize("use_async", [False, True])
def test_each_case_and_repeat_plays_its_own_script_in_a_prebuilt_agent(use_async):
    evalset = cases(*([*[call(n)] * n, {"text": "done"}] for n in range(5)))
    run = cf.evaluate(cf.Target(agent(), use_async=use_async), evalset, repeats=2, concurrency=4)
    assert len(run.results) == 10
    for result in run.results:
        n = int(result.id)
        assert (result.passed, result.model_calls, result.input_tokens) == (True, n + 1, None)
        assert [m["content"] for m in result.state["messages"] if m["type"] == "tool"] == [str(2 * n)] * n


def test_it_streams_texts_and_tool_calls():
    def stream(state):
        return {"messages": reduce(add, MODEL.bind_tools([double]).stream("hi"))}

    async def astream(state):
        return {"messages": reduce(add, [chunk async for chunk in MODEL.astream("hi")])}

    for node in (stream, astream):
        (result,) = cf.evaluate(graph_of(node=node), cases([call(2) | {"text": "done"}])).results
        reply = {"type": "ai", "content": "done", "tool_calls": [{"name": "double", "args": {"n": 2}}]}
        assert (result.state["messages"][1], result.model_calls) == (reply, 1)


def test_structured_output_is_a_call_of_the_schema():
    class Label(BaseModel):
        label: str

    def classify(state):
        return {"messages": [("ai", MODEL.with_structured_output(Label).invoke("hi").label)]}

    script = [{"tool_calls": [{"name": "Label", "arguments": {"label": "done"}}]}]
    assert cf.evaluate(graph_of(classify=classify), cases(script)).accuracy == 1


def test_parallel_nodes_get_the_replies_that_name_them():
    script = [{"node": "b", "text": "for b"}, {"node": "a", "text": "for a"}]
    for result in cf.evaluate(graph_of(a=ask, b=ask), cases(script), repeats=10).results:
        assert [step.wrote["messages"][0]["content"] for step in result.steps] == ["for a", "for b"]


def test_a_script_that_runs_out_or_never_ends_fails_alone():
    target = cf.Target(graph_loop(), config={"recursion_limit": 6})
    short, endless, sound = cf.evaluate(target, cases(["again"], ["again"] * 99, ["again", "done"])).results
    assert (short.status, short.model_calls) == ("error", 2)
    assert 'The script of "0" ran out' in short.error
    assert (endless.status, endless.model_calls) == ("error", 6)
    assert (sound.passed, sound.model_calls) == (True, 2)


@pytest.mark.parametrize(("script", "message"), [([], "ran out"), ([{"txt": "a"}], 'holds "txt"')])
def test_a_graph_that_swallows_the_scripts_error_still_fails(script, message):
    def careful(state):
        try:
            return ask(state)
        except Exception:
            return {"messages": [("ai", "done")]}

    faulty, sound = cf.evaluate(graph_of(careful=careful), cases(script, ["done"])).results
    assert (faulty.status, faulty.passed, sound.passed) == ("error", False, True)
    assert message in faulty.error


@pytest.mark.parametrize("way", ["batch", "abatch", "batch_as_completed"])
def test_a_batch_gets_the_replies_in_order(way):
    class SlowToStart(BaseCallbackHandler):
        def on_chat_model_start(self, serialized, messages, **_):
            time.sleep(0.05 if messages[0][0].content == "a" else 0)

    given = (list("abc"), {"callbacks": [SlowToStart()]})

    async def abatch(state):
        return {"messages": await MODEL.abatch(*given)}

    nodes = {
        "batch": lambda state: {"messages": (MODEL | (lambda reply: reply)).batch(*given)},
        "abatch": abatch,
        "batch_as_completed": lambda state: {"messages": [r for _, r in sorted(MODEL.batch_as_completed(*given))]},
    }
    (result,) = cf.evaluate(graph_of(node=nodes[way]), cases(list("123"))).results
    assert [message["content"] for message in result.state["messages"][1:]] == list("123")


def graph_loop():
    graph = StateGraph(MessagesState)
    graph.add_node("ask", ask)
    graph.add_edge(START, "ask")
    graph.add_conditional_edges("ask", lambda s: "ask" if s["messages"][-1].content == "again" else "__end__")
    return graph.compile()


@pytest.mark.parametrize(
    ("script", "message"),
    [
        (None, 'needs a "script"'),
        ([{"txt": "a"}], 'Reply 1 in the script of "1" holds "txt"'),
        ([{"text": 3}], 'a text as "text"'),
        ([{"tool_calls": [{"name": "double", "arguments": "{}"}]}], 'an object as "arguments"'),
    ],
)
def test_a_faulty_script_is_named(script, message):
    sound, faulty = cf.evaluate(graph_of(ask=ask), cases(["done"], script)).results
    assert sound.passed
    assert message in faulty.error


def test_an_llm_cache_does_not_mix_up_cases():
    set_llm_cache(InMemoryCache())
    try:
        run = cf.evaluate(graph_of(ask=lambda state: {"messages": [MODEL.invoke("same")]}), cases(["a"], ["b"]))
    finally:
        set_llm_cache(None)
    assert [result.answer for result in run.results] == ["a", "b"]


def test_outside_a_run_it_says_so():
    with pytest.raises(cf.EvalError, match="caseflip.evaluate"):
        MODEL.invoke("hi")
