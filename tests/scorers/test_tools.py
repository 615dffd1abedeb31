"""`scorers.tools` on a real agent, whose calls may fail, nest or never run."""

from itertools import permutations

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain.agents import create_agent
from langchain_core.tools import tool

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._model.result import Result
from caseflip.scorers import tools


@tool
def vendor(order: str):
    """Ask the vendor."""
    return "sent"


@tool
def refund(order: str, note: str = ""):
    """Refund an order."""
    return vendor.invoke({"order": order})


@tool
def lookup(order: str):
    """Find an order."""
    return "found"


AGENT = create_agent(cf.ScriptedModel(), [refund, lookup])
REFUND = {"name": "refund", "arguments": {"order": "12"}}
REJECTED = {"name": "refund", "arguments": {}}
LOOKUP = {"name": "lookup", "arguments": {"order": "12"}}


def run(scorer, expected, *calls):
    script = [*({"tool_calls": [call]} for call in calls), "Done."]
    return cf.evaluate(AGENT, [cf.Case("a", "Refund 12", {"tools": expected}, extra={"script": script})], scorer)


def note(scorer, expected, *calls):
    score = run(scorer, expected, *calls).results[0].scores["tools"]
    assert score.passed == (not score.note)
    return score.note


def test_a_call_that_failed_meets_no_expectation():
    assert note(tools(), ["refund"], REJECTED) == "missing: refund; not expected: refund({}), which failed"
    assert note(tools("superset"), ["refund"], REJECTED) == "missing: refund; called: refund({}), which failed"
    assert note(tools(count="requested"), ["refund"], REJECTED) == ""


def test_a_failed_try_before_one_that_worked_is_an_extra_call():
    assert note(tools(), ["refund"], REJECTED, REFUND) == "not expected: refund({}), which failed"
    for match in ("subset", "superset", "subsequence"):
        assert note(tools(match), ["refund"], REJECTED, REFUND) == ""
    assert note(tools("subset"), ["lookup"], REJECTED) == "not expected: refund({}), which failed"


def test_a_nested_call_counts_only_where_it_is_named():
    assert note(tools(), [REFUND], REFUND) == ""
    assert note(tools(), ["refund", "vendor"], REFUND) == ""
    assert note(tools(), ["lookup", "vendor"], LOOKUP) == "missing: vendor"


def test_a_call_that_never_ran_counts_only_as_a_request():
    done = {"name": "Done"}
    assert note(tools(), ["Done"], done).startswith("missing: Done; asked for and not run as a tool: Done (count=")
    assert note(tools(count="requested"), ["Done"], done) == ""
    assert note(tools(), [], done) == ""
    assert note(tools(count="requested"), [], done) == "not expected: Done({})"


def test_one_call_before_another():
    assert note(tools("subsequence"), ["lookup", "refund"], LOOKUP, LOOKUP, REFUND, LOOKUP) == ""
    assert note(tools("subsequence"), ["lookup", "refund"], REFUND, LOOKUP) == "out of order: no refund follows lookup"


def test_only_the_given_arguments_are_compared():
    wordy = {"name": "refund", "arguments": {"order": "12", "note": "Any words."}}
    assert note(tools(), [REFUND], wordy).startswith("missing")
    assert note(tools(arguments="given"), [REFUND], wordy) == ""
    assert note(tools(arguments="given"), [wordy], REFUND).startswith("missing")


CALLS = st.lists(st.dictionaries(st.sampled_from("xyz"), st.just(1)), max_size=4)


@given(CALLS, CALLS)
def test_given_arguments_are_paired_whenever_some_pairing_works(expected, made):
    truth = any(
        all(wanted.items() <= got.items() for wanted, got in zip(expected, chosen, strict=True))
        for chosen in permutations(made, len(expected))
    )
    expected, made = ([{"name": "f", "arguments": one} for one in calls] for calls in (expected, made))
    assert tools("superset", arguments="given")(cf.Case("a", "?", expected), Result({"tools": made})).passed == truth


def test_a_misspelt_key_is_named():
    with pytest.raises(
        cf.EvalError, match=r'"a" expects a tool call with the unknown key "argumnets".*mean "arguments"'
    ):
        run(tools(), [{"name": "refund", "argumnets": {}}])


def test_a_result_with_no_tool_log_is_not_held_to_the_new_rule():
    def as_first_released(run):
        kept = {key: value for key, value in inner(run.results[0]).stored.items() if key not in ("logged", "tool_log")}
        return cf.Run(
            inner(run).header, [Result(kept | {"passed": True, "scores": {"tools": {"value": 1, "passed": True}}})]
        )

    worked, rejected = (run(tools(), ["refund"], call) for call in (REFUND, REJECTED))
    assert not rejected.results[0].passed
    assert cf.compare(as_first_released(rejected), rejected).changed == ["a"]
    assert cf.compare(as_first_released(worked), worked).still_passing == ["a"]
