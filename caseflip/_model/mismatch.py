"""Saying by name how the headers of two runs differ."""

from collections.abc import Mapping
from typing import Any

from caseflip._base.errors import listing
from caseflip._model.header import Header

# In a scorer's identity, a digest of the fitted models that it holds. 0.2 stored none, and there it is unknown.
WEIGHTS = "weights"


def named_differences(noun: str, old: Mapping[str, Any], new: Mapping[str, Any]) -> list[str]:
    groups = {
        "changed": sorted(name for name in old.keys() & new.keys() if old[name] != new[name]),
        "removed": sorted(old.keys() - new.keys()),
        "added": sorted(new.keys() - old.keys()),
    }
    return [f"{noun} {how}: {listing(names)}" for how, names in groups.items() if names]


def scorer_differences(old: Header, new: Header) -> list[str]:
    differences = named_differences(
        "scorers", _known_to_both(old.scorers, new.scorers), _known_to_both(new.scorers, old.scorers)
    )
    for name in sorted(old.scorers.keys() & new.scorers.keys()):
        if len({side.scorers[name].get(WEIGHTS) for side in (old, new)} - {None}) > 1:
            differences.append(f'"{name}" holds a model that was fitted differently')
        before, now = (
            side.scorers[name].get("reads") or side.scorers[name].get("arguments") or {} for side in (old, new)
        )
        if values := sorted(key for key in before if key in now and before[key] != now[key]):
            differences.append(f'"{name}" has another {listing(values)}')
    return differences


def same_scorers(old: Header, new: Header) -> set[str]:
    """The names of those that both runs have, unchanged."""
    before, now = _known_to_both(old.scorers, new.scorers), _known_to_both(new.scorers, old.scorers)
    return {name for name in before.keys() & now.keys() if before[name] == now[name]}


def _known_to_both(identity: Any, other: Any) -> Any:
    if not (isinstance(identity, dict) and isinstance(other, dict)):
        return identity
    return {
        key: _known_to_both(part, other.get(key))
        for key, part in identity.items()
        if key != WEIGHTS or key in other or "source" not in identity
    }


def pin_differences(old: Header, new: Header) -> list[str]:
    return named_differences("pinned files", old.pins, new.pins)


def user_differences(old: Header, new: Header) -> list[str]:
    if _known_to_both(old.user, new.user) == _known_to_both(new.user, old.user):
        return []
    return ["the user changed" if old.user and new.user else f"only the {'old' if old.user else 'new'} run has a user"]


def shape_differences(old: Header, new: Header) -> list[str]:
    old_edges, new_edges = (
        {f"{source} → {target}": chosen for source, target, chosen in header.graph.edges} for header in (old, new)
    )
    nodes = named_differences("nodes", old.graph.nodes, new.graph.nodes)
    return nodes + named_differences("edges", old_edges, new_edges)
