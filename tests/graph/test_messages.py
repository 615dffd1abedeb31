"""Result.messages, given to LangChain's converters and to other evaluation packages."""

import json
import operator
from typing import Annotated, TypedDict

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, convert_to_openai_messages
from langchain_core.tools import tool
from langgraph.prebuilt import create_react_agent
from small_graphs import MeteredModel, asking_for, chain, run_once

import caseflip as cf
from caseflip._base.jsonform import json_form
from caseflip._graph.forms import StateForms, arguments_form

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


class Chat(TypedDict):
    messages: Annotated[list, operator.add]


def ending_with(messages):
    return run_once(chain(Chat, talk=lambda state: {"messages": messages}).compile(), {"messages": []})


@tool
def weather(city: str) -> str:
    """The weather."""
    return f"Sun in {city}"


def forecaster(*cities):
    replies = [asking_for(*[("weather", {"city": city}) for city in cities]), AIMessage("Sunny.")]
    return create_react_agent(MeteredModel(replies=replies), [weather])


def test_the_messages_are_the_agents_own_with_steady_ids():
    first, second = (run_once(forecaster("Oslo", "Lima"), "Weather?").messages for _ in range(2))
    assert first == second
    assert [(type(message), message.content) for message in first] == [
        (HumanMessage, "Weather?"),
        (AIMessage, ""),
        (ToolMessage, "Sun in Oslo"),
        (ToolMessage, "Sun in Lima"),
        (AIMessage, "Sunny."),
    ]
    _, asked, oslo, lima, _ = convert_to_openai_messages(first)
    assert [call["id"] for call in asked["tool_calls"]] == [oslo["tool_call_id"], lima["tool_call_id"]]
    assert len({message.id for message in first}) == 5


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.lists(st.sampled_from("ab"), min_size=1, max_size=4), min_size=1, max_size=3), st.data())
def test_each_result_is_tied_to_its_own_call_in_whatever_order_it_came(rounds, data):
    messages = []
    for number, names in enumerate(rounds):
        asked = asking_for(*[(name, {"key": f"{number}.{place}"}) for place, name in enumerate(names)])
        answered = data.draw(st.permutations(range(len(names))))[data.draw(st.integers(0, 1)) :]
        calls, named = [asked.tool_calls[place] for place in answered], data.draw(st.booleans())
        messages.append(asked)
        messages += [
            ToolMessage(call["args"]["key"], tool_call_id=call["id"], name=call["name"] if named else None)
            for call in calls
        ]
    restored = ending_with(messages).messages
    keys = {call["id"]: call["args"]["key"] for each in restored if each.type == "ai" for call in each.tool_calls}
    results = [each for each in restored if each.type == "tool"]
    assert [keys[each.tool_call_id] for each in results] == [each.content for each in messages if each.type == "tool"]


def test_anthropics_blocks_and_openais_dicts_convert_too():
    block = {"type": "tool_use", "id": "toolu_9", "name": "weather", "input": {"city": "Oslo"}}
    function = {"name": "weather", "arguments": '{"city": "Oslo"}'}
    for asked in (
        AIMessage([block], tool_calls=[{"name": "weather", "args": {"city": "Oslo"}, "id": "toolu_9"}]),
        {"role": "assistant", "content": None, "tool_calls": [{"type": "function", "id": "x", "function": function}]},
    ):
        messages = [("user", "Weather?"), asked, {"role": "tool", "content": "Sun", "tool_call_id": "x"}]
        user, assistant, result = convert_to_openai_messages(ending_with(messages).messages)
        assert user == {"role": "user", "content": "Weather?"}
        assert assistant["tool_calls"] == [{"type": "function", "id": result["tool_call_id"], "function": function}]


def test_broken_calls_failed_results_and_states_without_messages():
    broken = AIMessage("", invalid_tool_calls=[{"name": "weather", "args": "{", "id": "x", "error": "bad"}])
    asked, failed = ending_with([broken, ToolMessage("Bad JSON", tool_call_id="x", status="error")]).messages
    assert [(call["args"], call["id"]) for call in asked.invalid_tool_calls] == [("{", failed.tool_call_id)]
    assert (asked.tool_calls, failed.status) == ([], "error")
    assert run_once(chain(count=lambda state: {"n": 1}).compile()).messages == []


@pytest.mark.slow
def test_agentevals_and_openevals_score_the_messages():
    match = pytest.importorskip("agentevals.trajectory.match").create_trajectory_match_evaluator()
    as_judge = pytest.importorskip("openevals.llm").create_llm_as_judge
    from model_servers import Provider

    right = forecaster("Oslo").invoke({"messages": ["Weather?"]})["messages"]
    with Provider() as provider:
        provider.respond = lambda body, number: (
            f'{{"reasoning": "Seen.", "score": {str("Sun in Oslo" in str(body["messages"])).lower()}}}'
        )
        judge = as_judge(prompt="Is this right? {outputs}", judge=provider.openai())
        scorers = {
            "match": lambda case, result: match(outputs=result.messages, reference_outputs=right),
            "judge": lambda case, result: judge(outputs=result.messages),
        }
        for city in ("Oslo", "Lima"):
            scores = cf.evaluate(forecaster(city), [cf.Case("a", "Weather?")], scorers).results[0].scores
            assert [score.passed for score in scores.values()] == [city == "Oslo"] * 2
            assert scores["judge"].note == "Seen."


@pytest.mark.slow
def test_a_list_of_results_from_openevals_passes_if_all_do():
    match = pytest.importorskip("openevals.json").create_json_match_evaluator()
    cases = [cf.Case(city, "Weather?", {"city": city, "sky": "sun"}) for city in ("Oslo", "Lima")]

    def fields(case, result):
        return match(outputs={"city": "Oslo", "sky": "sun"}, reference_outputs=case.expected)

    assert [result.scores["fields"] for result in cf.evaluate(forecaster("Oslo"), cases, [fields]).results] == [
        cf.Score(1, passed=True),
        cf.Score(0.5, passed=False, note="json_match:city: failed"),
    ]


@pytest.mark.parametrize(
    "edit",
    [
        lambda message: setattr(message, "content", "edited"),
        lambda message: setattr(message, "name", "edited"),
        lambda message: message.tool_calls[0]["args"].update(city="edited"),
        lambda message: message.invalid_tool_calls.append({"name": "edited", "args": "{"}),
    ],
    ids=["content", "name", "arguments", "invalid calls"],
)
def test_a_message_is_converted_once_unless_a_node_edits_it_in_place(edit):
    def ask(state):
        return {"messages": [HumanMessage("Weather?"), asking_for(("weather", {"city": "Oslo"}))]}

    result = run_once(chain(Chat, ask=ask, edit=lambda state: edit(state["messages"][1])).compile(), {"messages": []})
    written, final = result.steps[0].wrote["messages"], result.state["messages"]
    assert written[0] is final[0]
    assert ("edited" in str(written[1]), "edited" in str(final[1])) == (False, True)


ARGUMENTS = st.dictionaries(
    st.sampled_from(["order", "role", "content", "id", "type"]),
    st.sampled_from(["user", "tool_call", 7, 2**60, 0.5, None, True, ["a"], {"role": "user", "content": "", "id": 1}]),
)


@given(
    ARGUMENTS, st.sampled_from(["", "text", [{"type": "text", "text": "a", "id": "1"}]]), st.sampled_from([None, "n"])
)
def test_the_quick_form_of_a_message_is_the_usual_one(arguments, content, name):
    messages = [
        HumanMessage(content, name=name),
        HumanMessage(content, role="customer"),
        AIMessage(content, name=name, tool_calls=[{"name": "find", "args": arguments, "id": "1"}]),
        ToolMessage(content, name=name, tool_call_id="1", status="error"),
        ToolMessage(content, tool_call_id="1", artifact=arguments),
    ]
    assert json.dumps(StateForms(is_timed=False).form({"messages": messages})) == json.dumps(
        json_form({"messages": messages})
    )
    assert arguments_form(arguments) == json_form(arguments)
