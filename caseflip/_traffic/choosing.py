"""Choosing turns for variety: every tool, then every sequence of tools, then more of each, and no near duplicates."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from itertools import zip_longest

from caseflip._base.jsonform import canonical, digest
from caseflip._traffic.turns import Turn

# Two turns with the same tools are near duplicates when they share this much of their words.
_ALIKE = 0.85
# A turn is compared with so many chosen ones, which keeps a large limit from taking its square.
_COMPARED = 200
# Between trims, the pool grows to twice this many turns for each one wanted.
_SPARE = 5
_SMALLEST_POOL = 1000

_NUMBER = re.compile(r"\d+")
# Chinese and Japanese have no spaces, so there each character counts as a word.
_WORD = re.compile(r"[\u3040-\u30ff\u4e00-\u9fff]|[^\W_\u3040-\u30ff\u4e00-\u9fff]+")


@dataclass
class Choice:
    turns: list[Turn] = field(default_factory=list)
    # How many turns of the traffic had each sequence of tools.
    sequences: Counter[tuple[str, ...]] = field(default_factory=Counter)


def choose(turns: Iterable[Turn], limit: int | None) -> Choice:
    """Only a pool of the best so far is held, so the memory does not grow with the traffic. None keeps all."""
    choice = Choice()
    # By a digest of the turn's words: that order favours no thread or day, and is the same on each import.
    pool: dict[str, Turn] = {}
    for turn in turns:
        choice.sequences[turn.tools] += 1
        if limit is None:
            choice.turns.append(turn)
            continue
        key = digest([turn.tools, *_wording(turn)])
        pool[key] = min(pool.get(key, turn), turn, key=_age)
        if len(pool) > 2 * (spare := max(_SPARE * limit, _SMALLEST_POOL)):
            pool = {key: pool[key] for key in _by_variety(pool, choice.sequences)[:spare]}
    if limit is not None:
        distinct = _without_near_duplicates(pool[key] for key in _by_variety(pool, choice.sequences))
        choice.turns = [turn for _, turn in zip(range(limit), distinct, strict=False)]
    return choice


def _age(turn: Turn) -> tuple[str, str]:
    return turn.invocation.time or "", turn.question


def _wording(turn: Turn) -> tuple[list[str], list[str]]:
    """The words asked, and those of the reply. All numbers are one word."""
    reply = turn.answer or canonical([call["output"] for call in turn.calls])
    arguments = " ".join(str(value) for call in turn.calls for value in call["arguments"].values())
    return _words(turn.question), _words(f"{reply} {arguments}")


def _words(text: str) -> list[str]:
    return _WORD.findall(_NUMBER.sub("0", text.casefold()))


def _by_variety(pool: dict[str, Turn], counts: Counter[tuple[str, ...]]) -> list[str]:
    groups = defaultdict(list)
    for key in sorted(pool):
        groups[pool[key].tools].append(key)
    common_first = sorted(groups, key=lambda tools: (-counts[tools], tools))
    ordered = dict.fromkeys([*_covering(common_first), *common_first])
    return [key for row in zip_longest(*(groups[tools] for tools in ordered)) for key in row if key]


def _covering(sequences: list[tuple[str, ...]]) -> Iterator[tuple[str, ...]]:
    """A few sequences that have every tool between them."""
    missing = {tool for tools in sequences for tool in tools}
    while missing:
        best = max(sequences, key=lambda tools: len(missing.intersection(tools)))
        missing.difference_update(best)
        yield best


def _without_near_duplicates(turns: Iterable[Turn]) -> Iterator[Turn]:
    chosen: defaultdict[tuple[str, ...], list[list[set[str]]]] = defaultdict(list)
    for turn in turns:
        words = list(map(set, _wording(turn)))
        if not any(all(map(_are_alike, words, other)) for other in chosen[turn.tools][-_COMPARED:]):
            chosen[turn.tools].append(words)
            yield turn


def _are_alike(ours: set[str], theirs: set[str]) -> bool:
    return len(ours & theirs) >= _ALIKE * len(ours | theirs)
