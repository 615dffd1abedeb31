"""What a run lets go of, seen with the garbage collector off."""

import gc
import weakref
from typing import Any, TypedDict

from small_graphs import cases_of, chain, run_once, run_passing

from caseflip._base.memory import collector_paused
from caseflip._model.result_data import ResultData


class Holding(TypedDict, total=False):
    text: str
    held: Any
    alive: int


class Large:
    pass


def test_a_value_that_a_later_node_replaced_is_freed_during_the_case():
    made = weakref.WeakSet()

    def replace(state):
        made.add(large := Large())
        return {"held": large}

    nodes = {f"replace_{number}": replace for number in range(8)}
    graph = chain(Holding, **nodes, count=lambda state: {"alive": len(made)}).compile()
    with collector_paused():
        assert run_once(graph).state["alive"] == graph.invoke({"text": "hi"})["alive"] < 8


def test_a_saved_run_is_freed_once_it_is_dropped(tmp_path):
    def results_alive():
        return sum(type(each) is ResultData and each.id == "dropped" for each in gc.get_objects())

    with collector_paused():
        run = run_passing("", cases_of("dropped"), out=tmp_path / "run")
        assert results_alive() == 1
        del run
        assert results_alive() == 0
