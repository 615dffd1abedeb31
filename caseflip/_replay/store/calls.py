"""A recorded call in memory. Calls share their parts, so a long conversation is held once."""

import functools
from collections.abc import Iterator
from dataclasses import dataclass, field

from caseflip._base.jsonform import Json, JsonObject, canonical, digest
from caseflip._replay.store.clock import Moment, between, stamps

# Whether a scorer asked, and the digests of what it asked.
Key = tuple[bool, tuple[str, ...]]


@dataclass(eq=False)
class Part:
    """A piece of a request that other requests may hold too. Its form is never changed."""

    form: Json

    @functools.cached_property
    def digest(self) -> str:
        return digest(self.form)

    @functools.cached_property
    def has_stamps(self) -> bool:
        return any(map(stamps, _texts(self.form)))

    @functools.cached_property
    def undated(self) -> str:
        """A digest that no date or time changes."""
        return digest(list(map(between, _texts(self.form)))) if self.has_stamps else self.digest


def _texts(form: Json) -> Iterator[str]:
    if isinstance(form, dict | list):
        for item in form.values() if isinstance(form, dict) else form:
            yield from _texts(item)
    else:
        yield form if isinstance(form, str) else canonical(form)


@dataclass(frozen=True, eq=False)
class Request:
    """`callee` describes a chat model, a tool or an embedding model. The last two take `arguments`."""

    callee: Part
    tools: Part | None = None
    messages: tuple[Part, ...] = ()
    arguments: Part | None = None

    @property
    def tool(self) -> str | None:
        name: str | None = self.callee.form.get("tool")
        return name

    @property
    def parts(self) -> tuple[Part, ...]:
        return (*filter(None, (self.callee, self.tools, self.arguments)), *self.messages)

    @functools.cached_property
    def digests(self) -> tuple[str, ...]:
        return tuple([part.digest for part in self.parts])

    def form(self) -> JsonObject:
        form: JsonObject = self.callee.form | ({"tools": self.tools.form} if self.tools else {})
        if self.arguments:
            return form | {"arguments": self.arguments.form}
        return form | {"messages": [message.form for message in self.messages]}


@dataclass(eq=False)
class Call:
    """`site` says where it came from, and `outcome` holds its reply, output or error, once there is one."""

    site: JsonObject
    request: Request
    # Only for a request that may hold the current time. Otherwise each recording would change the line.
    moment: Moment | None = None
    outcome: JsonObject = field(default_factory=dict)
    # Recorded in format 1, which describes a model less thoroughly and has no moments.
    old: bool = False

    @property
    def by_scorer(self) -> bool:
        return "scorer" in self.site

    @property
    def key(self) -> Key:
        """A scorer never takes the graph's recording, nor the graph a scorer's."""
        return self.by_scorer, self.request.digests
