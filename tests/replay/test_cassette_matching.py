"""What counts for a match, and what a miss says."""

import os
import uuid

import pytest
import replaying
from langchain_core.messages import AIMessage, HumanMessage, SystemMessage, ToolMessage, trim_messages
from model_servers import Provider, cases, last_text, target
from pydantic import BaseModel, create_model
from replaying import QUIET, VENDORS, answers, asking, text, ways, with_tool

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


def test_delivery_settings_and_fresh_ids_do_not_count(make, run):
    def history(question):
        id = os.urandom(8).hex()
        asked = AIMessage("", id=id, tool_calls=[{"name": "look", "args": {}, "id": id}])
        return [HumanMessage(question, id=id[1:]), asked, ToolMessage("found", tool_call_id=id, artifact=id)]

    def graph(model):
        return target(lambda question: text(model.invoke(history(question))))

    recorded = run(graph(make()), "record")
    with Provider() as other:
        moved = make(base_url=other.url, api_key="unused", max_retries=5, timeout=9, default_headers={"A": "b"})
        assert run(graph(moved)).results == recorded.results
        assert other.requests == []


def lookup(**fields):
    schema = {"type": "object", "properties": {name: {"type": kind} for name, kind in fields.items()}}
    return {"type": "function", "function": {"name": "lookup", "description": "Look.", "parameters": schema}}


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "place"),
    [
        (lambda make: make(model="larger"), "model"),
        (lambda make: make(temperature=0.5), "settings.temperature"),
        (lambda make: make(max_tokens=7), "settings.max_tokens"),
        (lambda make: make(stop_sequences=["."]), "settings.stop"),
        (lambda make: make().bind(top_p=0.5), "settings.top_p"),
        (lambda make: make().bind_tools([lookup(url="string")]), "tools"),
    ],
)
def test_a_changed_setting_is_a_miss_that_names_it(make, run, change, place):
    run(asking(make()), "record")
    assert f"\n  {place}" in run(asking(change(make))).results[0].unmeasured


def with_variables(**variables):
    return {"prompt": {"id": "pmpt_1", "variables": variables}}


def with_fields(names):
    return {"response_format": create_model("Reply", **dict.fromkeys(names, (int, 0)))}


@pytest.mark.slow
@pytest.mark.parametrize(
    "options",
    [
        lambda text: with_variables(region=text),
        lambda text: with_variables(user=text),
        lambda text: with_variables(password=text),
        lambda text: with_variables(page=f"https://example.com/{text}"),
        lambda text: with_tool(type="file_search", filters={"type": "eq", "key": text, "value": "x"}),
        lambda text: with_tool(type="web_search", user_location={"region": text}),
        lambda text: with_tool(type="mcp", server_url=f"https://example.com/{text}"),
        lambda text: {"extra_body": {"eos_token": text}},
        lambda text: {"extra_body": {"region": text}},
        lambda text: {"extra_query": {"variant": text}},
        lambda text: {"tools": [lookup(**dict.fromkeys(text, "string"))]},
        with_fields,
    ],
)
def test_whatever_is_sent_counts_at_any_depth(round_trip, run, server, options):
    server.respond = lambda body, number: "{}"
    model = server.openai(use_responses_api="prompt" in options("") or None)
    round_trip(asking(model.bind(**options("ab"))), cases(1))
    assert "differs from" in run(asking(model.bind(**options("ba")))).results[0].unmeasured


def called_with(**arguments):
    return AIMessage("", tool_calls=[{"name": "f", "args": arguments, "id": "1"}])


@pytest.mark.parametrize(
    ("old", "new"),
    [
        [(role, "Be brief.") for role in ("system", "developer")],
        [HumanMessage([{"type": "file", "source_type": "id", "id": id}]) for id in "ab"],
        [HumanMessage("Hi.", additional_kwargs={"name": name}) for name in "ab"],
        [called_with(id=id, role="user", content="Hi.") for id in "ab"],
    ],
)
def test_whatever_is_sent_of_a_message_counts(round_trip, run, server, old, new):
    model = server.openai()
    round_trip(target(lambda question: text(model.invoke([old, question]))), cases(1))
    assert "messages[0]" in run(target(lambda question: model.invoke([new, question]))).results[0].unmeasured


def test_asking_for_the_old_shape_of_a_reply_counts(run, server):
    run(asking(server.openai(use_responses_api=True)), "record")
    old_shape = server.openai(use_responses_api=True, output_version="v0")
    assert "output_version" in run(asking(old_shape)).results[0].unmeasured


def test_the_choice_of_api_counts(run, server):
    run(asking(server.openai()), "record")
    assert "use_responses_api" in run(asking(server.openai(use_responses_api=True))).results[0].unmeasured


@pytest.mark.skipif("anthropic" not in VENDORS, reason="needs langchain-anthropic")
def test_counting_tokens_replays(round_trip, run, server):
    model = server.anthropic()

    def trimming(counter):
        return target(lambda q: len(trim_messages([q, AIMessage(q)] * 2, max_tokens=25, token_counter=counter)))

    assert answers(round_trip(trimming(model))) == [[2], [2]]
    assert "\n  model" in run(trimming(server.anthropic(model="larger"))).results[0].unmeasured
    assert "looked up before the run" in run(trimming(model.get_num_tokens_from_messages)).results[0].unmeasured


def test_which_call_a_tool_answers_counts(run, server):
    def graph(ids):
        calls = [{"name": "look", "args": {"for": id}, "id": id} for id in "ab"]
        results = [ToolMessage(said, tool_call_id=id) for said, id in zip(["yes", "no"], ids, strict=True)]
        return target(lambda q: text(server.openai().invoke([q, AIMessage("", tool_calls=calls), *results])))

    run(graph("ab"), "record")
    assert "answers_call" in run(graph("ba")).results[0].unmeasured


@pytest.mark.slow
@pytest.mark.parametrize("field", ["url", "key", "timeout", "user"])
def test_a_schemas_fields_count_whatever_their_names(make, run, field):
    run(asking(make().bind_tools([lookup(**{field: "string"})])), "record")
    missed = run(asking(make().bind_tools([lookup(**{field: "integer"})]))).results[0].unmeasured
    assert f"properties.{field}.type" in missed


def test_a_field_called_key_holds_no_secret(make, run):
    def graph(description):
        shown = lookup(key="string")
        shown["function"]["parameters"]["properties"]["key"]["description"] = description
        return asking(make().bind_tools([shown]))

    run(graph("The name of the row to look up."), "record")
    assert "row to delete" in run(graph("The name of the row to delete.")).results[0].unmeasured


def test_a_changed_output_schema_is_a_miss(run, server):
    class Link(BaseModel):
        url: int

    server.respond = lambda body, number: '{"url": "here", "key": 1}'
    run(target(server.openai().with_structured_output(replaying.Link).invoke), "record")
    assert "response_format" in run(target(server.openai().with_structured_output(Link).invoke)).results[0].unmeasured


def test_a_swallowed_miss_is_unmeasured_and_shows_the_difference(run, server, path):
    def graph(tone):
        model = server.openai().with_fallbacks([cf.ScriptedModel()])
        prompt = "Some rules. " * 40 + f"Be {tone}."
        return target(reply=lambda question: text(model.invoke([SystemMessage(prompt), question])))

    scripted = [cf.Case("q", "hello", extra={"script": ["Sorry."]})]
    old, new = run(graph("brief"), "record", scripted), run(graph("kind"), evalset=scripted)
    assert new.results[0].answer == ["Sorry."]
    assert new.results[0].unmeasured.splitlines() == [
        f'Case "q", node "reply": {path} has no recording of this request.',
        "It differs from the nearest recorded request in:",
        "  messages[0].content",
        '    recorded: …s. Some rules. Some rules. Be brief."',
        '    now:      …s. Some rules. Some rules. Be kind."',
        'Record it with mode="update", or --update.',
    ]
    comparison = cf.compare(old, new)
    assert (comparison.unmeasured, comparison.verdict().status) == (["q"], "undecided")


def test_one_call_too_many_and_an_unknown_case_are_misses(run, server):
    ask = ways(server.openai())["invoke"]
    run(target(ask), "record", cases(1))
    first, second = run(target(one=ask, two=ask)).results
    assert 'node "two"' in first.unmeasured and "recorded 1 time" in first.unmeasured
    assert "holds no call" in second.unmeasured


def test_update_pays_only_for_what_changed_and_keeps_the_old_version(run, server):
    ask = ways(server.openai())["invoke"]
    old = target(first=ask, second=lambda question: ask(f"Check {question}"))
    new = target(first=ask, second=lambda question: ask(f"Check {question}".replace("1", "one")))
    recorded, updated = run(old, "update"), run(new, "update")
    assert list(map(last_text, server.requests[4:])) == ["Check question one"]
    assert run(new).results == updated.results
    assert run(old).results == recorded.results
    run(new, "record")
    assert run(old).results[1].unmeasured


def test_a_blocks_id_counts_if_a_provider_gave_it_out(run, server):
    model = server.openai()

    def showing(id):
        block = {"type": "image_generation_call"} | ({"id": id} if id else {})
        return target(lambda question: model.invoke([AIMessage([block]), question]).content)

    run(showing("ig_1"), "record")
    assert run(showing("ig_1")).results[0].passed and "ig_2" in run(showing("ig_2")).results[0].unmeasured
    # Version 0.2 stored no such id.
    run(showing(None), "record")
    assert run(showing("ig_1")).results[0].passed
    run(showing(f"lc_{uuid.uuid4()}"), "record")
    assert run(showing(str(uuid.uuid4()))).results[0].passed
