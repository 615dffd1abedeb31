"""Scorers for answers that cite documents. All three are lexical: they find texts and do not read them."""

import re
from collections.abc import Callable, Mapping
from difflib import get_close_matches
from typing import Literal

from caseflip._base.errors import EvalError, listing
from caseflip._base.jsonform import digest
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._model.score import Score
from caseflip._scorers.builtin import Builtin
from caseflip._scorers.expectations import as_texts, part
from caseflip._scorers.texts import absent_from, answer_text, compiled, composed, identity, share_found

_CITATION = r"\[(doc-[a-z0-9-]+)\]"


def citations(
    corpus: Mapping[str, str],
    *,
    pattern: str | re.Pattern[str] = _CITATION,
    support: Literal["all", "any"] = "all",
) -> Builtin:
    """The share of the answer's citations whose document exists and supports the case. It passes only at 1.

    `corpus` maps ids to texts. A document supports the case when it holds all of its `expected_points`, or
    with `support="any"` one of them. No citation at all scores 1 only where `must_cite` is empty.
    """
    if not isinstance(corpus, Mapping) or not all(isinstance(text, str) for text in corpus.values()):
        raise EvalError('citations takes the corpus as a dict of texts by id, such as {"doc-rag": "..."}.')
    if support not in ("all", "any"):
        raise EvalError(f'citations: support= is "all" or "any", not {support!r}.')
    documents = {composed(str(id)): composed(text).replace("\r\n", "\n") for id, text in corpus.items()}
    citation = _citation_pattern(pattern, "citations")

    def fault(id: str, points: list[str]) -> str | None:
        if id not in documents:
            return f'"{id}" does not exist'
        absent = absent_from(documents[id], points)
        if absent and (support == "all" or len(absent) == len(points)):
            return f'"{id}" does not support the case: it lacks {listing(absent)}'
        return None

    def score(case: Case, result: Result) -> Score:
        cited = _cited(citation, result)
        if not cited:
            needed = bool(_listed(case, "must_cite"))
            return Score(float(not needed), passed=not needed, note="cites nothing" if needed else "")
        points = _listed(case, "expected_points")
        faults = [found for id in cited if (found := fault(id, points))]
        return Score(1 - len(faults) / len(cited), passed=not faults, note="; ".join(dict.fromkeys(faults)))

    arguments = {"corpus": digest(documents), "pattern": identity(citation), "support": support}
    return Builtin("citations", 1, arguments, score, _needs("expected_points", "must_cite"))


def must_cite(*, pattern: str | re.Pattern[str] = _CITATION) -> Builtin:
    """The share of the case's `must_cite` documents that the answer cites. It passes when all are cited."""
    citation = _citation_pattern(pattern, "must_cite")

    def score(case: Case, result: Result) -> Score:
        wanted, cited = _listed(case, "must_cite"), _cited(citation, result)
        return share_found(wanted, [id for id in wanted if composed(id) not in cited], "does not cite")

    return Builtin("must_cite", 1, {"pattern": identity(citation)}, score, _needs("must_cite"))


def covers_points(*, pattern: str | re.Pattern[str] = _CITATION, ignore_case: bool = False) -> Builtin:
    """The share of the case's `expected_points` that the answer holds. It passes when all are there.

    The citations, which `pattern` finds, are left out: `[doc-hnsw]` does not make the point "hnsw".
    """
    citation = _citation_pattern(pattern, "covers_points")

    def score(case: Case, result: Result) -> Score:
        points = _listed(case, "expected_points")
        prose = citation.sub("", answer_text(result))
        return share_found(points, absent_from(prose, points, ignore_case), "does not mention")

    arguments = {"pattern": identity(citation), "ignore_case": ignore_case}
    return Builtin("covers_points", 1, arguments, score, _needs("expected_points"))


def _citation_pattern(pattern: str | re.Pattern[str], scorer: str) -> re.Pattern[str]:
    citation = compiled(pattern, scorer)
    if citation.groups > 1:
        raise EvalError(f"{scorer}: pattern= may have one group, around the id. Write the others as (?:...).")
    return citation


def _cited(citation: re.Pattern[str], result: Result) -> list[str]:
    return citation.findall(answer_text(result))


def _listed(case: Case, key: str) -> list[str]:
    return as_texts(part(case, key) or None) or []


def _needs(*keys: str) -> Callable[[Case], str | None]:
    def lacks(case: Case) -> str | None:
        given = case.expected if isinstance(case.expected, Mapping) else {}
        others = [str(name) for name in (*given, *case.extra) if name not in keys]
        for key in keys:
            # One of two fields may be left out. But a misspelt one, taken for empty, would switch its check off.
            if key not in given and (given.keys().isdisjoint(keys) or get_close_matches(key, others, cutoff=0.8)):
                return f"{key} (write [] for none)"
            if as_texts(part(case, key) or None) is None:
                return f"{key} as a list of texts, none of them blank"
        return None

    return lacks
