"""Leads in an agent whose model words everything differently on each run."""

import datetime
import itertools
import uuid

import pytest
from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import tool
from planted_tools import MISTAKES, Trials, alters, leads_of_mistake, raises

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._summary.prompts import setup_changes

IDS = [f"q{number}" for number in range(8)]
WORDINGS = itertools.count()


class Wordy(BaseChatModel):
    """Greets in the first turn. In the second it makes the calls that `plan` gives, and repeats their results."""

    plan: object
    _llm_type = "wordy"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        last = messages[-1]
        asked = self.plan(last.content) if last.type == "human" and last.content in IDS else []
        calls = [{"id": str(uuid.uuid4()), "name": name, "args": {"order": order}} for name, order in asked]
        results = " ".join(message.content for message in messages if message.type == "tool")
        reply = AIMessage(f"In wording {next(WORDINGS)}: {results}", tool_calls=calls)
        return ChatResult(generations=[ChatGeneration(message=reply)])


@wrap_tool_call
def carry_on(request, handler):
    try:
        return handler(request)
    except ConnectionError as error:
        return ToolMessage(repr(error), tool_call_id=request.tool_call["id"], status="error")


def both_tools(order):
    return [("price", order), ("stock", order)]


def right(case, result):
    return '"euros": 10' in result.answer and "in stock" in result.answer


def run(*, plan=both_tools, dearer=(), down=(), prompt="Be kind.", scorer=right):
    @tool
    def price(order: str):
        """The price."""
        euros = 99 if order in dearer or order not in IDS else 10
        return {"euros": euros, "request": str(uuid.uuid4()), "at": str(datetime.datetime.now())}

    @tool
    def stock(order: str):
        """Whether it is in stock."""
        return raises(order) if order in down else "in stock"

    agent = create_agent(Wordy(plan=plan), [price, stock], system_prompt=prompt, middleware=[carry_on])
    return cf.evaluate(cf.Target(agent, user=cf.users.scripted), [cf.Case(id, ["Hi", id]) for id in IDS], scorer)


@pytest.fixture(scope="module")
def old():
    return run(prompt="Be kind.\nToday is Monday, 2026-03-02.")


def leads(old, new):
    return [(cause.tool, cause.kind, cause.keys, cause.ids, cause.turn) for cause in cf.compare(old, new).causes]


def test_two_faulty_tools_are_two_groups_and_each_names_its_turn(old):
    new = run(dearer=IDS[:3], down=IDS[6:])
    assert leads(old, new) == [("price", "wrote", ["output"], IDS[:3], 1), ("stock", "error", [], IDS[6:], 1)]
    assert cf.compare(old, new).causes[1].new == "ConnectionError: the booking service did not answer"


def test_a_tool_is_named_though_no_case_passes(old):
    assert leads(old, run(dearer=IDS)) == [("price", "wrote", ["output"], IDS, 1)]


def test_other_arguments_are_a_lead_and_another_order_is_none(old):
    new = run(plan=lambda order: [("stock", order), ("price", order.upper() if order in IDS[:3] else order)])
    assert leads(old, new) == [("price", "wrote", ["arguments"], IDS[:3], 1)]


def test_other_arguments_are_a_lead_though_few_cases_pass(old):
    new = run(plan=lambda order: [("stock", order), ("price", order.upper() if order in IDS[:7] else order)])
    assert leads(old, new) == [("price", "wrote", ["arguments"], IDS[:7], 1)]


def test_a_second_call_that_is_gone_is_not_called_other_arguments():
    def twice(order):
        return [*both_tools(order), ("stock", "q9")]

    def well_stocked(case, result):
        return result.answer.count("in stock") == 2

    assert leads(run(plan=twice, scorer=well_stocked), run(scorer=well_stocked)) == [("stock", "ran", [], IDS, 1)]


def test_a_tool_that_is_no_longer_called_is_a_lead_and_the_path_change_names_the_turn(old):
    diff = cf.compare(old, run(plan=lambda order: both_tools(order)[: 1 if order == "q0" else 2]))
    (cause,) = diff.causes
    assert (cause.tool, cause.kind, cause.old, cause.new) == ("stock", "ran", "ran", "did not run")
    assert [(change.id, change.turn) for change in diff.path_changes] == [("q0", 1)]


@pytest.mark.parametrize("failing", [IDS[:3], IDS])
def test_other_words_alone_are_no_lead(failing):
    earlier = set()

    def second_time_wrong(case, result):
        return not (case.id in earlier and case.id in failing) and not earlier.add(case.id)

    assert leads(run(scorer=second_time_wrong), run(scorer=second_time_wrong)) == [(None, "unclear", [], failing, None)]


def test_an_edited_prompt_is_noticed_and_another_day_is_not(old):
    def changes(prompt):
        return [
            (one.node, one.part, one.new) for one in setup_changes(inner(cf.compare(old, run(prompt=prompt))).shared)
        ]

    assert changes("Be kind.\nToday is Tuesday, 2026-03-03.") == []
    edited = "Be brief.\nToday is Tuesday, 2026-03-03."
    assert changes(edited) == [("model", "prompt", edited)]


@pytest.fixture(scope="module")
def some_trials(shared_data):
    return Trials(slice(35, 41))


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The first 3 cases")
def test_a_faulty_tool_is_the_first_lead_between_two_real_trials(some_trials):
    for fault in (raises, alters):
        assert some_trials.lead(0, 1, "get_reservation_details", fault).tool == "get_reservation_details"


def test_one_wrong_argument_to_an_unchanged_tool_is_put_on_the_model(old):
    new = run(plan=lambda order: [("price", f"#{order}" if order == "q5" else order), ("stock", order)])
    (cause,) = cf.compare(old, new).causes
    assert (cause.node, cause.tool, cause.ids) == ("model", "price", ["q5"])
    assert (cause.old, cause.new) == ({"arguments": {"order": "q5"}}, {"arguments": {"order": "#q5"}})


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:The first 3 cases")
@pytest.mark.parametrize("mistake", MISTAKES)
def test_each_kind_of_mistake_marks_the_node_that_made_it(some_trials, mistake):
    assert set(leads_of_mistake(some_trials, 0, 0, "get_reservation_details", mistake)) == {"right"}
