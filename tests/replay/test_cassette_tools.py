"""Tools that a cassette names. A list that their bodies add to is the witness."""

import asyncio
import dataclasses
import enum
import itertools
import sys
import threading
import uuid
from datetime import date
from decimal import Decimal
from typing import Annotated, NamedTuple

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.documents import Document
from langchain_core.messages import ToolMessage
from langchain_core.runnables import RunnableConfig
from langchain_core.tools import BaseTool, InjectedToolCallId, Tool, ToolException, tool
from langgraph.prebuilt import InjectedState
from langgraph.types import Command, Send, interrupt
from model_servers import anything, cases, target
from pydantic import BaseModel
from replaying import PATIENCE, QUIET, TIMEOUTS, agent, answers, calling, text

import caseflip as cf
from caseflip._base.wrapping import inner

pytestmark = [pytest.mark.both_versions, *QUIET]

ONE = cases(1)
ran = []


@pytest.fixture(autouse=True)
def no_tool_has_run():
    ran.clear()


def receipt(order):
    ran.append(order)
    return f"Refunded {order}, request {uuid.uuid4()}"


@tool
def refund(order: str) -> str:
    """Refund an order."""
    return receipt(order)


@tool("refund")
async def refund_async(order: str, config: RunnableConfig) -> str:
    """Refund an order."""
    return receipt(order)


@tool("refund")
def refund_with_state(order: str, state: Annotated[dict, InjectedState]) -> str:
    """Refund an order."""
    return receipt(order)


class Refund(BaseTool):
    name: str = "refund"
    description: str = "Refund an order."
    limit: int = 100

    def _run(self, order: str, run_manager=None) -> str:
        return receipt(order)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("named", "use_async"),
    [(refund, False), (refund, True), (refund_async, True), (refund_with_state, False), (Refund(), True)],
)
def test_a_named_tool_does_not_run_in_a_replay_and_the_others_do(round_trip, server, named, use_async):
    @tool
    def add(one: int, other: int) -> int:
        """Add."""
        ran.append("add")
        return one + other

    server.respond = calling(("refund", {"order": "12"}), ("add", {"one": 1, "other": 2}))
    graph = cf.Target(agent(server.openai(), [named, add]), use_async=use_async)
    (answer,) = answers(round_trip(graph, ONE, tools=["refund"]))
    assert answer.startswith("Refunded 12") and answer.endswith("| 3")
    assert sorted(ran) == ["12", "add", "add"]


@pytest.mark.slow
@pytest.mark.parametrize("use_async", [False, True])
def test_equal_calls_in_parallel_keep_their_results(run, server, use_async):
    server.respond = calling(*[("refund", {"order": "12"})] * 6)
    graph = cf.Target(agent(server.openai(), [refund]), use_async=use_async)
    recorded = answers(run(graph, "record", ONE, tools=["refund"]))
    assert len(set(recorded[0].split(" | "))) == 6
    assert [answers(run(graph, evalset=ONE, tools=["refund"])) for _ in range(4)] == [recorded] * 4
    assert len(ran) == 6


def test_a_miss_after_an_unnamed_tool_says_to_name_it(run, server):
    server.respond = calling(("refund", {"order": "12"}))
    graph = agent(server.openai(), [refund])
    run(graph, "record", ONE)
    assert 'tools=["refund"], or --cassette-tools refund' in run(graph, evalset=ONE).results[0].unmeasured
    run(graph, "update", ONE, tools=[refund])
    assert run(graph, evalset=ONE, tools="refund").accuracy == 1
    with pytest.warns(cf.EvalWarning, match='recordings of "refund", but a tool runs for real'):
        run(graph, evalset=ONE)


SOURCE = '''
from langchain_core.tools import tool
LIMIT = 5

def tidy(text):
    return text.strip()

@tool
def search(query: str, exact: bool = False) -> str:
    """Search."""
    ran.append(query)
    return tidy(query)[:LIMIT]
'''


def searching(folder, source, query="shoes"):
    file = folder / f"{uuid.uuid4().hex}.py"
    file.write_text(source)
    exec(compile(source, file, "exec"), namespace := {"ran": ran, "__name__": "search"})
    return target(lambda _: namespace["search"].invoke({"query": query}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("edit", "query", "difference"),
    [
        (("[:LIMIT]", "[LIMIT:]"), "shoes", "its source code"),
        (("strip", "upper"), "shoes", "its source code"),
        (("= 5", "= 6"), "shoes", "its source code"),
        (("exact: bool", "exact: int"), "shoes", "schema.parameters.properties.exact.type"),
        (("", ""), "socks", "arguments.query"),
    ],
)
def test_an_edit_is_a_miss_and_the_tool_still_does_not_run(run, tmp_path, edit, query, difference):
    run(searching(tmp_path, SOURCE), "record", ONE, tools=["search"])
    commented = SOURCE.replace("    ran.", "    # A note.\n\n    ran.")
    assert answers(run(searching(tmp_path, commented), evalset=ONE, tools=["search"])) == [["shoes"]]
    missed = run(searching(tmp_path, SOURCE.replace(*edit), query), evalset=ONE, tools=["search"])
    assert f"\n  {difference}" in missed.results[0].unmeasured and ran == ["shoes"]


def test_a_tools_setting_counts(run):
    run(target(Refund().invoke), "record", tools=["refund"])
    assert "settings.limit" in run(target(Refund(limit=5).invoke), tools=["refund"]).results[0].unmeasured


class NoSuchOrder(LookupError):
    pass


@pytest.mark.slow
@pytest.mark.parametrize(("error", "runs"), [(NoSuchOrder, 1), (ToolException, 1), (ConnectionError, 2)])
def test_an_error_replays_and_update_asks_again_only_after_an_outage(run, error, runs):
    def failing(order):
        ran.append(order)
        raise error("No such order.")

    def careful(question):
        try:
            return Tool("look", failing, "Look.", handle_tool_error=True).invoke(question)
        except (NoSuchOrder, ConnectionError) as caught:
            return str(caught)

    for mode in ("record", "replay", "update"):
        assert answers(run(target(careful), mode, ONE, tools=["look"])) == [["No such order."]]
    assert len(ran) == runs


def test_a_command_answers_todays_call(run, server):
    @tool
    def book(call_id: Annotated[str, InjectedToolCallId]) -> Command:
        """Book."""
        return Command(update={"messages": [ToolMessage(receipt("seat"), tool_call_id=call_id)]})

    server.respond = calling(("book", {}))
    recorded = run(agent(server.openai(), [book]), "record", ONE, tools=["book"])
    # The model is asked again, and gives its call a new id.
    updated = run(agent(server.openai(), [book], lambda: "Be brief."), "update", ONE, tools=["book"])
    *_, asked, answered = server.requests[-1]["messages"]
    assert answered["tool_call_id"] == asked["tool_calls"][0]["id"]
    assert answers(updated) == answers(recorded) and ran == ["seat"]


class Size(enum.Enum):
    SMALL = "s"


class Item(BaseModel):
    size: Size
    tags: list[str] = []


@dataclasses.dataclass(frozen=True)
class Price:
    amount: Decimal


class Point(NamedTuple):
    x: float


LEAVES = st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False) | st.text() | st.binary() | st.dates()
KEYS = st.integers() | st.sampled_from(["a", "$bytes", "$shared", "$literal", "$joined", "$object", "$dict"])
VALUES = st.recursive(
    LEAVES,
    lambda inner: st.lists(inner, max_size=2) | st.tuples(inner) | st.dictionaries(KEYS, inner, max_size=2),
    max_leaves=6,
)


def replayed_artifact(path, value):
    @tool(response_format="content_and_artifact")
    def fetch() -> tuple:
        """Fetch."""
        return "Found.", value

    got = []
    graph = target(lambda _: got.append(fetch.invoke({"type": "tool_call", "args": {}, "id": "1"}).artifact))
    for mode in ("record", "replay"):
        assert cf.evaluate(graph, ONE, anything, cassette=cf.Cassette(path, mode, tools=[fetch])).accuracy == 1
    return got[1]


@pytest.mark.slow
@settings(max_examples=10)
@given(st.lists(VALUES, min_size=5, max_size=5))
def test_plain_values_come_back_as_they_were(tmp_path_factory, value):
    assert repr(replayed_artifact(tmp_path_factory.mktemp("any") / "calls.json", value)) == repr(value)


def test_objects_come_back_with_their_classes(path):
    value = [
        Document("Text.", id="7", metadata={"day": date(2020, 1, 1)}),
        Item(size=Size.SMALL),
        {Price(Decimal("1.50"))},
        Point(0.5),
        Command(goto=[Send("next", {"a": (1,)})], graph=Command.PARENT),
        uuid.uuid4(),
    ]
    replayed = replayed_artifact(path, value)
    assert replayed == value and replayed[0] is not value[0] and type(replayed[3]) is Point


def test_another_object_keeps_its_text_and_any_other_use_is_unmeasured(run, round_trip, server):
    class Table:
        rows = 3

        def __str__(self):
            return "three rows"

    query = Tool("query", lambda _: Table(), "Query.")
    server.respond = calling(("query", {"__arg1": "all"}))
    assert answers(round_trip(agent(server.openai(), [query]), ONE, tools=["query"])) == ["three rows"]
    graph = target(lambda question: query.invoke(question).rows)
    run(graph, "record", ONE, tools=["query"])
    assert "does not keep `Table.rows`" in run(graph, evalset=ONE, tools=["query"]).results[0].unmeasured


def test_the_models_and_tools_that_it_calls_still_count(round_trip, server):
    model = server.openai(model="inner")

    @tool
    def research(topic: str) -> str:
        """Research."""
        return refund.invoke({"order": topic}) + text(model.invoke([("system", "Dig."), topic]))

    (result,) = round_trip(target(research.invoke), ONE, tools=["research"]).results
    assert (result.model_calls, len(result.tool_log), len(ran)) == (1, 2, 1)


def test_a_tool_that_pauses_is_a_miss(run, server):
    @tool
    def pay() -> str:
        """Pay."""
        return receipt(interrupt("Sure?"))

    graph = cf.Target(target(lambda _: pay.invoke({})).graph, input="question", answer="said", replies=["yes"])
    for mode in ("record", "update"):
        assert len(run(graph, mode, ONE, tools=["pay"]).results[0].pauses) == 1
    assert "paused the graph" in run(graph, evalset=ONE, tools=["pay"]).results[0].unmeasured
    assert ran == ["yes", "yes"]


@pytest.mark.parametrize(("name", "form"), [("SEARCH_API_KEY", "{}"), ("SEARCH_URL", "https://app:{}@search.example")])
def test_a_key_from_the_environment_is_not_stored(round_trip, server, path, monkeypatch, name, form):
    monkeypatch.setenv(name, form.format(key := "made-up-0123456789"))
    search = Tool("search", lambda query: f"Results of /search?key={key}", "Search.")
    server.respond = calling(("search", {"__arg1": "shoes"}))
    round_trip(agent(server.openai(), [search]), ONE, tools=["search"])
    assert key not in path.read_text()


def test_a_name_that_no_tool_has_is_refused_before_any_call(run, server):
    with pytest.raises(cf.EvalError, match='"refnud", and no tool has that name.* Did you mean "refund"'):
        run(agent(server.openai(), [refund]), "record", tools=["refnud"])
    assert server.requests == ran == []


@pytest.mark.slow
def test_a_tool_that_a_node_makes_is_checked_after_the_run(run):
    graph = target(lambda question: Tool("made_late", receipt, "Refund.").invoke(question))
    with pytest.raises(cf.EvalError, match='"made_lat", and no tool has that name'):
        run(graph, "record", tools=["made_lat"])
    assert answers(run(graph, "record", tools=["made_late"])) == answers(run(graph, tools=["made_late"]))


@pytest.mark.slow
def test_a_plain_function_that_a_node_calls_is_never_run_by_a_replay(run, server):
    def wire_money(order: str) -> str:
        """Send the money back."""
        return receipt(order)

    model = server.openai().bind_tools([wire_money])
    graph = target(lambda question: wire_money(**model.invoke(question).tool_calls[0]["args"]))
    server.respond = calling(("wire_money", {"order": "7"}))
    with pytest.warns(cf.EvalWarning, match='"wire_money", which never ran as a LangChain tool'):
        recorded = run(graph, "record", ONE, tools=["wire_money"])
    with pytest.warns(cf.EvalWarning):
        replayed = run(graph, evalset=ONE, tools=["wire_money"])
    assert 'cannot replay "wire_money", which is no LangChain tool' in replayed.results[0].unmeasured
    assert ran == ["7"]
    assert "were replayed" not in str(cf.compare(recorded, replayed))


def test_a_run_says_which_tools_were_replayed(run):
    graph = target(refund.invoke)
    headers = [inner(run(graph, mode, tools=["refund"])).header for mode in ("record", "replay")]
    assert [(header.replayed, header.replayed_tools) for header in headers] == [(False, None), (True, ["refund"])]


@pytest.mark.slow
def test_a_thread_that_outlives_a_replay_cannot_run_the_tool(run):
    started, over, tried = threading.Event(), threading.Event(), threading.Event()

    def late(question):
        started.set()
        over.wait(PATIENCE)
        try:
            refund.invoke(question)
        finally:
            tried.set()

    run(target(str), "record", ONE)
    for timeout in itertools.takewhile(lambda _: not started.is_set(), TIMEOUTS):
        run(target(late), evalset=ONE, tools=["refund"], timeout=timeout)
    over.set()
    assert tried.wait(PATIENCE) and ran == []


MCP_SERVER = '''
import sys, uuid
from mcp.server.fastmcp import FastMCP

server = FastMCP("shop")

@server.tool()
def refund(order: str) -> dict[str, str]:
    """Refund an order."""
    print(order, file=open(sys.argv[1], "a"), flush=True)
    if order == "0":
        raise ValueError("No such order.")
    return {"request": uuid.uuid4().hex}

server.run()
'''


@pytest.mark.slow
def test_the_tools_of_an_mcp_server(round_trip, server, tmp_path):
    client = pytest.importorskip("langchain_mcp_adapters.client")
    log = tmp_path / "refunds.txt"
    shop = {"transport": "stdio", "command": sys.executable, "args": ["-c", MCP_SERVER, str(log)]}
    tools = asyncio.run(client.MultiServerMCPClient({"shop": shop}).get_tools())
    server.respond = calling(("refund", {"order": "12"}), ("refund", {"order": "0"}))
    (result,) = round_trip(agent(server.openai(), tools), ONE, tools=["refund"]).results
    assert [use.status for use in result.tool_log] == ["ok", "error"] and "No such order" in result.answer
    assert sorted(log.read_text().split()) == ["0", "12"]
