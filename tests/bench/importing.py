"""Time and peak memory of `caseflip import`, for a quarter of the turns and for all of them.

    python tests/bench/importing.py [--turns 100000] [--only NAME ...]

The checkpoints and traces are CASEFLIP_DATA's four sample turns, copied into new threads, each with words of its own.
"""

import argparse
import json
import os
import sqlite3
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from functools import partial
from pathlib import Path

DATA = Path(os.environ["CASEFLIP_DATA"])


def word(number):
    """Five letters, as "order" has: msgpack stores a text's length."""
    return "".join(chr(ord("a") + number // 26**place % 26) for place in range(5))


def checkpoints(path, turns):
    sample = f"{(DATA / 'traffic/checkpoints.sqlite').as_uri()}?immutable=1"
    with closing(sqlite3.connect(sample, uri=True)) as source, closing(sqlite3.connect(path)) as copy:
        for table, sql in source.execute("SELECT name, sql FROM sqlite_master WHERE type = 'table'").fetchall():
            copy.execute(sql)
            rows = source.execute(f"SELECT * FROM {table}").fetchall()
            for number in range(turns // 4):
                own = f" {word(number)} ".encode()
                changed = (
                    [f"{thread}-{number}", *(v.replace(b" order ", own) if type(v) is bytes else v for v in rest)]
                    for thread, *rest in rows
                )
                copy.executemany(f"INSERT INTO {table} VALUES ({', '.join('?' * len(rows[0]))})", changed)
        copy.commit()


def traces(name, path, turns):
    text = (DATA / "traffic" / name).read_text(encoding="utf-8")
    with path.open("w", encoding="utf-8") as file:
        for number in range(turns // 4):
            own = text.replace(" order ", f" {word(number)} ")
            for key in ('"trace_id":"', '"traceId":"', '"traceId": "'):
                own = own.replace(key, f"{key}{number}-")
            for thread in ("t1", "t2", "t3"):
                own = own.replace(f'"{thread}"', f'"{thread}-{number}"').replace(
                    f'"{thread}\\"', f'"{thread}-{number}\\"'
                )
            file.write(own)


def airline(path, turns):
    """One JSON list. Each copy of the 200 conversations has 1,341 turns."""
    chats = [json.dumps({"messages": one["traj"]}) for one in json.loads(next(DATA.glob("tau*/*.json")).read_bytes())]
    copies = range(-(-turns // 1341))
    with path.open("w", encoding="utf-8") as file:
        for number in copies:
            file.write("," if number else "[")
            file.write(",".join(chats).replace(" you ", f" {word(number)} "))
        file.write("]")


def long_threads(path, turns):
    """Threads of 500 turns: a case holds all that came before it."""
    with path.open("w", encoding="utf-8") as file:
        for first in range(0, turns, 500):
            said = [[role, f"{role} says {word(n)}"] for n in range(first, first + 500) for role in ("user", "ai")]
            file.write(json.dumps(said) + "\n")


SOURCES = {
    "checkpoints": checkpoints,
    "langsmith": partial(traces, "langsmith.jsonl"),
    "openinference": partial(traces, "openinference.otlp.jsonl"),
    "gen_ai": partial(traces, "genai.otlp.jsonl"),
    "langfuse": partial(traces, "langfuse.otlp.jsonl"),
    "airline": airline,
    "long_threads": long_threads,
}


def measure(name, turns):
    with tempfile.TemporaryDirectory() as folder:
        source = Path(folder, "traffic")
        SOURCES[name](source, turns)
        command = [sys.executable, "-m", "caseflip", "import", source, "-o", Path(folder, "turns.json")]
        start = time.perf_counter()
        process = subprocess.Popen(command, stdout=subprocess.PIPE, text=True)
        said = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0 and said.startswith("Kept 200 of"), said
        print(
            f"{name:14}{source.stat().st_size / 1e6:7,.0f} MB read {time.perf_counter() - start:5.0f} s "
            f"{usage.ru_utime + usage.ru_stime:5.0f} s CPU {usage.ru_maxrss / 1e3:5.0f} MB  {said.splitlines()[0]}",
            flush=True,
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=100_000)
    parser.add_argument("--only", nargs="+", choices=SOURCES, default=list(SOURCES))
    options = parser.parse_args()
    for name in options.only:
        for turns in (options.turns // 4, options.turns):
            measure(name, turns)
