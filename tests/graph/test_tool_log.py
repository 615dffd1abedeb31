"""The tool log, held against what the tools themselves saw and what the model asked for."""

import threading

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langchain_core.tools import ToolException, tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import ToolNode, create_react_agent
from langgraph.types import interrupt
from pydantic import BaseModel
from small_graphs import MeteredModel, asking_for, chain, from_langgraph_1, run_once, sync_and_async

from caseflip import users
from caseflip._base.wrapping import inner

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


@tool
def double(number: int) -> int:
    """Double a number."""
    if number < 0:
        raise ValueError("negative")
    return 2 * number


def agent(replies, tools=(double,)):
    return create_react_agent(MeteredModel(replies=list(replies)), ToolNode(tools, handle_tool_errors=True))


def logged(result, *fields):
    return [tuple(getattr(use, field) for field in fields) for use in result.tool_log]


@sync_and_async
def test_each_way_that_a_call_can_end(use_async):
    asked = asking_for(("double", {"number": 2}), ("close", {}), ("double", {"number": -1}), ("double", {}))
    asked.invalid_tool_calls = [{"name": "double", "args": '{"number": ', "id": "broken", "error": None}]
    result = run_once(agent([asked]), "Go", use_async=use_async)
    assert logged(result, "name", "arguments", "status", "node", "nested") == [
        ("double", {"number": 2}, "ok", "tools", False),
        ("close", {}, "not_run", "agent", False),
        ("double", {"number": -1}, "error", "tools", False),
        ("double", {}, "error", "tools", False),
        ("double", '{"number": ', "not_run", "agent", False),
    ]
    fine, unknown, raised, rejected, broken = [use.output for use in result.tool_log]
    assert (fine, raised, broken) == ("4", "ValueError: negative", None)
    assert rejected == "ValidationError: number: Field required"
    assert "close is not a valid tool" in unknown
    assert [result.steps[use.step].node for use in inner(result).tool_log] == [use.node for use in result.tool_log]
    assert [call.arguments for call in result.tools] == [{"number": 2}, {"number": -1}, {}]


@pytest.mark.slow
@settings(max_examples=20)
@given(st.lists(st.lists(st.sampled_from([-1, 1, 2, None]), min_size=1, max_size=4), max_size=3), st.booleans())
def test_calls_keep_the_order_in_which_they_were_asked_for(rounds, ids_repeat):
    replies = [
        asking_for(*[("unknown" if number is None else "double", {"number": number}) for number in numbers])
        for numbers in rounds
    ]
    for reply in replies if ids_repeat else ():
        for place, call in enumerate(reply.tool_calls):
            call["id"] = str(place)
    status = {None: "not_run", -1: "error", 1: "ok", 2: "ok"}
    assert logged(run_once(agent(replies), "Go"), "arguments", "status") == [
        ({"number": number}, status[number]) for numbers in rounds for number in numbers
    ]


def test_an_error_that_the_tool_handles_is_still_an_error():
    @tool
    def refund() -> str:
        """Pay back."""
        raise ToolException("too late")

    refund.handle_tool_error = True
    result = run_once(agent([asking_for(("refund", {}))], [refund]), "Go")
    assert logged(result, "status", "output") == [("error", "too late")]


@sync_and_async
def test_calls_inside_a_tool_are_nested_and_follow_it(use_async):
    second_ended = threading.Event()

    @tool
    def delegate(number: int) -> str:
        """Ask a colleague."""
        if number == 1:
            second_ended.wait(30)
        agent([asking_for(("double", {"number": number}))]).invoke({"messages": ["Go"]})
        double.invoke({"number": 10 * number}, {"callbacks": []})
        second_ended.set()
        return "done"

    asked = asking_for(("delegate", {"number": 1}), ("delegate", {"number": 2}))
    uses = logged(run_once(agent([asked], [delegate]), "Go", use_async=use_async), "name", "arguments", "nested")
    for number, (outer, *nested) in zip((1, 2), (uses[:3], uses[3:]), strict=True):
        assert outer == ("delegate", {"number": number}, False)
        assert sorted(nested, key=lambda use: use[1]["number"]) == [
            ("double", {"number": number}, True),
            ("double", {"number": 10 * number}, True),
        ]


def test_a_node_that_runs_tools_by_hand_answers_the_request_and_leaves_the_signal():
    model = MeteredModel(replies=[asking_for(("double", {"number": "3"}), ("Done", {}))])

    def act(state):
        double.invoke({"number": int(state["messages"][-1].tool_calls[0]["args"]["number"])})

    graph = chain(MessagesState, think=lambda state: {"messages": [model.invoke("Go")]}, act=act).compile()
    assert logged(run_once(graph, "Go"), "name", "arguments", "status", "output", "node") == [
        ("double", {"number": 3}, "ok", 6, "act"),
        ("Done", {}, "not_run", None, "think"),
    ]


def test_a_request_needs_no_langchain_model_and_history_is_no_request():
    old = asking_for(("double", {"number": 1}))
    history = [HumanMessage("Before"), old, ToolMessage("2", tool_call_id=old.tool_calls[0]["id"])]

    def echo(state):
        return {"messages": state["messages"]}

    graph = chain(MessagesState, a=echo, b=lambda state: {"messages": [asking_for(("Done", {}))]}, c=echo).compile()
    assert logged(run_once(graph, {"messages": history}), "name", "status", "node") == [("Done", "not_run", "b")]


@pytest.mark.parametrize(("replies", "ending"), [(["yes"], ("ok", "yes")), ([], ("not_run", None))])
def test_a_tool_that_waits_for_approval_has_run_only_once_it_is_given(replies, ending):
    @tool
    def refund() -> str:
        """Pay back."""
        return interrupt("Sure?")

    graph = create_react_agent(MeteredModel(replies=[asking_for(("refund", {}))]), [refund])
    result = run_once(graph, "Go", replies=replies)
    assert logged(result, "status", "output") == [ending]
    assert [result.steps[pause.step].node for pause in inner(result).pauses] == ["tools"]


def test_a_node_that_starts_anew_forgets_what_its_model_had_asked_for():
    model = MeteredModel(replies=[asking_for(("double", {"number": number})) for number in (1, 2)])

    def act(state):
        (call,) = model.invoke("Go").tool_calls
        interrupt("Sure?")
        double.invoke(call)

    result = run_once(chain(act=act).compile(), replies=["yes"])
    assert logged(result, "arguments", "status") == [({"number": 2}, "ok")]


@from_langgraph_1
def test_a_structured_response_is_no_tool_call():
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ToolStrategy

    class Total(BaseModel):
        number: int

    replies = [asking_for(call) for call in [("double", {"number": 2}), ("Total", {}), ("Total", {"number": 4})]]
    result = run_once(create_agent(MeteredModel(replies=replies), [double], response_format=ToolStrategy(Total)), "Go")
    assert (result.state["structured_response"], logged(result, "name")) == ({"number": 4}, [("double",)])


def test_a_reply_to_with_structured_output_is_no_tool_call():
    from model_servers import Provider

    class Total(BaseModel):
        number: int

    with Provider() as provider:
        provider.respond = lambda body, number: [("Total", {"number": 4})]
        model = provider.openai().with_structured_output(Total, method="function_calling")
        result = run_once(chain(ask=lambda state: {"n": model.invoke("Go").number}).compile())
    assert (result.state["n"], result.tool_log) == (4, [])


def test_calls_and_steps_know_their_turn():
    replies = [AIMessage("Hello."), asking_for(("double", {"number": 2})), AIMessage("4")]
    result = run_once(agent(replies), ["Hi", "Double 2"], user=users.scripted)
    assert [(step.node, step.turn) for step in result.steps] == [("agent", 0), ("agent", 1), ("tools", 1), ("agent", 1)]
    assert (logged(inner(result), "turn", "step"), logged(inner(result).of_turn(1), "step")) == ([(1, 2)], [(1,)])
