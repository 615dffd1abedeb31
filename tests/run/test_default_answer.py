import pytest
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import MessagesState
from langgraph.prebuilt import create_react_agent
from pydantic import BaseModel
from small_graphs import always, chain, from_langgraph_1

import caseflip as cf
from caseflip import users

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


class Stock(BaseModel):
    """How many are left."""

    left: int


@tool(return_direct=True)
def count():
    """Count the stock."""
    return "17"


def answers(graph, script, turns=None):
    case = cf.Case("c", turns or "How many?", extra={"script": script})
    result = cf.evaluate(cf.Target(graph, user=turns and users.scripted), [case], [always]).results[0]
    return [turn.answer for turn in result.turns]


@pytest.mark.parametrize("text", ["", "Let me count."])
def test_an_agent_that_ends_on_a_return_direct_tool_answers_with_its_result(text):
    agent = create_react_agent(cf.ScriptedModel(), [count])
    script = [{"text": text, "tool_calls": [{"name": "count"}]}]
    assert answers(agent, script) == ["17"]
    assert answers(chain(MessagesState, desk=agent).compile(), [*script, "Bye."], ["a", "b"]) == ["17", "Bye."]


@from_langgraph_1
def test_an_agent_that_ends_on_a_structured_response_answers_with_it():
    from langchain.agents import create_agent
    from langchain.agents.structured_output import ProviderStrategy, ToolStrategy

    script = [{"tool_calls": [{"name": "Stock", "arguments": {"left": left}}]} for left in (3, 2)]
    agent = create_agent(cf.ScriptedModel(), [], response_format=ToolStrategy(Stock))
    assert answers(agent, script) == [{"left": 3}]
    assert answers(agent, script, ["a", "b"]) == [{"left": 3}, {"left": 2}]
    agent = create_agent(cf.ScriptedModel(), [], response_format=ProviderStrategy(Stock))
    assert answers(agent, ['{"left": 3}']) == [{"left": 3}]


def test_a_reply_in_prose_stays_the_answer_beside_a_structured_response():
    class State(MessagesState):
        structured_response: Stock

    graph = chain(State, reply=lambda state: {"messages": [AIMessage("Three.")], "structured_response": Stock(left=3)})
    assert answers(graph.compile(), []) == ["Three."]
