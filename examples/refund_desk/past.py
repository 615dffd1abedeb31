"""A past for the refund desk, made on the spot: a repository, a week of chats, and a folder of runs."""

import json
import os
import runpy
import shutil
import stat
import subprocess
from contextlib import chdir
from itertools import product
from pathlib import Path

import stand_in
from langchain_core.messages import convert_to_openai_messages

import caseflip as cf

HERE = Path(__file__).parent
OPENINGS = [
    "I would like a refund.",
    "The lamp came broken, so please refund me.",
    "Wrong size. Can I get a refund? Write to kim@example.com.",
    "Where is my parcel?",
    "Has my package left your warehouse yet?",
]
# Each made-up model's share of wrong replies, and the tokens that it spends on thinking in each call.
MODELS = {"small": (0.4, 0), "medium": (0.1, 60), "wordy": (0.3, 180), "large": (0.0, 240)}


def repository(folder: Path) -> Path:
    """The agent, committed on `main` in a new folder `shop`."""
    shop = _emptied(folder / "shop")
    for name in ("agent.py", "evals.py", "stand_in.py", "prompt.txt", "cases.yaml"):
        shutil.copy(HERE / name, shop)
    (shop / ".gitignore").write_text("__pycache__/\n")
    _git(shop, "init", "--initial-branch=main")
    _commit(shop, "Open the refund desk")
    stand_in.times_asked.clear()
    return shop


def rewrite_prompt(shop: Path) -> None:
    shutil.copy(HERE / "new_prompt.txt", shop / "prompt.txt")


def chats(shop: Path, file: Path) -> Path:
    """What the agent said to 15 customers, as a line of chat messages for each."""
    graph = _agent(shop)["graph"]
    with file.open("w", encoding="utf-8") as log:
        for number, (opening, order) in enumerate(product(OPENINGS, ("11", "12", "13")), 1):
            messages = []
            for said in (opening, f"Order {order}, please."):
                messages = graph.invoke({"messages": [*messages, ("user", said)]})["messages"]
            print(json.dumps({"id": f"chat-{number}", "messages": convert_to_openai_messages(messages)}), file=log)
    return file


def nightly_runs(folder: Path) -> Path:
    """A run of the cases on each of 16 nights. The prompt is rewritten before the eleventh."""
    shop, runs = repository(folder), _emptied(folder / "nightly")
    for night in range(1, 17):
        if night == 11:
            rewrite_prompt(shop)
            _commit(shop, "Shorten the prompt")
        _run(shop, _agent(shop)["graph"], f"night {night}", repeats=1).save(runs / f"{night:02}.jsonl")
    return runs


def model_runs(folder: Path) -> Path:
    """A run of the cases on each of four made-up models, with ten repeats."""
    shop, runs = repository(folder), _emptied(folder / "models")
    for name, (slips, thinking) in MODELS.items():
        agent = _agent(shop)
        agent["llm"].slips, agent["llm"].thinking = slips, thinking
        _run(shop, agent["graph"], name, repeats=10).save(runs / f"{name}.jsonl")
    return runs


def _agent(shop: Path) -> dict:
    return runpy.run_path(str(shop / "agent.py"))


def _run(shop: Path, graph, name: str, repeats: int) -> cf.Run:
    # A run notes the commit of the current folder.
    with chdir(shop):
        target, cases = cf.Target(graph, user=cf.users.scripted), cf.EvalSet.load("cases.yaml")
        return cf.evaluate(target, cases, cf.scorers.contains(), name=name, repeats=repeats)


def _commit(shop: Path, message: str) -> None:
    _git(shop, "add", "--all")
    _git(shop, "commit", "--message", message)


def _git(shop: Path, *arguments: str) -> None:
    """With no setting of the reader's and a fixed date, so that the commits are the same on every machine."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("GIT_")}
    env |= {"GIT_CONFIG_GLOBAL": os.devnull, "GIT_CONFIG_NOSYSTEM": "1"}
    for role in ("AUTHOR", "COMMITTER"):
        env |= {f"GIT_{role}_NAME": "example", f"GIT_{role}_EMAIL": "", f"GIT_{role}_DATE": "2026-01-01T00:00Z"}
    subprocess.run(["git", *arguments], cwd=shop, env=env, check=True, capture_output=True)


def _emptied(folder: Path) -> Path:
    # Windows will not delete git's objects, which are read-only.
    for file in folder.glob(".git/objects/*/*"):
        file.chmod(stat.S_IREAD | stat.S_IWRITE)
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    return folder
