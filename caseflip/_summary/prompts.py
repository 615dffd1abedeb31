"""How the system prompts, tool lists and models of the nodes changed between two runs."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from typing import Literal

from caseflip._base.volatile import steady_prompt
from caseflip._compare.pairs import Pair
from caseflip._model.result_data import ResultData

Part = Literal["prompt", "tools", "model"]


@dataclass(frozen=True)
class SetupChange:
    """`old` and `new` are whole texts, from one case, to be shown as a difference of lines."""

    node: str
    part: Part
    old: str
    new: str


def setup_changes(pairs: list[Pair]) -> list[SetupChange]:
    """The changes that most of these cases show alike. A prompt that quotes a model's words differs in each."""
    lines_of = cache(_lines)
    reach: Counter[tuple[str, Part]] = Counter()
    edited: dict[tuple[str, Part], Counter[str]] = {}
    examples: dict[tuple[str, Part, str], SetupChange] = {}
    for pair in pairs:
        for sent in _sent_in_both(*pair.shown_repeats()):
            place = (sent.node, sent.part)
            reach[place] += 1
            for line in sorted(lines_of(sent.old, sent.part) ^ lines_of(sent.new, sent.part)):
                edited.setdefault(place, Counter())[line] += 1
                examples.setdefault((*place, line), sent)
    commonest = {place: lines.most_common(1)[0] for place, lines in sorted(edited.items())}
    return [examples[*place, line] for place, (line, cases) in commonest.items() if 2 * cases > reach[place]]


def _lines(text: str, part: Part) -> frozenset[str]:
    return frozenset((steady_prompt(text) if part == "prompt" else text).splitlines())


def _sent_in_both(old: ResultData, new: ResultData) -> Iterator[SetupChange]:
    before, now = _first_sent(old), _first_sent(new)
    return (SetupChange(*place, before[place], text) for place, text in now.items() if place in before)


def _first_sent(result: ResultData) -> dict[tuple[str, Part], str]:
    """A node's later calls depend on how the case went, so only its first is compared."""
    sent: dict[tuple[str, Part], str] = {}
    for setup in result.model_setups or ():
        if (setup.node, "model") not in sent:
            sent[setup.node, "model"] = setup.model
            sent[setup.node, "prompt"] = setup.prompt or ""
            sent[setup.node, "tools"] = json.dumps(setup.tools or [], ensure_ascii=False, indent=2)
    return sent
