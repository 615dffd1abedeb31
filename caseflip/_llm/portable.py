"""A chat model that a judge or a simulated user holds, and that can go to a worker."""

import importlib
import inspect
import sys
from typing import Any
from weakref import WeakValueDictionary

from langchain_core.runnables import Runnable

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import digest
from caseflip._llm.settings import describe

# By module and description: the models that were taken while a module was imported.
_imported: "WeakValueDictionary[tuple[str, str], PortableModel]" = WeakValueDictionary()


class PortableModel:
    """`source` is a chat model, or a function of no arguments that builds one. `holder` names it in errors."""

    def __init__(self, source: Any, holder: str, findable: bool = True) -> None:
        self._source, self._holder = source, holder
        self._model = source() if callable(source) and not isinstance(source, Runnable) else source
        if not hasattr(self._model, "invoke"):
            raise EvalError(
                f"{holder}: the model must be a LangChain chat model, or a function that builds one, "
                f"not {type(self._model).__name__}."
            )
        self.description = describe(self._model)
        self._module = _module_being_imported() if findable else None
        if self._module:
            _imported[self._module, digest(self.description)] = self

    def invoke(self, messages: Any) -> Any:
        return self._model.invoke(messages)

    def __reduce__(self) -> tuple[Any, ...]:
        # A live client cannot be pickled, and its key should not travel: a worker makes its own.
        if self._module:
            return _find, (self._module, digest(self.description), self._holder)
        return PortableModel, (self._source, self._holder, False)


def _module_being_imported() -> str | None:
    frame = inspect.currentframe()
    while frame and frame.f_code.co_name != "<module>":
        frame = frame.f_back
    name = frame and frame.f_globals.get("__name__")
    return name if isinstance(name, str) and name in sys.modules and "__main__" not in name else None


def _find(module: str, description: str, holder: str) -> PortableModel:
    importlib.import_module(module)
    if found := _imported.get((module, description)):
        return found
    raise EvalError(f"Importing {module} here gives {holder} another model, or none")
