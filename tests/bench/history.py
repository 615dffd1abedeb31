"""The figures for `caseflip history`: how often it names noise, and its time and memory on many runs.

python tests/bench/history.py [--trials N]
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

from chance_agents import AIRLINE, Chance

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._compare.history import History

PARSE = "import json, pathlib, sys\nfor p in pathlib.Path(sys.argv[1]).iterdir(): [json.loads(x) for x in p.open('rb')]"
LOAD = "import caseflip, pathlib, sys\nfor p in pathlib.Path(sys.argv[1]).iterdir(): caseflip.Run.load(p)"


def error_rates(trials):
    agents = {"tau-airline": AIRLINE, "All at 90%": [0.9] * 50, "All at 99.5%": [0.995] * 50}
    for name, rates in agents.items():
        chance, false, exact = Chance(), 0, 0
        for _ in range(trials):
            falls = History(inner(chance.run([*rates, place < 14])) for place in range(20)).falls["agent"]
            false += any(fall.id != "50" for fall in falls)
            exact += ("50", 13, 14) in falls
        print(f"{name}: dated exactly {exact / trials:.1%}, names an unchanged case {false / trials:.1%}")


def measured(*arguments):
    start = time.perf_counter()
    process = subprocess.Popen([sys.executable, *arguments], stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    assert status == 0
    return time.perf_counter() - start, usage.ru_maxrss / 1000


def speed():
    chance = Chance()
    with tempfile.TemporaryDirectory() as folder:
        for place in range(200):
            run = chance.run(AIRLINE * 20)
            cf.Run(replace(inner(run).header, name=str(place)), run.results).save(Path(folder, f"{place:03}.jsonl"))
        commands = {"json.loads": ["-c", PARSE], "Run.load": ["-c", LOAD], "history": ["-m", "caseflip", "history"]}
        for name, command in commands.items():
            seconds, megabytes = min(measured(*command, folder) for _ in range(3))
            print(f"{name}: {seconds:.2f} s, at most {megabytes:.0f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser()
    parser.add_argument("--trials", type=int, default=2000)
    error_rates(parser.parse_args().trials)
    speed()
