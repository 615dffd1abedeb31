"""Speed and memory, each as a ratio to a bare baseline measured in turn with it.

python tests/bench/run.py [NAME ...]     exits 1 if a figure misses its bound
"""

import asyncio
import gc
import json
import platform
import resource
import runpy
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from functools import partial
from importlib.metadata import version
from pathlib import Path
from types import SimpleNamespace
from typing import TypedDict

import caseflip as cf

FOLDER = Path(tempfile.mkdtemp(prefix="caseflip-bench-")) if len(sys.argv) < 2 or sys.argv[1] != "--child" else None
HEAVY = {"langgraph", "pandas", "matplotlib", "scipy"}


def inquiries(count):
    import evalkit

    golden = evalkit.GOLDEN
    return cf.EvalSet(
        [cf.Case(f"q{n}", f"{golden[n % len(golden)][0]} {n}", golden[n % len(golden)][1]) for n in range(count)]
    )


def router(version="v1"):
    import evalkit

    return cf.Target(partial(evalkit.build_graph, version), input="text", answer="label")


def in_turn(clock, rounds, **contenders):
    """Each contender's times over the first one's in the same round. The order rotates, so drift hits all alike."""
    names, times = list(contenders), {name: [] for name in contenders}
    for number in range(rounds):
        for name in names[number % len(names) :] + names[: number % len(names)]:
            gc.collect()
            started = clock()
            contenders[name]()
            times[name].append(clock() - started)
    base = times[names[0]]
    print(f"    ({names[0]}: {statistics.median(base):.2f} s)")
    return {name: [mine / its for mine, its in zip(times[name], base, strict=True)] for name in names[1:]}


def report(what, values, *, at_most=None, at_least=None):
    middle = statistics.median(values)
    holds = (at_most is None or middle <= at_most) and (at_least is None or middle >= at_least)
    bound = f"at most {at_most:.3g}" if at_most is not None else f"at least {at_least}" if at_least else ""
    spread = f" ({min(values):.2f} to {max(values):.2f})" if len(values) > 1 else ""
    print(f"{'ok  ' if holds else 'MISS'} {what}: {middle:.2f}{spread}  {bound}", flush=True)
    return holds


def beside_a_bare_loop(what, rounds, cases, answer_to, evaluate, *, must_beat_pydantic=False):
    """`answer_to(case)` runs the graph with no harness."""
    from pydantic_evals import Case, Dataset
    from pydantic_evals.evaluators import EqualsExpected

    theirs = Dataset(
        name="bench",
        cases=[Case(name=str(at), inputs=at, expected_output=case.expected) for at, case in enumerate(cases)],
        evaluators=[EqualsExpected()],
    )

    # Async, so that it is called in place: a plain function would go through a thread and cost it more.
    async def task(at):
        return answer_to(cases[at])

    ratios = in_turn(
        time.process_time,
        rounds,
        bare=lambda: [answer_to(case) == case.expected for case in cases],
        caseflip=lambda: evaluate(out=FOLDER / "run.jsonl"),
        pydantic=lambda: theirs.evaluate_sync(task, max_concurrency=1, progress=False),
    )
    print(f"    (the run's file: {(FOLDER / 'run.jsonl').stat().st_size / 1e6:.1f} MB)")
    yield report(f"{what}: pydantic-evals, CPU over a bare loop", ratios["pydantic"])
    bound = min(1.15, statistics.median(ratios["pydantic"])) if must_beat_pydantic else 1.15
    yield report(f"{what}: caseflip, CPU over a bare loop", ratios["caseflip"], at_most=bound)


def overhead():
    cases, target = inquiries(2000), router()
    graph = target.graph()
    answer_to, evaluate = lambda case: graph.invoke({"text": case.input})["label"], partial(cf.evaluate, target, cases)
    yield from beside_a_bare_loop("evalkit's graph", 21, cases.cases, answer_to, evaluate, must_beat_pydantic=True)


def long_agent():
    import long_agent

    graph, cases = long_agent.graph(), long_agent.cases(40)

    def answer_to(case):
        return graph.invoke({"messages": [("user", case.input)]})["messages"][-1].content

    yield from beside_a_bare_loop("30 steps of 20 KB", 41, cases.cases, answer_to, partial(cf.evaluate, graph, cases))


def airline():
    from langgraph.checkpoint.memory import MemorySaver

    if not (example := airline_example()):
        return
    cases, graph = example.cases(), example.agent()
    remembering = graph.copy({"checkpointer": MemorySaver()})

    def answer_to(case):
        playback = example.Playback(example.records()[case.id, 0])
        config = {"configurable": {"playback": playback, "thread_id": case.id}}
        while (said := playback.customer(case, [])) is not None:
            remembering.invoke({"messages": [("user", said)]}, config)
        remembering.checkpointer.delete_thread(case.id)
        return playback.reward

    evaluate = partial(cf.evaluate, replace(example.target(), graph=graph), cases, [example.rewarded])
    yield from beside_a_bare_loop("airline conversations", 41, cases.cases, answer_to, evaluate)


def airline_example():
    example = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/airline/airline.py")))
    try:
        return example.records() and example
    except cf.EvalError as error:
        print(f"skip {error}")
        return None


class Tabular(TypedDict):
    table: object
    label: str


def table():
    import pandas as pd
    from langgraph.graph import START, StateGraph

    rows = [{f"column {column}": row * 10.5 + column for column in range(10)} for row in range(10_000)]
    cases = inquiries(10)
    for kind, value in {"a list of dicts": rows, "a DataFrame": pd.DataFrame(rows)}.items():
        graph = StateGraph(Tabular).add_node("load", lambda state, value=value: {"table": value, "label": "기타"})
        target = cf.Target(graph.add_edge(START, "load").compile(), input="label", answer="label")
        started = time.process_time()
        cf.evaluate(target, cases, out=FOLDER / "table.jsonl")
        seconds = (time.process_time() - started) / len(cases)
        yield report(f"CPU seconds for a case that holds 10,000 rows of 10 numbers, as {kind}", [seconds], at_most=0.25)


def cassette():
    from cassette_size import measured as cassette_figures

    small, large, many = (dict(cassette_figures(*shape)) for shape in [(1, 10), (1, 100), (100, 30)])
    yield report(
        "cassette, bytes for 100 tool calls over 10", [large["record"]["bytes"] / small["record"]["bytes"]], at_most=12
    )
    for mode in ("record", "replay"):
        for what in ("seconds", "peak"):
            name = {"seconds": "CPU", "peak": "peak memory"}[what]
            yield report(
                f"cassette, {mode}: {name} for 100 tool calls over 10",
                [large[mode][what] / small[mode][what]],
                at_most=12,
            )
        yield report(f"cassette, {mode}: peak MB for 100 cases of 30 calls", [many[mode]["peak"]], at_most=600)
    yield report("cassette, MB on disk for 100 cases of 30 calls", [many["record"]["bytes"] / 1e6], at_most=100)


def explore():
    from explore_page import timings

    cf.compare(*(cf.evaluate(router(version), inquiries(10_000)) for version in ("v1", "v2"))).write(FOLDER / "many")
    if found := timings(FOLDER / "many/explore.html"):
        yield report("explore.html with 10,000 cases, seconds to open", found["open"], at_most=2)
        yield report("explore.html with 10,000 cases, ms to filter", found["filter"], at_most=100)
        yield report("explore.html with 10,000 cases, ms for the first search", found["search"], at_most=100)
    if example := airline_example():
        halves = (
            cf.evaluate(example.target(first), example.cases(), [example.rewarded], repeats=2) for first in (0, 2)
        )
        cf.compare(*halves).write(FOLDER / "airline")
        megabytes = (FOLDER / "airline/explore.html").stat().st_size / 1e6
        yield report("explore.html with 200 airline conversations, MB", [megabytes], at_most=5)


class Sleepy(TypedDict):
    text: str
    label: str


def concurrency():
    from langgraph.graph import START, StateGraph

    async def sleep(state):
        await asyncio.sleep(0.05)
        return {"label": "기타"}

    graph, cases = StateGraph(Sleepy).add_node(sleep).add_edge(START, "sleep").compile(), inquiries(1000)

    async def pool():
        waiting = iter(cases)

        async def lane():
            return [await graph.ainvoke({"text": case.input}) for case in waiting]

        await asyncio.gather(*(lane() for _ in range(64)))

    target = cf.Target(graph, input="text", answer="label")
    ratios = in_turn(
        time.perf_counter,
        21,
        bare=lambda: asyncio.run(pool()),
        caseflip=lambda: cf.evaluate(target, cases, concurrency=64, out=FOLDER / "concurrency.jsonl"),
    )
    yield report("concurrency 64, wall time over a bare ainvoke pool", ratios["caseflip"], at_most=1.1)


def workers():
    from caseflip._run.parallel.pools import LocalPool

    cases = inquiries(20_000)

    def run(count):
        with LocalPool(count) as pool:
            cf.evaluate(router(), cases, executor=pool, out=FOLDER / "workers.jsonl")

    ratios = in_turn(
        time.perf_counter,
        7,
        two=partial(run, 2),
        one=partial(run, 1),
    )
    yield report("speed of two workers over one, start-up included", ratios["one"], at_least=1.7)


def child(job, count, folder):
    """One job in a fresh process, so that its peak memory is its own. Imports come before the clock starts."""
    paths = [Path(folder, f"{name}-{count}.jsonl") for name in ("v1", "v2")]
    if job in ("v1", "v2"):
        cases, target = inquiries(count), router(job)
        cf.evaluate(target, inquiries(2))
    elif job != "json":
        warm = cf.compare(*(cf.Run.load(Path(folder, f"{name}-10.jsonl")) for name in ("v1", "v2")))
        warm.write(Path(folder, "warm")) if job == "report" else str(warm)
    started = time.perf_counter()
    if job in ("v1", "v2"):
        cf.evaluate(target, cases, out=Path(folder, f"{job}-{count}.jsonl"))
    elif job == "json":
        kept = [[json.loads(line) for line in path.open(encoding="utf-8")] for path in paths]
        assert len(kept[0]) == count + 2
    else:
        comparison = cf.compare(*map(cf.Run.load, paths))
        comparison.write(Path(folder, "report")) if job == "report" else str(comparison)
    seconds = time.perf_counter() - started
    print(seconds, resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * (1 if sys.platform == "darwin" else 1024))


def measured(job, count):
    printed = subprocess.check_output([sys.executable, __file__, "--child", job, str(count), FOLDER], text=True)
    return [float(number) for number in printed.split()]


def scale():
    measured("v1", 10), measured("v2", 10)
    growth = {"run": [(measured(job, 10_000), measured(job, 100_000)) for job in ("v1", "v2")]}
    rounds = [(measured("json", 100_000), measured("compare", 100_000), measured("compare", 10_000)) for _ in range(3)]
    growth["compare"] = [(small, large) for _, large, small in rounds]
    growth["report"] = [(measured("report", 10_000), measured("report", 100_000)) for _ in range(3)]
    print(f"    (json.loads: {statistics.median(bare[0] for bare, _, _ in rounds):.2f} s)")
    over_bare = [ours[0] / bare[0] for bare, ours, _ in rounds]
    yield report("load and compare 100,000 cases, time over json.loads", over_bare, at_most=3)
    yield report("load and compare 100,000 cases, GB", [ours[1] / 1e9 for _, ours, _ in rounds], at_most=2)
    for job, pairs in growth.items():
        for index, what in enumerate(("time", "memory")):
            ratios = [large[index] / small[index] for small, large in pairs]
            yield report(f"{job}, {what} for 100,000 cases over 10,000", ratios, at_most=12)


def imports():
    command = [sys.executable, "-X", "importtime", "-m", "caseflip", "--help"]
    listed = subprocess.run(command, capture_output=True, text=True, check=True).stderr
    imported = {line.rpartition("|")[2].strip().partition(".")[0] for line in listed.splitlines()}
    yield report("heavy libraries that --help imports", [len(imported & HEAVY)], at_most=0)


# Those that measure memory come first: on Linux, a child's peak starts at its parent's.
PARTS = (scale, cassette, overhead, airline, long_agent, table, concurrency, workers, explore, imports)


def main(names):
    benchmarks = {work.__name__: work for work in PARTS}
    print(f"Python {platform.python_version()}, langgraph {version('langgraph')}, {platform.machine()}")
    chosen = sorted(names or benchmarks, key=list(benchmarks).index)
    try:
        return not all([holds for name in chosen for holds in benchmarks[name]()])  # noqa: C419
    finally:
        shutil.rmtree(FOLDER)


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]) if FOLDER else child(sys.argv[2], int(sys.argv[3]), sys.argv[4]))
