"""From a log to a verdict, and from an intended change to a pass."""

import json
import shutil
from pathlib import Path

import pytest
from command_line import caseflip
from langchain_core.messages import AIMessage
from langchain_core.runnables import RunnableLambda
from recorded_turns import agent, asking, call, turn
from repositories import commit, write
from small_graphs import asking_for

import caseflip as cf

DESK = Path(__file__).parents[2] / "examples" / "refund_desk"


@pytest.fixture(autouse=True)
def no_tool_runs(tmp_path, monkeypatch):
    monkeypatch.setenv("TOOL_TRACE", str(trace := tmp_path / "trace"))
    yield
    assert not trace.exists()


def doing(*script):
    """A turn that refunded order 1, in which the model now does this."""
    return cf.EvalSet([turn([call("refund", "1")], list(script)), turn(id="same")], version="v09")


def run_of(turns, **options):
    return cf.evaluate(agent(), turns, **options)


def test_another_argument_becomes_the_snapshot(capsys):
    turns = doing(asking(call("refund", "2")), "Done.")
    accepted = cf.accept(run_of(turns), turns, reason="Orders were renumbered.")
    assert accepted.cases[0].expected["snapshot"]["tools"] == [{"name": "refund", "arguments": {"order": "2"}}]
    assert (accepted.version, accepted.cases[1]) == ("v10", turns.cases[1])
    assert "Orders were renumbered." in accepted.cases[0].reason and 'order: "1" → "2"' in capsys.readouterr().out
    assert (run_of(turns).accuracy, run_of(accepted).accuracy) == (0.5, 1)


def test_a_call_with_no_record_ends_what_is_compared(capsys):
    turns = doing(asking(call("cancel", "1")), "That failed.")
    accepted = cf.accept(run_of(turns), turns, reason="Cancel first.")
    assert "compared only up to that call" in capsys.readouterr().out
    later = [
        cf.Case("t", turns.cases[0].input, accepted.cases[0].expected, recorded_tools=[], extra={"script": script})
        for script in (
            [asking(call("cancel", "1")), "Something quite different, on 12 May."],
            [asking(call("cancel", "9")), "That failed."],
        )
    ]
    assert [run_of([case]).accuracy for case in later] == [1, 0]


def test_a_crash_is_never_accepted(capsys):
    turns = doing(asking(call("refund", "2")))
    run = run_of(turns)
    assert cf.accept(run, turns, reason="Meant.").version == "v09"
    assert "Left open (1)" in capsys.readouterr().out
    with pytest.raises(cf.EvalError, match="Nothing was accepted"):
        cf.accept(run, turns, ids=["t"], reason="Meant.")


def test_samples_that_disagree_are_left_open(capsys):
    orders = iter("2345")

    class Wavering(cf.ScriptedModel):
        def invoke(self, messages):
            reply = super().invoke(messages)
            for asked in reply.tool_calls:
                asked["args"] = {"order": next(orders)}
            return reply

    turns = doing(asking(call("refund", "2")), "Done.")
    assert cf.accept(cf.evaluate(agent(model=Wavering()), turns, repeats=4), turns, reason="Meant.").version == "v09"
    assert "samples disagree" in capsys.readouterr().out


def answering_in_turn(*samples):
    """Each sample of a turn refunds its orders one after the other."""
    replies = iter(
        reply
        for orders in samples
        for reply in [*(asking_for(("refund", {"order": order})) for order in orders), AIMessage("Done.")]
    )
    return agent(model=RunnableLambda(lambda messages: next(replies)))


def test_samples_that_agree_on_the_change_and_then_part_are_accepted_that_far(capsys):
    turns = cf.EvalSet([turn([call("refund", order) for order in "123"])])
    accepted = cf.accept(cf.evaluate(answering_in_turn("925", "926", "97"), turns, repeats=3), turns, reason="Meant.")
    assert "part after 2 calls" in capsys.readouterr().out
    later = cf.evaluate(answering_in_turn("928", "92", "123", "93", "9"), accepted, repeats=5)
    assert [result.passed for result in later.results] == [True, True, False, False, False]


def test_samples_that_stray_at_different_steps_do_not_outvote_the_change():
    turns = cf.EvalSet([turn([call("refund", order) for order in "123"])])
    run = cf.evaluate(answering_in_turn("7", "18", "125", "129", "129"), turns, repeats=5)
    snapshot = cf.accept(run, turns, reason="Meant.").cases[0].expected["snapshot"]
    assert ([one["arguments"]["order"] for one in snapshot["tools"]], snapshot["answer"]) == (list("129"), "Done.")


@pytest.mark.parametrize("samples", [("125", "126", "127"), ("9", "9", "8", "8"), ("9", "9", "8", "7", "6")])
def test_samples_that_agree_on_no_change_are_not_accepted(samples, capsys):
    turns = cf.EvalSet([turn([call("refund", order) for order in "123"])])
    cf.accept(cf.evaluate(answering_in_turn(*samples), turns, repeats=len(samples)), turns, reason="Meant.")
    assert "samples disagree" in capsys.readouterr().out


def test_every_changed_turn_is_confirmed_unless_the_runs_are_limited():
    def saying(text):
        return agent(model=RunnableLambda(lambda messages: AIMessage(text)))

    # Three rounds on each take 240 runs, and the default budget is 200.
    turns = [turn(id=f"t{number}") for number in range(40)]
    for max_runs, confirmed in [(None, 40), (12, 2)]:
        found = cf.investigate(saying("Go away."), turns, against=saying("Done."), max_runs=max_runs)
        assert len(found.newly_broken) == confirmed


@pytest.mark.parametrize("reason", ["", " ", None])
def test_it_needs_a_reason(reason):
    turns = doing("No.")
    with pytest.raises(cf.EvalError, match="Say why"):
        cf.accept(run_of(turns), turns, reason=reason)


def test_changed_answers_are_listed_though_both_pass():
    def run(*answers):
        said = iter(answers)
        model = RunnableLambda(lambda messages: AIMessage(next(said)))
        return cf.evaluate(agent(model=model), [cf.Case(id, "Hello.") for id in "ab"], [cf.scorers.well_formed()])

    found = cf.compare(
        run("Refund approved.", "Your refund of $40 is on its way."),
        run("Go away.", "Certainly. Your refund of $40 is now on its way."),
    )
    assert [(one.id, one.old, one.new) for one in found.answer_changes] == [("a", "Refund approved.", "Go away.")]


def chat(number, order, currency, amount):
    def used(name, output, **arguments):
        asked = {"id": name, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
        return [{"role": "assistant", "tool_calls": [asked]}, {"role": "tool", "tool_call_id": name, "content": output}]

    messages = [
        {"role": "user", "content": f"Please refund order {order}."},
        *used("find_order", json.dumps({"currency": currency}), order=order),
        *used("refund_quote", f"{amount} {currency}", order=order, currency=currency),
        {"role": "assistant", "content": f"Certainly. You will get {amount} {currency} back."},
    ]
    return json.dumps({"id": number, "messages": messages}) + "\n"


@pytest.mark.slow
def test_the_three_commands_on_a_project_as_it_is(tmp_path):
    shop = tmp_path / "shop"
    files = {name: (DESK / name).read_text() for name in ("agent.py", "prompt.txt", "stand_in.py")}
    files["stand_in.py"] = files["stand_in.py"].replace("slips: float = 0.1", "slips: float = 0")
    # Neither order is in the agent's table, so a tool that ran would raise.
    files["log.jsonl"] = chat(1, "71", "USD", 40) + chat(2, "72", "EUR", 25)
    commit(shop, files | {"langgraph.json": '{"dependencies": ["."], "graphs": {"desk": "./agent.py:graph"}}'})
    shutil.copy(DESK / "new_prompt.txt", shop / "prompt.txt")
    assert caseflip(shop, "import", "log.jsonl", "-o", "turns.json").returncode == 0
    assert caseflip(shop, "import", "log.jsonl", "-o", "turns.json").returncode == 2

    investigate = ["investigate", "langgraph.json", "turns.json", "--against", "main", "--out", "runs"]
    failed = caseflip(shop, *investigate)
    assert failed.returncode == 1, failed.stderr
    for words in ("1 turn changed", "+ Quote refunds in euros.", 'currency: "USD" → "EUR"', "bodies were not tested"):
        assert words in failed.stdout
    assert '"turns.json"' not in failed.stdout
    assert "caseflip accept runs turns.json --reason" in failed.stdout
    assert caseflip(shop, "accept", "runs", "turns.json", "--reason", "Euros now.").returncode == 0

    write(shop, {"agent.py": files["agent.py"].replace("return ORDERS[order]", "return ORDERS[order.strip()]")})
    untested = caseflip(shop, *investigate)
    assert untested.returncode == 3 and '"find_order"' in untested.stdout and "--live-tools" in untested.stdout
    assert caseflip(shop, *investigate, "--assume-same", "agent.py").returncode == 0
