import contextvars
import dataclasses
import datetime
import enum
import json
import threading
import uuid
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from pydantic import BaseModel, SecretStr

from caseflip._base.jsonform import json_form, known_tables

pytestmark = pytest.mark.both_versions


class Colour(enum.Enum):
    RED = "red"


class Account(BaseModel):
    opened: datetime.date
    password: SecretStr


@dataclasses.dataclass
class Point:
    x: float


class Client:
    def __init__(self):
        self.url, self.api_key, self._pool = "local", "sk-1", object()


class Hostile:
    def __repr__(self):
        raise RuntimeError


@pytest.mark.parametrize(
    ("value", "form"),
    [
        ({10, 9, "a"}, [9, 10, "a"]),
        ((Point(float("nan")), -float("inf")), [{"x": "NaN"}, "-Infinity"]),
        (b"\xff", {"base64": "/w=="}),
        ({1: "number", "1": "text", (1, 2): Colour.RED}, {"1 (int)": "number", "1": "text", "[1, 2]": "red"}),
        (Account(opened="2026-01-02", password="x"), {"opened": "2026-01-02", "password": "SecretStr('**********')"}),
        ([Decimal("1.10"), np.float32(0.5), np.array([[1, 2]]), np.True_], ["1.10", 0.5, [[1, 2]], True]),
        (Client(), {"__class__": "Client", "api_key": "<hidden>", "url": "local"}),
        ([object(), Hostile(), threading.Lock()], ["<object>", "<Hostile>", "<unlocked _thread.lock object>"]),
        (AIMessageChunk("hi", id="run-1"), {"type": "ai", "content": "hi"}),
        ({"role": "user", "content": "the state", "id": 7}, {"role": "user", "content": "the state", "id": 7}),
    ],
)
def test_known_forms(value, form):
    assert json_form(value) == form


def test_a_conversation_has_the_same_form_whatever_its_ids():
    def conversation():
        id = str(uuid.uuid4())
        blocks = [{"type": "tool_use", "id": id, "name": "find", "input": {"id": "kept"}}]
        call = AIMessage(blocks, id=id, tool_calls=[{"id": id, "name": "find", "args": {"id": "kept"}}])
        return json_form([call, ToolMessage("x", tool_call_id=id), {"role": "tool", "content": "", "tool_call_id": id}])

    assert conversation() == conversation()
    assert json.dumps(conversation()).count("kept") == 2


def test_cycles_and_great_depth_end():
    loop, deep = [], []
    loop.append(loop)
    for _ in range(5000):
        deep = [deep]
    assert json_form(loop) == ["<cycle>"]
    assert "nested too deeply" in json.dumps(json_form(deep))


@pytest.mark.parametrize(
    ("value", "form"),
    [
        (pd.concat([pd.DataFrame({"n": [-9]}), pd.DataFrame({"n": [3]})]), {"n": {"0": -9, "0 (2)": 3}}),
        (pd.DataFrame([[1, 2]], columns=["a", "a"]), {"a": {"0": 1}, "a (2)": {"0": 2}}),
        (pd.Series([1, 2, 3], ["a", "a", "a (2)"]), {"a": 1, "a (3)": 2, "a (2)": 3}),
        (pd.Series([1, None], dtype="Int64"), {"0": 1, "1": None}),
        (pd.Series([0.5, None], pd.to_datetime(["2026-01-02"] * 2)).to_numpy(), [0.5, "NaN"]),
        (pd.Series(pd.to_datetime(["2026-01-02"])), {"0": "2026-01-02T00:00:00"}),
        ({object(): 1, object(): 2}, {"<object>": 1, "<object> (2)": 2}),
    ],
)
def test_no_row_column_or_key_is_lost(value, form):
    assert json_form(value) == form


@pytest.mark.parametrize("table", [pd.DataFrame({0: range(300)}), [[number] for number in range(300)]])
def test_a_table_is_converted_once_until_it_changes(table):
    def convert_thrice():
        known_tables.set({})
        first, second = json_form(table), json_form({"rows": table})["rows"]
        getattr(table, "iloc", table)[0] = [-1]
        return first, second, json_form(table)

    first, second, third = contextvars.copy_context().run(convert_thrice)
    assert first is second
    assert ("-1" in json.dumps(first), "-1" in json.dumps(third)) == (False, True)


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates() | st.uuids()


@pytest.mark.slow
@given(st.recursive(atoms, lambda inner: st.lists(inner) | st.dictionaries(atoms, inner) | st.frozensets(atoms)))
def test_any_form_is_strict_json_and_survives_it(value):
    form = json_form(value)
    assert json.loads(json.dumps(form, allow_nan=False)) == form == json_form(form)
