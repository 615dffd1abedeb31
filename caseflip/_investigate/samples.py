"""Getting scored results of a version: from disk where they were paid for before, or else by running it."""

import sys
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import contextmanager
from contextvars import copy_context
from dataclasses import dataclass
from typing import Any

from caseflip._base.jsonform import JsonObject, digest
from caseflip._base.text import visible
from caseflip._compare.money import AGENT, OTHER_SPENDERS, charges, spend
from caseflip._investigate.saved_results import Key, SavedResult, SavedResults
from caseflip._investigate.versions.version import Conditions, Deliver, Wanted
from caseflip._model.draft import Draft
from caseflip._model.header import Identity
from caseflip._model.result_data import ResultData
from caseflip._model.step import total
from caseflip._replay import Cassette
from caseflip._run.arguments import open_cassette
from caseflip._run.progress import progress_bar
from caseflip._run.rescore import score_again
from caseflip._scorers.builtin import Scorer


@dataclass(frozen=True)
class Supplier:
    """Where results come from. `scores` says whether they come scored, and `cassette` serves the scorers if not."""

    side: str
    run: Callable[[Wanted, Deliver], None]
    scores: bool
    cassette: Cassette | None
    undone: str = ""


class Samples:
    def __init__(
        self, saved: SavedResults, conditions: Conditions, scorers: dict[str, Scorer], identities: dict[str, Identity]
    ) -> None:
        self._saved = saved
        self._conditions = conditions
        self._cases = {case.id: case for case in conditions.cases}
        self._scorers = scorers
        self._scorers_digest = digest(identities)
        self._earlier = set(saved.entries)
        self._used: dict[Key, str] = {}
        self.borrowed: set[Key] = set()
        self._stage = ""
        self._bar: Any = None

    @contextmanager
    def stage(self, name: str, label: str, runs: int) -> Iterator[None]:
        """What is got inside is spent under `name`. The bar starts at `runs`, and grows if more are needed."""
        self._stage = name
        with progress_bar(label, runs, 0) as self._bar:
            if self._bar.disable:
                # A CI log gets no bar, and would stay empty for minutes.
                print(visible(f"Under way: {label}"), file=sys.stderr)
            yield

    def get(self, source: Supplier, wanted: Wanted, watch: Deliver | None = None) -> list[ResultData]:
        """`watch` sees each result that had to be run, as it comes."""
        keys = [Key(source.side, source.undone, *one) for one in wanted]
        missing = [(key.id, key.repeat) for key in keys if key not in self._saved.entries]
        self._bar.total = max(self._bar.total, self._bar.n + len(keys))
        self._bar.update(len(keys) - len(missing))

        def keep(result: ResultData) -> None:
            key = Key(source.side, source.undone, result.id, result.repeat)
            self._saved.add(key, SavedResult(result, self._scorers_digest if source.scores else ""))
            self._used[key] = self._stage
            self._bar.update()
            if watch:
                watch(result)

        if missing:
            source.run(missing, keep)
        self._score_any_unscored(keys, source.cassette)
        self._used |= {key: self._stage for key in keys if key not in self.borrowed}
        return [self._saved.entries[key].result for key in keys]

    def borrow(self, source: Supplier, results: Iterable[tuple[ResultData, bool]]) -> None:
        """Take results that were paid for elsewhere, each with whether its scores are today's."""
        for result, is_scored in results:
            self.borrowed.add(key := Key(source.side, source.undone, result.id, result.repeat))
            if key not in self._saved.entries:
                self._saved.add(key, SavedResult(result, self._scorers_digest if is_scored else ""))
        self._score_any_unscored(sorted(self.borrowed), source.cassette)
        # A scorer may need what an older run did not keep.
        for key in [key for key in self.borrowed if self._saved.entries[key].result.unmeasured]:
            self.borrowed.remove(key)
            del self._saved.entries[key]

    def _score_any_unscored(self, keys: list[Key], cassette: Cassette | None) -> None:
        if unscored := [key for key in keys if self._saved.entries[key].scorers != self._scorers_digest]:
            with open_cassette(cassette) as session:
                for key, result in self._each_scored(unscored, session):
                    self._saved.add(key, SavedResult(result, self._scorers_digest))

    def _each_scored(self, keys: list[Key], session: Any) -> Iterator[tuple[Key, ResultData]]:
        def scored(key: Key) -> tuple[Key, ResultData]:
            draft = Draft.of(self._saved.entries[key].result)
            score_again(draft, self._cases[key.id], self._scorers, session, self._conditions.timeout)
            return key, draft.result

        if self._conditions.concurrency == 1:
            yield from map(scored, keys)
            return
        pool = ThreadPoolExecutor(self._conditions.concurrency)
        try:
            for done in as_completed([pool.submit(copy_context().run, scored, key) for key in keys]):
                yield done.result()
        finally:
            pool.shutdown(wait=False, cancel_futures=True)

    @property
    def reused(self) -> int:
        return len(self._earlier & self._used.keys())

    @property
    def met_an_outage(self) -> bool:
        return any(result.outage for result in self._results(self._used))

    def spent(self, stage: str) -> JsonObject:
        results = self._results(key for key, its in self._used.items() if its == stage)
        charged = [one for spender in (AGENT, *OTHER_SPENDERS) for one in charges(([r] for r in results), spender)]
        return {"runs": len(results), "tokens": _tokens(results), "money": spend(charged).money}

    def _results(self, keys: Iterable[Key]) -> list[ResultData]:
        return [self._saved.entries[key].result for key in keys]


def _tokens(results: Sequence[ResultData]) -> int | None:
    """The agent's, the simulated user's and the judge's: all are on the bill. A refused call has none."""
    sides = (models for result in results for models in (result.models, *result.side_usage.values()))
    answered = [usage for models in sides for usage in models.values() if usage.calls > usage.failed]
    return total([tokens for usage in answered for tokens in (usage.input_tokens, usage.output_tokens)])
