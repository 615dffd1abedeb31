import contextlib
import itertools
import subprocess
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langgraph.graph import START, StateGraph
from small_graphs import MeteredModel, State, always, answering, cases_of, chain, run_passing

import caseflip as cf
from caseflip._base.wrapping import inner

OUTCOMES = [
    "newly_broken",
    "newly_fixed",
    "still_passing",
    "still_failing",
    "flaky",
    "added",
    "retired",
    "missing",
    "changed",
    "unmeasured",
]


def flips(both=0, broken=0, fixed=0, neither=0):
    ids = {kind: [f"{kind}{n}" for n in range(count)] for kind, count in dict(locals()).items()}
    cases = cases_of(*itertools.chain(*ids.values()))
    return cf.compare(*(run_passing({*ids["both"], *ids[kind]}, cases) for kind in ("broken", "fixed")))


def repeated(passes, repeats):
    """A run in which each case passes its first `passes[id]` repeats."""
    seen = {id: itertools.count() for id in passes}
    target = answering(lambda text: "yes" if next(seen[text]) < passes[text] else "no")
    return cf.evaluate(target, cases_of(*passes), repeats=repeats)


def crashes_on_cue(case, result):
    return {"yes": True, "no": False}[result.answer]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The first")
@settings(max_examples=30)
@given(st.lists(st.sampled_from([name for name in OUTCOMES if name != "flaky"]), max_size=10))
def test_every_id_lands_in_the_list_that_it_was_made_for(plan):
    answers = {"newly_broken": ("yes", "no"), "newly_fixed": ("no", "yes"), "still_failing": ("no", "no")}
    answers["unmeasured"] = ("yes", "crash")
    plan = dict(zip(map(str, itertools.count()), ["still_passing", *plan], strict=False))
    old_cases = [cf.Case(id, id, "x") for id, fate in plan.items() if fate != "added"]
    new_cases = [
        cf.Case(id, id, "y" if fate == "changed" else "x", retired=fate == "retired")
        for id, fate in plan.items()
        if fate != "missing"
    ]
    old, new = (
        cf.evaluate(answering(lambda id, side=side: answers.get(plan[id], ["yes"] * 2)[side]), cases, [crashes_on_cue])
        for side, cases in enumerate([old_cases, new_cases])
    )
    found = cf.compare(old, new)
    for outcome in OUTCOMES:
        assert getattr(found, outcome) == sorted(id for id, fate in plan.items() if fate == outcome)
    gaps = {"missing", "changed", "unmeasured"} & set(plan.values())
    assert found.verdict().status == ("fail" if found.newly_broken else "undecided" if gaps else "pass")
    assert str(found).startswith(found.verdict().status.upper())


def test_the_published_example():
    found = flips(59, 6, 16, 80)
    assert found.p_value == pytest.approx(0.052479, abs=5e-7)
    assert found.interval == pytest.approx((0.0046, 0.1186), abs=5e-5)
    assert (found.old_accuracy, found.new_accuracy) == (65 / 161, 75 / 161)


def test_five_broken_cases_fail_by_name_though_p_is_over_5_percent():
    found = flips(both=5, broken=5)
    assert found.p_value == pytest.approx(0.0625)
    with pytest.raises(AssertionError, match=r"(?s)^FAIL.*broken0.*broken4"):
        found.check()
    assert found.verdict(allow_broken=found.newly_broken[1:]).reasons == ['1 case newly broken: "broken0".']
    found.check(allow_broken=found.newly_broken)


@pytest.mark.parametrize(("max_drop", "status"), [(0.25, "pass"), (0.08, "undecided"), (0.01, "fail")])
def test_max_drop_lets_the_interval_judge(max_drop, status):
    assert flips(80, 14, 2, 4).verdict(max_drop=max_drop).status == status


def test_the_number_of_cases_said_to_decide_does_decide():
    (reason,) = flips(18, 1, 1, 0).verdict(max_drop=0.1).reasons
    times = -(-int(reason.split("about ")[1].split()[0]) // 20)
    assert flips(18 * times, times, times).verdict(max_drop=0.1).status == "pass"
    assert flips(18 * (times - 1), times - 1, times - 1).verdict(max_drop=0.1).status == "undecided"


def test_protect_fails_a_case_that_did_worse_whatever_else_is_allowed():
    cases = cf.EvalSet([cf.Case("a", "a", "yes", tags=["vip"]), cf.Case("b", "b", "yes", tags=["cheap"])])
    found = cf.compare(run_passing("ab", cases), run_passing("b", cases_of("a", "b")))
    assert found.verdict(allow_broken="a", protect="cheap").status == "pass"
    assert found.verdict(allow_broken="a", protect="vip").status == "fail"
    assert found.verdict(max_drop=0.99, protect=["yes"]).status == "fail"
    with pytest.raises(cf.EvalError, match='Did you mean "vip"'):
        found.verdict(protect=["vips"])


@pytest.mark.parametrize(
    "limits", [{"max_drop": 2}, {"max_cost_increase": {"ms": 0.1}}, {"max_cost_increase": {"calls": -1}}]
)
def test_a_limit_that_means_nothing_is_refused(limits):
    with pytest.raises(cf.EvalError):
        flips(1).verdict(**limits)


def spending(calls, **model):
    graph = chain(ask=lambda state: {"n": len(MeteredModel(**model).batch(["hi"] * calls))}).compile()
    return cf.evaluate(cf.Target(graph, input="text"), cases_of("a", "b"), [always])


def test_cost_is_judged_only_on_request():
    found = cf.compare(spending(10), spending(11))
    assert found.cost["tokens"] == {"old": 260, "new": 286, "delta": 26}
    assert found.verdict().status == "pass"
    assert found.verdict(max_cost_increase={"tokens": 0.1, "tool_calls": 0}).status == "pass"
    assert found.verdict(max_cost_increase={"model_calls": 0.09}).status == "fail"


def test_unknown_tokens_cannot_pass_a_limit():
    found = cf.compare(spending(1), spending(5, reports_usage=False))
    assert found.cost["tokens"] == {"old": 26, "new": None, "delta": None}
    assert found.verdict(max_cost_increase={"tokens": 0.1}).status == "undecided"


def in_parallel(**arms):
    builder = StateGraph(State)
    for name, arm in arms.items():
        builder.add_node(name, arm).add_edge(START, name)
    return builder


def run_of(builder):
    return cf.evaluate(cf.Target(builder.compile(), input="text"), cases_of("a"), [always])


def test_parallel_to_sequence_is_a_path_change():
    nodes = {"a": lambda state: None, "b": lambda state: None}
    found = cf.compare(run_of(in_parallel(**nodes)), run_of(chain(**nodes)))
    assert [(change.id, change.old, change.new) for change in found.path_changes] == [("a", ["a", "b"], ["a", "b"])]
    assert (found.verdict().status, found.verdict(same_paths=True).status) == ("pass", "fail")


def test_counts_beside_a_failed_parallel_branch_do_not_reach_the_verdict():
    nodes = {"a": lambda state: 1 / 0, "b": lambda state: None}
    found = cf.compare(run_of(in_parallel(**nodes)), run_of(in_parallel(**nodes, c=nodes["b"], d=nodes["b"])))
    verdict = found.verdict(same_paths=True, max_cost_increase={"calls": 0})
    assert verdict.status == "undecided"
    assert 'left out of the limits on cost and paths: "a"' in verdict.reasons[0]


def test_a_case_that_handled_its_error_still_meets_the_limits():
    def run(calls):
        inner = chain(bad=lambda state: 1 / 0).compile()

        def careful(state):
            with contextlib.suppress(ZeroDivisionError):
                inner.invoke(state)

        return run_of(in_parallel(careful=careful, ask=lambda state: {"n": len(MeteredModel().batch(["hi"] * calls))}))

    assert cf.compare(run(1), run(9)).verdict(max_cost_increase={"tokens": 0.1}).status == "fail"


def test_an_expectation_in_an_extra_field_cannot_be_relaxed_quietly():
    def short(case, result):
        return len(result.answer) <= case.extra["most"]

    def compared(scorers):
        return cf.compare(*(run_passing("a", cases_of("a", extra={"most": most}), scorers) for most in (1, 9)))

    assert compared([short]).changed == ["a"] and "most: 1 → 9" in str(compared([short]))
    assert compared([always]).still_passing == ["a"]


def test_repeats_tell_broken_from_flaky():
    old = repeated({"gone": 10, "clear": 10, "wobbly": 10, "up": 1, "same": 5, "fine": 10}, 10)
    new = repeated({"gone": 0, "clear": 1, "wobbly": 7, "up": 10, "same": 5, "fine": 10}, 10)
    found = cf.compare(old, new)
    assert (found.newly_broken, found.newly_fixed, found.flaky) == (["clear", "gone"], ["up"], ["same", "wobbly"])
    assert "10/10 → 7/10" in str(found) and "sign-flip" in found.method
    assert found.cost["calls"] == {"old": 6, "new": 6, "delta": 0}
    assert found.verdict(allow_broken=found.newly_broken).status == "pass"


def test_many_small_drops_fail_through_the_interval():
    ids = [f"q{number}" for number in range(12)]
    found = cf.compare(repeated(dict.fromkeys(ids, 3), 3), repeated({id: 1 + (id < "q5") for id in ids}, 3))
    assert (found.newly_broken, found.verdict().status) == ([], "fail")


def test_runs_that_share_nothing_or_are_unfinished_are_undecided(tmp_path):
    run = run_passing("a", cases_of("a"), out=tmp_path / "run")
    retiring = cf.EvalSet([cf.Case("a", "a", "yes", retired="obsolete"), cf.Case("b", "b", "yes")])
    found = cf.compare(run, run_passing("b", retiring))
    assert (found.verdict().status, found.old_accuracy) == ("undecided", None)
    assert "obsolete" in str(found)
    lines = (tmp_path / "run").read_text().splitlines(keepends=True)
    (tmp_path / "run").write_text("".join(lines[:-1]))
    assert cf.compare(run, cf.Run.load(tmp_path / "run")).verdict().status == "undecided"


def test_other_scorers_or_pins_are_refused_by_name(tmp_path):
    with pytest.raises(cf.EvalError, match='scorers removed: "exact"; scorers added: "always"'):
        cf.compare(run_passing("a", cases_of("a")), run_passing("", cases_of("a"), [always]))
    corpus, runs = tmp_path / "corpus.txt", []
    for text in ("before", "after"):
        corpus.write_text(text)
        runs.append(run_passing("a", cf.EvalSet(cases_of("a").cases, pins=[corpus])))
    with pytest.raises(cf.EvalError, match="pinned files changed.*corpus.txt"):
        cf.compare(*runs)


def test_another_langgraph_version_is_warned_of():
    old, new = run_passing("a", cases_of("a")), run_passing("a", cases_of("a"))
    inner(old).header.versions["langgraph"] = "0.0.1"
    with pytest.warns(UserWarning, match="langgraph 0.0.1 and"):
        assert cf.compare(old, new).verdict().status == "pass"


def test_users_text_cannot_steer_the_terminal():
    cases = cases_of("\x1b[2J\nPASS")
    text = str(cf.compare(run_passing({"\x1b[2J\nPASS"}, cases), run_passing("", cases)))
    assert "\x1b" not in text and "\nPASS" not in text and r"\x1b[2J\nPASS" in text


@pytest.mark.slow
def test_comparing_imports_no_langgraph(tmp_path):
    run_passing("a", cases_of("a"), out=tmp_path / "old")
    run_passing("", cases_of("a"), out=tmp_path / "new")
    script = (
        "import sys, caseflip as cf; str(cf.compare(cf.Run.load('old'), cf.Run.load('new')));"
        "print([name for name in sys.modules if name.startswith(('langgraph', 'langchain'))])"
    )
    assert subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True) == "[]\n"


def test_reports_never_replace_an_eval_set_called_cases_csv(tmp_path):
    (tmp_path / "cases.csv").write_text("id,text,label\n1,a,yes\n")
    with pytest.raises(cf.EvalError, match="cases.csv is not a report"):
        flips(1).write(tmp_path)
    assert [path.read_text() for path in tmp_path.iterdir()] == ["id,text,label\n1,a,yes\n"]


def test_the_terminal_spells_out_an_invisible_difference():
    runs = (cf.evaluate(answering(lambda text, said=said: said), cases_of("a")) for said in ("yes", "y\u200bes"))
    assert r'"y\u200bes"' in str(cf.compare(*runs))
