"""What a replay reproduces. The server's own count of requests is the witness."""

import json
from typing import ClassVar

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from model_servers import anything, cases, target
from replaying import QUIET, Link, answers, asking, needs_new_versions, text, ways

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


@pytest.mark.slow
@pytest.mark.parametrize("way", ["invoke", "stream", "ainvoke", "astream"])
def test_a_recording_replays_in_every_way_of_calling(make, run, server, way):
    graphs = {name: target(function) for name, function in ways(make()).items()}
    recorded = run(graphs[way], "record")
    assert answers(recorded) == [["reply number 1 to question 0"], ["reply number 2 to question 1"]]
    assert [(one.input_tokens, one.output_tokens) for one in recorded.results] == [(101, 1), (102, 2)]
    for graph in graphs.values():
        assert run(graph).results == recorded.results


def test_a_stream_comes_back_in_the_same_pieces(make, round_trip):
    model = make()
    recorded = round_trip(target(lambda question: [text(chunk) for chunk in model.stream(question)]))
    assert list(filter(None, recorded.results[0].answer[0]))[:3] == ["reply", " numb", "er 1 "]


@pytest.mark.slow
@pytest.mark.parametrize(("recorded_as", "replayed_as"), [(False, False), (False, True), (True, False)])
def test_an_agent_replays_and_its_tools_really_run(make, run, server, recorded_as, replayed_as):
    looked_up = []

    @tool
    def weather(city: str) -> str:
        """Tell the weather."""
        looked_up.append(city)
        return f"rain in {city}"

    def agent(streaming):
        model = make(streaming=streaming).bind_tools([weather])
        graph = StateGraph(MessagesState)
        graph.add_node("agent", lambda state: {"messages": [model.invoke(state["messages"], stream=streaming)]})
        graph.add_node("tools", ToolNode([weather]))
        graph.add_edge(START, "agent").add_edge("tools", "agent")
        return graph.add_conditional_edges("agent", tools_condition).compile()

    calls = [("weather", {"city": "Zürich"}), ("weather", {"city": "東京"})]
    server.respond = lambda body, number: calls if len(body["messages"]) == 1 else f"Wet, {number}."
    recorded, replayed = run(agent(recorded_as), "record"), run(agent(replayed_as))
    assert answers(recorded) == answers(replayed) == ["Wet, 2.", "Wet, 4."]
    for old, new in zip(recorded.results, replayed.results, strict=True):
        assert (new.path, new.tools, new.input_tokens) == (old.path, old.tools, old.input_tokens)
    assert sorted(looked_up) == ["Zürich"] * 4 + ["東京"] * 4


def test_openais_responses_api(round_trip, server):
    server.respond = lambda body, number: json.dumps({"url": "here", "key": number})
    model = server.openai(use_responses_api=True).with_structured_output(Link)
    assert answers(round_trip(target(lambda question: model.invoke(question).size))) == [[2], [4]]
    assert "input" in server.requests[0]


@needs_new_versions
def test_a_graph_that_streams_an_inner_graphs_tokens(make, round_trip):
    inner = asking(make()).graph

    def tokens(question):
        return "".join(text(chunk) for chunk, _ in inner.stream({"question": question}, stream_mode="messages"))

    assert answers(round_trip(target(tokens), cases(1))) == [["reply number 1 to question 0"]]


@needs_new_versions
@pytest.mark.filterwarnings("ignore:.*beta")
def test_standard_content_blocks_and_event_streams(make, round_trip):
    model = make(output_version="v1")
    graph = target(
        blocks=lambda question: model.invoke([question, model.invoke(question), "More."]).content,
        events=lambda question: "".join(model.stream_events(question, version="v3").text),
    )
    assert round_trip(graph, cases(1)).results[0].answer == [
        [{"type": "text", "text": "reply number 2 to More."}],
        "reply number 3 to question 0",
    ]


@pytest.mark.slow
@pytest.mark.parametrize("method", ["function_calling", "json_schema"])
@pytest.mark.parametrize("streamed", [False, True])
def test_structured_output_is_an_instance_again(make, round_trip, server, method, streamed):
    link = {"url": "here", "key": 21}
    server.respond = lambda body, number: [("Link", link)] if body.get("tools") else json.dumps(link)
    model = make().with_structured_output(Link, method=method)
    ask = (lambda question: list(model.stream(question))[-1]) if streamed else model.invoke
    assert answers(round_trip(target(lambda question: ask(question).size))) == [[42], [42]]


@pytest.mark.parametrize("way", ["stream", "astream"])
def test_a_stream_left_early_replays_only_that_far(run, round_trip, server, way):
    model = server.openai()

    async def astream(question):
        async for chunk in model.astream(question):
            if chunk.content:
                return chunk.content
        return None

    def stream(question):
        return next(chunk.content for chunk in model.stream(question) if chunk.content)

    graph = target({"stream": stream, "astream": astream}[way])
    assert answers(run(graph, "record")) == answers(run(graph)) == [["reply"], ["reply"]]
    assert "only the start of this stream" in run(target(ways(model)[way])).results[0].unmeasured
    assert "not read to the end" in run(asking(model)).results[0].unmeasured


def test_a_call_between_two_chunks_is_recorded(round_trip, server):
    model = server.openai()
    round_trip(target(lambda question: [text(model.invoke(c.content)) for c in model.stream(question)]), cases(1))
    assert len(server.requests) > 5


class Parrot(BaseChatModel):
    reply: AIMessage
    calls: int = 0
    _llm_type: ClassVar[str] = "parrot"

    def _generate(self, messages, stop=None):
        self.calls += 1
        return ChatResult(generations=[ChatGeneration(message=self.reply.model_copy(deep=True))])


JSON = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text(),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=6,
)


@pytest.mark.slow
@settings(max_examples=30)
@given(st.text(st.characters()), st.text(st.characters()), st.dictionaries(st.text(), JSON, max_size=3))
def test_any_text_and_arguments_survive_the_file(tmp_path_factory, prompt, content, arguments):
    model = Parrot(reply=AIMessage(content, tool_calls=[{"name": "f", "args": arguments, "id": "1"}]))
    graph = target(lambda _: ascii([(reply := model.invoke(prompt)).content, reply.tool_calls[0]["args"]]))
    path = tmp_path_factory.mktemp("any") / "calls.json"
    for mode in ("record", "replay"):
        done = cf.evaluate(graph, cases(1), anything, cassette=cf.Cassette(path, mode))
        assert (answers(done), model.calls) == ([[ascii([content, arguments])]], 1)
