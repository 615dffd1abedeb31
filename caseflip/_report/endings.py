"""The results that did not end well, over every repeat: one repeat must not stand for a case and hide the rest."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caseflip._base.text import Sentence
from caseflip._compare.verdict.findings import named
from caseflip._model.run_data import RunData
from caseflip._summary.node_counts import BAD_ENDINGS, bad_endings

_PLURALS = {"error": "errors", "timeout": "timeouts"}


class Trouble(NamedTuple):
    """The results of one run that ended in one way, with one message."""

    run: str
    ending: str
    message: str
    results: int
    ids: list[str]


def ending_totals(run: RunData) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for (ending, _), count in bad_endings(run.results).items():
        totals[ending] += count
    return {ending: totals[ending] for ending in BAD_ENDINGS}


def counted_endings(ending: str, count: int) -> str:
    return f"{count:,} {ending if count == 1 else _PLURALS.get(ending, ending)}"


def endings_sentence(runs: Mapping[str, RunData]) -> str:
    """Nothing where every result ended well."""
    totals = {name: ending_totals(run) for name, run in runs.items()}
    if not any(any(its.values()) for its in totals.values()):
        return ""
    parts: list[str] = []
    for name, its in totals.items():
        counts = ", ".join(counted_endings(*total) for total in its.items() if total[1]) or "no error or timeout"
        parts += [named(name), f" has {counts} in {len(runs[name].results):,} results. "]
    return Sentence(*parts[:-1], parts[-1].rstrip())


def troubles(runs: Mapping[str, RunData]) -> list[Trouble]:
    """The newer run's first, and then the commonest."""
    return [trouble for name in reversed(list(runs)) for trouble in _of_run(name, runs[name])]


def _of_run(name: str, run: RunData) -> Iterable[Trouble]:
    ids: dict[tuple[str, str], list[str]] = {}
    for result in run.results:
        for ending in bad_endings([result]):
            ids.setdefault(ending, []).append(result.id)
    found = [Trouble(name, *ending, len(its), sorted(set(its))) for ending, its in ids.items()]
    return sorted(found, key=lambda trouble: (-trouble.results, trouble.ending, trouble.message))
