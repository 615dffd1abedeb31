"""What the LangGraph server gives a graph and its factory, by the source of langgraph-api 0.16."""

import inspect
import re
import typing
import uuid
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from langchain_core.runnables import RunnableConfig
from langchain_core.runnables.config import var_child_runnable_config

from caseflip._graph.factory_store import FactoryStore
from caseflip._graph.target import ServedTarget

# The server derives the id of a graph's first assistant from this and the graph's name.
_ASSISTANTS = uuid.UUID("6ba7b821-9dad-11d1-80b4-00c04fd430c8")
_RUNTIME_TYPE = re.compile(r"\b(ServerRuntime|_ExecutionRuntime|_ReadRuntime)\b")
# The server would put its config into these too. No function that has one as an option could use that.
_OTHER_OPTIONS = ("checkpointer", "store", "model", "llm")
_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


def as_served(
    config: Mapping[str, Any], context: Any, context_fields: Collection[str] | None
) -> tuple[dict[str, Any], Any]:
    """The server shows the same values as context and as `configurable`, and a graph may read either."""
    # LangChain takes any other key of a config for a configurable one.
    bare = {name: value for name, value in config.items() if name not in RunnableConfig.__annotations__}
    configurable = {**bare, **config.get("configurable", {})}
    if context is None and context_fields is not None:
        context = {name: configurable[name] for name in context_fields if name in configurable}
    if isinstance(context, Mapping):
        configurable = {**context, **configurable}
    return {**config, "configurable": configurable}, context


def with_ids(config: Mapping[str, Any], graph_id: str) -> dict[str, Any]:
    """For one turn. LangGraph would take a second turn with the same `run_id` for the rest of the first."""
    configurable = config["configurable"]
    ids = {"graph_id": graph_id, "assistant_id": str(uuid.uuid5(_ASSISTANTS, graph_id))}
    ids = {name: configurable.get(name, id) for name, id in ids.items()} | {"run_id": str(uuid.uuid4())}
    return {**config, "configurable": configurable | ids, "metadata": {**config.get("metadata", {}), **ids}}


class FactoryCall:
    """The config and the runtime with which the server would call this Target's factory."""

    def __init__(self, target: ServedTarget) -> None:
        self.takes_arguments = False
        config, context = (None if callable(part) else part for part in (target.config, target.context))
        config, context = as_served(config or {}, context, None)
        self._context = dict(config["configurable"]) if context is None else context
        config["configurable"] |= {"thread_id": str(uuid.uuid4()), "__is_for_execution__": True}
        self.config = with_ids({"tags": [], **config}, target.graph_id)
        self.store = FactoryStore()

    def arguments(self, factory: Callable[..., Any], parameters: list[inspect.Parameter]) -> dict[str, Any]:
        """The runtime goes to a parameter of its type, and the config to the only other one, whatever its name."""
        hints = _hints(factory)
        named = [one for one in parameters if one.kind not in _VARIADIC]
        runtimes = [one for one in named if _RUNTIME_TYPE.search(str(hints.get(one.name, one.annotation)))][:1]
        others = [one for one in named if one not in runtimes]
        configs = others if len(others) == 1 and _may_be_config(others[0]) else []
        self.takes_arguments = bool(runtimes or configs)
        return {one.name: self._runtime() for one in runtimes} | {one.name: self.config for one in configs}

    def _runtime(self) -> Any:
        from langgraph_sdk.runtime import _ExecutionRuntime

        return _ExecutionRuntime(access_context="threads.create_run", store=self.store, context=self._context)

    @contextmanager
    def current(self) -> Iterator[None]:
        """So that `get_config()` and `get_store()` work. Not in `config`, which a factory may bind to its graph."""
        hidden: dict[str, Any] = {"__pregel_store": self.store}
        with suppress(ImportError):
            from langgraph.runtime import Runtime

            hidden = {"__pregel_runtime": Runtime(context=self._context, store=self.store)}
        config: Any = {**self.config, "configurable": self.config["configurable"] | hidden}
        token = var_child_runnable_config.set(config)
        try:
            yield
        finally:
            var_child_runnable_config.reset(token)


def _may_be_config(parameter: inspect.Parameter) -> bool:
    if parameter.default is parameter.empty:
        return True
    return isinstance(parameter.default, Mapping | None) and parameter.name not in _OTHER_OPTIONS


def _hints(factory: Callable[..., Any]) -> dict[str, Any]:
    try:
        return typing.get_type_hints(factory)
    except Exception:
        # A name that is imported only for type checkers. The annotation's text shows it.
        return {}
