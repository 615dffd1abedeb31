"""What the template of one run asks for."""

from collections.abc import Iterator

from caseflip._base.errors import counted
from caseflip._compare.pairs import COUNTERS
from caseflip._model.run_data import RunData
from caseflip._model.step import total
from caseflip._report.costs import Costs
from caseflip._report.endings import ending_totals, troubles
from caseflip._report.html.case_rows import run_row
from caseflip._report.html.figures import Drawing, Tile, cost_tiles, drawing
from caseflip._report.html.sheets import Sheet, sheet
from caseflip._report.notes import checkpointer_sentences, run_sentences
from caseflip._summary.coverage import unreached
from caseflip._summary.node_counts import LEDGER, NodeCounts, by_case
from caseflip._summary.picks import mean_score


class RunPage:
    row = staticmethod(run_row)

    def __init__(self, run: RunData) -> None:
        self._run = run
        self._cases = list(by_case(run).values())
        self.name = run.name
        self.is_finished = run.finished
        self.has_repeats = run.header.repeats > 1
        self.passing = [results for results in self._cases if all(result.passed for result in results)]
        self.failing = [results for results in self._cases if not all(result.passed for result in results)]
        self.sentences = [*run_sentences({run.name: run}), *checkpointer_sentences({run.name: run})]
        self.troubles = troubles({run.name: run})
        spent = {counter: [total([result.count(counter) for result in run.results])] for counter in COUNTERS}
        self.costs = Costs([[[result] for result in run.results]], spent)

    @property
    def about(self) -> str:
        header = self._run.header
        facts = [counted(len(self._cases), "case") + (f" of {header.set.name}" if header.set.name else "")]
        facts += [f"version {header.set.version}"] if header.set.version else []
        facts += [f"each run {header.repeats} times"] if self.has_repeats else []
        facts += [f"{len(header.retired):,} retired"] if header.retired else []
        return ", ".join(facts) + "."

    def tiles(self) -> Iterator[Tile]:
        run, results = self._run, self._run.results
        yield Tile(f"{run.accuracy:.1%}", f"{sum(r.passed for r in results):,} of {len(results):,} passed")
        if flaky := sum(any(result.passed for result in repeats) for repeats in self.failing):
            yield Tile(f"{flaky:,}", "flaky")
        yield from (Tile(f"{count:,}", ending, "worse") for ending, count in ending_totals(results).items() if count)
        scorers = list(run.header.scorers)
        for scorer in scorers if scorers != ["exact"] else []:
            if (mean := mean_score(results, scorer)) is not None:
                yield Tile(f"{mean:.3g}", f"mean {scorer}")
        yield from cost_tiles(self.costs)

    def drawing(self) -> Drawing | None:
        return drawing(self._run)

    def ledger(self) -> Sheet:
        tally = NodeCounts([result] for result in self._run.results)
        used = [name for name in LEDGER if name == "calls" or any(tally.count(node, name) != 0 for node in tally.nodes)]
        records = [(node, *(tally.count(node, name) for name in used)) for node in tally.nodes]
        return sheet(["node", *used], records, "ledger")

    def unreached(self) -> Sheet:
        return sheet(["kind", "name"], [part[:2] for part in unreached(self._run)], "coverage")
