"""One of the two versions that a notebook runs."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from caseflip._base.jsonform import Json, digest, exact_json_form
from caseflip._base.ownership import own_modules
from caseflip._graph.target import Target
from caseflip._model.run import Run
from caseflip._notebook.parameters import Parameter
from caseflip._sets.evalset import pin_hashes
from caseflip._usercode.code_parts import code_parts, own_files
from caseflip._usercode.fresh import OwnImports

# Kept alive, so that no later object takes the id of one.
_objects: dict[int, object] = {}


class Side:
    """A graph and its scorers, as their files are now."""

    def __init__(self, graph: Parameter, parameters: dict[str, Parameter]) -> None:
        self.graph, self._parameters = graph, parameters
        self._keys = {name: parameters[name.upper()].value for name in ("input", "answer")}
        # The user's files that loading and running have imported so far.
        self.files: set[str] = set()
        self._imports = OwnImports()
        with self.entered():
            self._given, self.scorers = graph.load_graph(), parameters["SCORERS"].load()
            target = self._given if isinstance(self._given, Target) else Target(self._given)
            self.target = dataclasses.replace(target, **{k: key for k, key in self._keys.items() if key is not None})
            self._code = code_parts([target.graph, target.user, target.setup])
            self._constants = _text_constants() if graph.is_text else None

    @contextlib.contextmanager
    def entered(self) -> Iterator[None]:
        """With this version's modules and working folder."""
        # A graph that the notebook made lives among the notebook's own imports.
        imports = self._imports.entered() if self.graph.is_text else contextlib.nullcontext()
        with imports, contextlib.chdir(self.graph.base):
            try:
                yield
            finally:
                self.files |= set(map(str, own_files().values()))

    def parts(self, cases: Any, repeats: object = 1) -> dict[str, Json]:
        """What a run's results depend on, beside the `files` that nodes import late. Each key is shown."""
        from caseflip._run.arguments import active_cases

        evalset, _ = active_cases(cases)
        scorers = self._parameters["SCORERS"]
        return {
            "the graph": self._reference(),
            **self._code,
            "a prompt or another text in the code": self._constants,
            "the set": digest(exact_json_form([evalset.version, evalset.cases, pin_hashes(evalset)])),
            "SCORERS": os.fspath(scorers.value) if scorers.is_text else scorers.value is not None,
            **{name.upper(): key if isinstance(key, str) else None for name, key in self._keys.items()},
            "repeats": exact_json_form(repeats),
        }

    def _reference(self) -> Json:
        if self.graph.is_text:
            return self.graph.shown(Path(self.graph.base.anchor))
        # An object has no file to look at, so only the very same one counts as unchanged.
        _objects[id(self._given)] = self._given
        return [os.getpid(), id(self._given)]

    def evaluate(self, cases: Any, **options: Any) -> Run:
        from caseflip._run.evaluate import evaluate

        with self.entered():
            return evaluate(self.target, cases, self.scorers, **options)


def _text_constants() -> str:
    """A prompt or a model's name often comes from a file or the environment when its module is imported."""
    held = {name: vars(sys.modules[name]) for name in sorted(own_modules())}
    return digest([[key, value] for names in held.values() for key, value in names.items() if isinstance(value, str)])
