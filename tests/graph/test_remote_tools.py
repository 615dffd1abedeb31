"""Tool calls that ran at a provider, or in a deployed agent."""

import pytest
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage
from langgraph.graph import START, MessagesState, StateGraph
from model_servers import KEY, anything, cases, target
from sdk_calls import WAYS, Vendor

import caseflip as cf
from caseflip._base.wrapping import inner

USAGE = {"input_tokens": 10, "output_tokens": 1}
CLAUDE = {
    "type": "message",
    "role": "assistant",
    "model": "claude-sonnet-4-6",
    "usage": USAGE,
    "content": [
        {"type": "text", "text": "I will look."},
        {"type": "server_tool_use", "id": "s1", "name": "web_search", "input": {"query": "rates"}},
        {"type": "web_search_tool_result", "tool_use_id": "s1", "content": []},
    ],
}
RESPONSE = {
    "id": "r",
    "model": "gpt-4.1",
    "usage": USAGE,
    "output": [{"type": "web_search_call", "id": "w", "status": "completed", "action": {"query": "rates"}}],
}
GEMINI = {
    "candidates": [{"content": {"parts": [{"text": "ok"}]}, "groundingMetadata": {"webSearchQueries": ["rates"]}}]
}


def through_langchain(vendor, question):
    from langchain_anthropic import ChatAnthropic

    return ChatAnthropic(model="claude-sonnet-4-6", base_url=vendor.url, api_key=KEY).invoke(question).text


@pytest.mark.slow
@pytest.mark.parametrize(
    ("call", "reply"),
    [(WAYS["messages"], CLAUDE), (through_langchain, CLAUDE), (WAYS["responses"], RESPONSE), (WAYS["gemini"], GEMINI)],
)
def test_a_providers_search_is_a_tool_call(call, reply):
    with Vendor() as vendor:
        vendor.script = [reply]
        (result,) = cf.evaluate(target(lambda question: call(vendor, question)), cases(1), anything).results
    logged = [(use.name, use.arguments, use.status, use.node) for use in result.tool_log]
    assert logged == [("web_search", {"query": "rates"}, "ok", "ask")] and result.tool_calls == 1


def exchange(number, as_dicts):
    call = {"name": "add", "args": {"a": number}, "id": f"call{number}"}
    messages = [AIMessage("", tool_calls=[call]), ToolMessage("5", tool_call_id=call["id"]), AIMessage("5")]
    return [message.model_dump() if as_dicts else message for message in messages]


@pytest.mark.both_versions
@pytest.mark.parametrize("as_dicts", [False, True])
def test_a_deployed_agents_calls_are_logged_once_and_its_history_is_not(as_dicts):
    def deployed(state):
        return {"messages": [*exchange(1, as_dicts), HumanMessage("Again"), *exchange(2, as_dicts)]}

    graph = StateGraph(MessagesState).add_node(deployed).add_node("hands_on", lambda state: state)
    graph.add_edge(START, "deployed").add_edge("deployed", "hands_on")
    (result,) = cf.evaluate(graph.compile(), [cf.Case("c", "2 + 3?", ["add"])], cf.scorers.tools()).results
    assert [(use.arguments, use.output, use.node) for use in result.tool_log] == [({"a": 2}, "5", "deployed")]
    assert result.passed
    assert str(cf.evaluate(graph.compile(), [cf.Case("c", "2 + 3?", "5")]).case("c")).count("add returns") == 2


def test_a_search_that_an_older_release_could_not_see_breaks_no_case():
    def run(reply):
        vendor.script = [reply]
        graph = target(lambda question: WAYS["messages"](vendor, question))
        return cf.evaluate(graph, [cf.Case("c", "Rates?", []), cf.Case("d", "Hello.", [])], cf.scorers.tools())

    with Vendor() as vendor:
        old, new = run(CLAUDE | {"content": CLAUDE["content"][:1]}), run(CLAUDE)
    assert cf.compare(old, new).verdict().status == "fail"
    for result in old.results:
        del inner(result).stored["watched"], inner(result).stored["retrievals"]
    assert cf.compare(old, new).verdict().status == "undecided"
