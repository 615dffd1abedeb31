import copy
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from langgraph.graph import END, START, StateGraph
from small_graphs import State, always

import caseflip as cf
from caseflip._model.edits import History

# Few and long, so that successive values share enough to be stored as edits.
atoms = st.sampled_from(["x" * 70, "x" * 70 + "y", "z" + "x" * 70, "", 1, 1.0, True, None])
values = st.recursive(atoms, lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.sampled_from("ab"), inner))


@given(st.lists(st.tuples(st.sampled_from("mn"), st.dictionaries(st.sampled_from("kl"), values))))
def test_writes_come_back_exactly(writes):
    steps = [{"node": node, "wrote": copy.deepcopy(wrote)} for node, wrote in writes]
    packing, unpacking = History(), History()
    for step in steps:
        packing.pack(step)
    restored = [unpacking.unpack(step) for step in json.loads(json.dumps(steps))]
    assert json.dumps(restored, sort_keys=True) == json.dumps([wrote for _, wrote in writes], sort_keys=True)


GROWTH = {
    "list": lambda held, said: [*(held or []), said],
    "newest first": lambda held, said: [said, *(held or [])],
    "text": lambda held, said: (held or "") + said,
    "dict": lambda held, said: (held or {}) | {said[:9]: said},
    "nested": lambda held, said: {"turns": [*(held or {}).get("turns", []), said], "last": said},
}


@pytest.mark.slow
@pytest.mark.parametrize("grow", GROWTH.values(), ids=GROWTH)
def test_a_run_file_grows_in_step_with_a_conversation(grow, tmp_path):
    def talk(state):
        return {"out": grow(state.get("out"), f"turn {state['n']:4} " + "words " * 20), "n": state["n"] - 1}

    builder = StateGraph(State).add_node("talk", talk).add_edge(START, "talk")
    graph = builder.add_conditional_edges("talk", lambda state: "talk" if state["n"] else END).compile()
    sizes = []
    for turns in (15, 150):
        cf.evaluate(graph, [cf.Case("a", {"n": turns})], [always], out=tmp_path / "run")
        sizes.append((tmp_path / "run").stat().st_size)
    (result,) = cf.Run.load(tmp_path / "run").results
    assert sizes[1] < 11 * sizes[0]
    assert result.steps[-1].wrote["out"] == graph.invoke({"n": 150}, {"recursion_limit": 200})["out"]
