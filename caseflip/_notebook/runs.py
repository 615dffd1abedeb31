"""Two runs from the parameters of a notebook for one's own graph."""

import os
from datetime import datetime
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError, counted
from caseflip._base.files import StrPath
from caseflip._base.text import visible
from caseflip._model.run import Run
from caseflip._notebook.advice import for_the_parameter_cell
from caseflip._notebook.parameters import Parameter, shown_path
from caseflip._notebook.resuming import RunFile, interruptible
from caseflip._notebook.stale import forget_on_failure
from caseflip._notebook.version import Version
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
    **options: Any,
) -> tuple[Run, Run]:
    """The old run and the new: a graph is run now and saved under `folder`, and a saved run is read.

    `old` and `new` are each "FILE.py:NAME", "module:NAME", "langgraph.json[:NAME]", a graph, a Target, a Run or the
    path of one.
    `input` and `answer` are keys of the state, and each `_field` is a column of the set's file. `options` go to
    `evaluate`. The environment variables CASEFLIP_OLD, _NEW, _SET, _INPUT and so on take the place of the
    arguments. Earlier reports in `folder` are removed, so that they cannot pass for these runs'.

    After an interrupt, the same call goes on where it stopped, unless the code or the cases have changed.
    """
    given = {"OLD": old, "NEW": new, "SET": evalset, "INPUT": input, "ANSWER": answer, "SCORERS": scorers}
    given |= {"INPUT_FIELD": input_field, "EXPECTED_FIELD": expected_field, "ID_FIELD": id_field}
    parameters = {name: Parameter.of(name, value) for name, value in given.items()}
    out = Path(folder).expanduser().resolve()
    with for_the_parameter_cell(), interruptible():
        _clear_reports(out, parameters["SET"])
        runs = _two_runs(parameters, out, options)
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
    runs = {side: run for side, parameter in sides.items() if (run := _saved(parameter, base))}
    cases = _cases(parameters) if len(runs) < len(sides) else None
    # Both are loaded before either runs, so that a slip in the second costs nothing.
    versions = {side: Version(graph, parameters) for side, graph in sides.items() if side not in runs}
    kept = {parameter.path for parameter in sides.values() if parameter.names_a_run}
    files = {side: RunFile(_unclaimed(folder / "runs", side, kept)) for side in versions}
    for side, version in versions.items():
        runs[side] = _run(version, cases, files[side], base, {"name": _run_name(side, sides, runs), **options})
    for file in files.values():
        file.close()
    return runs["old"], runs["new"]


def _run(version: Version, cases: Any, file: RunFile, base: Path, options: dict[str, Any]) -> Run:
    shown = version.graph.shown(base)
    if aside := file.open(version.origin(cases, options), options.get("resume")):
        _say(
            f"{shown} starts from the first case: {aside.reason}. "
            f"The unfinished run is now {shown_path(aside.path, base)}."
        )
    earlier = file.earlier_results()
    with file.running(version.files):
        run = version.evaluate(cases, **options | {"out": file.path, "resume": file.resume})
    _say(_what_ran(shown, earlier, len(run.results), file.resume) + f" saved the run as {shown_path(file.path, base)}")
    return run


def _what_ran(shown: str, reused: int, total: int, resume: object) -> str:
    if not reused:
        return f"Ran {shown}, and"
    source = "the last run" if resume == "errors" else "the interrupted attempt"
    return f"For {shown}, reused {counted(reused, 'result')} of {source}, ran {total - reused:,} now, and"


def _announce(parameters: dict[str, Parameter]) -> Path:
    """Say which values are in force, and return the one folder that all the paths shown start from."""
    typed = [parameter for parameter in parameters.values() if parameter.is_from_environment]
    base = typed[0].base if typed else Path.cwd()
    _say(f"Values used, with paths from {'where you ran jupyter' if typed else 'this notebook'}:")
    for name, parameter in parameters.items():
        is_key = name in ("INPUT", "ANSWER") or name.endswith("_FIELD")
        if parameter.value and (parameter.is_text or (is_key and isinstance(parameter.value, list))):
            value = parameter.value if is_key else parameter.shown(base)
            _say(f"  {name} = {value}" + (f" (from {parameter.name})" if parameter.is_from_environment else ""))
        elif parameter.value is not None:
            _say(f"  {name} = a {type(parameter.value).__name__} made in the notebook")
    return base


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
