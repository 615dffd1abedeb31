"""The seeded simulations behind the figures in docs/comparing.md.

python tests/bench/simulate.py [causes] [noise]
"""

import random
import sys
import warnings
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

from planted_faults import plant
from small_graphs import answering, cases_of

import caseflip as cf

GRAPHS = 200
CASES = 50
TRIALS = 2000
# For each agent, the chance that each of its cases passes.
AGENTS = {
    "5 cases pass 70% of the time, the rest always": [0.7] * 5 + [1] * (CASES - 5),
    "every case passes 90% of the time": [0.9] * CASES,
}


def causes():
    missed = [seed for seed in range(GRAPHS) if len(set(plant(seed))) > 1]
    print(f"The planted node came first in {GRAPHS - len(missed)} of {GRAPHS} graphs. Missed seeds: {missed}")


def noise():
    """An unchanged agent against itself. Trials draw from real results, since only their pass marks vary."""
    cases = cases_of(*map(str, range(CASES)))
    for repeats in (1, 3, 5, 10):
        failing, passing = (cf.evaluate(answering(lambda _, a=a: a), cases, repeats=repeats) for a in ("no", "yes"))
        for name, chances in AGENTS.items():
            chance = random.Random(0)
            verdicts = [
                cf.compare(*(drawn(failing, passing, chances, chance) for _ in range(2))).verdict()
                for _ in range(TRIALS)
            ]
            print(f"repeats={repeats}, {name}: fails {sum(v.status == 'fail' for v in verdicts) / TRIALS:.1%}")


def drawn(failing, passing, chances, chance):
    results = zip(failing.results, passing.results, strict=True)
    return cf.Run(passing._header, [pair[chance.random() < chances[int(pair[0].id)]] for pair in results])


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["causes", "noise"]:
        {"causes": causes, "noise": noise}[name]()
