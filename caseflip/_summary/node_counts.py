"""Adding up what each node did. It needs no pandas, so that `compare --json` starts quickly."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from caseflip._compare.pairs import Count, Pair, tidy
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._model.step import RETURNED, ModelUsage, Outline, is_call

# The repeats of one case. Each counts for its share, so that a sum is that of one pass over the cases.
Repeats = list[ResultData]

TOKENS = ("input_tokens", "output_tokens")
LEDGER = ("calls", "attempts", "written", "errors", "model_calls", "tool_calls", *TOKENS, "ms")
BAD_ENDINGS = ("error", "timeout", "paused", "unmeasured")


def by_case(run: RunData) -> dict[str, Repeats]:
    cases: dict[str, Repeats] = {}
    for result in run.results:
        cases.setdefault(result.id, []).append(result)
    return cases


def bad_endings(results: Iterable[ResultData]) -> dict[tuple[str, str], int]:
    """How many results had each of the BAD_ENDINGS with each message. The commonest is first."""
    found = [
        ("unmeasured" if result.unmeasured else result.status, result.unmeasured or result.error or "")
        for result in results
        if result.unmeasured or result.status != "ok"
    ]
    return dict(Counter(sorted(found)).most_common()) if found else {}


def one_pass(sums: dict[int, int]) -> int | float:
    """`sums` maps a number of repeats to a whole sum. Dividing last keeps equal counts equal."""
    return tidy(sum(sums[repeats] / repeats for repeats in sorted(sums)))


class NodeCounts:
    """The counters of each node, and the usage of each model at each node.

    `failing` counts the cases that came through a node and did not pass.
    """

    def __init__(self, cases: Iterable[Repeats]) -> None:
        self._sums: dict[tuple[str, str | None], dict[int, Counter[str]]] = defaultdict(lambda: defaultdict(Counter))
        for results in cases:
            for result in results:
                self._add(result, len(results))
        self.nodes = sorted(node for node, model in self._sums if model is None)
        self.models = sorted((node, model) for node, model in self._sums if model is not None)

    def _add(self, result: ResultData, repeats: int) -> None:
        for step in result.outlines:
            node = step.node
            if not (is_call(node) or step.models or step.tool_calls or step.error):
                continue
            sums = self._sums[node, None][repeats]
            sums["microseconds"] += step.microseconds
            for counter, count in _counts(step):
                sums[counter] += count
            for model, usage in step.models.items():
                spent = _spent(usage, result)
                sums.update(spent)
                self._sums[node, model][repeats].update(spent)
        if not result.passed:
            for node in set(result.path):
                self._sums[node, None][repeats]["failing"] += 1

    def count(self, node: str, counter: str, model: str | None = None) -> Count:
        """None where tokens are unknown."""
        if counter == "tokens":
            parts = [self.count(node, part, model) for part in TOKENS]
            return None if None in parts else sum(filter(None, parts))
        if counter == "ms":
            return self._sum(node, model, "microseconds") / 1000
        counted = self._sum(node, model, counter)
        unknown = self._sum(node, model, f"unknown {counter}")
        return None if unknown or (not counted and self._sum(node, model, f"refused {counter}")) else counted

    def _sum(self, node: str, model: str | None, counter: str) -> int | float:
        by_repeats = self._sums.get((node, model), {})
        return one_pass({repeats: sums[counter] for repeats, sums in by_repeats.items()})


def _counts(step: Outline) -> Iterator[tuple[str, int]]:
    if is_call(step.node):
        keys = step.keys
        yield "calls", 1
        yield "attempts", step.attempts
        yield "written", len(keys) - (RETURNED in keys)
    if step.error:
        yield "errors", 1
    if step.tool_calls:
        yield "tool_calls", step.tool_calls


def _spent(usage: ModelUsage, result: ResultData) -> dict[str, int]:
    spent = {"model_calls": usage.calls}
    for counter, tokens in zip(TOKENS, (usage.input_tokens, usage.output_tokens), strict=True):
        if tokens is not None:
            spent[counter] = tokens
        # Where the case's total is known all the same, this call was refused and another stood in for it.
        elif getattr(result, counter) is None:
            # As in Comparison.cost: one case that a provider refused must not make all the others unknown.
            spent[f"{'unknown' if result.status == 'ok' else 'refused'} {counter}"] = 1
    return spent


def node_changes(pairs: list[Pair], counters: list[str]) -> dict[str, dict[str, tuple[Count, Count]]]:
    """For each counter and node, old and new. The nodes at which the first counter moved most come first."""
    old, new = NodeCounts(pair.old for pair in pairs), NodeCounts(pair.new for pair in pairs)

    def movement(node: str) -> list[tuple[float, float]]:
        sides = [(old.count(node, counter), new.count(node, counter)) for counter in counters]
        deltas = [0 if was is None or now is None else now - was for was, now in sides]
        return [(-abs(delta), -delta) for delta in deltas]

    nodes = sorted(sorted({*old.nodes, *new.nodes}), key=movement)
    return {name: {node: (old.count(node, name), new.count(node, name)) for node in nodes} for name in counters}
