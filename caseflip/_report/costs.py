"""What one run or two spent. Tokens and money lead wherever a model was called."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import NamedTuple

from caseflip._base.text import Sentence
from caseflip._compare.money import OTHER_SPENDERS, Spend, charges, dollars, spend, spend_by, unpriced
from caseflip._compare.pairs import Count
from caseflip._compare.prices import price_note
from caseflip._compare.verdict.findings import named
from caseflip._summary.node_counts import Repeats
from caseflip._summary.sentences import amount

_NOTHING = Spend(0, 0, 0, 0.0)
_LABELS = {"tokens": "tokens", "model_calls": "model calls", "tool_calls": "tool calls", "calls": "node calls"}
_SPENDERS = {"judge": "the judge", "user": "the simulated user"}


class Figure(NamedTuple):
    """One value for a run, or the old and the new."""

    label: str
    values: Sequence[Count]

    def _number(self, value: Count, signed: bool = False) -> str:
        return dollars(value, signed) if self.label == "money" else amount(value, signed)

    @property
    def text(self) -> str:
        return " → ".join(map(self._number, self.values))

    @property
    def last(self) -> str:
        return self._number(self.values[-1])

    @property
    def delta(self) -> str:
        """Empty where nothing moved, or that is not known."""
        old, new = self.values[0], self.values[-1]
        return "" if old is None or new is None or not round(new - old, 9) else self._number(new - old, signed=True)

    @property
    def has_moved(self) -> bool:
        """Or is known for one run alone."""
        return bool(self.delta) or self.values.count(None) == 1

    @property
    def growth(self) -> str:
        old, new = self.values[0], self.values[-1]
        return f"{new / old - 1:+.0%}" if old and new is not None else ""

    @property
    def is_nothing(self) -> bool:
        return all(value == 0 for value in self.values)

    def __str__(self) -> str:
        return f"{self.label} {self.text}" + (f" ({self.delta})" if self.delta else "")


class Costs:
    """`sides` holds the cases of each run, and `counters` each counter's total in each."""

    def __init__(self, sides: Sequence[list[Repeats]], counters: Mapping[str, Sequence[Count]]) -> None:
        self._sides = sides
        self._counters = counters
        self._charges = [list(charges(cases)) for cases in sides]

    @cached_property
    def money(self) -> list[float | None]:
        return [spend(charged).money for charged in self._charges]

    @cached_property
    def totals(self) -> list[Figure]:
        figures = [Figure(label, self._counters[counter]) for counter, label in _LABELS.items()]
        if any(self._charges) and any(money is not None for money in self.money):
            figures.insert(1, Figure("money", self.money))
        return [figure for figure in figures if not figure.is_nothing or figure.label == "node calls"]

    @cached_property
    def by_model(self) -> dict[str, list[Spend]]:
        spent = [spend_by("model", charged) for charged in self._charges]
        return {model: [its.get(model, _NOTHING) for its in spent] for model in sorted(set().union(*spent))}

    @cached_property
    def others(self) -> dict[str, list[Spend]]:
        """By `judge` and `user`, where they called a model."""
        spent = {name: [spend(charges(cases, name)) for cases in self._sides] for name in OTHER_SPENDERS}
        return {name: its for name, its in spent.items() if any(one.calls for one in its)}

    @cached_property
    def estimated_tokens(self) -> list[int]:
        """Empty unless every run has an estimate and none has real usage: the two are not alike."""
        if any(result.input_tokens for cases in self._sides for results in cases for result in results):
            return []
        sums = [
            round(sum((result.estimated_tokens or 0) / len(results) for results in cases for result in results))
            for cases in self._sides
        ]
        return sums if all(sums) else []

    @cached_property
    def rows(self) -> list[tuple[Sentence, list[Figure]]]:
        """Each of the agent's models, and then each other spender."""
        models = [(Sentence("Model ", named(model)), its) for model, its in self.by_model.items()]
        others = [(Sentence(f"Apart, {_SPENDERS[name]}"), its) for name, its in self.others.items()]
        return [(name, _figures(its)) for name, its in models + others]

    @cached_property
    def price_note(self) -> str:
        """The date of the prices that are shown, and what has none. Empty where there is neither."""
        spent = [one for its in (*self.by_model.values(), *self.others.values()) for one in its]
        parts = [price_note()] if any(one.money for one in spent) else []
        if None in self.money and (lacking := unpriced(charge for side in self._charges for charge in side)):
            parts += [" " * len(parts), "No price is known for ", named(*lacking.values())]
            parts += [". views.money takes your own."]
        return Sentence(*parts) if parts else ""

    def changes(self) -> Iterator[str]:
        """Only what moved. A model gets a line of its own where the total cannot speak for it."""
        if moved := [figure for figure in self.totals if figure.has_moved]:
            dated = f" {price_note()}" if any(figure.label == "money" for figure in moved) else ""
            yield f"Cost: {', '.join(map(str, moved))}.{dated}"
        for name, figures in self.rows[len(self.by_model) == 1 :]:
            if shown := [figure for figure in figures if figure.has_moved]:
                yield Sentence(name, f": {', '.join(map(str, shown))}.")

    def sentences(self) -> Iterator[str]:
        yield f"Cost: {', '.join(map(str, self.totals))}."
        for name, figures in self.rows:
            shown = [
                figure for figure in figures if not figure.is_nothing and any(v is not None for v in figure.values)
            ]
            yield Sentence(name, f": {', '.join(map(str, shown))}.")
        if self.price_note:
            yield self.price_note


def _figures(spent: list[Spend]) -> list[Figure]:
    columns = zip(Spend._fields, zip(*spent, strict=True), strict=True)
    return [Figure(field.replace("_", " "), values) for field, values in columns]
