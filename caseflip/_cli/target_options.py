"""The arguments that name a graph and its set, and say how a case reaches the graph."""

import argparse
import json
from typing import TYPE_CHECKING, Any

from caseflip._base.errors import EvalError

if TYPE_CHECKING:
    from caseflip._graph.target import Target
    from caseflip._model.header import Command

_REPEATED = (
    *("input", "answer", "user", "setup", "replies", "live_tools", "scorers", "prepare"),
    *("input_field", "expected_field", "id_field", "columns", "encoding", "context", "config"),
)
# Each may hold a key, so a word stands for its value.
_NOT_STORED = {"context": "JSON", "config": "JSON", "replies": "JSON", "prepare": "COMMAND"}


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
    parser.add_argument("--replies", metavar="JSON", help='the replies to each case\'s pauses, such as ["yes"]')
    parser.add_argument(
        "--live-tools",
        metavar="NAME",
        nargs="+",
        action="extend",
        help="in a recorded turn, run these tools for real, and let nodes write to these hosts",
    )


def command_of(options: argparse.Namespace) -> "Command":
    flags: list[str] = []
    for name in _REPEATED:
        if value := getattr(options, name, None):
            values = [value] if isinstance(value, str) else value if name == "live_tools" else [",".join(value)]
            flags += [f"--{name.replace('_', '-')}", *([_NOT_STORED[name]] if name in _NOT_STORED else values)]
    return {"graph": options.graph, "set": options.set, "out": options.out, "flags": flags}


def target_settings(options: argparse.Namespace) -> dict[str, Any]:
    """Those that were given, and need no code of the user's."""
    settings = {
        "input": options.input,
        "answer": options.answer,
        "context": _json_flag("--context", options.context, dict),
        "config": _json_flag("--config", options.config, dict),
        "replies": _json_flag("--replies", options.replies, list),
        "live_tools": options.live_tools,
    }
    return {name: value for name, value in settings.items() if value is not None}


def load_target(options: argparse.Namespace) -> "Target":
    from dataclasses import replace

    from caseflip._run.targets import target_named
    from caseflip._usercode.loading import load_object

    target = target_named(options.graph, **target_settings(options))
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


def _json_flag(flag: str, text: str | None, kind: type) -> Any:
    if text is None:
        return None
    name, example = ("object", '{"name": "value"}') if kind is dict else ("list", '["yes"]')
    try:
        value = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise EvalError(f"{flag} is not valid JSON: {error}. Write it as '{example}'.") from None
    if not isinstance(value, kind):
        raise EvalError(f"{flag} must be a JSON {name}, such as '{example}'.")
    return value
