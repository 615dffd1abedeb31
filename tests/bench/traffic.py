"""How `investigate` does on turns imported from tau-airline, with a loopback model that plays the recordings back.

    CASEFLIP_DATA=... python tests/bench/traffic.py [SEEDS] [FIRST_SEED]

The playback rewords all free text, and strays in 3% of its calls. Each seed investigates three changes against git:
a rewording of the prompt; the same with a planted line that changes one argument of one tool; and that again after
`accept`. It prints a line of JSON for each seed, and then the totals.
"""

import io
import json
import os
import random
import re
import socketserver
import sys
import tempfile
import threading
from collections import Counter
from contextlib import chdir, redirect_stderr, redirect_stdout
from http.server import BaseHTTPRequestHandler
from pathlib import Path

import caseflip as cf
from caseflip._base.wrapping import inner

sys.path.insert(0, str(Path(__file__).parents[1] / "helpers"))
from repositories import commit, write

SOURCE = Path(os.environ["CASEFLIP_DATA"], "tau-airline", "gpt-4o-airline.json")
STRAYS = 0.03
PLANTED = 'When you call {}, always set {} to "preferred".'
FREE_TEXT = ("thought", "summary")
SYNONYMS = {
    "reservation": "booking",
    "successfully": "now",
    "assistance": "help",
    "assist": "help",
    "provide": "give me",
    "proceed": "go ahead",
    "further": "more",
    "would like": "want",
    "let me know": "tell me",
    "Here are": "These are",
    "details": "particulars",
    "total": "overall",
    "should": "must",
    "user": "customer",
}
OPENINGS = ("", "Certainly. ", "Thanks for waiting. ", "All right. ")
CLOSINGS = ("", " Is there anything else?", " I am here to help.")


def reworded(text, chance, share=0.5):
    words = re.compile(rf"\b({'|'.join(SYNONYMS)})\b")
    return words.sub(lambda found: SYNONYMS[found[0]] if chance.random() < share else found[0], text)


class Playback(socketserver.TCPServer):
    """It finds the turn by the conversation so far, and says what the agent said next."""

    def __init__(self, turns):
        super().__init__(("127.0.0.1", 0), Handler)
        self.chance = random.Random()
        self.snapshots = {tuple(said["content"] for said in case.input): case.expected["snapshot"] for case in turns}
        self.calls = [call for case in turns for call in case.expected["snapshot"]["tools"]]
        self.answers = [answer for case in turns if (answer := case.expected["snapshot"].get("answer"))]

    def reply(self, prompt, *messages):
        asked = max(at for at, message in enumerate(messages) if message["role"] == "human")
        snapshot = self.snapshots[tuple(message["content"] for message in messages[: asked + 1])]
        done = sum(message["role"] == "ai" for message in messages[asked:])
        call = next(iter(snapshot["tools"][done:]), None)
        answer = snapshot.get("answer", "")
        if self.chance.random() < STRAYS:
            call, answer = self.chance.choice([None, self.chance.choice(self.calls)]), self.chance.choice(self.answers)
        if call is None:
            return {
                "content": self.chance.choice(OPENINGS) + reworded(answer, self.chance) + self.chance.choice(CLOSINGS)
            }
        arguments = dict(call["arguments"])
        for name, value in call["arguments"].items():
            if name in FREE_TEXT:
                arguments[name] = reworded(value, self.chance)
            elif PLANTED.format(call["name"], name) in prompt["content"]:
                arguments[name] = "preferred"
        return {"content": "", "tool_calls": [{"id": f"new_{done}", "name": call["name"], "args": arguments}]}


class Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        reply = self.server.reply(*json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        self.wfile.write(b"HTTP/1.0 200 OK\r\n\r\n" + json.dumps(reply).encode())


def trial(seed, turns, playback, prompt):
    chance = random.Random(seed)
    playback.chance.seed(seed)
    arguments = {}
    for call in playback.calls:
        arguments.setdefault(call["name"], set()).update(call["arguments"].keys() - FREE_TEXT)
    # The tools take turns, so that the rare ones are tried as often as the common ones.
    tool = (tools := sorted(name for name in arguments if arguments[name]))[seed % len(tools)]
    line = PLANTED.format(tool, chance.choice(sorted(arguments[tool])))
    agent = Path(__file__).with_name("traffic_agent.py").read_text()
    commit(Path(), {"agent.py": agent, "prompt.md": prompt, "tools.json": json.dumps(sorted(arguments))})

    def investigated(lines, cases):
        write(Path(), {"prompt.md": "\n".join(lines)})
        return cf.investigate("agent.py:graph", cases, against="main")

    lines = [reworded(text, chance, 0.1) for text in prompt.split("\n")]
    harmless = investigated(lines, turns)
    lines.insert(chance.randrange(len(lines)), line)
    planted = investigated(lines, turns)
    accepted = investigated(lines, cf.accept(planted.new, turns, reason="It is meant."))
    blamed = [text for found in planted.culprits for text in found.patch.split("\n") if re.match(r"\+(?!\+\+)", text)]
    calling = {case.id for case in turns if tool in case.tags}
    return {
        "seed": seed,
        "line": line,
        "turns with the tool": len(calling),
        "changed": len(planted.newly_broken),
        "wrongly named": sorted(set(planted.newly_broken) - calling),
        "reproduced": harmless.old_accuracy,
        "harmless": harmless.verdict().status,
        "planted": planted.verdict().status,
        "named": blamed == [f"+{line}"],
        "blamed": blamed,
        "accepted": accepted.verdict().status,
        "reruns": [len(inner(one.new).reruns) * 2 for one in (harmless, planted, accepted)],
    }


def main(seeds=20, first=0):
    turns = cf.from_traffic(SOURCE, messages="traj")
    prompt = json.loads(SOURCE.read_bytes())[0]["traj"][0]["content"]
    rows = []
    with Playback(turns) as playback, tempfile.TemporaryDirectory() as folder:
        threading.Thread(target=playback.serve_forever, daemon=True).start()
        os.environ.update(PLAYBACK_PORT=str(playback.server_address[1]), TOOL_TRACE=f"{folder}/trace.txt")
        for seed in range(first, first + seeds):
            with chdir(tempfile.mkdtemp(dir=folder)), redirect_stdout(io.StringIO()), redirect_stderr(io.StringIO()):
                rows.append(trial(seed, turns, playback, prompt))
            print(json.dumps(rows[-1]), flush=True)
        print("A tool ran." if Path(folder, "trace.txt").exists() else "No tool ran.")
    for key in ("harmless", "planted", "named", "accepted"):
        print(key, dict(Counter(row[key] for row in rows)))


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
