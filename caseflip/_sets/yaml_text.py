"""YAML, with JSON's types: `no`, `01`, `12:30` and `2024-05-01` are texts."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from caseflip._base.errors import EvalError
from caseflip._sets.fields import plain
from caseflip._sets.source import MAX_BYTES, MAX_NESTING, too_deep, too_large

MAX_ALIASED_VALUES = 5_000_000

_TAG = "tag:yaml.org,2002:"
_NOT_TEXT = {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "int": r"-?(0|[1-9][0-9]*)",
    "float": r"-?(0|[1-9][0-9]*)\.[0-9]+([eE][-+]?[0-9]+)?",
    "merge": r"<<",
}
_SafeLoader: Any = getattr(yaml, "CSafeLoader", yaml.SafeLoader)


class _Loader(_SafeLoader):  # type: ignore[misc]
    yaml_implicit_resolvers = {
        None: [(_TAG + kind, re.compile(rf"(?:{pattern})\Z")) for kind, pattern in _NOT_TEXT.items()]
    }


def parse_yaml(text: str, source: str) -> Any:
    try:
        _check_events(text, source)
        loader = _Loader(text)
        root = loader.get_single_node()
        if root is None:
            raise EvalError(f"{source} is empty.")
        _keep_version_as_typed(root)
        return loader.construct_document(root)
    except yaml.MarkedYAMLError as error:
        # libyaml reads ahead, and may meet its own limit before ours is checked.
        if "nesting depth" in str(error.problem):
            raise too_deep(source) from None
        line = f", line {error.problem_mark.line + 1}" if error.problem_mark else ""
        raise EvalError(
            f"{source}{line}: this is not YAML ({', '.join(filter(None, [error.context, error.problem]))}). "
            "Use plain spaces, not tabs or no-break ones, and quote a text that holds a colon or opens "
            "with a sign."
        ) from None
    except (yaml.YAMLError, ValueError, KeyError) as error:
        raise EvalError(f"{source} is not YAML: {str(error).splitlines()[0]}.") from None


def _keep_version_as_typed(root: yaml.Node) -> None:
    for key, value in root.value if isinstance(root, yaml.MappingNode) else ():
        if plain(str(key.value)) == "version" and value.tag == _TAG + "float":
            value.tag = _TAG + "str"


@dataclass
class _Open:
    """A list or mapping whose end is still to come, and how much came before it."""

    anchor: str | None
    values: int
    characters: int
    keys: set[str] | None
    items: int = 0


def _check_events(text: str, source: str) -> None:
    """Measure the document before it is built: deep nesting crashes libyaml, and aliases multiply."""
    sizes: dict[str | None, tuple[int, int]] = {}
    stack: list[_Open] = []
    values = characters = aliased = 0
    for event in yaml.parse(text, _Loader):
        if isinstance(event, yaml.NodeEvent) and stack:
            _check_key(event, stack[-1], source)
        if isinstance(event, yaml.ScalarEvent):
            values, characters = values + 1, characters + len(event.value)
            sizes[event.anchor] = (1, len(event.value))
        elif isinstance(event, yaml.CollectionStartEvent):
            keys: set[str] | None = set() if isinstance(event, yaml.MappingStartEvent) else None
            stack.append(_Open(event.anchor, values, characters, keys))
            values += 1
        elif isinstance(event, yaml.CollectionEndEvent):
            ended = stack.pop()
            sizes[ended.anchor] = (values - ended.values, characters - ended.characters)
        elif isinstance(event, yaml.AliasEvent):
            if any(held.anchor == event.anchor for held in stack):
                raise EvalError(f"{source}: the alias *{event.anchor} holds itself. Write the value out.")
            more, longer = sizes.get(event.anchor, (0, 0))
            values, characters, aliased = values + more, characters + longer, aliased + more
        _check_limits(len(stack), characters, aliased, source)


def _check_limits(depth: int, characters: int, aliased: int, source: str) -> None:
    if depth > MAX_NESTING:
        raise too_deep(source)
    if characters > MAX_BYTES:
        raise too_large(f"{source}, with its aliases written out,")
    if aliased > MAX_ALIASED_VALUES:
        raise EvalError(
            f"{source}: its aliases stand for more than the limit of {MAX_ALIASED_VALUES:,} values. "
            "Keep large shared data in a pinned file."
        )


def _check_key(event: Any, parent: _Open, source: str) -> None:
    """PyYAML keeps the last of two equal keys, so a forgotten dash would merge two cases into one."""
    parent.items += 1
    if parent.keys is not None and parent.items % 2 and isinstance(event, yaml.ScalarEvent):
        if event.value in parent.keys:
            line = event.start_mark.line + 1 if event.start_mark else "?"
            raise EvalError(
                f'{source}, line {line}: the key "{event.value}" is given twice. '
                'Keep one, or begin the next case with "- ".'
            )
        parent.keys.add(event.value)
