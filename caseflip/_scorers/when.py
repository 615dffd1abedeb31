"""A scorer for one kind of case in a mixed set."""

from typing import Any

from caseflip._base.errors import EvalError
from caseflip._model.case import Case
from caseflip._model.result import Result
from caseflip._scorers.builtin import Builtin, Scorer, Unmeasured, covers, tags_of
from caseflip._scorers.returned import check_shape


def when(tag: str, scorer: Scorer) -> Builtin:
    """Apply `scorer` only to the cases that have `tag`. The others need nothing for it, and stay out of its mean."""
    if not isinstance(tag, str) or not tag.strip():
        raise EvalError(f'when(tag, scorer): the tag must be one text, such as "billing", not {tag!r}.')
    check_shape("when", scorer)

    def score(case: Case, result: Result) -> Any:
        if not covers(only, case):
            raise Unmeasured(f'the case does not have the tag "{tag}". Put scorers.when outermost.')
        return scorer(case, result)

    def lacks(case: Case) -> str | None:
        return scorer.lacks(case) if isinstance(scorer, Builtin) else None

    only = Builtin("when", 1, {"tag": tag}, score, lacks, inner=scorer, tags=tags_of(scorer) | {tag})
    return only
