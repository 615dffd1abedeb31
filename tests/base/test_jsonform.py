import dataclasses
import datetime
import enum
import json
import threading
import uuid
from decimal import Decimal

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from langchain_core.messages import AIMessage, AIMessageChunk, ToolMessage
from pydantic import BaseModel, SecretStr

from caseflip._base.jsonform import json_form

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


atoms = st.none() | st.booleans() | st.integers() | st.floats() | st.text() | st.binary() | st.dates() | st.uuids()


@given(st.recursive(atoms, lambda inner: st.lists(inner) | st.dictionaries(atoms, inner) | st.frozensets(atoms)))
def test_any_form_is_strict_json_and_survives_it(value):
    form = json_form(value)
    assert json.loads(json.dumps(form, allow_nan=False)) == form == json_form(form)
