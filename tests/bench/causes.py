"""The seeded measurements behind the figures in docs/causes.md.

python tests/bench/causes.py [graphs] [airline] [mistakes]

The last two read tau-airline from the folder that CASEFLIP_DATA names.
"""

import sys
import warnings
from collections import Counter
from itertools import permutations, product
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))

from planted_faults import plant
from planted_tools import MISTAKES, Trials, alters, leads_of_mistake, raises, refuses

import caseflip as cf

GRAPHS = 200
TRIALS = list(permutations(range(4), 2))


def graphs():
    missed = [seed for seed in range(GRAPHS) if len(set(plant(seed))) > 1]
    print(f"The planted node came first in {GRAPHS - len(missed)} of {GRAPHS} graphs. Missed seeds: {missed}")


def airline():
    agent = Trials()
    kinds = Counter()
    for old, new in TRIALS:
        for cause in cf.compare(agent.play(old), agent.play(new)).causes:
            kinds[cause.kind, cause.tool or cause.node] += len(cause.ids)
    print(f"With no fault, {kinds['unclear', '']} of {kinds.total()} broken cases are unclear: {dict(kinds)}")
    for harm, fault in product((1, 0.5), (raises, refuses, alters)):
        leads = [(tool, agent.lead(*pair, tool, fault, harm)) for tool in agent.tools for pair in TRIALS]
        tried = [(tool, cause) for tool, cause in leads if cause]
        missed = Counter(tool for tool, cause in tried if cause.tool != tool)
        print(
            f"A tool that {fault.__name__}, and fails {harm:.0%} of the cases that call it, came first in "
            f"{len(tried) - missed.total()} of {len(tried)} comparisons. Missed: {dict(missed)}"
        )


def mistakes():
    agent = Trials()
    tools = ["get_user_details", "get_reservation_details", "search_direct_flight", "cancel_reservation"]
    tools += ["update_reservation_flights", "book_reservation"]
    pairs = {"the same trial": [(0, 0), (1, 1)], "another trial": [(old, new) for old, new in TRIALS if new < 2]}
    for name, against in product(MISTAKES, pairs):
        leads = Counter(
            lead for tool in tools for pair in pairs[against] for lead in leads_of_mistake(agent, *pair, tool, name)
        )
        right, unclear = leads.pop("right", 0), leads.pop("unclear", 0)
        print(f"{name}, against {against}: {right} right, {unclear} unclear, {leads.total()} false. {dict(leads)}")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    for name in sys.argv[1:] or ["graphs", "airline", "mistakes"]:
        {"graphs": graphs, "airline": airline, "mistakes": mistakes}[name]()
