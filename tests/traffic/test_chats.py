"""Turns from plain chat messages, which of them are kept, and the command."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from langchain_core.load import dumpd
from langchain_core.messages import convert_to_messages, message_to_dict

import caseflip as cf
from caseflip._cli import main
from caseflip._traffic.readers import documents

CALL = {"id": "c1", "type": "function", "function": {"name": "find", "arguments": '{"order": "11"}'}}
CHAT = [
    {"role": "system", "content": "Be brief."},
    {"role": "user", "content": "Where is 11?"},
    {"role": "assistant", "content": None, "tool_calls": [CALL]},
    {"role": "tool", "tool_call_id": "c1", "content": "shipped"},
    {"role": "assistant", "content": "Shipped."},
    {"role": "user", "content": "고마워요"},
    {"role": "assistant", "content": "Bye."},
]
LANGCHAIN = convert_to_messages(CHAT)
DIALECTS = {
    "openai": CHAT,
    "fields": [message.model_dump() for message in LANGCHAIN],
    "type and data": list(map(message_to_dict, LANGCHAIN)),
    "constructors": list(map(dumpd, LANGCHAIN)),
    "anthropic": [
        {"role": "user", "content": [{"type": "text", "text": "Where is 11?"}]},
        {
            "role": "assistant",
            "content": [
                {"type": "thinking", "thinking": "Hm."},
                {"type": "tool_use", "id": "c1", "name": "find", "input": {"order": "11"}},
            ],
        },
        {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c1", "content": "shipped"}]},
        *CHAT[4:],
    ],
    "responses": [
        CHAT[1],
        {"type": "reasoning", "summary": []},
        {"type": "function_call", "id": "fc", "call_id": "c1", **CALL["function"]},
        {"type": "function_call_output", "call_id": "c1", "output": "shipped"},
        {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": "Shipped."}]},
        *CHAT[5:],
    ],
}
LAYOUTS = {
    "a list": json.dumps(CHAT, indent=1),
    "lists": json.dumps([CHAT], indent=1),
    "a list on each line": json.dumps(CHAT) + "\n",
    "objects": json.dumps([{"messages": CHAT}]),
    "a wrapper": json.dumps({"data": [{"messages": json.dumps(CHAT)}]}, indent=2),
    "a server's thread": json.dumps([{"thread_id": "t", "values": {"messages": CHAT}}]),
    "a message on each line": "\r\n\r\n".join(json.dumps(message | {"thread_id": "t"}) for message in CHAT),
    "a mark": "\ufeff" + json.dumps({"messages": CHAT, "score": float("nan")}, ensure_ascii=False),
}


@pytest.fixture
def imported(tmp_path):
    def imported(content, **options):
        path = tmp_path / "traffic"
        path.write_text(content if isinstance(content, str) else json.dumps(content), encoding="utf-8")
        return cf.from_traffic(path, **options)

    return imported


@pytest.mark.parametrize("content", [*DIALECTS.values(), *LAYOUTS.values()], ids=[*DIALECTS, *LAYOUTS])
def test_every_spelling_of_a_chat_gives_the_same_cases(imported, content):
    first, second = imported(content)
    call = {"name": "find", "arguments": {"order": "11"}}
    assert first.expected == {"snapshot": {"tools": [call], "answer": "Shipped."}}
    assert (first.recorded_tools, first.tags) == ([call | {"output": "shipped"}], ("find",))
    assert second.input == [
        {"role": "user", "content": "Where is 11?"},
        {"role": "assistant", "content": "", "tool_calls": [{"name": "find", "args": {"order": "11"}, "id": "c1"}]},
        {"role": "tool", "content": "shipped", "tool_call_id": "c1"},
        {"role": "assistant", "content": "Shipped."},
        {"role": "user", "content": "고마워요"},
    ]
    assert second.recorded_tools == []
    # Baselines hold these ids, so a later release must give the same.
    assert (first.id, second.id) == ("where-is-11-fd3dab", "고마워요-726314")


@pytest.mark.parametrize("size", [17, 64, 100])
def test_a_list_is_read_in_pieces_of_any_size(imported, monkeypatch, size):
    monkeypatch.setattr(documents, "_CHUNK", size)
    assert len(imported(json.dumps([{"messages": CHAT}] * 3, indent=1), limit=None)) == 6


def test_results_go_to_their_calls_by_id_or_else_by_name(imported):
    calls = [{"name": "a", "args": {}, "id": "1"}, {"name": "b", "args": {}, "id": "2"}, {"name": "c", "args": {}}]
    results = [{"name": "c", "content": "C"}, {"tool_call_id": "2", "content": {"b": 1}}, {"tool_call_id": "1"}]
    chat = [CHAT[1], {"role": "ai", "tool_calls": calls}, *({"role": "tool", "content": ""} | one for one in results)]
    handoff, later = imported([*chat, *CHAT[5:]])
    assert [call["output"] for call in handoff.recorded_tools] == ["", '{"b": 1}', "C"]
    assert "answer" not in handoff.expected["snapshot"]
    assert later.input[1]["tool_calls"][2]["id"] == later.input[2]["tool_call_id"]


def test_what_is_skipped_is_counted(imported, capsys):
    broken = {"role": "assistant", "tool_calls": [{"function": {"name": "find", "arguments": '{"order": "1'}}]}
    chats = [CHAT, CHAT[:2], CHAT[:3], [CHAT[1], broken, *CHAT[3:5]], [CHAT[1], *CHAT[3:5]]]
    assert len(imported("\n".join(map(json.dumps, chats)) + '\n[{"role": "us')) == 2
    assert (
        "Skipped 5: no reply (1); a tool call has no result (1); a tool call cannot be read (1); "
        "a tool's result has no call (1); a line of traffic is cut off, or is not JSON (1)."
    ) in capsys.readouterr().out


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "holds no turn. Looked for LangGraph's checkpoints, LangSmith's runs"),
        ([{"traj": CHAT}], '--messages .*"traj" may be meant'),
        (CHAT[:2], r"no turn to import.*no reply \(1\)"),
        (json.dumps([CHAT], indent=1)[:-30], r"line \d+: this is cut off"),
        ("role,content\nuser,Where is my order number 11?\n", "line 1: this is not JSON"),
        ("[" * 100_000, "nested too deeply"),
    ],
    ids=range(6),
)
def test_a_file_with_no_turn_says_why(imported, content, message):
    with pytest.raises(cf.EvalError, match=message):
        imported(content)


KEYS = st.sampled_from(
    ["role", "type", "content", "messages", "tool_calls", "function", "name", "id", "run_type", "inputs", "outputs"]
    + ["scopeSpans", "spans", "attributes", "timestamp", "output", "extra", "metadata", "parts", "args", "trace_id"]
)
LEAVES = st.sampled_from([None, 1, "", "user", "ai", "tool", "llm", "{", CHAT, CHAT[1], CALL])


@pytest.mark.slow
@settings(max_examples=150)
@given(st.recursive(LEAVES, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner), max_leaves=12))
def test_no_record_stops_the_import_of_the_others(tmp_path_factory, record):
    path = tmp_path_factory.getbasetemp() / "odd.jsonl"
    path.write_text(json.dumps({"messages": CHAT}) + "\n" + json.dumps(record))
    assert len(cf.from_traffic(path)) >= 2


def turn(asked, *tools, answer="Done."):
    calls = [{"name": name, "args": {}, "id": str(place)} for place, name in enumerate(tools)]
    results = [{"role": "tool", "content": "ok", "tool_call_id": call["id"]} for call in calls]
    return [["user", asked], {"role": "ai", "tool_calls": calls}, *results, ["ai", answer]]


def word(number):
    return "".join(chr(ord("a") + int(digit)) for digit in str(number))


@pytest.mark.slow
def test_tools_come_first_and_then_sequences_however_rare(imported):
    common = [turn(word(number), "find") for number in range(2500)]
    rare = [turn("x", "find", "find"), turn("x", "refund"), turn("x", "find", "refund"), turn("x", "cancel")]
    traffic = [*rare[:2], *common, *rare[2:]]
    assert {case.tags for case in imported(traffic, limit=2)} == {("find", "refund"), ("cancel",)}
    kept = imported(traffic, limit=5)
    assert len({tuple(call["name"] for call in case.recorded_tools) for case in kept}) == 5
    assert {case.id for case in imported(traffic[::-1], limit=9)} == {case.id for case in imported(traffic, limit=9)}


def test_near_duplicates_are_left_out(imported, capsys):
    long = "Could you tell me where the parcel is that I ordered from you on Monday"
    alike = ["Where is order 11?", "where is order 12", long, f"{long} please", "订单11在哪里？", "订单 12 在哪里"]
    chats = [*(turn(asked, "find") for asked in alike), turn(alike[0], "find", answer="It is lost, I am sorry.")]
    assert len(imported(chats)) == 4
    assert "Kept 4 of 7 turns" in capsys.readouterr().out
    assert len(imported(chats, limit=None)) == 7


@pytest.mark.slow
def test_the_airline_conversations(shared_data, capsys):
    turns = cf.from_traffic(shared_data / "tau-airline" / "gpt-4o-airline.json", messages="traj")
    assert "Kept 200 of 1,341 turns" in capsys.readouterr().out
    assert len({tag for case in turns for tag in case.tags}) == 14
    assert len({tuple(call["name"] for call in case.recorded_tools) for case in turns}) == 110
    assert "@example.com" not in repr([(case, case.recorded_tools) for case in turns])


def test_the_command_writes_a_set_that_passes_lint_and_never_overwrites_one(tmp_path, capsys, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "log.json").write_text(json.dumps([{"traj": CHAT}, {"traj": turn("Where is 11?")}]))
    command = ["import", "log.json", "-o", "turns.json", "--messages", "traj"]
    assert main(command) == 0
    assert "Wrote turns.json: 3 cases" in capsys.readouterr().out
    assert main(["lint", "turns.json"]) == 0
    assert "0 errors, 0 warnings" in capsys.readouterr().out
    assert cf.EvalSet.load("turns.json") == cf.from_traffic("log.json", messages="traj")
    before = (tmp_path / "turns.json").read_bytes()
    assert main([*command, "--limit", "1"]) == 2
    assert "turns.json exists" in capsys.readouterr().err
    assert (tmp_path / "turns.json").read_bytes() == before


def test_a_databases_url_is_not_echoed():
    with pytest.raises(cf.EvalError, match="pass its checkpointer") as refused:
        cf.from_traffic("postgresql://ada:hunter2@db.invalid/chats")
    assert "hunter2" not in str(refused.value)
