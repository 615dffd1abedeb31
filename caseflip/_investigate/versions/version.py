"""One version of the agent, built in this process and ready to run cases."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any, Protocol

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import digest, exact_json_form
from caseflip._graph.tracing import tracing_allowed
from caseflip._model.case import Case
from caseflip._model.header import Header
from caseflip._model.result_data import ResultData
from caseflip._replay import Cassette
from caseflip._run.arguments import check_limits, open_cassette
from caseflip._run.sampling import Sampler
from caseflip._run.scoring import Scorers
from caseflip._usercode.code_parts import GRAPH, code_parts

# Ids, each with the number of its repeat.
Wanted = Sequence[tuple[str, int]]
Deliver = Callable[[ResultData], None]


class VersionFailed(EvalError):
    """The version does not load, or its process ended."""


@dataclass(frozen=True)
class Conditions:
    """What is the same for every version."""

    cases: list[Case]
    concurrency: int
    timeout: float | None

    def __post_init__(self) -> None:
        check_limits(self.concurrency, self.timeout)


class Version(Protocol):
    header: Header

    def run(self, wanted: Wanted, deliver: Deliver) -> None: ...


class LocalVersion:
    def __init__(self, sampler: Sampler, session: Any) -> None:
        self.sampler = sampler
        self._session = session
        self._is_first = True
        self.header = replace(sampler.header, replayed=False)
        if session:
            session.start(sampler.built.source_graph)
            self.header = replace(self.header, replayed=session.replayed, replayed_tools=session.replayed_tools)

    def run(self, wanted: Wanted, deliver: Deliver) -> None:
        results: list[ResultData] = []

        def keep(result: ResultData) -> None:
            results.append(result)
            deliver(result)

        self.sampler.run(wanted, keep, self._session)
        # Among a few chosen cases, none may have an answer without the key being wrong.
        if len({id for id, _ in wanted}) == len(self.sampler.cases) and self._is_first:
            self.sampler.check_answers_found(results)
        self._is_first = False


@contextmanager
def local_version(
    load: Callable[[], Any], conditions: Conditions, scorers: Scorers, cassette: Cassette | None
) -> Iterator[LocalVersion]:
    """`load` gives the target. It is called under the cassette, since a file may embed texts as it is imported."""
    with tracing_allowed(False), open_cassette(cassette) as session:
        limits: dict[str, Any] = {"concurrency": conditions.concurrency, "timeout": conditions.timeout}
        with Sampler(load(), conditions.cases, scorers, tracing=False, **limits).opened() as sampler:
            yield LocalVersion(sampler, session)


def settings_digests(settings: Mapping[str, Any]) -> dict[str, str]:
    """The same in another process, and after a run has changed a function's counters."""
    return {
        f"the Target's {name}": code_parts([value])[GRAPH] if callable(value) else digest(exact_json_form(value))
        for name, value in settings.items()
    }
