"""A Target's graph, studied once, and given what it lacks: a checkpointer, a store or a context."""

import dataclasses
import inspect
import re
from collections.abc import Mapping
from functools import cached_property
from typing import Any

from langgraph.checkpoint.memory import MemorySaver
from pydantic import BaseModel

from caseflip._base.errors import EvalError, listing, warn
from caseflip._graph.factory_store import FactoryStore
from caseflip._graph.io import GraphIO
from caseflip._graph.opening import Opening
from caseflip._graph.served import FactoryCall, as_served, with_ids
from caseflip._graph.shared_store import SharedStore
from caseflip._graph.structure import Graph, Structure, needs_async, sees_only_state
from caseflip._graph.target import ServedTarget, Target, for_case
from caseflip._graph.turn_state import recorded, with_recorded_config
from caseflip._model.case import Case

_GIVE_CONTEXT = "Give it one with Target(context=...) or --context."
_GIVE_STORE = 'Return {"store": ...} from Target(setup=...), or run its langgraph.json.'
_BUILT_ONCE = (
    "The graph's factory is called once, so only its nodes see a case's own config and context. "
    "Give what the factory reads with --config or --context."
)
_USES_NO_STORE = re.compile(
    r"'NoneType' object has no attribute '(a?(put|search|delete|list_namespaces)|aget)'"
    r"|Cannot inject store|(argument:?|config key) '(__pregel_)?store'"
)


class BuiltTarget:
    """Ready for any number of cases at once."""

    def __init__(self, target: Target, graph: Graph, factory: FactoryCall | None = None) -> None:
        self.target, self.source_graph = target, graph
        self._factory_store = factory.store if factory else FactoryStore()
        # Until the warning is given.
        self._is_built_from_config = factory is not None and factory.takes_arguments
        settings = (target.input, target.config, target.context, target.replies, target.user, target.setup)
        self.sees_case = any(map(callable, settings))
        self.structure = Structure.of(graph)
        self.io = GraphIO(target, graph)
        self.is_async = needs_async(graph) if target.use_async is None else target.use_async
        self.has_static_pauses = bool(graph.interrupt_before_nodes or graph.interrupt_after_nodes)
        self._is_served = isinstance(target, ServedTarget)
        self._context_schema = getattr(graph, "context_schema", None)
        self._context_fields = _fields(self._context_schema)
        self._takes_context = "context" in inspect.signature(graph.stream).parameters
        self.shared_store = None
        if graph.store is not None and target.setup is None and not self._is_served:
            self.shared_store = SharedStore(graph.store)
            graph = graph.copy({"store": self.shared_store})
        self._graph = graph
        # LangGraph copies a thread id into every task's metadata, which is 6% of a cheap graph's time.
        self._reads_config = not sees_only_state(graph)
        self._shared_opening: Opening | None = None
        if target.context is not None and not self._takes_context:
            raise EvalError("This langgraph has no run context. Upgrade it, or pass the values in config.")

    @property
    def checkpointer(self) -> str | None:
        """Whose it is: `own`, `server` or `added`."""
        if self._graph.checkpointer:
            return "own"
        if self._is_served:
            return "server"
        return "added" if self.target.setup or self._resumes(self.target) else None

    def graph_for(self, target: Target, store: Any, case: Case) -> Graph:
        """The graph for one case, whose setup may have changed the Target and brought a store."""
        graph = self._graph
        if case.recorded_tools is not None:
            # The graph's own may hold the real traffic, which a test must not join.
            graph = self._with_checkpointer
        elif not graph.checkpointer and self._resumes(target):
            graph = self._with_checkpointer
        if self._is_served:
            store = self._factory_store.for_case(store)
            self._warn_of_own_config(target, case)
        return graph if store is None else graph.copy({"store": store})

    def _warn_of_own_config(self, target: Target, case: Case) -> None:
        settings = ((target.config, self.target.config), (target.context, self.target.context))
        has_own = recorded(case, "config") or any(callable(own) or own is not shared for own, shared in settings)
        if has_own and self._is_built_from_config:
            self._is_built_from_config = False
            warn(_BUILT_ONCE)

    def _resumes(self, target: Target) -> bool:
        return self._is_served or self.has_static_pauses or target.replies is not None or target.user is not None

    @cached_property
    def _with_checkpointer(self) -> Graph:
        return self._graph.copy({"checkpointer": MemorySaver()})

    def opening(self, target: Target, case: Case, graph: Graph) -> Opening:
        is_shared = case.recorded_tools is None and not self.sees_case and not self._is_served
        if is_shared and self._shared_opening:
            return self._shared_opening
        config, context = self._completed(for_case(target.config, case) or {}, for_case(target.context, case), case)
        replies = for_case(target.replies, case) or recorded(case, "replies") or ()
        opening = Opening.of(graph, config, context, replies, self._reads_config)
        if is_shared:
            self._shared_opening = opening
        return opening

    def _completed(self, config: Mapping[str, Any], context: Any, case: Case) -> tuple[dict[str, Any], Any]:
        if self._is_served:
            config, context = as_served(config, context, self._context_fields if self._context_schema else None)
        return with_recorded_config(case, self._graph, config, context, self._context_fields)

    def config_for_turn(self, config: dict[str, Any]) -> dict[str, Any]:
        return with_ids(config, self.target.graph_id) if isinstance(self.target, ServedTarget) else config

    def check_context(self, cases: list[Case]) -> None:
        """Refuse a context that cannot work, before anything is paid for. Only recorded turns differ in theirs."""
        target = self.target
        if self._context_fields and not (target.setup or callable(target.config) or callable(target.context)):
            for case in [case for case in cases if case.recorded_tools is not None] or cases[:1]:
                self._check_fields(self._completed(target.config or {}, target.context, case)[1])

    def _check_fields(self, context: Any) -> None:
        if not isinstance(context, dict):
            return
        fields = self._context_fields
        unknown = [name for name in context if name not in fields]
        if unknown and dataclasses.is_dataclass(self._context_schema):
            raise EvalError(f"The graph's context has no {listing(unknown)}. Its fields are {listing(fields)}.")
        if missing := [name for name, required in fields.items() if required and name not in context]:
            raise EvalError(f"The graph needs a context with {listing(missing)}. {_GIVE_CONTEXT}")

    def advice(self, error: str, target: Target, graph: Graph) -> str:
        """A sentence, with a leading space, for an error that may come from a missing context or store."""
        if graph.store is None and _USES_NO_STORE.search(error):
            return f" The graph seems to need a store, and has none. {_GIVE_STORE}"
        if "'NoneType' object" in error and self._context_schema and target.context is None and not self._is_served:
            return f" The graph declares a context, and was given none. {_GIVE_CONTEXT} For its defaults, give {{}}."
        if graph.store is None and "'NoneType' object has no attribute 'get'" in error:
            return f" If that is the store: the graph has none. {_GIVE_STORE}"
        return ""


def _fields(schema: Any) -> dict[str, bool]:
    """A context's fields, each with whether LangGraph refuses a context without it."""
    if isinstance(schema, type) and issubclass(schema, BaseModel):
        by_name = schema.model_fields.items()
        return {name: field.is_required() and field.validation_alias is None for name, field in by_name}
    if isinstance(schema, type) and dataclasses.is_dataclass(schema):
        parameters = inspect.signature(schema).parameters.values()
        named = [one for one in parameters if one.kind not in (one.VAR_POSITIONAL, one.VAR_KEYWORD)]
        # An __init__ of its own may take the fields as **kwargs.
        unnamed = [field.name for field in dataclasses.fields(schema)] if len(named) < len(parameters) else []
        return dict.fromkeys(unnamed, False) | {one.name: one.default is one.empty for one in named}
    return dict.fromkeys(getattr(schema, "__annotations__", ()), False)
