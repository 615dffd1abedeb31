"""From sources of traffic to a set, with an account of what was kept, skipped and replaced."""

import re
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

from caseflip._base.errors import EvalError, counted, listing
from caseflip._base.files import StrPath
from caseflip._base.text import visible
from caseflip._sets.evalset import EvalSet
from caseflip._traffic.cases import cases_of, credentials_in
from caseflip._traffic.choosing import Choice, choose
from caseflip._traffic.private import MAIL, PATTERN
from caseflip._traffic.readers.sources import read_sources
from caseflip._traffic.redaction import Redactor
from caseflip._traffic.turns import NO_MESSAGES, turns_in

_PLURALS = {MAIL: "mail addresses", PATTERN: "matches of your patterns"}


def from_traffic(
    *sources: StrPath | Any,
    limit: int | None = 200,
    messages: str | None = None,
    redact: bool | str | Iterable[str | re.Pattern[str]] = True,
) -> EvalSet:
    """A set of real turns, each with its tools' outputs and a snapshot of what the agent did. Prints what it kept.

    A source is a LangGraph checkpointer, or a file: checkpoints in SQLite, an export of LangSmith or Langfuse,
    OTLP JSON, or chat messages. `messages` names the field or state key that holds the messages.

    Up to `limit` turns are chosen for variety; None keeps every turn. Mail addresses, phone numbers, card numbers
    and keys get stand-ins, unless `redact` is False. Regular expressions as `redact` are replaced as well.
    """
    if not sources:
        raise EvalError("from_traffic needs a source: a file's path, or a checkpointer.")
    if limit is not None and (type(limit) is not int or limit < 1):
        raise EvalError(f"The limit is a number of turns, 1 or more, not {limit!r}.")
    patterns = [redact] if isinstance(redact, str | re.Pattern) else redact
    redactor = Redactor(patterns if isinstance(patterns, Iterable) else ())
    skipped: Counter[str] = Counter()
    choice = choose(turns_in(read_sources(sources, messages or "messages", skipped), skipped), limit)
    if not choice.turns:
        raise EvalError(_no_turn(sources, messages or "messages", skipped))
    cases = cases_of(choice.turns, redactor, redact is not False)
    for line in _account(choice, len(cases), limit, skipped, None if redact is False else redactor):
        print(visible(line))
    return EvalSet(cases, version="1")


def _no_turn(sources: tuple[Any, ...], messages_key: str, skipped: Counter[str]) -> str:
    names = ", ".join("the checkpointer" if hasattr(source, "serde") else str(source) for source in sources)
    advice = " If they are under another key, name it with --messages (in Python, messages=)."
    return (
        f"There is no turn to import in {names}. Looked for a user's message and its reply, under "
        f'"{messages_key}".{advice if NO_MESSAGES in skipped else ""} {_skips(skipped)}'
    ).strip()


def _skips(skipped: Counter[str]) -> str:
    reasons = "; ".join(f"{reason} ({count:,})" for reason, count in skipped.most_common())
    return f"Skipped {skipped.total():,}: {reasons}." if skipped else ""


def _account(
    choice: Choice, kept: int, limit: int | None, skipped: Counter[str], redactor: Redactor | None
) -> Iterator[str]:
    found = choice.sequences.total()
    sequences = {turn.tools for turn in choice.turns}
    tools = _share(_tools(sequences), _tools(choice.sequences), "tool")
    variety = f"{tools} in {_share(sequences, set(choice.sequences), 'sequence')}" if any(sequences) else "no tool call"
    yield f"Kept {kept:,} of {counted(found, 'turn')}, with {variety}."
    if kept < min(found, limit or found):
        yield "The others are near duplicates. To keep them, use --limit all (in Python, limit=None)."
    if skipped:
        yield _skips(skipped)
    for noun, part in (("state keys", "state"), ("configurable values", "config")):
        values = {name: value for turn in choice.turns for name, value in getattr(turn.invocation, part).items()}
        hidden = credentials_in(values)
        if given := sorted(values.keys() - hidden):
            yield f"The graph will get these {noun} from the turns: {listing(given)}."
        if hidden:
            yield f"These {noun} are credentials, and were left out: {listing(hidden)}."
    if redactor is None:
        yield "Nothing was redacted."
        return
    replaced = [
        f"{count:,} {kind if count == 1 else _PLURALS.get(kind, f'{kind}s')}" for kind, count in redactor.counts.items()
    ]
    yield f"Replaced {', '.join(replaced)}." if replaced else "Found no mail address, phone number, card number or key."
    yield "Names and street addresses are not found: read the set before you share it."


def _tools(sequences: Iterable[tuple[str, ...]]) -> set[str]:
    return {tool for tools in sequences for tool in tools}


def _share(kept: set[Any], found: set[Any], noun: str) -> str:
    return counted(len(found), noun) if kept == found else f"{len(kept):,} of {counted(len(found), noun)}"
