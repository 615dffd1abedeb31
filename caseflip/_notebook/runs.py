"""Two runs from the parameters of a notebook for one's own graph."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, counted
from caseflip._base.files import StrPath
from caseflip._base.text import visible
from caseflip._base.wrapping import inner
from caseflip._model.run import Run
from caseflip._notebook.advice import for_the_parameter_cell
from caseflip._notebook.parameters import Parameter, shown_path
from caseflip._notebook.resuming import RunFile, interruptible
from caseflip._notebook.side import Side
from caseflip._notebook.stale import forget_on_failure
from caseflip._report import REPORTS, remove_reports


def two_runs(
    old: Any,
    new: Any,
    evalset: Any = None,
    *,
    folder: StrPath,
    input: Any = None,
    answer: Any = None,
    scorers: Any = None,
    input_field: Any = None,
    expected_field: Any = None,
    id_field: str | None = None,
    confirm: bool = False,
    **options: Any,
) -> tuple[Run, Run]:
    """The old run and the new: a graph is run now and saved under `folder`, and a saved run is read.

    `old` and `new` are each "FILE.py:NAME", "module:NAME", "langgraph.json[:NAME]", a graph, a Target, a Run or the
    path of one. `input` and `answer` are keys of the state, and each `_field` is a column of the set's file.
    `options` go to `evaluate`. With `confirm`, they go to `investigate`, which reruns the cases that flipped.

    The environment variables CASEFLIP_OLD, _NEW, _SET, _INPUT and so on take the place of the arguments. Earlier
    reports in `folder` are removed, so that they cannot pass for these runs'.

    After an interrupt, the same call goes on where it stopped, unless the code or the cases have changed.
    """
    given = {"OLD": old, "NEW": new, "SET": evalset, "INPUT": input, "ANSWER": answer, "SCORERS": scorers}
    given |= {"INPUT_FIELD": input_field, "EXPECTED_FIELD": expected_field, "ID_FIELD": id_field}
    given |= {"REPEATS": options.get("repeats", 1), "CONFIRM": confirm}
    parameters = {name: Parameter.of(name, value) for name, value in given.items()}
    out = Path(folder).expanduser().resolve()
    with for_the_parameter_cell(), interruptible():
        _clear_reports(out, parameters["SET"])
        runs = _two_runs(parameters, out, options)
    inner(runs[1]).has_parameter_cell = True
    # A Run that the user made is theirs, and may be saved nowhere.
    forget_on_failure(runs, out, but=(old, new))
    return runs


def _clear_reports(folder: Path, evalset: Parameter) -> None:
    if evalset.is_text and evalset.path in [folder / name for name in REPORTS]:
        raise EvalError(f"{evalset.name}: a report would be written over {evalset.path}. Choose another folder as OUT.")
    remove_reports(folder)


def _two_runs(parameters: dict[str, Parameter], folder: Path, options: dict[str, Any]) -> tuple[Run, Run]:
    sides = {"old": parameters["OLD"], "new": parameters["NEW"]}
    base = _announce(parameters)
    options = options | {"repeats": parameters["REPEATS"].count()}
    confirm = parameters["CONFIRM"].is_on()
    runs = {side: run for side, parameter in sides.items() if (run := _saved(parameter, base))}
    if len(runs) == len(sides):
        return runs["old"], runs["new"]
    if confirm and runs:
        saved = sides[next(iter(runs))].name
        raise EvalError(
            f"CONFIRM reruns both versions, and {saved} is a saved run. Name its graph, or turn CONFIRM off."
        )
    cases = _cases(parameters)
    # Both are loaded before either runs, so that a slip in the second costs nothing.
    versions = {side: Side(graph, parameters) for side, graph in sides.items() if side not in runs}
    names = {side: _run_name(side, sides, runs) for side in versions}
    if confirm:
        return _confirm(versions, names, cases, folder / "runs" / "confirmed", base, options)
    kept = {parameter.path for parameter in sides.values() if parameter.names_a_run}
    files = {side: RunFile(_unclaimed(folder / "runs", side, kept)) for side in versions}
    for side, version in versions.items():
        runs[side] = _run(version, cases, files[side], base, {"name": names[side], **options})
    for file in files.values():
        file.close()
    return runs["old"], runs["new"]


def _run(version: Side, cases: Any, file: RunFile, base: Path, options: dict[str, Any]) -> Run:
    shown = version.graph.shown(base)
    if aside := file.open(version.parts(cases, options["repeats"]), options.get("resume")):
        _say(
            f"{shown} starts from the first case: {aside.reason}. "
            f"The unfinished run is now {shown_path(aside.path, base)}."
        )
    with file.running(version.files):
        run = version.evaluate(cases, **options | {"out": file.path, "resume": file.resume})
    ran = _what_ran(shown, inner(run).header.reused or 0, len(run.results))
    _say(f"{ran}, and saved the run as {shown_path(file.path, base)}")
    return run


def _confirm(
    versions: dict[str, Side], names: dict[str, str], cases: Any, folder: Path, base: Path, options: dict[str, Any]
) -> tuple[Run, Run]:
    from caseflip._notebook.confirming import confirmed_runs

    old, new = confirmed_runs(versions, names, cases, folder, options)
    shown = " and ".join(version.graph.shown(base) for version in versions.values())
    reruns = len(inner(old).reruns) + len(inner(new).reruns)
    ran = _what_ran(
        shown, (inner(new).header.investigation or {})["reused"], len(old.results) + len(new.results) + reruns
    )
    _say(f"{ran}, and saved the runs in {shown_path(folder, base)}")
    _say(f"They hold {counted(reruns, 'rerun')} of the cases that flipped." if reruns else "No case was rerun.")
    return old, new


def _what_ran(shown: str, reused: int, total: int) -> str:
    if not reused:
        return f"Ran {shown}"
    return f"For {shown}, reused {counted(reused, 'result')} of an earlier attempt, ran {total - reused:,} now"


def _announce(parameters: dict[str, Parameter]) -> Path:
    """Say which values are in force, and return the one folder that all the paths shown start from."""
    typed = [parameter for parameter in parameters.values() if parameter.is_from_environment]
    base = typed[0].base if typed else Path.cwd()
    _say(f"Values used, with paths from {'where you ran jupyter' if typed else 'this notebook'}:")
    for name, parameter in parameters.items():
        if parameter.value is not None:
            source = f" (from {parameter.name})" if parameter.is_from_environment else ""
            _say(f"  {name} = {_shown_value(name, parameter, base)}{source}")
    return base


def _shown_value(name: str, parameter: Parameter, base: Path) -> str:
    names_a_file = name in ("OLD", "NEW", "SET", "SCORERS")
    if names_a_file and parameter.is_text and parameter.value:
        return parameter.shown(base)
    if names_a_file or callable(parameter.value):
        return f"a {type(parameter.value).__name__} made in the notebook"
    return str(parameter.value)


def _saved(version: Parameter, base: Path) -> Run | None:
    if version.value is None or version.value == "":
        raise EvalError(f"{version.name} is not set. Name a graph as FILE.py:NAME, or a saved run.")
    if isinstance(version.value, Run):
        return version.value
    if not version.names_a_run:
        return None
    run = Run.load(version.path)
    saved = datetime.fromtimestamp(version.path.stat().st_mtime).astimezone()
    _say(
        f'Read "{run.name}" from {shown_path(version.path, base)}, saved {saved:%Y-%m-%d %H:%M %Z}. '
        "It shows the graph as it was then."
    )
    return run


def _cases(parameters: dict[str, Parameter]) -> Any:
    from caseflip._sets.evalset import EvalSet

    evalset = parameters["SET"]
    fields = {role: parameters[f"{role.upper()}_FIELD"].value for role in ("input", "expected", "id")}
    if evalset.value is None:
        raise EvalError("A graph needs cases to run on. Name the eval set's file in SET or CASEFLIP_SET.")
    if evalset.is_text:
        return EvalSet.load(evalset.path, **fields)
    if named := [f"{role.upper()}_FIELD" for role, field in fields.items() if field is not None]:
        raise EvalError(f"{named[0]} names a column of a file, and SET is not a file. Set it to None.")
    return evalset.value


def _run_name(side: str, versions: dict[str, Parameter], runs: dict[str, Run]) -> str:
    """The NAME in a reference, unless that would not tell the two versions apart."""
    names = {
        key: runs[key].name if version.names_a_run else os.fspath(version.value).rpartition(":")[2]
        for key, version in versions.items()
        if version.names_a_run or (version.is_text and ":" in os.fspath(version.value))
    }
    return names[side] if side in names and len(set(names.values())) == len(names) else side


def _unclaimed(folder: Path, stem: str, kept: set[Path]) -> Path:
    """Yesterday's new run is often today's old one, and must not be written over."""
    path = folder / f"{stem}.jsonl"
    return folder / f"{stem}-2.jsonl" if path.resolve() in kept else path


def _say(line: str) -> None:
    print(visible(line))
