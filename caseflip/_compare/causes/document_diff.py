"""Where a node got other documents for the same query."""

from collections.abc import Iterator

from caseflip._base.jsonform import canonical
from caseflip._base.volatile import steady_text
from caseflip._compare.causes.difference import Difference, Signature
from caseflip._model.events import Retrieval
from caseflip._model.result_data import ResultData

_Asked = tuple[int, str, str]


def document_differences(old: ResultData, new: ResultData, old_repeats: list[ResultData]) -> Iterator[Difference]:
    """By their texts. Another order, or another score in the metadata, makes no other document."""
    if not (old.retrievals and new.retrievals):
        return
    before, now, repeats = _texts(old), _texts(new), list(map(_texts, old_repeats))
    for place, (asked, found) in enumerate({_asked(found): found for found in new.retrievals}.items()):
        if asked not in before or before[asked].keys() == now[asked].keys():
            continue
        # Where the old version itself got different documents, the change is not why.
        if all(texts.get(asked, before[asked]).keys() == before[asked].keys() for texts in repeats):
            sides = ({"query": found.query, "documents": list(texts[asked].values())} for texts in (before, now))
            yield Difference(Signature(found.node, "retrieved"), "result", next(sides), next(sides), found.turn, place)


def _texts(result: ResultData) -> dict[_Asked, dict[str, str]]:
    """For each query, each text under its form without ids and timestamps."""
    texts: dict[_Asked, dict[str, str]] = {}
    for found in result.retrievals or ():
        texts.setdefault(_asked(found), {}).update({steady_text(one["text"]): one["text"] for one in found.documents})
    return texts


def _asked(found: Retrieval) -> _Asked:
    return found.turn, found.node, canonical(found.query)
