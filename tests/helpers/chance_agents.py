"""Agents whose cases pass by chance. Their runs are drawn from real results, since only the pass marks vary."""

import random
from dataclasses import replace
from functools import cache

from small_graphs import cases_of, run_passing

import caseflip as cf
from caseflip._base.wrapping import inner
from caseflip._compare.confirming import STRICTNESS, default_budget, next_round

# Of the 50 tasks of tau-airline, how many passed 0, 1, 2, 3 and 4 of their four trials.
AIRLINE_TASKS = (14, 12, 10, 4, 10)
AIRLINE = [passes / 4 for passes, tasks in enumerate(AIRLINE_TASKS) for _ in range(tasks)]


@cache
def _wrong_and_right(count):
    ids = list(map(str, range(count)))
    return run_passing((), cases_of(*ids)), run_passing(ids, cases_of(*ids))


class Chance:
    """An agent is a list with the pass rate of each case. A case's id is its place there."""

    def __init__(self, seed=0):
        self.random = random.Random(seed)

    def result(self, rates, case):
        return _wrong_and_right(len(rates))[self.random.random() < rates[case]].results[case]

    def run(self, rates, repeats=1):
        header = replace(inner(_wrong_and_right(len(rates))[0]).header, repeats=repeats)
        return cf.Run(header, [self.result(rates, case) for case in range(len(rates)) for _ in range(repeats)])

    def compare(self, old, new, repeats=1):
        return cf.compare(self.run(old, repeats), self.run(new, repeats))

    def investigate(self, old, new, max_runs=None):
        return confirmed(
            self.run(old), self.run(new), lambda id: [self.result(rates, int(id)) for rates in (old, new)], max_runs
        )


def confirmed(old, new, rerun, max_runs=None):
    """The comparison that confirming ends with. `rerun(id)` gives a fresh result of each version."""
    budget = default_budget(inner(old), inner(new)) if max_runs is None else max_runs
    rounds, record = [], {"id": "1", "strictness": STRICTNESS._asdict()}
    while True:
        runs = [with_reruns(run, [both[side] for both in rounds], record) for side, run in enumerate((old, new))]
        found = cf.compare(*runs)
        if not (ids := next_round(inner(found).flips, budget - 2 * len(rounds))):
            return found
        rounds += map(rerun, ids)


def with_reruns(run, reruns, investigation):
    return cf.Run(replace(inner(run).header, investigation=investigation), run.results, reruns=reruns)


def passes_made(found):
    """Its case runs, over those of one pass of each version."""
    data = inner(found)
    return sum(len(run.results) + len(run.reruns) for run in (data.old, data.new)) / (2 * len(data.pairs))


def with_dead_cases(rates, count):
    """The last `count` cases now always fail."""
    return [*rates[:-count], *[0] * count]
