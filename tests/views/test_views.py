"""The tables, against counts worked out from the graphs in shown_runs."""

import subprocess
import sys
from collections import Counter
from pathlib import Path

import pandas as pd
import pytest
import shown_runs
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import END, START, StateGraph
from langgraph.types import Command
from random_graphs import RandomGraph
from shown_runs import Metered, State, chain, echo, run, scripted

import caseflip as cf
import evalkit
from caseflip import views
from caseflip._base.wrapping import inner

pytestmark = pytest.mark.both_versions

PRICES = {"small": (1, 2), "large": (10, 20)}
ONE = [cf.Case("a", "a", "a")]
OF_A_COMPARISON = [
    *(views.by_label, views.by_node, views.by_tag, views.cases, views.cheaper_and_broken, views.confusion),
    *(views.coverage, views.edges, views.failing_differently, views.mistakes, views.paths, views.rerouted),
]


@pytest.fixture(scope="module")
def golden():
    return shown_runs.golden()


@pytest.fixture(scope="module")
def agents():
    return shown_runs.agents()


@pytest.fixture(scope="module")
def every_outcome():
    return shown_runs.every_outcome()


def traffic(source):
    return {(row.source, row.target): row.traffic for row in views.edges(source).itertuples()}


def asking(*models):
    def ask(state):
        models[0].with_fallbacks(models[1:]).invoke("hello")
        return {"label": state["text"]}

    return ask


@pytest.mark.slow
def test_importing_the_views_does_not_import_langgraph():
    code = "import sys, caseflip.views; assert not {'langgraph', 'matplotlib.pyplot'} & set(sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_the_ledger_equals_evalkits(golden):
    evalkit.hotspots([text for text, _ in evalkit.GOLDEN], "v2")
    counted = {node: {key: row[key] for key in ("calls", "written")} for node, row in evalkit.PROFILE.items()}
    assert views.ledger(golden.new)[["calls", "written"]].to_dict("index") == counted


def test_the_ledger_charges_tokens_to_the_node_that_spent_them(agents):
    ledger = views.ledger(agents.old)
    assert ledger.drop(columns="ms").loc["write/draft"].to_dict() == {
        "calls": 7,
        "attempts": 7,
        "written": 7,
        "errors": 0,
        "model_calls": 7,
        "tool_calls": 0,
        "input_tokens": 700,
        "output_tokens": 70,
    }
    assert ledger.loc["write", ["calls", "model_calls"]].tolist() == [3, 0]


def test_unknown_tokens_are_never_zero_and_a_refusal_hides_no_known_ones():
    refusing, paid = Metered(model="down", usage="refuse"), Metered(model="small", usage=(5, 1))
    old = run(chain(first=asking(refusing, paid), second=asking(paid)), ONE)
    new = run(chain(first=asking(paid), second=asking(Metered(model="small"))), ONE)
    assert views.ledger(old)["input_tokens"].tolist() == [5, 5]
    assert views.ledger(new)["input_tokens"].tolist() == [5, pd.NA]
    diff = cf.compare(old, new)
    assert views.by_node(diff, counter="tokens").loc["second"].tolist() == [6, pd.NA, pd.NA, pd.NA]
    assert views.money(new, PRICES)["money"].tolist() == [pytest.approx(7e-6), pd.NA]
    assert views.money(old, PRICES | {"down": (9, 9)})["money"].tolist() == pytest.approx([7e-6, 7e-6])
    assert views.cases(diff).loc["a", "new_tokens"] is pd.NA


def test_an_entry_router_is_in_the_ledger_only_for_what_it_spent():
    def graph(choose):
        builder = StateGraph(State)
        builder.add_node("reply", lambda state: {"label": "a"})
        builder.add_conditional_edges(START, choose)
        return builder.compile()

    free = run(graph(lambda state: "reply"), ONE)
    assert list(views.ledger(free).index) == ["reply"]
    assert traffic(free) == {(START, "reply"): 1}
    paid = run(graph(lambda state: Metered(model="small", usage=(5, 1)).invoke("?") and "reply"), ONE)
    assert views.ledger(paid).loc[START, ["calls", "model_calls"]].tolist() == [0, 1]


def test_by_node_shows_what_an_equal_total_hides(golden):
    table = views.by_node(golden)
    assert list(table["delta"].items())[:3] == [("shipping", 1), ("other", -1), ("finish", 0)]
    assert table.loc["shipping"].tolist() == [2, 3, 1, 0.5]
    assert views.by_node(golden, counter="failing").loc["other", ["old", "new"]].tolist() == [1, 0]


def test_a_comparison_counts_one_pass_and_the_ledger_every_repeat(agents):
    repeated = shown_runs.agents(repeats=3)
    for view in (views.by_node, views.edges, views.mistakes):
        pd.testing.assert_frame_equal(view(repeated), view(agents))
    assert views.ledger(repeated.old).loc["write/draft", "calls"] == 21


def test_money(agents):
    by_model = views.money(agents, PRICES, by="model")
    assert by_model.loc["large", ["old", "new"]].tolist() == pytest.approx([7 * 1200e-6, 5 * 1200e-6])
    by_node = views.money(agents.new, PRICES)["money"].to_dict()
    assert by_node == pytest.approx({"plan": 3 * 24e-6, "write/draft": 5 * 1200e-6})


def test_cases_of_a_run(agents):
    table = views.cases(agents.new, state=["info.size.drafts", "label"])
    assert list(table.index) == ["one", "two", "four"]
    columns = ["passed", "expected", "answer", "score_exact", "tokens", "state_info.size.drafts"]
    assert table.loc["four", columns].tolist() == [False, 4, 2, 0, 22 + 220, 4]


def test_cases_of_a_comparison_hold_every_id_once(every_outcome):
    table = views.cases(every_outcome)
    assert table["outcome"].to_dict() == {id: id for id in table.index} | {"raises": "newly_broken"}
    assert len(table) == 11 and list(table.index[:2]) == ["newly_broken", "raises"]
    assert table.loc["flaky", ["new_answer", "new_pass_rate"]].tolist() == ["no", pytest.approx(2 / 3)]
    assert table.loc["raises", ["new_status", "new_score_right"]].tolist() == ["error", 0]
    assert "no such order" in table.loc["raises", "new_why"]
    assert table.loc["retired", "new_why"] == "A duplicate."
    assert table.loc["added", "old_calls"] is table.loc["unmeasured", "new_score_right"] is pd.NA


def test_values_keep_their_types():
    values = [3, 2.5, None, True, "3", [1], {"a": 1}]
    cases = [cf.Case(number, value, "x") for number, value in enumerate(values)]
    assert list(map(repr, views.cases(run(echo(), cases))["answer"])) == list(map(repr, values))


def test_confusion_names_the_cases(golden, every_outcome):
    table = views.confusion(golden)
    assert table.loc["old passes", "new fails"] == ["배송비 환불되나요"]
    assert table.loc["old fails", "new passes"] == ["반품하고 싶어요"]
    assert table.map(len).to_numpy().tolist() == [[4, 1], [1, 0]]
    assert views.confusion(every_outcome).loc["flaky", "flaky"] == ["flaky"]


def test_transitions_equal_a_crosstab_of_evalkits_labels(golden):
    old, new = ([evalkit.run_one(text, v)["label"] for text, _ in evalkit.GOLDEN] for v in ("v1", "v2"))
    expected = pd.crosstab(pd.Series(old), pd.Series(new), margins=True, margins_name="total")
    assert views.transitions(golden, lambda case, result: result.answer).to_dict() == expected.to_dict()


def right_or_wrong(case, result):
    return "right" if result.passed else "wrong"


def test_transitions_split_a_case_among_its_repeats():
    table = views.transitions(cf.compare(scripted("baaaa"), scripted("aabba")), right_or_wrong)
    assert table.to_numpy().tolist() == [[0.6, 0.2, 0.8], [0, 0.2, 0.2], [0.6, 0.4, 1]]


@pytest.mark.slow
@settings(max_examples=25, deadline=None, derandomize=True)
@given(*[st.text("abc", min_size=1, max_size=5)] * 2)
def test_transitions_add_up_to_each_runs_shares(old, new):
    table = views.transitions(cf.compare(scripted(old), scripted(new)), lambda case, result: result.answer)
    for answer in set(old + new):
        assert table.loc[answer, "total"] == pytest.approx(old.count(answer) / len(old))
        assert table.loc["total", answer] == pytest.approx(new.count(answer) / len(new))


@pytest.mark.parametrize("answers", ["baaaa", "bccb", "ab"])
def test_the_order_of_repeats_is_no_movement(answers):
    diff = cf.compare(scripted(answers), scripted(answers[1:] + answers[0]))
    moves = views.transitions(diff, lambda case, result: result.answer).iloc[:-1, :-1].to_numpy()
    assert moves.trace() == moves.sum() == 1
    assert views.failing_differently(diff).empty and views.mistakes(diff).empty
    assert views.cases(diff).loc["c", "old_answer"] == views.cases(diff).loc["c", "new_answer"]


def test_the_usual_answer_decides_with_repeats():
    assert list(views.failing_differently(cf.compare(scripted("bbb"), scripted("bcc")))["new_answer"]) == ["c"]
    turns = iter("baa")
    moved = run(echo(lambda text: next(turns), node="other"), [cf.Case("c", "text", "a")], repeats=3)
    assert list(views.rerouted(cf.compare(scripted("aaa"), moved)).index) == ["c"]


def test_a_case_with_no_tag_or_label_is_still_counted():
    cases = [cf.Case("a", "a", "a", tags=["x"]), cf.Case("b", {"k": 1}, {"k": 1})]
    diff = cf.compare(run(echo(), cases), run(echo(lambda text: "z"), cases))
    assert views.by_tag(diff)["newly_broken"].to_dict() == {"(no tag)": 1, "x": 1}
    assert views.by_label(diff)["newly_broken"].to_dict() == {"(no label)": 1, "a": 1}


def test_groups_are_worst_first_and_mistakes_are_counted():
    cases = [
        cf.Case("a", "a", "a", tags=["x", "y"]),
        cf.Case("b", "b", ["a", "b"], tags=["y"]),
        cf.Case("c", "c", "z", tags=["x"]),
    ]
    diff = cf.compare(run(echo(), cases), run(echo(lambda text: "z"), cases))
    assert views.by_tag(diff).reset_index().to_numpy().tolist() == [
        ["y", 2, 2, 0, -2, 1.0, 0.0],
        ["x", 2, 1, 1, 0, 0.5, 0.5],
    ]
    assert list(views.by_label(diff)["net"].items()) == [("a", -2), ("b", -1), ("z", 1)]
    assert views.mistakes(diff).to_numpy().tolist() == [
        ['["a", "b"]', "z", 0, 1, 1],
        ["a", "z", 0, 1, 1],
        ["z", "c", 1, 0, -1],
    ]


def test_paths_mark_the_steps_that_differ(golden, agents):
    assert views.paths(golden)[["old", "new", "newly_broken", "ids"]].iloc[0].tolist() == [
        *("normalize → [refund] → finish", "normalize → [shipping] → finish", 1, ["배송비 환불되나요"])
    ]
    one = views.paths(agents).iloc[1]
    assert one["old"].startswith("plan → docs + [web] → write →")
    assert one["new"].startswith("plan → docs → [web] → write →")
    assert (one["ids"], one["still_passing"]) == (["one"], 1)


def test_a_loops_extra_turns_are_marked_where_the_routes_part():
    cases = [cf.Case("four", 4, 4)]
    long = run(shown_runs.agent("v1"), cases)
    short = cf.Target(shown_runs.agent("v1"), input=lambda case: {"text": 2}, answer="label")
    route = views.paths(cf.compare(long, cf.evaluate(short, cases)))["old"][0]
    assert "→ write/draft → write/draft → [write/draft] → [write/draft] → write/polish" in route


def test_the_lists_of_cases(agents, every_outcome):
    assert list(views.rerouted(agents).index) == ["one", "two"]
    assert list(views.cheaper_and_broken(agents, counter="tokens").index) == ["four"]
    assert views.cheaper_and_broken(every_outcome).empty
    assert list(views.failing_differently(every_outcome).index) == ["still_failing"]
    assert views.failing_differently(cf.compare(agents.new, agents.new)).empty


def test_edges_in_loops_joins_and_subgraphs(agents):
    assert traffic(agents.old) == {
        **dict.fromkeys([(START, "plan"), ("plan", "docs"), ("plan", "web"), ("docs", "write")], 3),
        **dict.fromkeys([("web", "write"), ("write", "review"), ("review", END)], 3),
        **dict.fromkeys([(f"write/{START}", "write/draft"), ("write/draft", "write/polish")], 3),
        ("write/polish", f"write/{END}"): 3,
        ("write/draft", "write/draft"): 4,
        ("review", "plan"): 0,
    }
    table = views.edges(agents).set_index(["source", "target"])
    assert table.loc[("plan", "web"), "delta"] == -3 and table.loc[("docs", "web"), "delta"] == 3


def test_a_node_that_failed_and_the_node_around_it_take_no_edge():
    graph = chain(outer=chain(fine=lambda state: {"label": 1}, bad=lambda state: 1 / 0), after=lambda state: {})
    taken = {edge for edge, count in traffic(run(graph, ONE)).items() if count}
    assert taken == {(START, "outer"), (f"outer/{START}", "outer/fine"), ("outer/fine", "outer/bad")}


def test_a_hidden_subgraph_shows_the_traffic_of_a_declared_one():
    graphs = {"inner": shown_runs.agent("v1").nodes["write"].bound}
    start = {"begin": lambda state: {"label": 0}}
    declared = run(chain(**start, write=graphs["inner"]), [cf.Case("a", 3, 3)])
    hidden = run(chain(**start, write=lambda state: graphs["inner"].invoke(state)), [cf.Case("a", 3, 3)])
    assert "write/draft" not in inner(hidden).header.graph.nodes
    assert traffic(hidden) == traffic(declared)


def test_an_edge_that_the_graph_does_not_declare():
    graph = StateGraph(State)
    graph.add_node("first", lambda state: {"label": "a"})
    graph.add_node("second", lambda state: Command(goto=END))
    graph.add_edge(START, "first")
    graph.add_conditional_edges("first", lambda state: "second")
    assert traffic(run(graph.compile(), ONE))["first", "second"] == 1


@pytest.mark.slow
@settings(max_examples=15)
@given(st.integers(0, 10_000))
def test_calls_and_traffic_agree_with_the_nodes_own_counters(seed):
    made = RandomGraph(seed)
    cases = [cf.Case(text, text, 0) for text in "abc"]
    result = cf.evaluate(cf.Target(made.graph, input="text", answer="answer"), cases)
    calls = views.ledger(result)["calls"].to_dict()
    assert calls == dict(made.entries)
    leaving = Counter()
    for (source, _), count in traffic(result).items():
        leaving[source] += count
    assert all(leaving[node] >= count for node, count in calls.items())
    assert leaving[START] == traffic(result)["reply", END] == 3
    unreached = views.coverage(result).query("kind == 'node'")["name"]
    assert set(unreached) == set(made.workers).intersection(inner(result).header.graph.nodes) - set(calls)


def test_coverage_puts_what_is_new_first(agents):
    assert views.coverage(agents).to_numpy().tolist() == [
        ["node", "legal", True, False],
        ["edge", "review → legal", True, False],
        ["edge", "review → plan", False, False],
    ]


def test_side_by_side_covers_the_cases_that_all_runs_share():
    cases = [cf.Case(text, text, text) for text in "abc"]
    runs = [run(echo(), cases, "v1"), run(echo(lambda _: "a"), cases, "v2"), run(echo(), cases[:2], "v3")]
    table = views.side_by_side(runs)
    assert table[["cases", "accuracy", "newly_broken", "calls"]].to_dict("list") == {
        "cases": [2, 2, 2],
        "accuracy": [1, 0.5, 1],
        "newly_broken": [0, 1, 0],
        "calls": [2, 2, 2],
    }
    by_case = views.side_by_side(runs, by="case")
    assert list(by_case.index) == ["b", "a"] and by_case.loc["b"].to_dict() == {"v1": 1, "v2": 0, "v3": 1}
    assert list(views.side_by_side(runs[:1] * 2).index) == ["1: v1", "2: v1"]


@pytest.mark.parametrize("view", OF_A_COMPARISON)
def test_columns_are_documented_and_stay_when_no_case_is_shared(view, golden):
    apart = cf.compare(golden.old, run(echo(), ONE))
    assert list(view(apart).columns) == list(view(golden).columns)
    manual = (Path(__file__).parents[2] / "docs/views.md").read_text("utf-8")
    assert f"`{view.__name__}(" in manual
    for column in view(golden).columns:
        own = column.removeprefix("old_").removeprefix("new_").replace("score_exact", "score_NAME")
        assert f"`{column}`" in manual or f"`{own}`" in manual


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda diff: views.ledger(diff), "takes a Run, not Comparison"),
        (lambda diff: views.paths(diff.new), "takes a Comparison, not Run"),
        (lambda diff: views.by_node(diff, counter="token"), 'Did you mean "tokens"'),
        (lambda diff: views.cases(diff, state="lable"), 'Did you mean "label"'),
        (lambda diff: views.money(diff, PRICES | {"small": 1}), 'prices of "small" are 1'),
        (lambda diff: views.transitions(diff, lambda result: 1), 'raised on case "four": TypeError'),
        (lambda diff: views.transitions(diff, lambda case, result: "total"), "cannot be called"),
        (lambda diff: views.side_by_side(diff.old), "two or more Runs"),
        (lambda diff: views.side_by_side(["a.jsonl", "b.jsonl"]), "side_by_side takes .* Run.load"),
        (lambda diff: views.plot_tradeoff({"a": diff.old, "b": diff.new}), "plot_tradeoff takes a list"),
    ],
)
def test_slips_are_explained(call, message, agents):
    with pytest.raises(cf.EvalError, match=message):
        call(agents)
