"""Which cases did a change to a LangGraph agent break or fix, where, and at what cost?"""

import importlib
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from caseflip import notebook, scorers, users, views
    from caseflip._base.errors import EvalError, EvalWarning
    from caseflip._compare.comparison import Comparison, compare
    from caseflip._compare.verdict.verdict import Verdict
    from caseflip._graph.target import Target
    from caseflip._investigate.investigation import investigate
    from caseflip._llm.scripted import ScriptedModel
    from caseflip._model.case import Case
    from caseflip._model.result import Result
    from caseflip._model.run import Run
    from caseflip._model.score import Score
    from caseflip._replay import Cassette
    from caseflip._review.accepting import accept
    from caseflip._run.evaluate import aevaluate, evaluate
    from caseflip._run.rescore import rescore
    from caseflip._sets.evalset import EvalSet
    from caseflip._traffic.importing import from_traffic

__all__ = [
    "Case",
    "Cassette",
    "Comparison",
    "EvalError",
    "EvalSet",
    "EvalWarning",
    "Result",
    "Run",
    "Score",
    "ScriptedModel",
    "Target",
    "Verdict",
    "accept",
    "aevaluate",
    "compare",
    "evaluate",
    "from_traffic",
    "investigate",
    "notebook",
    "rescore",
    "scorers",
    "users",
    "views",
]

# Names load on first use: comparing runs needs no langgraph, and `caseflip --help` needs nothing at all.
_HOMES = {
    "Case": "_model.case",
    "Cassette": "_replay",
    "Comparison": "_compare.comparison",
    "EvalError": "_base.errors",
    "EvalSet": "_sets.evalset",
    "EvalWarning": "_base.errors",
    "Result": "_model.result",
    "Run": "_model.run",
    "Score": "_model.score",
    "ScriptedModel": "_llm.scripted",
    "Target": "_graph.target",
    "Verdict": "_compare.verdict.verdict",
    "accept": "_review.accepting",
    "aevaluate": "_run.evaluate",
    "compare": "_compare.comparison",
    "evaluate": "_run.evaluate",
    "from_traffic": "_traffic.importing",
    "investigate": "_investigate.investigation",
    "rescore": "_run.rescore",
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        if name in _HOMES:
            return getattr(importlib.import_module(f"caseflip.{_HOMES[name]}"), name)
        if name in __all__:
            return importlib.import_module(f"caseflip.{name}")
        raise AttributeError(f"module 'caseflip' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return list(__all__)
