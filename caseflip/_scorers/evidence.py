"""What the agent had before it: its tool calls, their results and the retrieved documents, in order."""

import json
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import suppress
from math import inf

from caseflip._base.errors import listing
from caseflip._base.jsonform import Json, JsonObject
from caseflip._base.text import as_text
from caseflip._model.events import LoggedToolUse, Retrieval
from caseflip._model.result_data import ResultData
from caseflip._scorers.builtin import Unmeasured
from caseflip._scorers.conversation import TurnData
from caseflip._scorers.pictures import Pictures

# About 25,000 tokens of English, which leaves room in the context of small hosted models.
MOST_CHARACTERS = 100_000

DESCRIBED = (
    '"evidence" lists the assistant\'s tool calls with their results, and the documents that it retrieved, in order.'
)
_CUTTABLE = ("arguments", "result", "document", "metadata")


def evidence_of(result: ResultData) -> list[JsonObject]:
    """For one turn, that of the turns before it too."""
    whole, last = (result.whole, len(result.earlier)) if isinstance(result, TurnData) else (result, inf)
    if whole.tool_log is None or whole.retrievals is None:
        raise Unmeasured("this run was stored before retrieved documents were recorded. Run the graph again.")
    items: list[JsonObject] = []
    # A text that a tool's result or an earlier search holds would only use up room.
    told = [text for use in whole.tool_log if use.turn <= last for text in texts_in(_parsed(use.output))]
    for event in _in_order(whole.tool_log, whole.retrievals):
        if event.turn <= last:
            turn = {"turn": event.turn + 1} if whole.is_conversation else {}
            items += [turn | item for item in _items(event, told)]
    return items


def _in_order(uses: list[LoggedToolUse], retrievals: list[Retrieval]) -> list[LoggedToolUse | Retrieval]:
    placed: list[tuple[tuple[int, ...], LoggedToolUse | Retrieval]] = []
    counts: dict[int | None, int] = {}
    for use in uses:
        counts[use.step] = counts.get(use.step, 0) + 1
        placed.append(((use.turn, use.step or 0, counts[use.step], 0), use))
    placed += [((found.turn, found.step or 0, found.after, 1), found) for found in retrievals]
    return [event for _, event in sorted(placed, key=lambda pair: pair[0])]


def _items(event: LoggedToolUse | Retrieval, told: list[str]) -> Iterator[JsonObject]:
    if isinstance(event, LoggedToolUse):
        status = {} if event.status == "ok" else {"status": event.status}
        yield {"tool": event.name, "arguments": event.arguments, **status, "result": _parsed(event.output)}
        return
    for document in event.documents:
        if not any(document["text"] in text for text in told):
            told.append(document["text"])
            metadata = {"metadata": document["metadata"]} if document["metadata"] else {}
            yield {"query": event.query, "document": document["text"], **metadata}


def _parsed(output: Json) -> Json:
    """A tool's dict reaches the model as JSON text, which would be escaped a second time."""
    if isinstance(output, str) and output.startswith(("{", "[")):
        with suppress(ValueError, RecursionError):
            return json.loads(output)
    return output


def texts_in(value: Json) -> Iterator[str]:
    """Each key and each value, in order."""
    if isinstance(value, dict | list):
        for item in value.items() if isinstance(value, dict) else value:
            yield from texts_in(list(item) if isinstance(item, tuple) else item)
    else:
        yield as_text(value)


def within_limit(evidence: list[JsonObject], pictures: Pictures) -> tuple[list[JsonObject], list[str]]:
    """The evidence with its longest parts cut to one length, and what was left out, in words."""
    items: list[JsonObject] = pictures.taken_from(evidence)
    parts = [(item, key, as_text(item[key])) for item in items for key in _CUTTABLE if key in item]

    def size(longest: int) -> int:
        return sum(min(len(text), longest) for _, _, text in parts)

    longest = bisect_right(range(MOST_CHARACTERS + 1), MOST_CHARACTERS, key=size) - 1
    cut = [(item, key, text) for item, key, text in parts if len(text) > longest]
    for item, key, text in cut:
        item[key] = f"{text[:longest]}… [{len(text) - longest:,} characters left out]"
    tools = dict.fromkeys(item["tool"] for item, _, _ in cut if "tool" in item)
    queries = dict.fromkeys(as_text(item["query"])[:60] for item, _, _ in cut if "query" in item)
    places = [f"calls of {listing(tools, 5)}"] * bool(tools) + [f"documents for {listing(queries, 3)}"] * bool(queries)
    lost = sum(len(text) - longest for _, _, text in cut)
    why = (
        f"{lost:,} characters at the ends of {' and '.join(places)}: evidence is cut at {MOST_CHARACTERS:,} characters"
    )
    return items, [why] if cut else []
