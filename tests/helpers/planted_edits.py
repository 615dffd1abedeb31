"""Seeded repositories whose working tree has many harmless edits and a planted fault, and a quick way to run them."""

import importlib
import random
import sys
from contextlib import contextmanager
from dataclasses import dataclass
from types import SimpleNamespace
from unittest import mock

from repositories import commit, write

import caseflip as cf
from caseflip._investigate.versions import from_git
from caseflip._investigate.versions.harness import Harness
from caseflip._investigate.versions.version import VersionFailed
from caseflip._model.case import case_digest, stored_case
from caseflip._model.draft import Draft, of_case
from caseflip._model.header import GraphShape, Header, SetInfo

KINDS = ("one", "long hunk", "two faults", "rename", "only together", "added file", "deleted file")
CASES = [cf.Case(f"c{number}", number, "done") for number in range(20)]

_MODULES, _STEPS, _RULES, _REWRITTEN = 3, 30, 20, 12

_AGENT = """\
from typing import TypedDict

from desk.logic import answer
from langgraph.graph import START, StateGraph

import caseflip as cf


class State(TypedDict, total=False):
    case: int
    answer: str


def reply(state, config):
    return {"answer": answer(state["case"], config["configurable"]["sample"])}


def setup(case, repeat):
    return {"config": {"configurable": {"sample": repeat}}}


graph = StateGraph(State).add_node(reply).add_edge(START, "reply").compile()
target = cf.Target(graph, input="case", answer="answer", setup=setup)
"""

_LOGIC = """\
import random
import re
from pathlib import Path

{imports}

HERE = Path(__file__).parent
TEXTS = "".join(path.read_text() for path in sorted(HERE.rglob("*.txt")))
VERSION = TEXTS + "".join(path.read_text() for path in sorted(HERE.glob("*.py")))
STEPS = [
{steps}
]


def told(verb, case):
    return sum(str(case) in cases.split() for cases in re.findall(verb + r" ([\\d ]+)", TEXTS))


def answer(case, sample):
    allowed = told("Allow", case) and not told("Refuse", case) and told("Doubt", case) < 2
    lucky = random.Random(f"{seed} {{case}} {{sample}} {{VERSION}}").random() < {rate}
    return "done" if allowed and lucky and all(step(case) for step in STEPS) else "sorry"
"""


@dataclass(frozen=True)
class Fault:
    """Undoing any one of `places`, each a file and a line, makes `ids` pass."""

    places: set[tuple[str, int]]
    ids: set[str]


def plant(folder, seed, kind, hunks, rate=1.0, broken=3):
    """Make the repository, with about `hunks` hunks, and return its faults. Each case passes at `rate`."""
    chance = random.Random(f"{seed} {kind}")
    victims = chance.sample(range(len(CASES)), 2 * broken)
    first, second = victims[:broken], victims[broken:]
    project = _Project(seed, rate, chance, allowed_apart=first if kind == "deleted file" else [])
    commit(folder, project.files())
    faults = [(project.plant(kind, first), first)]
    if kind == "two faults":
        faults.append((project.plant("one", second), second))
    project.edit_harmlessly(hunks)
    write(folder, files := project.files())
    return [Fault({_place(files, mark) for mark in marks}, {f"c{case}" for case in cases}) for marks, cases in faults]


def _place(files, mark):
    """`mark` is a file's name, or the text of the faulty line."""
    if mark in files:
        return mark, 1
    name = next(name for name, text in files.items() if mark in (text or ""))
    return name, files[name][: files[name].index(mark)].count("\n") + 1


class _Project:
    def __init__(self, seed, rate, chance, allowed_apart):
        self.seed, self.rate, self.chance = seed, rate, chance
        self.names = [f"step_{number}" for number in range(_STEPS)]
        self.bodies = [f"    limit = {100 + number}\n    return case < limit\n" for number in range(_STEPS)]
        self.rules = [f"Rule {number}: stay polite." for number in range(_RULES)]
        self.style = [f"Point {number} of the house style." for number in range(_REWRITTEN)]
        self.others = {
            "desk/prompts/usual.txt": f"Allow {_spelled(set(range(len(CASES))) - set(allowed_apart))}.\n",
            "desk/prompts/special.txt": f"Allow {_spelled([99, *allowed_apart])}.\n",
            "desk/prompts/unused.txt": "Nothing reads this.\n",
        }
        self.free = {"step": list(range(_STEPS)), "rule": list(range(_RULES))}
        self.hunks = 0

    def files(self):
        modules = {f"part_{part}": range(part, _STEPS, _MODULES) for part in range(_MODULES)}
        imports = [f"from desk.{module} import {self.names[at]}" for module, held in modules.items() for at in held]
        steps = "\n".join(f"    {name}," for name in self.names)
        return {
            ".gitignore": "__pycache__/\n",
            "agent.py": _AGENT,
            "desk/__init__.py": "",
            "desk/logic.py": _LOGIC.format(imports="\n".join(imports), steps=steps, seed=self.seed, rate=self.rate),
            "desk/prompts/rules.txt": "".join(f"# Part {at}\n{rule}\n" for at, rule in enumerate(self.rules)),
            "desk/prompts/style.txt": "".join(f"{line}\n" for line in self.style),
            **{
                f"desk/{module}.py": "\n\n".join(f"def {self.names[at]}(case):\n{self.bodies[at]}" for at in held)
                for module, held in modules.items()
            },
            **self.others,
        }

    def take(self, what):
        self.hunks += 1
        return self.free[what].pop(self.chance.randrange(len(self.free[what])))

    def plant(self, kind, cases):
        refusal = f"Refuse {_spelled(cases)}."
        if kind == "only together":
            return [self.reword(f"Doubt {_spelled(cases)}.") for _ in range(2)]
        if kind in ("added file", "deleted file"):
            name, text = ("new", refusal) if kind == "added file" else ("special", None)
            self.others |= {f"desk/prompts/{name}.txt": text, "desk/prompts/unused.txt": None, "NOTES.md": "New.\n"}
            self.hunks += 3
            return [f"desk/prompts/{name}.txt"]
        if kind == "long hunk":
            self.style = [line.replace("house", "new") for line in self.style]
            self.style[self.chance.randrange(_REWRITTEN)] = refusal
            self.hunks += 1
            return [refusal]
        if kind == "one" and self.chance.random() < 0.5:
            return [self.reword(refusal)]
        at, faulty = self.take("step"), f"return case not in {sorted(cases)}"
        self.bodies[at] = self.bodies[at].replace("return case < limit", faulty)
        if kind == "rename":
            # Half the time, of the very function that has the fault.
            renamed = at if self.chance.random() < 0.5 else self.chance.choice(self.free["step"])
            self.names[renamed] = f"check_{renamed}"
            self.hunks += 3
        return [faulty]

    def reword(self, words):
        at = self.take("rule")
        self.rules[at] = f"Rule {at}: {words}"
        return self.rules[at]

    def edit_harmlessly(self, hunks):
        while self.hunks < hunks:
            if self.free["rule"] and (self.chance.random() < 0.4 or not self.free["step"]):
                self.reword("stay kind.")
                continue
            at = self.take("step")
            line = f"    limit = {100 + at}\n"
            other = self.chance.choice(
                [f"    limit = {200 + at}\n", f"    # Generous.\n{line}", f"{line}    limit += 1\n"]
            )
            self.bodies[at] = self.bodies[at].replace(line, other)


def _spelled(cases):
    return " ".join(map(str, sorted(cases)))


def judge(culprits, faults):
    """Whether every fault was named by its very line, and whether anything else was named."""

    def is_at(culprit, fault):
        exact = culprit.lines[0] == culprit.lines[1] and (culprit.file, culprit.lines[0]) in fault.places
        return exact and fault.ids.issuperset(culprit.ids)

    named = all(any(is_at(culprit, fault) for culprit in culprits) for fault in faults)
    return named, not all(any(is_at(culprit, fault) for fault in faults) for culprit in culprits)


@contextmanager
def without_processes():
    """Each version is imported here and called without its graph. Git, the copy, reruns and the search stay real."""
    with mock.patch.object(from_git, "Launcher", lambda *arguments: SimpleNamespace(version=_version)):
        yield


@contextmanager
def _version(order, warn, see):
    answer = _import_answer(order.folder)

    def run(wanted, deliver):
        for id, repeat in wanted:
            draft, case = Draft(), CASES[int(id[1:])]
            draft.set_answer(answer(case.input, repeat))
            deliver(of_case(draft.result, id, repeat, stored_case(case), case_digest(stored_case(case))))

    unset = dict.fromkeys(("retired", "pins", "scorers", "versions"), {})
    shape = {"set": SetInfo("", None, 0, ""), "graph": GraphShape({}, []), "target": {"answer": "answer"}}
    header = Header(name="", repeats=1, commit=None, **shape, **unset)
    yield SimpleNamespace(header=header, harness=Harness(), run=run, environment={}, search_path=[])


def _import_answer(folder):
    with mock.patch.object(sys, "path", [str(folder), *sys.path]), mock.patch.object(sys, "dont_write_bytecode", True):
        importlib.invalidate_caches()
        try:
            return importlib.import_module("desk.logic").answer
        except (ImportError, NameError) as error:
            raise VersionFailed(str(error)) from error
        finally:
            for name in [name for name in sys.modules if name.partition(".")[0] == "desk"]:
                del sys.modules[name]
