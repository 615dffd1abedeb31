import itertools
import threading
import uuid

import pytest
from langchain_core.messages import AIMessage
from langgraph.func import entrypoint, task
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.types import interrupt
from planted_faults import plant
from small_graphs import State, cases_of, chain

import caseflip as cf

pytestmark = pytest.mark.filterwarnings("ignore:The first")

IDS = [f"q{number}" for number in range(10)]
BROKEN = IDS[:3]


def causes(old, new, **target):
    target = {"input": "text", "answer": "out"} | target
    runs = (cf.evaluate(cf.Target(builder.compile(), **target), cases_of(*IDS)) for builder in (old, new))
    return cf.compare(*runs).causes


def right(state):
    return {"out": "yes"}


def sometimes_wrong(state):
    return {"out": "no" if state["text"] in BROKEN else "yes"}


@pytest.mark.slow
def test_the_planted_node_comes_first_in_random_graphs():
    found = [plant(seed) for seed in range(10)]
    assert all(planted == first for planted, first in found), found


def test_a_change_that_every_case_shows_does_not_hide_a_later_one():
    (cause,) = causes(
        chain(note=lambda state: {"log": ["old words"]}, decide=right),
        chain(note=lambda state: {"log": ["new words"]}, decide=lambda state: sometimes_wrong(state) | {"n": 1}),
    )
    assert (cause.node, cause.keys, cause.ids) == ("decide", ["out"], BROKEN)
    assert (cause.old, cause.new, cause.broken_rate, cause.passing_rate) == ({"out": "yes"}, {"out": "no"}, 1, 0)


def test_a_moved_confidence_leaves_the_route_as_the_cause():
    def router(threshold, confidence):
        builder = StateGraph(State).add_node("score", lambda state: {"n": confidence + IDS.index(state["text"])})
        builder.add_node("answer", right).add_node("escalate", lambda state: {"out": "person"})
        builder.add_edge(START, "score")
        return builder.add_conditional_edges("score", lambda state: "answer" if state["n"] >= threshold else "escalate")

    (cause,) = causes(router(0, 0), router(4, 1))
    assert (cause.node, cause.kind, cause.old, cause.new) == ("score", "route", ["answer"], ["escalate"])


def test_groups_come_largest_first_and_name_the_inner_node():
    def raises_once(state):
        return {"n": 1 // (state["text"] != "q9")}

    found = causes(
        chain(check=lambda state: {"n": 1}, sub=chain(decide=right).compile()),
        chain(check=raises_once, sub=chain(decide=sometimes_wrong).compile()),
    )
    assert [(cause.node, cause.kind, cause.ids) for cause in found] == [
        ("sub/decide", "wrote", BROKEN),
        ("check", "error", ["q9"]),
    ]


def test_a_new_node_is_named_for_what_it_changes_and_not_for_being_new():
    (cause,) = causes(chain(decide=right), chain(greet=lambda state: {"n": 1}, decide=right, tidy=sometimes_wrong))
    assert (cause.node, cause.keys) == ("tidy", ["out"])


def test_a_removed_node_is_named_for_what_it_used_to_mend():
    (cause,) = causes(chain(decide=sometimes_wrong, mend=right), chain(decide=sometimes_wrong))
    assert (cause.node, cause.old, cause.new) == ("mend", {"out": "yes"}, {"out": "no"})


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["timeout", "paused"])
def test_a_node_that_never_returned_is_not_said_to_have_written(kind):
    def stuck(state):
        if state["text"] == "q0":
            threading.Event().wait(20) if kind == "timeout" else interrupt("Sure?")
        return right(state)

    def run(node, timeout):
        graph = chain(sub=chain(decide=node).compile()).compile()
        return cf.evaluate(cf.Target(graph, input="text", answer="out"), cases_of("q0"), timeout=timeout)

    (cause,) = cf.compare(run(right, None), run(stuck, 3 if kind == "timeout" else None)).causes
    assert (cause.node, cause.kind, cause.keys) == ("sub/decide", kind, [])


def test_a_new_node_that_raises_comes_before_the_nodes_that_it_kept_from_running():
    (cause,) = causes(chain(decide=right), chain(guard=lambda s: {"n": 1 // (s["text"] != "q9")}, decide=right))
    assert (cause.node, cause.kind) == ("guard", "error")


@pytest.mark.both_versions
def test_tasks_part_in_the_order_in_which_they_were_asked_for():
    def flow(wrong):
        @task()
        def retrieve(text):
            return "no" if text in wrong else "yes"

        @task()
        def answer(found):
            return found

        @entrypoint()
        def work(text):
            return answer(retrieve(text).result()).result()

        return cf.evaluate(work, cases_of(*IDS))

    (cause,) = cf.compare(flow([]), flow(BROKEN)).causes
    assert cause.node.endswith("retrieve")


def test_fresh_message_ids_are_no_difference_even_when_every_case_breaks():
    def agent(answer):
        def think(state):
            call = {"id": str(uuid.uuid4()), "name": "look", "args": {}}
            return {"messages": [AIMessage("", id=str(uuid.uuid4()), tool_calls=[call])]}

        return chain(MessagesState, think=think, say=lambda state: {"messages": [AIMessage(answer)]})

    (cause,) = causes(agent("yes"), agent("no"), input=None, answer=None)
    assert (cause.node, cause.passing_rate) == ("say", None)


def test_a_break_outside_the_graph_blames_no_node():
    graph = chain(decide=right).compile()
    runs = (cf.evaluate(cf.Target(graph, input="text", answer=key), cases_of("a")) for key in ("out", "text"))
    (cause,) = cf.compare(*runs).causes
    assert (cause.node, cause.kind, cause.ids) == ("", "outside", ["a"])


def reworded():
    wordings = itertools.count()
    return lambda state: {"log": [f"wording {next(wordings)}"]}


@pytest.mark.parametrize(
    ("write", "kind"),
    [
        (lambda state: 1 / 0, "error"),
        (lambda state: {"out": "Error: no model"}, "wrote"),
        (lambda s: {"out": "no"}, "wrote"),
    ],
)
def test_reworded_text_is_passed_over_when_no_case_passes(write, kind):
    greet = reworded()
    (cause,) = causes(chain(greet=greet, write=right), chain(greet=greet, write=write))
    assert (cause.node, cause.kind) == ("write", kind)


def test_other_words_are_a_lead_where_the_passing_cases_keep_theirs():
    def note(edited):
        return lambda state: {"log": [f"{'new' if state['text'] in edited else 'old'} words on {state['text']}"]}

    (cause,) = causes(chain(note=note([]), decide=right), chain(note=note(BROKEN), decide=sometimes_wrong))
    assert cause.node == "note"


def test_errors_of_two_types_in_one_node_are_two_groups():
    found = causes(chain(decide=right), chain(decide=lambda state: 1 / 0 if state["text"] in BROKEN else state["gone"]))
    assert [(cause.new.partition(":")[0], len(cause.ids)) for cause in found] == [
        ("KeyError", 7),
        ("ZeroDivisionError", 3),
    ]
