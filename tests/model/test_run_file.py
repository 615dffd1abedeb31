"""What a run file stores once, and what it refuses."""

import json
import os
import tracemalloc

import pytest
from chance_agents import with_reruns
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.graph import END, START, MessagesState, StateGraph
from small_graphs import always, answering, cases_of, run_passing

import caseflip as cf
from caseflip._base.wrapping import inner

LONG = "long text " * 30
# Few distinct values, so that copies are common; and values that Python holds equal but JSON does not.
atoms = st.sampled_from([None, 1, 1.0, True, "", LONG, LONG + "!", LONG + "?", [1] * 201, [1.0] * 201, [True] * 201])
keys = st.sampled_from(["content", "copies", "a", "0", "arguments"])
values = st.recursive(atoms, lambda inner: st.lists(inner, max_size=4) | st.dictionaries(keys, inner), max_leaves=25)


@pytest.mark.slow
@settings(max_examples=25)
@given(value=values)
def test_any_state_comes_back_as_it_was(value, tmp_path_factory):
    out = tmp_path_factory.mktemp("any") / "run"
    answer = [value, LONG * 7, json.loads(json.dumps(value))]
    run = cf.evaluate(answering(lambda text: answer), cases_of("a"), [always], out=out)
    (loaded,) = cf.Run.load(out).results
    assert loaded == run.results[0]
    for held in (loaded.answer, loaded.state["out"], loaded.steps[0].wrote["out"]):
        assert json.dumps(held) == json.dumps(answer)


@pytest.fixture
def conversation(tmp_path):
    def talk(state):
        call = {"name": "search", "args": {}, "id": "1"}
        found = ToolMessage("RESULT" + "x" * 20_000, tool_call_id="1")
        return {"messages": [AIMessage("SHORT", tool_calls=[call]), found, AIMessage("ANSWER" + LONG)]}

    graph = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk").compile()
    cf.evaluate(graph, cases_of("a"), [always], out=tmp_path / "run")
    return tmp_path / "run"


def test_each_message_is_stored_once(conversation):
    assert [conversation.read_text().count(word) for word in ("SHORT", "RESULT", "ANSWER")] == [1, 1, 1]
    (result,) = cf.Run.load(conversation).results
    assert result.steps[0].wrote["messages"] == result.state["messages"][1:]
    assert result.answer == "ANSWER" + LONG


def test_long_texts_that_differ_only_near_their_end_stay_apart_and_are_each_stored_once(tmp_path):
    texts = [f"{LONG * 7}PAGE {number}" for number in (1, 2, 3, 2, 1)]
    answer = [*texts, *({"role": "user", "content": text} for text in texts)]
    cf.evaluate(answering(lambda text: answer), cases_of("a"), [always], out=tmp_path / "run")
    (loaded,) = cf.Run.load(tmp_path / "run").results
    assert loaded.answer == loaded.state["out"] == answer
    assert (tmp_path / "run").read_text().count("PAGE") == 3


def test_a_case_of_hundreds_of_steps_stores_each_message_once(tmp_path):
    def talk(state):
        return {"messages": [AIMessage(f"SAID {len(state['messages'])} {LONG}")]}

    graph = StateGraph(MessagesState).add_node(talk).add_edge(START, "talk")
    graph.add_conditional_edges("talk", lambda state: END if state["messages"][210:] else "talk")
    target = cf.Target(graph.compile(), config={"recursion_limit": 300})
    run = cf.evaluate(target, cases_of("a"), [always], out=tmp_path / "run")
    assert (tmp_path / "run").read_text().count("SAID") == 210
    assert cf.Run.load(tmp_path / "run").results == run.results


def test_a_long_argument_of_a_tool_call_is_stored_once(tmp_path):
    call = {"name": "send", "args": {"body": "BODY" + LONG * 7}, "id": "1"}
    graph = StateGraph(MessagesState).add_node("ask", lambda state: {"messages": [AIMessage("", tool_calls=[call])]})
    run = cf.evaluate(graph.add_edge(START, "ask").compile(), cases_of("a"), [always], out=tmp_path / "run")
    assert [use.arguments for use in run.results[0].tool_log] == [call["args"]]
    assert (tmp_path / "run").read_text().count("BODY") == 1


@pytest.mark.parametrize("copies", [[[["answer"], ["nowhere"]]], [[["answer"], 7]], [[["steps", 0], ["steps"]]], [1]])
def test_a_copy_of_nothing_or_of_itself_is_damage(copies, conversation):
    header, line, closing = conversation.read_text().splitlines()
    conversation.write_text("\n".join([header, json.dumps(json.loads(line) | {"copies": copies}), closing]))
    with pytest.raises(cf.EvalError, match="line 2: it refers to a value"):
        cf.Run.load(conversation)


def test_reruns_are_stored_and_stay_out_of_the_accuracy(tmp_path):
    run = with_reruns(run_passing("a", cases_of("a", "b")), run_passing("", cases_of("a")).results * 3, {"spent": 3})
    run.save(tmp_path / "run")
    loaded = cf.Run.load(tmp_path / "run")
    assert loaded == run and (loaded.accuracy, len(inner(loaded).reruns)) == (0.5, 3)


def test_only_a_later_unfinished_run_is_noticed(tmp_path):
    run_passing("a", cases_of("a"), out=tmp_path / "run")
    (tmp_path / "run.partial").touch()
    assert inner(cf.Run.load(tmp_path / "run")).newer_partial == str(tmp_path / "run.partial")
    os.utime(tmp_path / "run.partial", (0, 0))
    assert inner(cf.Run.load(tmp_path / "run")).newer_partial is None


@pytest.mark.parametrize(("is_run", "message"), [(False, "not a caseflip run"), (True, "larger than 4 GB")])
def test_a_huge_file_is_refused_from_its_start(is_run, message, tmp_path):
    (tmp_path / "run").touch()
    if is_run:
        run_passing("a", cases_of("a"), out=tmp_path / "run")
    os.truncate(tmp_path / "run", 5 * 10**9)
    tracemalloc.start()
    try:
        with pytest.raises(cf.EvalError, match=message):
            cf.Run.load(tmp_path / "run")
        assert tracemalloc.get_traced_memory()[1] < 100 * 10**6
    finally:
        tracemalloc.stop()
