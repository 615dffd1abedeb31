import asyncio
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, RemoveMessage
from langchain_core.tools import tool
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import MessagesState
from langgraph.prebuilt import create_react_agent
from langgraph.types import interrupt
from small_graphs import Entries, MeteredModel, always, chain, sync_and_async

import caseflip as cf
from caseflip import users
from caseflip._base.wrapping import inner

pytestmark = [pytest.mark.both_versions, pytest.mark.filterwarnings("ignore:create_react_agent")]


def recite(state):
    return {"messages": [AIMessage("+".join(m.content for m in state["messages"] if m.type == "human"))]}


def reciter(checkpointer=None):
    return chain(MessagesState, recite=recite).compile(checkpointer)


def talk(graph, said, *, user=users.scripted, timeout=None, extra=None, **target):
    cases = [cf.Case("one", said, extra=extra)]
    return cf.evaluate(cf.Target(graph, user=user, **target), cases, [always], timeout=timeout).results[0]


def answers(result):
    return [turn.answer for turn in result.turns]


@settings(max_examples=10)
@given(st.lists(st.lists(st.text("ab환", min_size=1), min_size=1, max_size=4), min_size=1, max_size=3), st.booleans())
def test_the_turns_of_one_repeat_share_a_thread_and_no_others_do(conversations, use_async):
    cases = [cf.Case(number, turns) for number, turns in enumerate(conversations)]
    target = cf.Target(reciter(), user=users.scripted, use_async=use_async)
    for result in cf.evaluate(target, cases, [always], repeats=2, concurrency=3).results:
        said = conversations[int(result.id)]
        assert [turn.input for turn in result.turns] == said
        assert answers(result) == ["+".join(said[: number + 1]) for number in range(len(said))]
        assert result.answer == "+".join(said)
        assert [step.turn for step in result.steps] == list(range(len(said)))


@sync_and_async
def test_each_turn_has_its_own_path_tools_and_pauses(use_async, tmp_path):
    @tool
    def refund(order: str):
        """Refund an order."""
        return interrupt(f"Refund {order}?")

    def call(order):
        return {"tool_calls": [{"name": "refund", "arguments": {"order": order}}]}

    seen = []

    def user(case, turns):
        seen[:] = turns
        return users.scripted(case, turns)

    inner = create_react_agent(cf.ScriptedModel(), [refund])
    target = cf.Target(chain(MessagesState, desk=inner).compile(), user=user, replies=["y", "n"], use_async=use_async)
    case = cf.Case("c", ["hi", "refund 1", "and 2"], extra={"script": ["hello", call("1"), "done", call("2"), "no"]})
    run = cf.evaluate(target, [case], [always], out=tmp_path / "run")
    result = run.results[0]
    with_tool = ["desk", "desk/agent", "desk/tools", "desk/agent"]
    assert [turn.path for turn in result.turns] == [["desk", "desk/agent"], with_tool, with_tool]
    assert [[use.arguments["order"] for use in turn.tools] for turn in result.turns] == [[], ["1"], ["2"]]
    assert answers(result) == ["hello", "done", "no"]
    assert [(pause.node, pause.question, pause.reply) for pause in result.pauses] == [
        ("desk/tools", "Refund 1?", "y"),
        ("desk/tools", "Refund 2?", "n"),
    ]
    assert seen == result.turns
    assert cf.Run.load(tmp_path / "run") == run


@pytest.mark.parametrize("where", ["interrupt_before", "interrupt_after"])
@pytest.mark.parametrize(("replies", "status"), [([None], "ok"), ([], "paused")])
def test_a_static_pause_is_noted_under_the_node_that_it_names(where, replies, status):
    graph = chain(a=Entries().node("a"), b=Entries().node("b"), c=Entries().node("c")).compile(**{where: ["b"]})
    result = talk(graph, {"text": "hi"}, user=None, replies=replies)
    assert (result.status, [(pause.node, pause.question) for pause in result.pauses]) == (status, [("b", None)])


def test_a_turn_that_fails_ends_the_conversation_with_no_answer():
    def fragile(state):
        return 1 / 0 if state["messages"][-1].content == "b" else recite(state)

    result = talk(chain(MessagesState, fragile=fragile).compile(), ["a", "b", "c"])
    assert (result.status, result.answer, answers(result), result.unmeasured) == ("error", None, ["a", None], None)


def test_a_silent_turn_does_not_repeat_the_answer_before_even_when_messages_are_trimmed():
    def forgetful(state):
        first, *_, last = state["messages"] * 2
        if last.content == "quiet":
            return {"messages": [RemoveMessage(first.id)]}
        return {"messages": [AIMessage("same")]}

    assert answers(talk(chain(MessagesState, reply=forgetful).compile(), ["a", "quiet", "b"])) == ["same", "", "same"]


@pytest.mark.parametrize("input", ["text", lambda case: {"text": case.input}])
@pytest.mark.parametrize("answer", ["log", lambda state: state["log"]])
def test_each_turn_goes_through_the_targets_input_and_answer(input, answer):
    graph = chain(note=lambda state: {"log": [state["text"]]}).compile()
    assert answers(talk(graph, ["a", "b"], input=input, answer=answer)) == [["a"], ["a", "b"]]


def test_a_table_holds_the_turns_as_a_json_list(tmp_path):
    (tmp_path / "set.csv").write_text('input,expected\n"[""a, b"", ""c""]","a, b+c"\n')
    assert cf.evaluate(cf.Target(reciter(), user=users.scripted), cf.EvalSet.load(tmp_path / "set.csv")).accuracy == 1


@pytest.mark.parametrize("said", ["hello", [], '["a", "b', ["a", None], {"text": "a"}])
def test_an_input_that_is_no_list_of_turns_is_refused_before_the_run(said):
    with pytest.raises(cf.EvalError, match=r'needs a list of turns.* case "one"'):
        talk(reciter(), said)


def test_a_list_of_texts_with_no_user_gets_a_warning():
    with pytest.warns(cf.EvalWarning, match=r'one turn: "one".*users\.scripted'):
        assert answers(talk(reciter(), ["a", "b"], user=None)) == ["a+b"]


@pytest.mark.parametrize("user", ["scripted", users.simulated, lambda case: None])
def test_a_user_of_the_wrong_shape_is_refused(user):
    with pytest.raises(cf.EvalError, match=r"function of \(case, turns\)"):
        cf.Target(reciter(), user=user)


def test_an_async_user_runs_on_the_callers_loop():
    loops = set()

    async def user(case, turns):
        loops.add(asyncio.get_running_loop())
        return None if len(turns) == 2 else f"after {turns[-1].answer}" if turns else "a"

    async def main():
        run = await cf.aevaluate(cf.Target(reciter(), user=user), [cf.Case("c", "brief", "a+after a")])
        assert (run.accuracy, loops) == (1, {asyncio.get_running_loop()})

    asyncio.run(main())


@pytest.mark.parametrize(
    ("user", "why"),
    [
        (lambda case, turns: 1 / 0 if turns else "a", "In turn 2, the user raised ZeroDivisionError"),
        (lambda case, turns: None, "The user ended before the first turn"),
        (lambda case, turns: 7, "In turn 1, the user cannot be used"),
    ],
)
def test_a_user_that_fails_leaves_the_case_unmeasured_for_good(user, why):
    cases = [cf.Case("one", "brief")]
    run = cf.evaluate(cf.Target(reciter(), user=user), cases, [always])
    assert run.results[0].unmeasured.startswith(why)
    assert cf.rescore(run, cases, [always]).results[0].unmeasured.startswith(why)


@pytest.mark.slow
def test_a_user_that_never_ends_fails_the_case():
    result = talk(chain(reply=lambda state: {"out": 1}).compile(), "x", user=lambda case, turns: "more", input="text")
    assert (result.status, len(result.turns), result.unmeasured) == ("error", 200, None)


@pytest.mark.slow
@sync_and_async
def test_the_timeout_is_for_all_turns_together(use_async):
    graph = chain(MessagesState, wait=lambda state: time.sleep(0.2)).compile()
    result = talk(graph, ["a"] * 30, timeout=0.5, use_async=use_async)
    assert (result.status, len(result.turns) <= 3) == ("timeout", True)


@pytest.mark.slow
def test_the_users_time_is_not_the_agents():
    def slow(case, turns):
        time.sleep(1)
        return users.scripted(case, turns)

    assert talk(reciter(), list("abcd"), user=slow, timeout=3).status == "ok"
    hung = threading.Event()
    assert "ran past the timeout" in talk(reciter(), "x", user=lambda case, turns: hung.wait(), timeout=0.2).unmeasured
    hung.set()


def test_losing_the_checkpointer_is_no_pass():
    cases = [cf.Case("c", ["a", "b"], "a+b")]
    saver = MemorySaver()
    old, new = (cf.evaluate(cf.Target(reciter(given), user=users.scripted), cases) for given in (saver, None))
    assert (inner(old).header.checkpointer, inner(new).header.checkpointer) == ("own", "added")
    assert cf.compare(old, new).verdict().status == "undecided"
    assert list(saver.list(None)) == []


class Customer(MeteredModel):
    """Says its lines, and keeps what it was shown."""

    lines: list
    _shown: list = []

    def _generate(self, messages, stop=None, run_manager=None, **options):
        self._shown.append(messages)
        line = self.lines[min(len(messages) // 2, len(self.lines)) - 1]
        return MeteredModel(replies=[AIMessage(line) if isinstance(line, str) else line])._generate(messages)


def test_a_simulated_user_sees_only_the_answers_and_is_counted_apart():
    @tool
    def look_up():
        """Look the order up."""
        return "internal note"

    asks = AIMessage("thinking aloud", tool_calls=[{"name": "look_up", "args": {}, "id": "1"}])
    agent = create_react_agent(MeteredModel(replies=[asks, AIMessage("It is late."), AIMessage("Bye.")]), [look_up])
    model = Customer(lines=["Where is it?", "<think>hm</think>Thanks.", "[END]"])
    result = talk(agent, "You want order 12.", user=users.simulated(model), answer="messages")
    assert [turn.input for turn in result.turns] == ["Where is it?", "Thanks."]
    system, _, *chat = model._shown[-1]
    assert "You want order 12." in system.content
    assert [(message.type, message.content) for message in chat] == [
        ("ai", "Where is it?"),
        ("human", "It is late."),
        ("ai", "Thanks."),
        ("human", "Bye."),
    ]
    assert "order 12" not in json.dumps(result.state)
    assert (result.model_calls, result.input_tokens) == (3, 30)
    assert [(usage.calls, usage.input_tokens) for usage in inner(result).side_usage["user"].values()] == [(3, 30)]


@pytest.mark.parametrize(
    ("lines", "status", "measured"),
    [(["a", "b", "[END]"], "ok", True), (["a"], "error", True), (["a", ""], "ok", False), (["[END]"], "ok", False)],
)
def test_how_a_simulated_conversation_ends(lines, status, measured):
    result = talk(reciter(), "brief", user=users.simulated(Customer(lines=lines), max_turns=2))
    assert (result.status, result.unmeasured is None, result.passed) == (status, measured, len(lines) == 3)


def test_a_simulated_user_replays_from_the_cassette(tmp_path):
    model, cases = Customer(lines=["a", "b", "[END]"]), [cf.Case("c", "brief", "a+b")]
    target = cf.Target(reciter(), user=users.simulated(model))
    recorded = cf.evaluate(target, cases, cassette=cf.Cassette(tmp_path / "calls.json", "record"))
    replayed = cf.evaluate(target, cases, cassette=cf.Cassette(tmp_path / "calls.json"))
    assert (replayed.results, replayed.accuracy, len(model._shown)) == (recorded.results, 1, 3)


def test_runs_with_different_users_are_neither_compared_nor_joined(tmp_path):
    def run(max_turns, **options):
        user = users.simulated(Customer(lines=["a", "[END]"]), max_turns=max_turns)
        return cf.evaluate(cf.Target(reciter(), user=user), [cf.Case("c", "brief", "a")], **options)

    old = run(5, out=tmp_path / "run")
    assert cf.compare(old, run(5)).verdict().status == "pass"
    with pytest.raises(cf.EvalError, match="user"):
        cf.compare(old, run(6))
    with pytest.raises(cf.EvalError, match=r"Cannot resume.*user"):
        run(6, out=tmp_path / "run", resume=True)


def test_a_resumed_run_plays_an_unfinished_conversation_from_its_start(tmp_path):
    entries = Entries()

    def reply(state):
        if entries.hit(state["messages"][-1].content) == 1 and state["messages"][-1].content == "d":
            raise KeyboardInterrupt
        return recite(state)

    target = cf.Target(lambda: chain(MessagesState, reply=reply).compile(), user=users.scripted)
    cases = [cf.Case("1", ["a", "b"], "a+b"), cf.Case("2", ["c", "d"], "c+d")]
    with pytest.raises(KeyboardInterrupt):
        cf.evaluate(target, cases, out=tmp_path / "run")
    assert cf.evaluate(target, cases, out=tmp_path / "run", resume=True).accuracy == 1
    assert entries == {"a": 1, "b": 1, "c": 2, "d": 2}


def test_conversations_run_through_an_executor():
    with ThreadPoolExecutor(2) as pool:
        run = cf.evaluate(cf.Target(reciter, user=users.scripted), [cf.Case("c", ["a", "b"], "a+b")], executor=pool)
    assert answers(run.results[0]) == ["a", "a+b"]
