import asyncio
import os
import sys
from contextlib import asynccontextmanager, contextmanager

import pytest
from langchain_core.runnables import RunnableConfig
from small_graphs import always, cases_of, chain, from_langgraph_1

import caseflip as cf

pytestmark = pytest.mark.both_versions

MCP_SERVER = '''
import os
from mcp.server.fastmcp import FastMCP

server = FastMCP("counter", log_level="ERROR")
calls = []

@server.tool()
def count() -> str:
    """Count one call."""
    calls.append(1)
    return f"{os.getpid()} {len(calls)}"

server.run()
'''


def saying(say):
    return chain(say=lambda state: {"out": say()}).compile()


def answers(builder, awaited=False, **settings):
    arguments = cf.Target(builder, input="text", answer="out", **settings), cases_of(*"ab"), [always]
    run = asyncio.run(cf.aevaluate(*arguments)) if awaited else cf.evaluate(*arguments)
    return [result.answer for result in run.results]


def by_name(config):
    return saying(lambda: config["configurable"].get("k"))


def by_annotation(settings: RunnableConfig | None = None):
    return by_name(settings)


async def awaited(config):
    return by_name(config)


@pytest.mark.parametrize("builder", [by_name, by_annotation, awaited])
def test_a_builder_that_takes_a_config_gets_the_targets(builder):
    assert answers(builder, config={"configurable": {"k": 3}}) == [3, 3]
    assert answers(builder) == [None, None]


def test_an_optional_argument_keeps_its_default():
    assert answers(lambda config="mine": saying(lambda: config)) == ["mine", "mine"]


@pytest.mark.parametrize("on_callers_loop", [False, True])
@pytest.mark.parametrize("is_async", [False, True])
def test_a_context_manager_stays_open_for_the_whole_run(is_async, on_callers_loop):
    log = []

    @contextmanager
    def manager():
        log.append("open")
        yield saying(lambda: log.append("case"))
        log.append("close")

    @asynccontextmanager
    async def async_manager(config):
        with manager() as graph:
            yield graph

    answers(async_manager if is_async else manager, on_callers_loop)
    assert log == ["open", "case", "case", "close"]


def test_a_builder_that_fails_to_close_costs_no_result():
    @contextmanager
    def manager():
        yield saying(lambda: 1)
        raise OSError("gone")

    with pytest.warns(cf.EvalWarning, match=r"manager\(\) raised OSError: gone"):
        assert answers(manager) == [1, 1]


async def broken():
    raise KeyError("KEY")


@pytest.mark.parametrize(
    ("builder", "message"),
    [(broken, r"broken\(\) raised KeyError"), (lambda version: None, 'needs "version"'), (lambda: 3, "got int")],
)
def test_a_builder_that_gives_no_graph_is_refused(builder, message):
    with pytest.raises(cf.EvalError, match=message):
        answers(builder)


def test_a_remote_graph_is_refused_with_the_reason():
    from langgraph.pregel.remote import RemoteGraph

    # With clients that can do nothing, so that no request can go out.
    with pytest.raises(cf.EvalError, match="RemoteGraph runs on a server"):
        answers(RemoteGraph("agent", client=object(), sync_client=object()))


@from_langgraph_1
@pytest.mark.slow
def test_one_session_of_a_real_mcp_server_serves_every_case_and_then_ends(tmp_path):
    from langchain.agents import create_agent
    from langchain_mcp_adapters.client import MultiServerMCPClient
    from langchain_mcp_adapters.tools import load_mcp_tools

    (tmp_path / "server.py").write_text(MCP_SERVER)
    connection = {"transport": "stdio", "command": sys.executable, "args": [str(tmp_path / "server.py")]}

    @asynccontextmanager
    async def make_graph():
        async with MultiServerMCPClient({"counter": connection}).session("counter") as session:
            yield create_agent(cf.ScriptedModel(), await load_mcp_tools(session))

    cases = cases_of(*"abc", extra={"script": [{"tool_calls": [{"name": "count"}]}, "done"]})
    run = cf.evaluate(make_graph, cases, [always], timeout=120)
    outputs = [result.state["messages"][2]["content"][0]["text"].split() for result in run.results]
    server = outputs[0][0]
    assert outputs == [[server, "1"], [server, "2"], [server, "3"]]
    with pytest.raises(ProcessLookupError):
        os.kill(int(server), 0)
