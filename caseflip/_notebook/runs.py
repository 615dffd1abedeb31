"""What a notebook for one's own graph needs: two runs from its parameters, and tables that hide nothing."""

import contextlib
import dataclasses
import os
from datetime import datetime
from pathlib import Path
from typing import Any

from caseflip._base.errors import EvalError
from caseflip._base.files import StrPath
from caseflip._base.text import visible
from caseflip._graph.target import Target
from caseflip._model.run import Run
from caseflip._notebook.advice import for_the_parameter_cell
from caseflip._notebook.kernel import launch_folder
from caseflip._report import REPORTS, remove_reports
from caseflip._usercode.loading import load_object
from caseflip._usercode.own_imports import OwnImports


@dataclasses.dataclass(frozen=True)
class _Parameter:
    """A value, and the folder that a relative path in it starts from."""

    name: str
    value: Any
    base: Path

    @classmethod
    def of(cls, name: str, given: Any) -> "_Parameter":
        if typed := os.environ.get(f"CASEFLIP_{name}"):
            return cls(f"CASEFLIP_{name}", typed, launch_folder())
        return cls(name, given, Path.cwd())

    @property
    def is_text(self) -> bool:
        return isinstance(self.value, str | os.PathLike)

    @property
    def is_from_environment(self) -> bool:
        return self.name.startswith("CASEFLIP_")

    def shown(self, base: Path) -> str:
        """With any file's path starting from `base`."""
        if not self.is_text:
            return self.name
        text: str = os.fspath(self.value)
        if self.names_a_run:
            return _shown(self.path, base)
        where, colon, name = text.rpartition(":")
        is_file = where.endswith(".py") or os.sep in where
        return _shown(dataclasses.replace(self, value=where).path, base) + colon + name if is_file else text

    @property
    def path(self) -> Path:
        return Path(self.base, os.path.expanduser(self.value)).resolve()

    @property
    def names_a_run(self) -> bool:
        """A path with no `:NAME` after it."""
        if not self.is_text:
            return False
        _, colon, name = os.fspath(self.value).rpartition(":")
        return not (colon and name.replace(".", "_").isidentifier()) and self.path.suffix != ".py"

    def load(self) -> Any:
        if not self.is_text:
            return self.value
        with contextlib.chdir(self.base):
            try:
                return load_object(os.path.expanduser(self.value))
            except EvalError as error:
                raise EvalError(f"{self.name}: {error}\nA relative path starts from {self.base}.") from error


def two_runs(
    old: Any,
    new: Any,
    evalset: Any = None,
    *,
    folder: StrPath,
    input: Any = None,
    answer: Any = None,
    scorers: Any = None,
    **options: Any,
) -> tuple[Run, Run]:
    """The old run and the new: a graph is run now and saved under `folder`, and a saved run is read.

    `old` and `new` are each "FILE.py:NAME", "module:NAME", a graph, a Target, a Run or the path of one.
    `options` go to `evaluate`. The environment variables CASEFLIP_OLD, _NEW, _SET, _INPUT, _ANSWER and
    _SCORERS take the place of the arguments. Earlier reports in `folder` are removed, so that they cannot pass
    for these runs'.
    """
    given = {"OLD": old, "NEW": new, "SET": evalset, "INPUT": input, "ANSWER": answer, "SCORERS": scorers}
    parameters = {name: _Parameter.of(name, value) for name, value in given.items()}
    out = Path(folder).expanduser().resolve()
    with for_the_parameter_cell():
        _clear_reports(out, parameters["SET"])
        return _two_runs(parameters, out, options)


def _clear_reports(folder: Path, evalset: _Parameter) -> None:
    if evalset.is_text and evalset.path in [folder / name for name in REPORTS]:
        raise EvalError(f"{evalset.name}: a report would be written over {evalset.path}. Choose another folder as OUT.")
    remove_reports(folder)


def _two_runs(parameters: dict[str, _Parameter], folder: Path, options: dict[str, Any]) -> tuple[Run, Run]:
    versions = {"old": parameters["OLD"], "new": parameters["NEW"]}
    ports = {"input": parameters["INPUT"].value, "answer": parameters["ANSWER"].value}
    base = _announce(parameters)
    runs = {side: run for side, version in versions.items() if (run := _saved(version, base))}
    graphs = {side: version for side, version in versions.items() if side not in runs}
    cases = _cases(parameters["SET"]) if graphs else None
    # Both are loaded before either runs, so that a slip in the second costs nothing.
    loaded = {side: _Loaded(graph, parameters["SCORERS"]) for side, graph in graphs.items()}
    kept = {version.path for version in versions.values() if version.names_a_run}
    for side, graph in loaded.items():
        out = _unclaimed(folder / "runs", side, kept)
        runs[side] = graph.evaluate(cases, ports, name=_run_name(side, versions, runs), out=out, **options)
        _say(f"Ran {graphs[side].shown(base)}, and saved the run as {_shown(out, base)}")
    return runs["old"], runs["new"]


def _announce(parameters: dict[str, _Parameter]) -> Path:
    """Say which values are in force, and return the one folder that all the paths shown start from."""
    typed = [parameter for parameter in parameters.values() if parameter.is_from_environment]
    base = typed[0].base if typed else Path.cwd()
    _say(f"Values used, with paths from {'where you ran jupyter' if typed else 'this notebook'}:")
    for name, parameter in parameters.items():
        if parameter.is_text and parameter.value:
            value = parameter.value if name in ("INPUT", "ANSWER") else parameter.shown(base)
            _say(f"  {name} = {value}" + (f" (from {parameter.name})" if parameter.is_from_environment else ""))
        elif parameter.value is not None:
            _say(f"  {name} = a {type(parameter.value).__name__} made in the notebook")
    return base


def _saved(version: _Parameter, base: Path) -> Run | None:
    if version.value is None or version.value == "":
        raise EvalError(f"{version.name} is not set. Name a graph as FILE.py:NAME, or a saved run.")
    if isinstance(version.value, Run):
        return version.value
    if not version.names_a_run:
        return None
    run = Run.load(version.path)
    saved = datetime.fromtimestamp(version.path.stat().st_mtime).astimezone()
    _say(
        f'Read "{run.name}" from {_shown(version.path, base)}, saved {saved:%Y-%m-%d %H:%M %Z}. '
        "It shows the graph as it was then."
    )
    return run


def _cases(evalset: _Parameter) -> Any:
    from caseflip._sets.evalset import EvalSet

    if evalset.value is None:
        raise EvalError("A graph needs cases to run on. Name the eval set's file in SET or CASEFLIP_SET.")
    return EvalSet.load(evalset.path) if evalset.is_text else evalset.value


def _run_name(side: str, versions: dict[str, _Parameter], runs: dict[str, Run]) -> str:
    """The NAME in a reference, unless that would not tell the two versions apart."""
    names = {
        key: runs[key].name if version.names_a_run else os.fspath(version.value).rpartition(":")[2]
        for key, version in versions.items()
        if version.is_text
    }
    return names[side] if side in names and len(set(names.values())) == len(names) else side


def _unclaimed(folder: Path, stem: str, kept: set[Path]) -> Path:
    """Yesterday's new run is often today's old one, and must not be written over."""
    path = folder / f"{stem}.jsonl"
    return folder / f"{stem}-2.jsonl" if path.resolve() in kept else path


def _shown(path: Path, base: Path) -> str:
    # Relative, so that it can be pasted into a parameter, and holds no one's home folder.
    try:
        return Path(os.path.relpath(path, base)).as_posix()
    except ValueError:
        return str(path)


def _say(line: str) -> None:
    print(visible(line))


class _Loaded:
    """A graph and its scorers, as their files are now."""

    def __init__(self, graph: _Parameter, scorers: _Parameter) -> None:
        self._base = graph.base
        # A graph that the notebook made lives among the notebook's own imports.
        self._entered = OwnImports().entered if graph.is_text else contextlib.nullcontext
        with self._entered():
            self._target, self._scorers = graph.load(), scorers.load()

    def evaluate(self, cases: Any, ports: dict[str, Any], **options: Any) -> Run:
        from caseflip._run.evaluate import evaluate

        target = self._target if isinstance(self._target, Target) else Target(self._target)
        target = dataclasses.replace(target, **{name: key for name, key in ports.items() if key is not None})
        with self._entered(), contextlib.chdir(self._base):
            return evaluate(target, cases, self._scorers, **options)
