"""Getting the compiled graph out of a Target, which may hold any of the builders that LangGraph documents."""

import atexit
import inspect
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext
from typing import Any

from langgraph.graph import StateGraph
from langgraph.pregel import Pregel

from caseflip._base.errors import EvalError, listing, warn
from caseflip._base.jsonform import describe_error, is_instance
from caseflip._graph.built import BuiltTarget
from caseflip._graph.served import FactoryCall
from caseflip._graph.structure import Graph
from caseflip._graph.target import ServedTarget, Target
from caseflip._run.holding import held
from caseflip._run.waiting import Loop, await_within

_VARIADIC = (inspect.Parameter.VAR_POSITIONAL, inspect.Parameter.VAR_KEYWORD)


@contextmanager
def building(target: Target, loop: Loop = None) -> Iterator[BuiltTarget]:
    """A builder that is a context manager stays open until this one ends."""
    source = target.graph
    if isinstance(source, Pregel) or not callable(source):
        yield BuiltTarget(target, _compiled(source, target))
        return
    name = getattr(source, "__name__", "the builder")
    served = FactoryCall(target) if isinstance(target, ServedTarget) else None
    arguments = _arguments(source, name, target, served)
    stack = ExitStack()
    try:
        with served.current() if served else nullcontext():
            # On the caller's loop, since a builder may make clients that need it to be running.
            made = await_within(_call(source, arguments), None, loop) if loop else source(**arguments)
            graph = stack.enter_context(held(made, loop))
    except Exception as error:
        raise EvalError(f"Cannot build the graph: {name}() raised {describe_error(error)}") from error
    try:
        yield BuiltTarget(target, _compiled(graph, target), served)
    finally:
        _close(stack, name)


def built_for_good(target: Target) -> BuiltTarget:
    """For a worker, which is never told that the run has ended."""
    stack = ExitStack()
    built = stack.enter_context(building(target))
    atexit.register(stack.close)
    return built


async def _call(builder: Callable[..., Any], arguments: dict[str, Any]) -> Any:
    return builder(**arguments)


def _arguments(builder: Callable[..., Any], name: str, target: Target, served: FactoryCall | None) -> dict[str, Any]:
    try:
        parameters = list(inspect.signature(builder).parameters.values())
    except ValueError:
        return {}
    required = [one.name for one in parameters if one.default is one.empty and one.kind not in _VARIADIC]
    takers = [one.name for one in parameters if "RunnableConfig" in str(one.annotation)]
    takers += [one for one in required if one.lstrip("_") in ("config", "cfg", "")]
    arguments = dict.fromkeys(takers[:1], served.config if served else _shared_config(target))
    arguments |= served.arguments(builder, parameters) if served else {}
    if others := [one for one in required if one not in arguments]:
        given = "a config and a ServerRuntime" if served else "a `config`"
        raise EvalError(
            f"Cannot build the graph: {name}() needs {listing(others)}, and a builder is given only {given}. "
            f"Wrap it in a function that fills in the rest{'' if served else ', or run its langgraph.json'}."
        )
    return arguments


def _shared_config(target: Target) -> dict[str, Any]:
    config = {} if callable(target.config) else target.config or {}
    return {**config, "configurable": dict(config.get("configurable", {}))}


def _compiled(graph: Any, target: Target) -> Graph:
    if is_instance(graph, "langgraph.pregel.remote", "RemoteGraph"):
        raise EvalError(
            "A RemoteGraph runs on a server, where caseflip cannot see its nodes, model calls or tools. "
            "Run the graph's own code: FILE.py:NAME, or its langgraph.json."
        )
    if isinstance(graph, StateGraph):
        if isinstance(target, ServedTarget):
            return graph.compile()
        raise EvalError("This StateGraph is not compiled. Pass the result of its .compile().")
    if not isinstance(graph, Pregel):
        raise EvalError(
            f"Expected a compiled LangGraph graph, or a function that returns one; got {type(graph).__name__}."
        )
    return graph


def _close(stack: ExitStack, name: str) -> None:
    try:
        stack.close()
    except Exception as error:
        # The results are in, and are worth more than this error.
        warn(f"While closing after the run, {name}() raised {describe_error(error)}")
