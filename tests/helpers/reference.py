"""Writes docs/reference.md from the code's signatures, docstrings and help texts. Run it with `make reference`."""

import argparse
import inspect
import textwrap
from pathlib import Path

import caseflip as cf
from caseflip._cli import _parser

PAGE = Path(__file__).parents[2] / "docs/reference.md"
WIDTH = 120
OPENING = """\
# Reference

Every command and every public name. `make reference` writes this page from the code, and `help()` says more
about each function.

[Commands](#commands) · [caseflip](#caseflip) · [scorers](#caseflipscorers) · [users](#caseflipusers) ·
[views](#caseflipviews) · [notebook](#caseflipnotebook)

## Commands

| Exit code | Means |
|---|---|
| 0 | It worked, or the verdict is `pass` |
| 1 | The verdict is `fail`, or `lint` found an error |
| 2 | A mistake in the command or in a file. The message says which |
| 3 | The verdict is `undecided`, or a run has unmeasured cases |
| 70 | A fault in caseflip |"""
GUIDES = {
    "Case": "sets.md",
    "Cassette": "replay.md",
    "Comparison": "comparing.md",
    "EvalSet": "sets.md",
    "Result": "running.md#results",
    "Target": "running.md",
    "Verdict": "comparing.md",
}
# Only caseflip makes these, so how they are made is no promise.
GIVEN_OUT = {"Comparison", "EvalError", "EvalWarning", "Result", "Run", "ScriptedModel", "Verdict"}


def page():
    parts = [OPENING, *commands(), *module(cf), *(part for one in submodules() for part in module(one))]
    return "\n\n".join(parts) + "\n"


def commands():
    """An argument that several commands share has its row under the first."""
    (group,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    first_under = {}
    for name, parser in group.choices.items():
        rows, shared = [], {}
        for action in parser._actions:
            if action.dest == "help" or action.help == argparse.SUPPRESS:
                continue
            row = f"| `{in_cell(spelling(action))}` | {in_cell(meaning(action))} |"
            if action.option_strings and (earlier := first_under.setdefault(row, name)) != name:
                shared.setdefault(earlier, []).append(f"`{action.option_strings[-1]}`")
            else:
                rows.append(row)
        rows += [f"| {', '.join(flags)} | As for [{other}](#caseflip-{other}) |" for other, flags in shared.items()]
        yield f"### caseflip {name}"
        yield f"{sentence(parser.description)}."
        yield "\n".join(["| Argument | Means |", "|---|---|", *rows])


def spelling(action):
    value = action.metavar or ("|".join(action.choices) if action.choices else action.dest.upper())
    value = {0: "", "+": f"{value} ...", "*": f"{value} ...", "?": f"[{value}]"}.get(action.nargs, value)
    return f"{', '.join(action.option_strings)} {value}".strip()


def meaning(action):
    return sentence(action.help % vars(action)) + (". Required" if action.required and action.option_strings else "")


def sentence(text):
    return text[0].upper() + text[1:]


def in_cell(text):
    return text.replace("|", "\\|")


def submodules():
    return [cf.scorers, cf.users, cf.views, cf.notebook]


def module(owner):
    yield f"## {owner.__name__}"
    yield inspect.getdoc(owner)
    for name in owner.__all__:
        if not inspect.ismodule(member := getattr(owner, name)):
            yield f"### {name}"
            yield from a_class(name, member) if inspect.isclass(member) else a_function(name, member)


def a_function(name, function):
    yield f"```text\n{call(name, function)}\n```"
    yield summary(function)


def summary(function):
    return (inspect.getdoc(function) or "").split("\n\n")[0]


def a_class(name, kind):
    if name not in GIVEN_OUT:
        yield f"```text\n{call(name, kind)}\n```"
    yield inspect.cleandoc(kind.__doc__) + (f"\n\nSee [the guide]({GUIDES[name]})." if name in GUIDES else "")
    methods = [one for one, value in vars(kind).items() if not one.startswith("_") and is_method(value)]
    if methods and name != "ScriptedModel":
        yield "\n".join(a_method(one, getattr(kind, one)) for one in methods)


def is_method(value):
    return inspect.isfunction(value) or isinstance(value, classmethod)


def a_method(name, method):
    said = " ".join(summary(method).split())
    return wrapped(f"- `{' '.join(call(name, method).split())}`{': ' if said else ''}{said}", "  ")


def call(name, function):
    parameters = [one for one in inspect.signature(function).parameters.values() if one.name != "self"]
    bare = inspect.Signature([one.replace(annotation=one.empty) for one in parameters])
    return wrapped(f"{'await ' * inspect.iscoroutinefunction(function)}{name}{bare}".replace("<factory>", "{}"), "    ")


def wrapped(text, indent):
    return textwrap.fill(text, WIDTH, subsequent_indent=indent, break_long_words=False, break_on_hyphens=False)


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
