"""A recorded turn starts with the state, the configurable values and the replies that the real one had."""

import json
import operator
from dataclasses import dataclass
from datetime import date
from typing import Annotated

import pytest
from desk_traffic import talk
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import Command, interrupt

import caseflip as cf
from caseflip._graph.target import ServedTarget


@dataclass
class Customer:
    name: str
    since: date


class State(MessagesState):
    customer: Customer
    asked: Annotated[list, operator.add]


class Input(MessagesState):
    customer: Customer


def one_node(node, saver=None, **schemas):
    def reply(state, config):
        return {"messages": [("ai", str(node(state, config["configurable"])))], "asked": ["once"]}

    return StateGraph(State, **schemas).add_node(reply).add_edge(START, "reply").compile(checkpointer=saver)


def results(target, cases):
    return cf.evaluate(target, cases, lambda case, result: True).results


def turn(**extra):
    return [cf.Case("a", [{"role": "user", "content": "Hi"}], recorded_tools=[], extra=extra)]


@pytest.mark.both_versions
@pytest.mark.parametrize("narrow", [False, True])
def test_from_checkpoints_through_a_file_to_the_graph(tmp_path, narrow):
    def node(state, configurable):
        return f"{state['customer'].name} {state['customer'].since.year} {configurable['region']} {state['asked']}"

    schemas = {"input_schema" if hasattr(StateGraph(State), "input_schema") else "input": Input} if narrow else {}
    graph = one_node(node, saver := MemorySaver(), **schemas)
    first = {"messages": [("user", "Hi")], "customer": Customer("Mia", date(2020, 1, 2))}
    talk(graph, "t", first, "Again", config={"configurable": {"region": "eu"}})
    cf.from_traffic(saver).save(tmp_path / "turns.json")
    written = []
    saver.put = lambda *arguments: written.append(arguments)
    found = results(graph, cf.EvalSet.load(tmp_path / "turns.json"))
    assert [result.answer for result in found] == ["Mia 2020 eu []", "Mia 2020 eu ['once']"]
    assert not written


@pytest.mark.both_versions
def test_the_real_reply_resumes_a_pause():
    graph = one_node(lambda state, configurable: interrupt("Which?"), saver := MemorySaver())
    talk(graph, "t", "Hi", Command(resume="blue"))
    turns = cf.from_traffic(saver)
    assert results(graph, turns)[0].answer == "blue"
    assert results(cf.Target(graph, replies=["red"]), turns)[0].answer == "red"


def test_the_targets_values_and_the_graphs_own_come_before_the_turns():
    graph = one_node(lambda state, configurable: [configurable[key] for key in "abc"] + state["asked"])
    target = cf.Target(
        graph.with_config(configurable={"a": "bound"}),
        config={"configurable": {"b": "given"}},
        input=lambda case: {"messages": case.input, "asked": ["given"]},
    )
    cases = turn(config=dict.fromkeys("abc", "recorded"), state={"asked": ["recorded"], "gone": 1})
    assert results(target, cases)[0].answer == "['bound', 'given', 'recorded', 'given']"


def test_another_cases_fields_of_those_names_stay_its_own():
    graph = one_node(lambda state, configurable: (state["asked"], "a" in configurable))
    case = cf.Case("a", "Hi", extra={"state": {"asked": [1]}, "config": {"a": 1}})
    assert results(graph, [case])[0].answer == "([], False)"


@pytest.mark.parametrize("kind", [cf.Target, ServedTarget])
def test_the_turns_values_fill_the_context(kind):
    @dataclass
    class Context:
        user: str
        region: str

    builder = StateGraph(MessagesState, context_schema=Context)
    builder.add_node("reply", lambda state, runtime: {"messages": [("ai", " ".join(vars(runtime.context).values()))]})
    graph, cases = builder.add_edge(START, "reply").compile(), turn(config={"user": "u1", "other": 1})
    assert results(kind(graph, context={"region": "eu"}), cases)[0].answer == "u1 eu"
    with pytest.raises(cf.EvalError, match='needs a context with "region"'):
        results(kind(graph), cases)


def test_an_edit_of_the_record_or_the_state_makes_another_case():
    graph = one_node(lambda state, configurable: "Hello")
    other_output = cf.Case("a", turn()[0].input, recorded_tools=[{"name": "f", "arguments": {}, "output": "x"}])
    kinds = [turn(), turn(state={"asked": [1]}), turn(config={"a": 1}), [other_output], turn(time="noon")]
    first, *others = (cf.evaluate(graph, cases, lambda case, result: True) for cases in kinds)
    assert [cf.compare(first, other).changed for other in others] == [["a"], ["a"], ["a"], []]


class TestSetFormat:
    def test_only_a_set_with_recorded_turns_is_in_format_2(self, tmp_path):
        plain = cf.Case("b", "Hi", extra={"recorded_tools": "mine"})
        for cases, format in (([plain], 1), ([plain, *turn(thread="t")], 2)):
            cf.EvalSet(cases).save(tmp_path / "set.json")
            assert json.loads((tmp_path / "set.json").read_bytes())["format"] == format
            assert cf.EvalSet.load(tmp_path / "set.json").cases == tuple(cases)

    def test_in_format_1_the_field_stays_in_extra_with_a_warning(self, tmp_path):
        (tmp_path / "set.json").write_text('{"format": 1, "cases": [{"input": "Hi", "recorded_tools": []}]}')
        with pytest.warns(cf.EvalWarning, match="the real tools will run"):
            (case,) = cf.EvalSet.load(tmp_path / "set.json")
        assert (case.recorded_tools, case.extra) == (None, {"recorded_tools": []})

    @pytest.mark.parametrize("record", ["find", {"name": "find"}, [{"name": "find", "arguments": {}}], [3]])
    def test_a_record_of_another_shape_is_refused(self, record):
        with pytest.raises(cf.EvalError, match='case "a"'):
            cf.Case("a", "Hi", recorded_tools=record)


def test_a_context_may_take_its_fields_as_keywords():
    @dataclass(init=False)
    class Context:
        user: str = "nobody"

        def __init__(self, **given):
            self.user = given.get("user", self.user)

    builder = StateGraph(MessagesState, context_schema=Context)
    builder.add_node("reply", lambda state, runtime: {"messages": [("ai", runtime.context.user)]})
    target = ServedTarget(builder.add_edge(START, "reply").compile())
    assert [results(target, turn(config=given))[0].answer for given in ({}, {"user": "u1"})] == ["nobody", "u1"]
