"""Turns from the checkpoints that real graphs wrote."""

import glob
import os
import pickle
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path
from typing import Annotated, TypedDict

import ormsgpack
import pytest
from desk_traffic import BUSY_DAY, Clerk, busy_day, desk, outline, talk
from langchain_core.messages import HumanMessage, RemoveMessage
from langgraph.checkpoint.memory import MemorySaver
from langgraph.graph import START, MessagesState, StateGraph, add_messages

import caseflip as cf


def sqlite_saver(path, **options):
    module = pytest.importorskip("langgraph.checkpoint.sqlite")
    return module.SqliteSaver(sqlite3.connect(path, check_same_thread=False), **options)


def files_in(folder):
    """The -shm file holds the locks of a database that is open."""
    return {path.name: path.name.endswith("-shm") or path.read_bytes() for path in folder.iterdir()}


def said(evalset):
    return [([message["content"] for message in case.input], case.tags) for case in evalset]


@pytest.mark.both_versions
def test_each_kind_of_turn_from_a_checkpointer(capsys):
    busy_day(saver := MemorySaver())
    turns = cf.from_traffic(saver)
    assert outline(turns) == BUSY_DAY
    assert "Skipped 2: paused, and never resumed (1); ended in an error (1)." in capsys.readouterr().out
    assert [case.extra.get("config") for case in turns] == [{"region": "eu"}] * 5 + [None]
    assert [case.extra["thread"] for case in turns] == ["t1"] * 5 + ["t2"]
    expert = turns.cases[3]
    assert expert.expected["snapshot"]["tools"] == [{"name": "ask_expert", "arguments": {"order": "13"}}]
    assert expert.tags == ("ask_expert",)


@pytest.mark.parametrize("state", ["closed", "open", "copied while open"])
def test_a_sqlite_file_and_all_beside_it_stay_the_same(tmp_path, state):
    folder = tmp_path / "a #1?"
    folder.mkdir()
    saver = sqlite_saver(folder / "traffic.data")
    busy_day(saver)
    if state == "copied while open":
        folder = shutil.copytree(folder, tmp_path / "copy", ignore=shutil.ignore_patterns("*-shm"))
    if state != "open":
        saver.conn.close()
    before = files_in(folder)
    assert outline(cf.from_traffic(folder / "traffic.data")) == BUSY_DAY
    assert files_in(folder) == before
    assert len(before) == {"closed": 1, "open": 3, "copied while open": 2}[state]


class Trap:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return os.mkdir, (str(self.path),)


@pytest.mark.parametrize("from_python", [False, True])
def test_nothing_that_a_checkpoint_names_is_called(tmp_path, capsys, from_python):
    saver, made = sqlite_saver(tmp_path / "db"), tmp_path / "made"
    for thread in "abcd":
        talk(desk(saver), thread, "find 11")
    call = ormsgpack.Ext(0, ormsgpack.packb(["os", "mkdir", str(made)]))
    constructor = f'{{"lc": 2, "type": "constructor", "id": ["os", "mkdir"], "args": ["{made}"]}}'
    for row in [
        ("msgpack", ormsgpack.packb({"channel_values": {"x": call}}), "a"),
        ("json", f'{{"channel_values": {{"x": {constructor}}}}}'.encode(), "b"),
        ("pickle", pickle.dumps(Trap(made)), "c"),
    ]:
        saver.conn.execute("UPDATE checkpoints SET type = ?, checkpoint = ? WHERE thread_id = ?", row)
    saver.conn.execute("DELETE FROM writes WHERE thread_id != 'd'")
    saver.conn.commit()
    assert [case.extra["thread"] for case in cf.from_traffic(saver if from_python else tmp_path / "db")] == ["d"]
    assert not made.exists()
    assert "stored as pickle" in capsys.readouterr().out


def test_an_encrypted_file_needs_its_checkpointer(tmp_path):
    from langgraph.checkpoint.serde.encrypted import EncryptedSerializer

    class Backwards:
        def encrypt(self, plain):
            return "backwards", plain[::-1]

        def decrypt(self, name, hidden):
            return hidden[::-1]

    saver = sqlite_saver(tmp_path / "db", serde=EncryptedSerializer(Backwards()))
    talk(desk(saver), "t", "find 11")
    assert said(cf.from_traffic(saver)) == [(["find 11"], ("find_order",))]
    with pytest.raises(cf.EvalError, match="encrypted: in Python, give from_traffic the checkpointer"):
        cf.from_traffic(tmp_path / "db")


def test_another_database_says_what_was_looked_for(tmp_path):
    with closing(sqlite3.connect(tmp_path / "shop.sqlite")) as connection:
        connection.execute("CREATE TABLE orders (id)")
    with pytest.raises(cf.EvalError, match='Looked for the tables "checkpoints" and "writes"'):
        cf.from_traffic(tmp_path / "shop.sqlite")


TWO_TURNS = [(["find 11"], ("find_order",)), (["find 11", "", "shipped", "Done: shipped.", "hi"], ())]


def test_a_graph_that_saves_only_on_exit():
    talk(desk(saver := MemorySaver()), "t", "find 11", "hi", durability="exit")
    assert said(cf.from_traffic(saver)) == TWO_TURNS


def test_a_thread_of_which_only_the_last_checkpoint_is_left(tmp_path):
    talk(desk(saver := sqlite_saver(tmp_path / "db")), "t", "find 11", "hi")
    saver.conn.execute("DELETE FROM checkpoints WHERE checkpoint_id < (SELECT max(checkpoint_id) FROM checkpoints)")
    assert said(cf.from_traffic(saver)) == TWO_TURNS


@pytest.mark.parametrize("kind", ["delta", "delta with snapshots", "transcript"])
def test_channels_that_do_not_store_their_messages_in_the_checkpoint(kind):
    from langgraph.channels.delta import DeltaChannel
    from langgraph.channels.transcript import TranscriptChannel

    def add_all(messages, writes):
        for write in writes:
            messages = add_messages(messages, write)
        return messages

    channel = DeltaChannel(add_all, snapshot_frequency=3 if "snapshots" in kind else 100)

    class State(TypedDict):
        messages: Annotated[list, TranscriptChannel(list) if kind == "transcript" else channel]

    talk(desk(saver := MemorySaver(), state=State), "t", "find 11", "hi")
    assert said(cf.from_traffic(saver)) == TWO_TURNS


def after_the_desk(node, saver):
    builder = StateGraph(MessagesState).add_node("desk", desk(state=MessagesState)).add_node("after", node)
    return builder.add_edge(START, "desk").add_edge("desk", "after").compile(checkpointer=saver)


@pytest.mark.both_versions
def test_a_turn_keeps_the_calls_that_the_graph_removed_afterwards():
    def forget(state):
        return {"messages": [RemoveMessage(id=message.id) for message in state["messages"][:-1]]}

    talk(after_the_desk(forget, saver := MemorySaver()), "t", "find 11", "hi")
    assert said(cf.from_traffic(saver)) == [(["find 11"], ("find_order",)), (["Done: shipped.", "hi"], ())]


def test_a_message_that_the_graph_adds_in_the_users_role_starts_no_turn():
    def reflect(state):
        critique = HumanMessage("Say it again.")
        return {"messages": [critique, Clerk().invoke([critique])]}

    talk(after_the_desk(reflect, saver := MemorySaver()), "t", "find 11")
    (case,) = cf.from_traffic(saver)
    assert (len(case.input), case.tags, case.expected["snapshot"]["answer"]) == (1, ("find_order",), "Hello.")


def test_calls_of_a_subgraph_that_hands_on_only_its_answer():
    worker = desk(state=MessagesState)
    builder = StateGraph(MessagesState).add_node("work", lambda s: {"messages": worker.invoke(s)["messages"][-1:]})
    talk(builder.add_edge(START, "work").compile(checkpointer=(saver := MemorySaver())), "t", "find 11")
    (case,) = cf.from_traffic(saver)
    assert case.recorded_tools == [{"name": "find_order", "arguments": {"order": "11"}, "output": "shipped"}]


def test_a_turn_that_failed_and_was_tried_again_counts_once():
    failures = [RuntimeError("down")]

    def flaky(state):
        if failures:
            raise failures.pop()

    graph = after_the_desk(flaky, saver := MemorySaver())
    with pytest.raises(RuntimeError):
        talk(graph, "t", "find 11")
    talk(graph, "t", None)
    assert said(cf.from_traffic(saver, limit=None)) == TWO_TURNS[:1]


@pytest.fixture
def postgres():
    """The address of a new server on loopback."""
    pytest.importorskip("langgraph.checkpoint.postgres")
    programs = max(glob.glob("/usr/lib/postgresql/*/bin"), default=None)
    if programs is None:
        pytest.skip("Debian's postgresql is not installed")
    # It refuses to run as root.
    user = "nobody" if os.geteuid() == 0 else None
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    with tempfile.TemporaryDirectory() as folder:

        def run(program, *arguments):
            command = [Path(programs, program), "-D", f"{folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True, stdout=subprocess.DEVNULL)

        if user:
            shutil.chown(folder, user)
        run("initdb", "--auth=trust", "--username=test", "--no-sync", "--encoding=UTF8")
        run("pg_ctl", "start", "-w", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F", "-l", f"{folder}/log")
        try:
            yield f"postgresql://test@127.0.0.1:{port}/postgres"
        finally:
            run("pg_ctl", "stop", "-m", "immediate")


@pytest.mark.slow
def test_postgres_read_only_through_a_connection_and_a_pool(postgres):
    from langgraph.checkpoint.postgres import PostgresSaver
    from psycopg_pool import ConnectionPool

    with PostgresSaver.from_conn_string(postgres) as saver:
        saver.setup()
        busy_day(saver)
        saver.conn.execute("SET default_transaction_read_only = on")
        assert outline(cf.from_traffic(saver)) == BUSY_DAY
    with ConnectionPool(postgres, min_size=1) as pool:
        assert outline(cf.from_traffic(PostgresSaver(pool))) == BUSY_DAY
