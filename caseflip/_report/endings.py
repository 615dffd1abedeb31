"""The results that did not end well, over every repeat: one repeat must not stand for a case and hide the rest."""

from collections import Counter
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from caseflip._base.errors import counted
from caseflip._base.text import Sentence
from caseflip._compare.verdict.findings import named
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._summary.node_counts import BAD_ENDINGS, bad_endings

_PLURALS = {"error": "errors", "timeout": "timeouts"}


class Trouble(NamedTuple):
    """The results of one run's first pass, or of its reruns, that ended in one way, with one message."""

    run: str
    ending: str
    message: str
    results: int
    ids: list[str]
    in_reruns: bool

    @property
    def where(self) -> str:
        return self.run + ", in reruns" * self.in_reruns


def ending_totals(results: Iterable[ResultData]) -> dict[str, int]:
    totals: Counter[str] = Counter()
    for (ending, _), count in bad_endings(results).items():
        totals[ending] += count
    return {ending: totals[ending] for ending in BAD_ENDINGS}


def counted_endings(ending: str, count: int) -> str:
    return f"{count:,} {ending if count == 1 else _PLURALS.get(ending, ending)}"


def endings_sentence(runs: Mapping[str, RunData]) -> str:
    """Of each run in which some result did not end well."""
    parts: list[str] = []
    for name, run in runs.items():
        passes = [_in_words(run.results, "result"), _in_words(run.reruns, "rerun")]
        if any(passes):
            parts += [" " * bool(parts), named(name), f" has {', and '.join(filter(None, passes))}."]
    return Sentence(*parts) if parts else ""


def _in_words(results: list[ResultData], noun: str) -> str:
    counts = ", ".join(counted_endings(*total) for total in ending_totals(results).items() if total[1])
    return counts and f"{counts} in {counted(len(results), noun)}"


def troubles(runs: Mapping[str, RunData]) -> list[Trouble]:
    """The newer run's first, its first pass before its reruns, and then the commonest."""
    return [
        trouble
        for name, run in reversed(list(runs.items()))
        for trouble in (*_among(run.results, name, False), *_among(run.reruns, name, True))
    ]


def _among(results: list[ResultData], name: str, in_reruns: bool) -> list[Trouble]:
    ids: dict[tuple[str, str], list[str]] = {}
    for result in results:
        for ending in bad_endings([result]):
            ids.setdefault(ending, []).append(result.id)
    found = [Trouble(name, *ending, len(its), sorted(set(its)), in_reruns) for ending, its in ids.items()]
    return sorted(found, key=lambda trouble: (-trouble.results, trouble.ending, trouble.message))
