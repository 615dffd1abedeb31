"""Files stored by version 0.3. Every later release must open them whole: never edit or regenerate them."""

import json
from pathlib import Path

import openai
from model_servers import Provider
from small_graphs import answering

import caseflip as cf

STORED = Path(__file__).with_name("stored_0.3")
CASES = [cf.Case("hello", "Hello.", "reply number 1 to Hello.")]


def through_the_sdk(server):
    def reply(text):
        with openai.OpenAI(base_url=f"{server.url}/v1", api_key="unused") as client:
            asked = [{"role": "user", "content": text}]
            return client.chat.completions.create(model="gpt-test", messages=asked).choices[0].message.content

    return answering(reply)


def test_a_set_of_recorded_turns_opens_whole(tmp_path):
    turns = cf.EvalSet.load(STORED / "turns.json")
    assert [call["output"] for call in turns.cases[0].recorded_tools] == ['{"currency": "USD"}', "40 USD"]
    turns.save(tmp_path / "turns.json")
    saved, stored = (json.loads((folder / "turns.json").read_bytes()) for folder in (tmp_path, STORED))
    assert saved["cases"] == stored["cases"]


def test_an_investigation_of_turns_keeps_its_verdict_and_can_be_accepted():
    old, new = (cf.Run.load(STORED / f"{side}.jsonl") for side in ("old", "new"))
    found = cf.compare(old, new)
    assert found.verdict().reasons[0] == '1 turn changed: "please-refund-order-71-be6c9f".'
    assert [(culprit.file, culprit.lines) for culprit in found.culprits] == [("prompt.txt", (4, 4))]
    assert (new.created.year, new.commit is None) == (2026, False)
    accepted = cf.accept(new, cf.EvalSet.load(STORED / "turns.json"), reason="Meant.")
    assert accepted.cases[0].expected["snapshot"]["tools"][1]["arguments"]["currency"] == "EUR"


def test_the_cassette_replays_an_sdks_call():
    with Provider() as server:
        run = cf.evaluate(through_the_sdk(server), CASES, cassette=cf.Cassette(STORED / "cassette.json"))
    assert (run.accuracy, run.results[0].model_calls, server.requests) == (1, 1, [])
