"""The arguments that name a graph and its set, and say how a case reaches the graph."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError

if TYPE_CHECKING:
    from caseflip._graph.target import Target


def add_target_options(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "graph",
        metavar="FILE.py:NAME",
        help="a graph, its builder or a Target; or module:NAME, or langgraph.json[:NAME]",
    )
    parser.add_argument("set", metavar="SET", help="the eval set")
    parser.add_argument("--input", metavar="KEY", help="the state key that takes a case's input")
    parser.add_argument("--answer", metavar="KEY", help="the state key or dotted path that holds the answer")
    parser.add_argument(
        "--user",
        metavar="scripted|FILE.py:NAME",
        help="who talks to the graph; with scripted, an input lists its turns",
    )
    parser.add_argument("--setup", metavar="FILE.py:NAME", help="a function that gives each case its own world")
    parser.add_argument("--context", metavar="JSON", help='the graph\'s run context, such as {"user_id": "7"}')
    parser.add_argument("--config", metavar="JSON", help='the graph\'s config, such as {"configurable": {"k": 3}}')


def load_target(options: argparse.Namespace) -> "Target":
    from dataclasses import replace

    from caseflip._run.targets import target_named
    from caseflip._usercode.loading import load_object

    target = target_named(
        options.graph,
        input=options.input,
        answer=options.answer,
        context=json_object("--context", options.context),
        config=json_object("--config", options.config),
    )
    # After the graph, whose langgraph.json may say where the packages and the keys are.
    if options.user:
        target = replace(target, user=load_user(options.user))
    return replace(target, setup=load_object(options.setup)) if options.setup else target


def load_user(reference: str) -> Any:
    from caseflip._usercode.loading import load_object
    from caseflip._users.scripted import scripted

    if reference == "scripted":
        return scripted
    if ":" not in reference:
        raise EvalError(
            f'--user takes scripted or FILE.py:NAME, not "{reference}". For a simulated user, write '
            "customer = users.simulated(model) in a file, and name that."
        )
    return load_object(reference)


def json_object(flag: str, text: str | None) -> dict[str, Any] | None:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise EvalError(f"""{flag} is not valid JSON: {error}. Write it as '{{"name": "value"}}'.""") from None
    if not isinstance(value, dict):
        raise EvalError(f"""{flag} must be a JSON object, such as '{{"name": "value"}}'.""")
    return value
