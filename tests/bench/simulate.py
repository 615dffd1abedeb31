"""The seeded simulations behind the figures in docs/comparing.md. Each prints a Markdown table.

python tests/bench/simulate.py [repeats] [confirming] [--trials N]
"""

import argparse
import sys
from collections import Counter
from pathlib import Path
from statistics import fmean

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

from chance_agents import AIRLINE, Chance, passes_made, with_dead_cases

REPEATS = (1, 3, 5, 10)
# Each ends with its steadiest cases.
AGENTS = {"Mostly steady": [0.7] * 5 + [1] * 45, "All at 90%": [0.9] * 50, "tau-airline": AIRLINE}
CHANGES = {
    "Nothing": lambda rates: rates,
    "1 steady case now always fails": lambda rates: with_dead_cases(rates, 1),
    "3 steady cases now pass 20% of the time": lambda rates: [*rates[:-3], 0.2, 0.2, 0.2],
    "Every pass rate falls by a fifth": lambda rates: [rate * 0.8 for rate in rates],
}


def print_row(*cells):
    print(f"| {' | '.join(cells)} |", flush=True)


def print_head(*cells):
    print(f"\n| {' | '.join(cells)} |\n|{'---|' * len(cells)}")


def repeats(trials):
    """How often the default verdict is wrong: not `pass` where nothing changed, and `pass` where something did."""
    print_head("What changed", "Agent", *(f"repeats={count}" for count in REPEATS))
    for change, changed in CHANGES.items():
        for agent, old in AGENTS.items():
            wrong = [wrong_share(old, changed(old), count, trials) for count in REPEATS]
            print_row(change, agent, *(f"{share:.1%}" for share in wrong))


def wrong_share(old, new, repeats, trials):
    chance = Chance()
    return fmean((chance.compare(old, new, repeats).verdict().status == "pass") != (old == new) for _ in range(trials))


def airline(chance):
    return AIRLINE


def smoothed_airline(chance):
    """Four passes of four do not prove a rate of 1, so each rate is drawn from what its trials allow."""
    return sorted(chance.random.betavariate(4 * rate + 0.5, 4.5 - 4 * rate) for rate in AIRLINE)


def unchanged(agent):
    return lambda chance: (agent(chance),) * 2 + (None,)


def one_dead(agent):
    """One of the cases that pass at least 90% of the time now always fails."""

    def versions(chance):
        old = []
        while max(old, default=0) < 0.9:
            old = agent(chance)
        dead = chance.random.choice([case for case, rate in enumerate(old) if rate >= 0.9])
        return old, [0 if case == dead else rate for case, rate in enumerate(old)], str(dead)

    return versions


def spread(old, points=15):
    return lambda chance: (old, [rate * (1 - points / 100 / fmean(old)) for rate in old], None)


SCENARIOS = {
    "tau-airline, unchanged": unchanged(airline),
    "tau-airline, one steady case now always fails": one_dead(airline),
    "Smoothed tau-airline, unchanged": unchanged(smoothed_airline),
    "Smoothed tau-airline, one steady case now always fails": one_dead(smoothed_airline),
    "All at 90%, unchanged": unchanged(lambda chance: [0.9] * 50),
    "All at 90%, one case now always fails": one_dead(lambda chance: [0.9] * 50),
    "200 cases at 90% fall by 15 points": spread([0.9] * 200),
    "200 cases at tau-airline's rates fall by 15 points": spread(AIRLINE * 4),
}
METHODS = {"investigate": Chance.investigate, "repeats=5": lambda chance, old, new: chance.compare(old, new, 5)}


def confirming(trials):
    print_head("Agent and change", "Method", "`fail`", "`undecided`", "`pass`", "The case is named", "Runs")
    for scenario, versions in SCENARIOS.items():
        for method, compare in METHODS.items():
            print_row(scenario, method, *measure(versions, compare, trials))


def measure(versions, compare, trials):
    chance, statuses, named, passes = Chance(), Counter(), [], []
    for _ in range(trials):
        old, new, dead = versions(chance)
        found = compare(chance, old, new)
        statuses[found.verdict().status] += 1
        named += [dead in found.newly_broken] if dead else []
        passes.append(passes_made(found))
    shares = [f"{statuses[status] / trials:.1%}" for status in ("fail", "undecided", "pass")]
    return *shares, f"{fmean(named):.1%}" if named else "", f"{fmean(passes):.2f}"


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", default=["repeats", "confirming"])
    parser.add_argument("--trials", type=int, default=2000)
    options = parser.parse_args()
    for table in options.tables:
        {"repeats": repeats, "confirming": confirming}[table](options.trials)
