"""How often `investigate` names a planted edit, in seeded git repositories of 5 to 40 hunks.

    python tests/bench/bisection.py [--seeds 100] [--processes] [--drops TRIALS]

A fault counts as named only by its very line, and only if it was first found and confirmed. Without --processes, each
version is called in this process and not through its graph. That gives the same figures, many times as fast.
"""

import argparse
import random
import sys
import tempfile
from contextlib import nullcontext
from pathlib import Path
from statistics import fmean

from caseflip._base.wrapping import inner

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

from chance_edits import searches  # noqa: E402
from planted_edits import CASES, KINDS, judge, plant, without_processes  # noqa: E402

import caseflip as cf  # noqa: E402


def trial(seed, kind, hunks, rate, broken):
    with tempfile.TemporaryDirectory() as folder:
        faults = plant(Path(folder), seed, kind, hunks or random.Random(seed).randint(5, 40), rate, broken)
        comparison = cf.investigate(f"{folder}/agent.py:target", CASES, against="main")
    spent = inner(comparison).investigation["spend"]["bisecting"]
    return *judge(comparison.culprits, faults), spent["versions"], spent["runs"]


def row(label, seeds, kind, hunks=None, rate=1.0, broken=3):
    named, wrong, versions, runs = zip(*(trial(seed, kind, hunks, rate, broken) for seed in range(seeds)), strict=True)
    cells = [label, f"{rate:.0%}", sum(named), sum(wrong), f"{fmean(versions):.1f}", f"{fmean(runs):.0f}"]
    print("|", " | ".join(map(str, cells)), "|", flush=True)


def partial_drops(trials):
    print(f"| Pass rate | Named, of {trials} | Innocent | None | Runs |\n|---|---|---|---|---|")
    for before, after in [(1, 0), (0.95, 0.2), (0.95, 0.35), (0.95, 0.5), (0.95, 0.7), (0.6, 0.1), (0.5, 0.5)]:
        with tempfile.TemporaryDirectory() as folder:
            ended = searches(Path(folder), before, after, trials)
        cells = [f"{before} → {after}", ended["right"], ended["innocent"], ended["none"], ended["runs"] // trials]
        print("|", " | ".join(map(str, cells)), "|", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seeds", type=int, default=100)
    parser.add_argument("--kinds", nargs="+", choices=KINDS, help="only these rows")
    parser.add_argument("--processes", action="store_true", help="run each version as a graph in its own process")
    parser.add_argument("--drops", type=int, metavar="TRIALS", help="only the table by size of drop")
    options = parser.parse_args()
    if options.drops:
        return partial_drops(options.drops)
    print(f"| Fault | Cases pass | Named, of {options.seeds} | Wrong | Versions | Runs |\n|---|---|---|---|---|---|")
    with nullcontext() if options.processes else without_processes():
        for kind in options.kinds or KINDS:
            for rate in (1.0, 0.8):
                row(kind, options.seeds, kind, rate=rate)
        if not options.kinds:
            row("one, breaking one case", options.seeds, "one", rate=0.8, broken=1)
            for hunks in (5, 10, 20, 40):
                row(f"one, in {hunks} hunks", options.seeds, "one", hunks)
    return None


if __name__ == "__main__":
    main()
