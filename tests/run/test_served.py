"""What a factory in a langgraph.json is given. The expected values are those of langgraph-api 0.16.7's source."""

import json
import uuid

import pytest

import caseflip as cf
from caseflip import users
from caseflip._run.targets import target_named
from caseflip._usercode.fresh import OwnImports
from caseflip._usercode.loading import loaded_files

pytest.importorskip("langgraph_sdk.runtime")

HEAD = """
from __future__ import annotations
from contextlib import asynccontextmanager
from langgraph.config import get_config, get_store
from langgraph.graph import START, MessagesState, StateGraph
from langgraph_sdk.runtime import ServerRuntime

def saying(words):
    reply = lambda state: {"messages": [("ai", str(words(state) if callable(words) else words))]}
    return StateGraph(MessagesState).add_node("reply", reply).add_edge(START, "reply").compile()
"""


@pytest.fixture
def serve(tmp_path, monkeypatch):
    def serve(code, said=("hi",), dependencies=(), **settings):
        (tmp_path / "made.py").write_text(HEAD + code)
        project = {"dependencies": [".", *dependencies], "graphs": {"desk": "./made.py:make"}}
        (tmp_path / "langgraph.json").write_text(json.dumps(project))
        cases = [cf.Case(str(number), text, "") for number, text in enumerate(said)]
        results = cf.evaluate(target_named("langgraph.json", **settings), cases).results
        return [result.error or result.answer for result in results]

    monkeypatch.chdir(tmp_path)
    with OwnImports().entered():
        yield serve
    loaded_files.clear()


@pytest.mark.parametrize("given", [{"context": {"m": "ok"}}, {"config": {"configurable": {"m": "ok"}}}])
@pytest.mark.parametrize(
    "code",
    [
        "def make(settings): return saying(settings['configurable']['m'])",
        "def make(config=None): return saying(config['configurable']['m'])",
        "def make(): return saying(get_config()['configurable']['m'])",
        "async def make(): return saying(get_config()['configurable']['m'])",
        "def make(rt: ServerRuntime[NotImported]): return saying(rt.execution_runtime.context['m'])",
        "Rt = ServerRuntime[dict]\ndef make(rt: Rt, c): return saying(rt.user or c['configurable']['m'])",
        "@asynccontextmanager\nasync def make(c, rt: ServerRuntime): yield saying(rt.execution_runtime.context['m'])",
        "def make(checkpointer=None): return saying(checkpointer or 'ok')",
        "def make(word='ok'): return saying(word)",
    ],
)
def test_a_factory_is_called_as_the_server_calls_it(serve, code, given):
    assert serve(code, **given) == ["ok"]


def test_a_factory_that_the_server_would_refuse_is_refused(serve):
    with pytest.raises(cf.EvalError, match='needs "a", "b".*a config and a ServerRuntime'):
        serve("def make(a, b): ...")


def test_each_turn_has_the_servers_ids_even_if_the_factory_binds_its_own(serve):
    code = """
runs = set()
def ids(state):
    given = get_config()["configurable"]
    runs.add(given["run_id"])
    return given["graph_id"], get_config()["metadata"]["assistant_id"], len(runs), len(state["messages"])
def make(config):
    assert config["configurable"]["thread_id"] and config["configurable"]["__is_for_execution__"]
    return saying(ids).with_config(config)
"""
    assistant = str(uuid.uuid5(uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8"), "desk"))
    assert serve(code, [["a", "b"]], user=users.scripted) == [str(("desk", assistant, 2, 3))]


def test_the_factorys_store_is_each_cases_own_and_starts_with_what_the_factory_wrote(serve):
    code = """
def make(runtime: ServerRuntime):
    get_store().put(("notes",), "seed", {})
    def keys(state):
        runtime.store.put(("notes",), state["messages"][-1].text, {})
        return sorted(item.key for item in get_store().search(("notes",)))
    return saying(keys)
"""
    assert serve(code, ["a", "b"]) == ["['a', 'seed']", "['b', 'seed']"]


def test_a_config_that_the_factory_cannot_see_gets_one_warning(serve):
    with pytest.warns(cf.EvalWarning, match="factory is called once") as warned:
        serve("def make(config): return saying('ok')", ["a", "b"], setup=lambda case, _: {"context": {"m": case.id}})
    assert len(warned) == 1


def test_every_folder_under_dependencies_can_be_imported_from(serve, tmp_path):
    for name in ("libs/shared/plain.py", "pack/__init__.py", "pack/within.py", "pack/colorsys.py"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text("WORD = 'ok'")
    code = "import plain, pack, within\nfrom colorsys import hls_to_rgb\nmake = saying(plain.WORD + within.WORD)"
    assert serve(code, dependencies=["libs/shared", "./pack", "langchain>=1"]) == ["okok"]
