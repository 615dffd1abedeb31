"""How the rule for answers that are alike does on tau-airline's replies.

CASEFLIP_DATA=... python tests/bench/alike.py
"""

import json
import os
import random
import re
from collections import defaultdict
from itertools import combinations
from pathlib import Path

from caseflip._scorers.alike import answer_difference

REFUSAL = "I'm sorry, but I can't help with that request."


def replies():
    """For each task and tool result, the replies to it, each with the conversation until then."""
    found = defaultdict(list)
    for record in json.loads(Path(os.environ["CASEFLIP_DATA"], "tau-airline", "gpt-4o-airline.json").read_bytes()):
        messages = record["traj"][1:]
        for at, (before, reply) in enumerate(zip(messages, messages[1:], strict=False), start=1):
            if before["role"] == "tool" and before["content"] and reply["content"] and not reply.get("tool_calls"):
                found[record["task_id"], before["content"]].append((reply["content"], messages[:at]))
    return list(found.values())


def row(label, pairs):
    alike = sum(not answer_difference(old, new, lambda heard=heard: heard) for old, new, heard in pairs)
    print(f"| {label} | {len(pairs)} | {alike} ({alike / len(pairs):.0%}) |")


def main():
    groups, chance = replies(), random.Random(0)
    every = [reply for group in groups for reply in group]
    same = [(old, new, heard) for group in groups for (old, _), (new, heard) in combinations(group, 2)]
    print("| Pair | Pairs | Alike |\n|---|---|---|")
    row("Two replies to the same tool result", same)
    row("Two replies at random", [(chance.choice(every)[0], *chance.choice(every)) for _ in same])
    row("A reply and a refusal", [(text, REFUSAL, heard) for text, heard in every])
    edits = {
        "One amount changed": (r"\$\d+", "$98765"),
        '"has been" became "has not been"': ("has been", "has not been"),
    }
    for label, edit in edits.items():
        row(label, [(text, new, heard) for text, heard in every if (new := re.sub(*edit, text, count=1)) != text])


if __name__ == "__main__":
    main()
