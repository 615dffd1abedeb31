"""Running the graph for a case that has `recorded_tools`."""

import functools
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from weakref import WeakKeyDictionary

from caseflip._graph.built import BuiltTarget
from caseflip._graph.versions import distrust
from caseflip._llm.transport.watch import watching
from caseflip._model.active import ActiveCase
from caseflip._model.draft import Draft
from caseflip._replay.adapters.patches import tool_patch
from caseflip._replay.adapters.source import tool_code
from caseflip._replay.guard.functions import KnownTools
from caseflip._replay.guard.guard import Guard, check_request, guarded, setting, under_way

_known: WeakKeyDictionary[BuiltTarget, KnownTools] = WeakKeyDictionary()
# Never closed: a node that ran past its timeout may go on at any time.
_of_hung_cases = ExitStack()


@functools.cache
def _patch_for_good() -> None:
    """A thread or a hung node may outlive its case, and must not act then. Other callers pass straight through."""
    tool_patch.acquire()
    watching.acquire()


@contextmanager
def guarding(
    active: ActiveCase, built: BuiltTarget, draft: Draft
) -> Iterator[Callable[[], AbstractContextManager[None]]]:
    """Around one execution. What it yields goes around each run of the graph."""
    # Its own check calls a tool outside any case, which a guard under way would stop. It is done only once.
    distrust()
    _patch_for_good()
    known = _known.get(built) or _known.setdefault(built, KnownTools(built.source_graph))
    with ExitStack() as catches:
        guard = Guard(active, built.target.live_tools, known, catches)
        active.on_request = check_request
        under_way.add(guard)
        try:
            yield functools.partial(setting, guarded, guard)
        finally:
            under_way.discard(guard)
        if draft.result.status == "timeout":
            _of_hung_cases.enter_context(catches.pop_all())
    draft.set_answered_tools({name: tool_code(tool) for name, tool in sorted(guard.answered.items())})
