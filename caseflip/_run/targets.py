"""The Target that a text names."""

import dataclasses
from typing import Any

from caseflip._graph.target import ServedTarget, Target
from caseflip._usercode.loading import load_object
from caseflip._usercode.project import load_served, split_project


def target_named(reference: str, **settings: Any) -> Target:
    """For `FILE.py:NAME`, `module:NAME` or `langgraph.json[:NAME]`. A setting that is not None replaces its own."""
    project = split_project(reference)
    graph_id, found = load_served(*project) if project else ("", load_object(reference))
    if not isinstance(found, Target):
        found = ServedTarget(found, graph_id=graph_id) if project else Target(found)
    return dataclasses.replace(found, **{name: value for name, value in settings.items() if value is not None})
