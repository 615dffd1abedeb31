"""No private value reaches the set, and what matched before still matches."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import caseflip as cf
from caseflip._traffic.redaction import Redactor

KEY = "sk-proj-" + "aB3dE5gH7j" * 3


def redacted(value, *patterns):
    redactor = Redactor(patterns)
    redactor.learn(value)
    return redactor.redact(value)


def shape(text):
    return re.sub("[A-Z]", "A", re.sub("[a-z]", "a", re.sub(r"\d", "0", text)))


@pytest.mark.parametrize(
    "value",
    [
        *("+1 415 555 2671", "(415) 555-2671", "415.555.2671", "+44 (0)20 7946 0958", "020 7946 0958"),
        *("010-1234-5678", "01012345678", "138 0013 8000", "13800138000", "06 12 34 56 78", "+4915112345678"),
        *("4111 1111 1111 1111", "4111111111111111", "5500-0000-0000-0004", "3782 822463 10005"),
        *(KEY, "AKIA" + "Q7" * 8, "ghp_" + "x9Y" * 12, "eyJhbGciOiJIUzI1NiJ9.eyJzdWIiOiIxMjMifQ.c2lnbmF0dXJlMTIz"),
    ],
)
@pytest.mark.parametrize("around", ["It is {}.", "번호는{}입니다", r"a\n{}\n", '{{"a": "é\\n{}"}}'])
def test_a_value_gets_another_of_its_shape(value, around):
    text = around.format(value)
    hidden = redacted(text)
    assert value[-7:] not in hidden
    assert shape(hidden) == shape(text)


@pytest.mark.parametrize(
    "text",
    [
        "On 2024-05-15 15:00:00, or 05/15/2024, or 01-02-2024.",
        "Order 1234567890 and #W2378156 cost $1,234,567.89, or 1234.5678 EUR.",
        "At 1767323045123 from 192.168.100.200, version 10.200.3000.",
        "3f2b8c1e-0123-4567-8901-234567890123 and credit_card_4421486",
        "4111 1111 1111 1112 is no card. The task-management-dashboard has a token: none.",
        "I will call on 2024-05-20. Ask @support about react@18.2.0.",
    ],
)
def test_other_numbers_stay(text):
    assert redacted(text) == text


def test_one_value_has_one_stand_in_in_every_spelling():
    text, arguments, output = redacted(
        [
            "I am Mia.Li@Example.com, on (415) 555-2671, card 4111-1111-1111-1111.",
            {"to": "mia.li@example.com", "n": 4155552671, "intl": "+14155552671", "card": "4111111111111111"},
            json.dumps({"mia.li@example.com": "Write to:\nmia.li@example.com", "other": "bo@example.com"}),
        ]
    )
    mail = arguments["to"]
    assert re.fullmatch(r"[a-z]{3}\.[a-z]{2}@[a-z]{7}\.invalid", mail)
    assert text.startswith(f"I am {mail}, on (")
    assert re.sub(r"\D", "", text) == f"{arguments['n']}{arguments['card']}"
    assert arguments["intl"] == f"+1{arguments['n']}" != "+14155552671"
    assert json.loads(output)[mail] == f"Write to:\n{mail}"
    assert json.loads(output)["other"] not in (mail, "bo@example.com")
    digits = [int(digit) for digit in arguments["card"]]
    assert (sum(digits[1::2]) + sum(2 * digit - 9 * (digit > 4) for digit in digits[::2])) % 10 == 0


def test_a_value_that_only_its_name_gives_away_is_replaced_everywhere():
    named = {"phone_number": "4155552671", "api_key": "plain0value0here", "url": "postgres://me:hunter2222@db/x"}
    text, values = redacted(["Try 415 5552671 with plain0value0here and hunter2222", named])
    assert not re.search("5552671|plain0|hunter", json.dumps([text, values]))
    assert f" with {values['api_key']} and " in text


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.from_regex(r"[a-c]{1,2}@[ab]\.co|010-123[45]-000\d", fullmatch=True), min_size=2, max_size=30))
def test_equal_values_stay_equal_and_others_stay_apart(values):
    hidden = redacted(values)
    assert len(set(zip(values, hidden, strict=True))) == len(set(values)) == len(set(hidden))
    assert not set(values) & set(hidden)


def test_every_part_of_a_case_is_redacted(tmp_path, capsys):
    mail = "mia@example.com"
    call = {"name": "send", "args": {"to": mail, "who": "김민수"}, "id": "c"}
    result = {
        "role": "tool",
        "content": json.dumps({"who": "김민수", "key": KEY}),
        "tool_call_id": "c",
        "artifact": mail,
    }
    turn = [["user", f"{mail} here, 김민수"], {"role": "ai", "tool_calls": [call]}, result, ["ai", f"Sent to {mail}."]]
    metadata = {"thread_id": "+14155552671", "user": mail}
    run = {"inputs": {"messages": turn[:1], "mail": mail}, "outputs": {"messages": turn * 2}, "metadata": metadata}
    (tmp_path / "run").write_text(json.dumps(run))
    turns = cf.from_traffic(tmp_path / "run", redact=["김민수", "who"])
    turns.save(tmp_path / "set.json")
    saved = (tmp_path / "set.json").read_text(encoding="utf-8")
    assert not re.search(f"mia|example|5552671|김민수|{KEY[-9:]}|{json.dumps('김')[2:-1]}", saved)
    (case,) = turns
    assert case.recorded_tools[0]["arguments"]["to"] == case.extra["state"]["mail"] == case.extra["config"]["user"]
    assert case.recorded_tools[0]["arguments"]["who"] in case.recorded_tools[0]["output"]
    said = capsys.readouterr().out
    assert all(part in said for part in ("1 mail address", "1 key", "1 phone number", "Names and street addresses"))
    assert cf.from_traffic(tmp_path / "run", redact=False).cases[0].extra["state"] == {"mail": mail}


def test_a_wrong_pattern_is_refused_before_anything_is_read():
    with pytest.raises(cf.EvalError, match="is not a regular expression"):
        cf.from_traffic("no-such-file", redact=["("])
