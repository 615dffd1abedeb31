"""Everything that a release offered is still there, and is called in the same way. More may be added.

surface/ holds what `store` found on each release: 0.1 is commit 9fd43ab, and 0.2 is 23f39e7. Never write those again.
"""

import argparse
import csv
import inspect
import json
from functools import reduce
from pathlib import Path

import pytest

import caseflip as cf
from caseflip._cli import _parser

HERE = Path(__file__).parent
PRICES = {"gpt-test": (1, 2)}
POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


@pytest.fixture(params=sorted(folder.name for folder in (HERE / "surface").iterdir()))
def released(request):
    return lambda name: json.loads((HERE / "surface" / request.param / f"{name}.json").read_bytes())


def stored_comparison(folder="baseline"):
    return cf.compare(*(cf.Run.load(HERE / folder / f"{name}.jsonl") for name in ("old", "new")))


def callables():
    """Every public function, class and method."""
    for module in (cf, cf.scorers, cf.users, cf.views, cf.notebook):
        for name in module.__all__:
            value, whole = getattr(module, name), f"{module.__name__}.{name}".removeprefix("caseflip.")
            if inspect.isclass(value) and not issubclass(value, Exception) and name != "ScriptedModel":
                yield from (f"{whole}.{key}" for key in vars(value) if key[0] != "_" and callable(getattr(value, key)))
            # test_constructors.py has the forms of those that only caseflip itself need make.
            if callable(value) and name not in ("EvalError", "EvalWarning", "ScriptedModel", "Run", "Verdict"):
                yield whole


def parameters(name):
    """Each parameter's kind, then its default if it has one."""
    found = inspect.signature(reduce(getattr, name.split("."), cf)).parameters.values()
    return {one.name: [one.kind.name, *([] if one.default is one.empty else [repr(one.default)])] for one in found}


def attributes(diff):
    result = diff.old.results[0]
    chat = stored_comparison("baseline_0.2")
    talk = chat.old.results[0]
    objects = {
        "turn": talk.turns[0],
        "tool_use": talk.tool_log[0],
        "pause": talk.pauses[0],
        "worsened": chat.worsened[0],
        "score_change": diff.scores["exact"],
        "culprit": stored_comparison("format_2").culprits[0],
        "target": cf.Target(lambda: None),
        "cassette": cf.Cassette("calls.json"),
        "comparison": diff,
        "run": diff.old,
        "verdict": diff.verdict(),
        "cause": diff.causes[0],
        "path_change": diff.path_changes[0],
        "result": result,
        "case": result.case,
        "step": result.steps[0],
        "usage": result.steps[0].models["gpt-test"],
        "tool_call": result.tools[0],
        "score": result.scores["exact"],
        "set": cf.EvalSet([result.case]),
    }
    keys = {name: list(one) if isinstance(one, dict) else dir(one) for name, one in objects.items()}
    return {name: [key for key in found if not key.startswith("_")] for name, found in keys.items()}


def columns(diff):
    views, run = cf.views, diff.old
    of_comparison = [views.by_label, views.by_node, views.by_tag, views.cases, views.cheaper_and_broken, views.paths]
    of_comparison += [views.confusion, views.coverage, views.edges, views.failing_differently, views.mistakes]
    frames = {f"{view.__name__}(comparison)": view(diff) for view in [*of_comparison, views.rerouted]}
    frames |= {f"{view.__name__}(run)": view(run) for view in (views.cases, views.coverage, views.edges, views.ledger)}
    for name, source in {"run": run, "comparison": diff}.items():
        frames[f"cases({name}, state)"] = views.cases(source, state=["messages"])
        frames |= {f"money({name}, by={by})": views.money(source, PRICES, by=by) for by in ("node", "model", "spender")}
    frames |= {f"side_by_side(by={by})": views.side_by_side([run, diff.new], by=by) for by in ("run", "case")}
    frames["reliability(run)"] = views.reliability(run)
    frames["transitions"] = views.transitions(diff, lambda case, result: "right" if result.passed else "wrong")
    return {name: {"index": list(frame.index.names), "columns": list(frame)} for name, frame in frames.items()}


def key_paths(value, prefix=""):
    if isinstance(value, list):
        return {path for item in value for path in key_paths(item, f"{prefix}[]")}
    if not isinstance(value, dict) or prefix in (".causes[].old", ".causes[].new"):
        return {prefix}
    return {prefix}.union(*(key_paths(item, f"{prefix}.{key}") for key, item in value.items()))


def reports(diff, folder):
    diff.write(folder)
    found = {
        "files": sorted(path.name for path in folder.iterdir()),
        "json": json_keys(folder),
        "csv": next(csv.reader((folder / "cases.csv").read_text("utf-8-sig").splitlines())),
    }
    for name, stored in {"investigation": "format_2", "conversations": "baseline_0.2"}.items():
        stored_comparison(stored).write(folder)
        found[f"json of {name}"] = json_keys(folder)
    return found


def json_keys(folder):
    report = json.loads((folder / "eval_report.json").read_bytes())
    return sorted(key_paths(report) | {f".{key}" for key in report})


def arguments():
    """By command, what each flag takes. An argument with no flag goes by its position."""
    (commands,) = (action for action in _parser()._actions if isinstance(action, argparse._SubParsersAction))
    found = {name: {} for name in commands.choices}
    for name, command in commands.choices.items():
        positional = [action for action in command._actions if not action.option_strings]
        for action in command._actions:
            for flag in action.option_strings or [f"#{positional.index(action)}"]:
                found[name][flag] = {
                    "action": type(action).__name__,
                    "nargs": action.nargs,
                    "default": None if action.default is None else str(action.default),
                    "required": action.required,
                }
    return found


def store(release, reports_folder):
    diff = stored_comparison()
    found = {
        "signatures": {name: parameters(name) for name in callables()},
        "attributes": attributes(diff),
        "columns": columns(diff),
        "reports": reports(diff, reports_folder),
        "arguments": arguments(),
    }
    for name, content in found.items():
        lines = ",\n".join(f" {json.dumps(key)}: {json.dumps(value)}" for key, value in content.items())
        (HERE / "surface" / release / f"{name}.json").write_text(f"{{\n{lines}\n}}\n")


@pytest.fixture(scope="module")
def diff():
    return stored_comparison()


def kept(today, then):
    return [name for name in today if name in then]


def test_every_call_still_fits(released):
    for name, then in released("signatures").items():
        today = parameters(name)
        in_order = [key for key, (kind, *_) in then.items() if kind in POSITIONAL]
        assert list(today)[: len(in_order)] == in_order, name
        # A parameter that was required may gain a default, and one that took only a keyword may gain a position.
        for key in then.keys() & today.keys():
            if (then[key][0], today[key][0]) == ("KEYWORD_ONLY", "POSITIONAL_OR_KEYWORD"):
                today[key][0] = "KEYWORD_ONLY"
        assert {key: today.get(key, [])[: len(form)] for key, form in then.items()} == then, name
        required = [key for key, (kind, *default) in today.items() if not default and not kind.startswith("VAR_")]
        assert set(required) <= set(then), name


def test_every_attribute_is_still_there(released, diff):
    today = attributes(diff)
    for name, then in released("attributes").items():
        assert kept(today[name], then) == then, name


def test_every_view_keeps_its_index_and_its_columns_in_order(released, diff):
    today = columns(diff)
    for name, then in released("columns").items():
        assert today[name]["index"] == then["index"], name
        assert kept(today[name]["columns"], then["columns"]) == then["columns"], name


def test_the_reports_keep_their_files_keys_and_columns(released, diff, tmp_path):
    today = reports(diff, tmp_path)
    for name, then in released("reports").items():
        assert kept(today[name], then) == then, name


def test_every_command_keeps_its_arguments(released):
    today = arguments()
    for command, then in released("arguments").items():
        for flag, form in then.items():
            # An argument that was required may become optional.
            now = today[command][flag]
            assert now | {"required": now["required"] or form["required"]} == form, (command, flag)
        assert [flag for flag, form in today[command].items() if form["required"] and flag not in then] == []
