"""Each test has its own modules, import path and environment."""

import json
import os
import pickle
import shutil
import sys

import pytest
from command_line import caseflip
from small_graphs import from_langgraph_1

import caseflip as cf
from caseflip._cli import main
from caseflip._usercode.fresh import OwnImports
from caseflip._usercode.loading import load_object, loaded_files

GRAPH = """
from langgraph.graph import START, MessagesState, StateGraph
{imports}
builder = StateGraph(MessagesState).add_node("reply", lambda state: {{"messages": [("ai", WORD)]}})
graph = builder.add_edge(START, "reply").compile()
"""

SERVED = """
import os
from dataclasses import dataclass
from langgraph.graph import START, MessagesState, StateGraph
from desk.words import WORD

@dataclass
class Context:
    name: str = "nobody"

def reply(state, runtime, config):
    runtime.store.put(("said",), state["messages"][-1].content, {})
    kept = len(runtime.store.search(("said",)))
    parts = [WORD, os.environ.get("DESK_KEY"), runtime.context.name, config["configurable"].get("name"), kept]
    return {"messages": [("ai", " ".join(map(str, [*parts, len(state["messages"])])))]}

builder = StateGraph(MessagesState, Context).add_node(reply).add_edge(START, "reply")
graph = builder.compile()
"""


@pytest.fixture
def write(tmp_path, monkeypatch):
    def write(files):
        for name, text in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(text if isinstance(text, str) else json.dumps(text), encoding="utf-8")

    monkeypatch.chdir(tmp_path)
    environment = dict(os.environ)
    with OwnImports().entered():
        yield write
    loaded_files.clear()
    os.environ.clear()
    os.environ.update(environment)


def answer_of(reference):
    return cf.evaluate(load_object(reference), [cf.Case("c", "hello", "hi")]).results[0].answer


def answers_of(*arguments):
    assert main(["run", *arguments, "-o", "run.jsonl"]) == 0
    return [result.answer for result in cf.Run.load("run.jsonl").results]


@pytest.mark.slow
@pytest.mark.both_versions
@pytest.mark.parametrize(
    ("file", "imports", "init"),
    [
        ("src/desk/graph.py", "from desk.words import WORD", "from desk.graph import graph"),
        ("src/desk/graph.py", "from .words import WORD", "from .graph import graph"),
        ("src/desk/desk.py", "from desk.words import WORD", ""),
        ("src/desk/graph.py", "from desk import WORD", "from .words import WORD"),
        ("src/desk/graph.py", "from words import WORD", ""),
        ("src/desk/graph.py", "from desk.words import WORD", None),
        ("src/desk/graph.py", "from src.desk.words import WORD", None),
        ("desk/graph.py", "from .words import WORD", None),
        ("desk/__init__.py", "from .words import WORD", None),
        ("desk/types.py", "import types; from .words import WORD; types.SimpleNamespace", ""),
    ],
)
def test_a_file_in_a_package_loads_as_python_would_import_it(write, file, imports, init, capsys):
    folder = os.path.dirname(file)
    write({file: GRAPH.format(imports=imports) + "print('imported')", f"{folder}/words.py": "WORD = 'hi'"})
    if init is not None:
        write({f"{folder}/__init__.py": init})
    assert answer_of(f"{file}:graph") == "hi"
    assert capsys.readouterr().out == "imported\n"


def test_two_checkouts_of_a_package_each_get_their_own_modules(write):
    for version in ("old", "new"):
        graph = GRAPH.format(imports="from desk.words import WORD")
        write({f"{version}/desk/graph.py": graph, f"{version}/desk/words.py": f"WORD = '{version}'"})
        write({f"{version}/desk/__init__.py": ""})
    assert [answer_of(f"{version}/desk/graph.py:graph") for version in ("old", "new", "old")] == ["old", "new", "old"]


def test_a_package_with_a_librarys_name_leaves_the_library_alone(write):
    write({"json/__init__.py": "", "json/graph.py": GRAPH.format(imports="WORD = 'hi'")})
    assert (answer_of("json/graph.py:graph"), sys.modules["json"]) == ("hi", json)


def test_an_import_error_names_the_file_that_raised(write):
    write({"desk/__init__.py": "", "desk/graph.py": "from . import words", "desk/words.py": "\n1 / 0"})
    with pytest.raises(cf.EvalError, match=r"desk/graph.py \(words.py, line 2\): ZeroDivisionError"):
        load_object("desk/graph.py:graph")


def test_a_file_that_needs_none_of_its_package_loads_where_the_package_is_absent(write):
    write({"desk/__init__.py": "", "desk/words.py": "WORD = 'hi'"})
    load_object("desk/words.py:WORD")
    sent = pickle.dumps(loaded_files["desk.words"])
    shutil.rmtree("desk")
    with OwnImports().entered():
        assert pickle.loads(sent).load().WORD == "hi"


@pytest.fixture
def served(write):
    graphs = {"agent": "./src/desk/graph.py:graph", "uncompiled": {"path": "desk.graph:builder"}}
    write(
        {
            "app/langgraph.json": {"dependencies": [".", "langchain"], "graphs": graphs, "env": ".env"},
            "app/src/desk/__init__.py": "from desk.graph import graph",
            "app/src/desk/graph.py": SERVED,
            "app/src/desk/words.py": "WORD = 'hi'",
            "set.json": [{"input": ["a", "b"], "expected": "x"}, {"input": ["c"], "expected": "x"}],
        }
    )


@from_langgraph_1
@pytest.mark.parametrize("name", ["agent", "uncompiled"])
def test_a_served_graph_gets_a_checkpointer_a_context_and_a_store_for_each_case(served, name):
    assert answers_of(f"app/langgraph.json:{name}", "set.json", "--user", "scripted") == [
        "hi None nobody None 2 3",
        "hi None nobody None 1 1",
    ]


@pytest.mark.slow
@from_langgraph_1
@pytest.mark.parametrize(
    "flag",
    [
        ["--context", '{"name": "Ada"}'],
        ["--config", '{"configurable": {"name": "Ada"}}'],
        ["--config", '{"name": "Ada"}'],
    ],
)
@pytest.mark.parametrize("shell", [None, "shell"])
def test_the_env_file_and_the_flags_reach_a_served_graph(served, write, flag, shell):
    write({"app/.env": '\ufeffexport DESK_KEY="file" # a comment\r\n'})
    os.environ.update({"DESK_KEY": shell} if shell else {})
    answers = answers_of("app/langgraph.json:agent", "set.json", "--user", "scripted", *flag)
    assert answers[1] == f"hi {shell or 'file'} Ada Ada 1 1"


@pytest.mark.slow
@from_langgraph_1
@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("app/langgraph.json", 'has the graphs "agent", "uncompiled". Name one'),
        ("app/langgraph.json:agnet", 'Did you mean "agent"'),
        ("langgraph.json", "Cannot read langgraph.json"),
        ("set.json", 'has no "graphs"'),
        ("app/langgraph.json:agent --context {name:1}", "--context is not valid JSON"),
        ("app/langgraph.json:agent --config []", "--config must be a JSON object"),
        ('app/langgraph.json:agent --context {"nmae":1}', 'context has no "nmae". Its fields are "name"'),
        ("app/langgraph.json:agent --user simulated", "--user takes scripted or FILE.py:NAME"),
        ("app/langgraph.json:agent --setup desk.words:WORD", "setup must be a function"),
        ("app/langgraph.json:agent --prune", "--prune needs --cassette"),
    ],
)
def test_a_mistake_is_named(served, arguments, message, capsys):
    graph, *flags = arguments.split()
    assert main(["run", graph, "set.json", "-o", "run.jsonl", *flags]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@from_langgraph_1
def test_a_graph_that_lacks_its_context_or_store_is_told_so(served, write, capsys):
    write({"one.json": [{"input": "a", "expected": "x"}]})
    write({"world.py": "from langgraph.store.memory import *\nsetup = lambda case, _: {'store': InMemoryStore()}"})
    answers_of("app/src/desk/graph.py:graph", "one.json")
    assert "seems to need a store" in capsys.readouterr().out
    answers_of("app/src/desk/graph.py:graph", "one.json", "--setup", "world.py:setup")
    assert "declares a context, and was given none" in capsys.readouterr().out
    write({"app/src/desk/graph.py": SERVED.replace(' = "nobody"', "")})
    with OwnImports().entered():
        assert main(["run", "app/langgraph.json:agent", "one.json", "-o", "run.jsonl"]) == 2
    assert 'needs a context with "name"' in capsys.readouterr().err


@from_langgraph_1
@pytest.mark.slow
def test_workers_serve_a_langgraph_json_with_a_simulated_user(served, write, tmp_path):
    from model_servers import KEY, Provider

    write({"app/langgraph.json": {"dependencies": ["."], "graphs": {"a": "./make.py:make"}, "env": {"DESK_KEY": "k"}}})
    write({"app/make.py": "from desk.graph import builder\nasync def make(config):\n    return builder.compile()"})
    with Provider() as provider:
        provider.respond = lambda body, number: "[END]" if len(body["messages"]) > 4 else f"line {number}"
        model = f"ChatOpenAI(model='m', api_key='{KEY}', base_url='{provider.url}')"
        write({"who.py": f"from caseflip.users import *\nfrom langchain_openai import *\nuser = simulated({model})"})
        arguments = ["app/langgraph.json", "set.json", "-o", "run.jsonl", "--user", "who.py:user", "--workers", "1"]
        done = caseflip(tmp_path, "run", *arguments)
    assert done.returncode == 0, done.stderr
    assert [result.answer for result in cf.Run.load("run.jsonl").results] == ["hi k nobody None 2 3"] * 2
