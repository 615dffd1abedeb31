"""A run's first line: what was run on what, so that later runs can be checked against it."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from datetime import UTC, datetime
from typing import Any, NamedTuple, TypedDict

from caseflip._base.jsonform import Json

KIND = "caseflip run"
RUN_FORMAT = 2

# What tells one scorer from another. Equal identities give equal scores.
Identity = dict[str, Json]


@dataclass(frozen=True)
class SetInfo:
    name: str
    version: str | None
    cases: int
    digest: str

    @property
    def label(self) -> str:
        version = f" version {self.version}" if self.version else ""
        return f'"{self.name}"{version}' if self.name else f"an unnamed set{version}"


class Edge(NamedTuple):
    source: str
    target: str
    # Whether a router or a Command chooses it at run time.
    chosen: bool


@dataclass(frozen=True)
class GraphShape:
    # For each node, the node that encloses it.
    nodes: dict[str, str | None]
    edges: list[Edge]


class Command(TypedDict):
    """What was typed to make a run, so that a report can print the next command whole."""

    graph: str
    set: str
    out: str | None
    # Those that say how to read the set and run the graph. A value that may hold a secret is left out.
    flags: list[str]


@dataclass(frozen=True, kw_only=True)
class Header:
    name: str
    set: SetInfo
    # For each retired case, why.
    retired: dict[str, str]
    # For each pinned file, its digest.
    pins: dict[str, str]
    scorers: dict[str, Identity]
    # The Target's `input` and `answer`.
    target: dict[str, str | None]
    graph: GraphShape
    repeats: int
    versions: dict[str, str]
    commit: str | None
    # The first release stored none of the fields below, so None means unknown.
    # A digest for each part of the user's code. Which files a process happens to have imported is no difference.
    code: dict[str, str] | None = field(default=None, compare=False)
    # The tracked files that differed from `commit`. Before 0.3, and outside a repository, it is unknown.
    uncommitted: list[str] | None = field(default=None, compare=False)
    # When it was begun, in ISO 8601 and UTC. Releases before 0.3 stored none.
    created: str | None = field(default=None, compare=False)
    command: Command | None = field(default=None, compare=False)
    # What tells the Target's user from another. None also where it has none.
    user: Identity | None = None
    # `own`, or `added` where the graph had none and a conversation needed one.
    checkpointer: str | None = None
    # Whether a cassette answered every model call, and the tools that it stood in for.
    replayed: bool | None = None
    replayed_tools: list[str] | None = None
    # How many results a resumed run kept from before.
    reused: int | None = field(default=None, compare=False)
    # Where it kept them all, the parts of the code that had been edited since they were made.
    edited_since: list[str] | None = field(default=None, compare=False)
    # What `investigate` was allowed, spent and found.
    investigation: dict[str, Json] | None = None

    @property
    def reads_extra(self) -> bool:
        """Whether a scorer reads the cases' other fields, and so may keep its expectation there."""
        return any("reads_extra" in identity for identity in self.scorers.values())

    @property
    def date(self) -> datetime | None:
        return datetime.fromisoformat(self.created).astimezone(UTC) if self.created else None

    def stored(self) -> dict[str, Json]:
        graph = {"nodes": self.graph.nodes, "edges": [list(edge) for edge in self.graph.edges]}
        fields = {name: value for name, value in asdict(self).items() if value is not None or name == "commit"}
        return {"format": RUN_FORMAT, "kind": KIND, **fields, "graph": graph}

    @classmethod
    def from_stored(cls, stored: Mapping[str, Any]) -> "Header":
        """Raises a LookupError or a TypeError where a field is missing."""
        fields = {name: stored[name] for name in cls.__dataclass_fields__ if name in stored}
        fields["set"] = SetInfo(**stored["set"])
        fields["graph"] = GraphShape(stored["graph"]["nodes"], [Edge(*edge) for edge in stored["graph"]["edges"]])
        return cls(**fields)
