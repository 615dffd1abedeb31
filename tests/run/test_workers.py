"""Other processes: loky, the standard pools, and a real Dask cluster on loopback."""

import copyreg
import multiprocessing
import os
import subprocess
import sys
import threading
import time
from collections import Counter
from concurrent.futures import BrokenExecutor, ProcessPoolExecutor, ThreadPoolExecutor
from pathlib import PosixPath, WindowsPath
from unittest import mock

import loky
import pytest
from command_line import caseflip, wait_for, write_project
from hypothesis import given, settings
from hypothesis import strategies as st
from small_graphs import answering, cases_of

import caseflip as cf
from caseflip._usercode.loading import load_object

pytestmark = pytest.mark.slow

TEXTS = [f"{'wrong' if number % 7 == 0 else 'q'}{number}" for number in range(120)]


def on_loopback(folder):
    return {"threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None, "local_directory": folder}


def target_in(folder):
    return cf.Target(load_object(f"{folder / 'agent.py'}:build"), input="text", answer="out")


def assert_same_as_in_one_process(folder):
    alone = cf.evaluate(target_in(folder), cf.EvalSet.load(folder / "set.csv"))
    assert cf.Run.load(folder / "run.jsonl").results == alone.results


def test_workers_build_once_and_give_the_same_run(tmp_path):
    done = caseflip(tmp_path, *write_project(tmp_path, TEXTS), "--workers", "2", "--concurrency", "2")
    assert done.stdout == "run: 102 of 120 passed (85.0%). Saved to run.jsonl\n"
    assert set(Counter((tmp_path / "built").read_text().split()).values()) == {1}
    assert Counter((tmp_path / "asked").read_text().split()) == Counter(TEXTS)
    assert_same_as_in_one_process(tmp_path)


def test_a_worker_that_dies_loses_no_case(tmp_path):
    done = caseflip(tmp_path, *write_project(tmp_path, [*TEXTS[:60], "crash", *TEXTS[60:]]), "--workers", "2")
    assert done.returncode == 0 and (tmp_path / "crashed").exists()
    assert_same_as_in_one_process(tmp_path)


def test_a_case_that_always_kills_its_worker_fails_alone_and_a_hung_one_holds_up_nothing(tmp_path):
    done = caseflip(tmp_path, *write_project(tmp_path, ["fatal", "c", "hang"]), "--workers", "1", "--timeout", "5")
    assert done.returncode == 0
    assert [result.status for result in cf.Run.load(tmp_path / "run.jsonl").results] == ["error", "ok", "timeout"]


# Reached by name from the executor's threads: a builder's closure is copied on its way there.
replies = {}


def build():
    return answering(lambda text: replies["now"](text)).graph


ON_THREADS = cf.Target(build, input="text", answer="out")


def test_finished_cases_are_stored_while_a_slow_one_of_their_chunk_still_runs(tmp_path):
    def reply(text):
        if text == "slow":
            wait_for(lambda: (tmp_path / "run.partial").read_text().count("\n") == 1 + 3)
        return "yes"

    replies["now"] = reply
    with ThreadPoolExecutor(1) as pool:
        run = cf.evaluate(ON_THREADS, cases_of("slow", *"abc"), out=tmp_path / "run", executor=pool, concurrency=4)
    assert run.accuracy == 1


def test_slow_cases_after_quick_ones_are_shared_out_again():
    threads = set()

    def reply(text):
        if text.startswith("slow"):
            threads.add(threading.get_ident())
            time.sleep(0.3)
        return "yes"

    replies["now"] = reply
    cases = cases_of(*(f"quick{number}" for number in range(100)), *(f"slow{number}" for number in range(6)))
    with ThreadPoolExecutor(2) as pool:
        assert cf.evaluate(ON_THREADS, cases, executor=pool).accuracy == 1
    assert len(threads) == 2


class Mortal(ThreadPoolExecutor):
    """Loses a whole chunk, as a dead process does, if `kills` says so of one of its cases."""

    def __init__(self, kills):
        super().__init__(2)
        self.kills, self.sizes = kills, []
        # The death comes after the chunk has run. On a busy machine, its results would get out first.
        self.no_early_results = mock.patch("caseflip._run.parallel.spool._EVERY_SECONDS", 3600)

    def __enter__(self):
        self.no_early_results.start()
        return self

    def __exit__(self, *error):
        super().__exit__(*error)
        self.no_early_results.stop()

    def submit(self, function, *arguments):
        def run():
            done = function(*arguments)
            self.sizes.append(len(done.finished))
            if any(self.kills(one.id) for one in done.finished):
                raise BrokenExecutor
            return done

        return super().submit(run)


@settings(max_examples=15)
@given(fatal=st.sets(st.integers(0, 39), max_size=4), lanes=st.integers(1, 8))
def test_only_the_cases_that_kill_their_worker_are_blamed(fatal, lanes):
    replies["now"] = lambda text: "yes"
    with Mortal(lambda id: int(id) in fatal) as pool:
        run = cf.evaluate(ON_THREADS, cases_of(*map(str, range(40))), executor=pool, concurrency=lanes)
    assert {int(result.id) for result in run.results if not result.passed} == fatal


def test_after_one_death_no_case_runs_alone():
    replies["now"] = lambda text: "yes"
    deaths = iter([True])
    with Mortal(lambda id: next(deaths, False)) as pool:
        run = cf.evaluate(ON_THREADS, cases_of(*map(str, range(32))), executor=pool, concurrency=8)
    assert run.accuracy == 1 and pool.sizes == [8] * 5


def test_a_node_may_print_what_the_console_cannot_show(tmp_path):
    command = write_project(tmp_path, ["a"])
    with open(tmp_path / "agent.py", "a") as agent:
        agent.write("loud = lambda: build(lambda state: print('\\u2705') or {'out': 'yes'})\n")
    command[1] = "agent.py:loud"
    done = caseflip(tmp_path, *command, "--workers", "1", env=os.environ | {"PYTHONIOENCODING": "cp1252"})
    assert "1 of 1 passed" in done.stdout


def test_a_pool_that_stays_broken_leaves_a_run_to_resume(tmp_path):
    write_project(tmp_path, ["a", "b", "crash", "d"])
    arguments = target_in(tmp_path), cf.EvalSet.load(tmp_path / "set.csv")
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    with pool, pytest.raises(cf.EvalError, match="workers cannot go on.*resume"):
        cf.evaluate(*arguments, out=tmp_path / "run.jsonl", executor=pool)
    with ThreadPoolExecutor(2) as threads:
        cf.evaluate(*arguments, out=tmp_path / "run.jsonl", executor=threads, resume=True)
    assert Counter((tmp_path / "asked").read_text().split()) == {"a": 1, "b": 1, "crash": 2, "d": 1}
    assert_same_as_in_one_process(tmp_path)


def test_dask_goes_on_when_one_of_two_workers_is_killed(tmp_path):
    from distributed import LocalCluster

    command = write_project(tmp_path, [*TEXTS[:60], "crash", *TEXTS[60:]])
    with LocalCluster(n_workers=2, **on_loopback(tmp_path)) as cluster:
        done = caseflip(tmp_path, *command, "--dask", cluster.scheduler_address)
    assert done.returncode == 0, done.stderr
    assert (tmp_path / "crashed").exists()
    assert_same_as_in_one_process(tmp_path)


def test_dask_goes_on_when_a_worker_dies_just_as_its_result_arrives(tmp_path, monkeypatch):
    from distributed import Client

    gather, lost = Client._gather, []

    async def gather_and_lose(client, futures, *arguments, **named):
        results = await gather(client, futures, *arguments, **named)
        if not lost:
            lost.append(futures[0].key)
            client._handle_lost_data(futures[0].key)
        return results

    monkeypatch.setattr(Client, "_gather", gather_and_lose)
    write_project(tmp_path, ["a", "b", "c"])
    evalset = cf.EvalSet.load(tmp_path / "set.csv")
    with Client(n_workers=1, **on_loopback(tmp_path)) as client:
        cf.evaluate(target_in(tmp_path), evalset, out=tmp_path / "run.jsonl", executor=client.get_executor())
    assert lost
    assert_same_as_in_one_process(tmp_path)


def test_a_case_that_dask_gave_up_on_is_really_run_again(tmp_path):
    from distributed import Client

    write_project(tmp_path, ["crash"])
    evalset = cf.EvalSet.load(tmp_path / "set.csv")
    with Client(n_workers=1, scheduler_kwargs={"allowed_failures": 0}, **on_loopback(tmp_path)) as client:
        cf.evaluate(target_in(tmp_path), evalset, out=tmp_path / "run.jsonl", executor=client.get_executor())
    assert (tmp_path / "asked").read_text().split() == ["crash", "crash"]
    assert_same_as_in_one_process(tmp_path)


def test_workers_that_outlive_an_edit_run_the_edited_code(tmp_path):
    from distributed import LocalCluster

    command = write_project(tmp_path, ["a", "b"])
    with open(tmp_path / "agent.py", "a") as agent:
        agent.write("import wording\nedited = lambda: build(lambda state: {'out': wording.REPLY})\n")
    command[1] = "agent.py:edited"
    with LocalCluster(n_workers=1, **on_loopback(tmp_path)) as cluster:
        for reply, passed in (("yes", 2), ("broken", 0)):
            (tmp_path / "wording.py").write_text(f"REPLY = {reply!r}")
            assert f"{passed} of 2" in caseflip(tmp_path, *command, "--dask", cluster.scheduler_address).stdout


def test_a_compiled_graph_is_told_to_pass_its_builder():
    with ThreadPoolExecutor(1) as pool, pytest.raises(cf.EvalError, match="Pass its builder"):
        cf.evaluate(answering(str), cases_of("a"), executor=pool)


def test_a_builder_and_a_scorer_from_a_notebook_reach_the_workers(tmp_path, jupyter_env):
    import nbformat

    cell = """
import operator, os, loky, caseflip as cf
from typing import Annotated, TypedDict
from langgraph.graph import START, StateGraph

class State(TypedDict):
    text: str
    log: Annotated[list, operator.add]

LARGE = os.urandom(200_000)
HOME = os.getpid()

def node(state: State):
    return {"log": [os.getpid() != HOME, len(LARGE)]}

def build():
    return StateGraph(State).add_node(node).add_edge(START, "node").compile()

cases = [cf.Case(number, "hi", [True, 200_000]) for number in range(30)]
with loky.ProcessPoolExecutor(2) as pool:
    scorers = [lambda case, result: result.answer == case.expected]
    run = cf.evaluate(cf.Target(build, input="text", answer="log"), cases, scorers, executor=pool)
assert run.accuracy == 1
"""
    nbformat.write(nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(cell)]), tmp_path / "n.ipynb")
    command = [sys.executable, "-m", "nbconvert", "--execute", "--to", "notebook", "n.ipynb"]
    done = subprocess.run(command, cwd=tmp_path, env=jupyter_env, capture_output=True, text=True, timeout=180)
    assert done.returncode == 0, done.stderr


def test_no_path_object_is_sent_since_another_system_could_not_unpickle_it(tmp_path, monkeypatch):
    write_project(tmp_path, TEXTS[:3])
    with loky.ProcessPoolExecutor(1) as pool:
        pool.submit(int).result()
        monkeypatch.setitem(copyreg.dispatch_table, PosixPath, lambda path: (WindowsPath, path.parts))
        run = cf.evaluate(target_in(tmp_path), cf.EvalSet.load(tmp_path / "set.csv"), executor=pool)
    assert [result.passed for result in run.results] == [False, True, True]
