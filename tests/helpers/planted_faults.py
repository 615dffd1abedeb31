"""Planting a fault in a random graph, and asking where the runs diverge."""

import random

from random_graphs import RandomGraph

import caseflip as cf

CASES = 30


def plant(seed):
    """The planted node, and the node that `causes` puts first. Up to half the nodes also change harmlessly."""
    chance = random.Random(seed)
    healthy = RandomGraph(seed)
    texts = [f"question {number}" for number in range(CASES)]
    cases = [
        cf.Case(text, text, healthy.graph.invoke({"text": text}, {"recursion_limit": 200})["answer"]) for text in texts
    ]
    old = cf.evaluate(cf.Target(healthy.graph, input="text", answer="answer"), cases)
    faults = [(node, kind) for node in healthy.workers for kind in ("wrote", "wrote", "error")]
    faults += [(node, "route") for node in healthy.routers] * 3
    noisy = {healthy.workers[0], *chance.sample(healthy.workers, len(healthy.workers) // 2)}
    noise = {node: chance.choice([1, 1, 0.6, 0.3]) for node in sorted(noisy)}
    # A fault in a node that no struck case reaches breaks nothing, and there is then nothing to explain.
    while True:
        fault = chance.choice(faults)
        faulty = RandomGraph(seed, fault=fault, noise=noise)
        causes = cf.compare(old, cf.evaluate(cf.Target(faulty.graph, input="text", answer="answer"), cases)).causes
        if causes:
            return fault[0], causes[0].node
