"""The real search on outcomes drawn by chance: one of 20 edits lowers one case's pass rate."""

import random
from collections import Counter

from chance_agents import Chance

from caseflip._base.wrapping import inner
from caseflip._investigate.bisect.bisection import Bisection
from caseflip._investigate.bisect.probes import PassCount, Prober
from caseflip._investigate.edits import ChangedFile


def searches(folder, before, after, trials):
    """How many name the edit alone, an innocent edit, or none; and their runs. Each follows a confirmed flip."""
    for side in ("old", "new"):
        (folder / side).write_text("".join(f"Rule {number}\n{side} wording {number}\n" for number in range(20)))
    file, draw = ChangedFile("prompt.txt", folder / "old", folder / "new"), random.Random(0)
    ended = Counter()
    for seen in confirmed_flips(before, after, trials):
        (fault,) = draw.choice(file.hunks)

        def trial(undone, ids, fault=fault):
            return [draw.random() < (before if fault in undone else after) for _ in ids]

        prober = Prober(trial, {"case": seen}, steady=False)
        named = {
            edit for cure in Bisection([file], prober).run(["case"]).findings for hunk in cure.hunks for edit in hunk
        }
        ended["none" if not named else "right" if named == {fault} and before > after else "innocent"] += 1
        ended["runs"] += prober.runs
    return ended


def confirmed_flips(before, after, count):
    """The tallies that the search starts from. Only flips that were confirmed get there, so they overstate the drop."""
    chance, found = Chance(), []
    while len(found) < min(count, 40):
        (pair,) = inner(chance.investigate([before], [after])).shared
        if pair.lost:
            old_held, old_total, new_held, new_total = pair.counts
            found.append((PassCount(old_held, old_total - old_held), PassCount(new_held, new_total - new_held)))
    return [found[number % len(found)] for number in range(count)]
