"""Which results a person reads."""

from itertools import zip_longest

from caseflip._base.errors import EvalError
from caseflip._base.jsonform import canonical, digest
from caseflip._model.result_data import ResultData
from caseflip._model.run_data import RunData
from caseflip._sets.sampling import spread_order

_SEED = 0


def key_of(result: ResultData) -> str:
    """Ties a row to the answer that was read. A spreadsheet may turn an id into a date, but not this."""
    return "k" + digest([result.id, result.repeat, result.case.input, result.answer])


def is_readable(result: ResultData) -> bool:
    return result.status == "ok" and result.unmeasured is None


def sample(run: RunData, size: int) -> list[ResultData]:
    """As many passing as failing results, where the run has them, in an order that tells nothing."""
    if size < 1:
        raise EvalError(f"--sample is a number of cases, 1 or more, not {size}.")
    shuffled = sorted(filter(is_readable, run.results), key=lambda result: digest([result.id, result.repeat]))
    by_id = {result.id: result for result in shuffled}
    if not by_id:
        raise EvalError(f'No case in the run "{run.name}" was answered and scored, so there is none to read.')
    sides = [
        spread_order({id: canonical(r.case.expected) for id, r in by_id.items() if r.passed == passed}, _SEED)
        for passed in (False, True)
    ]
    chosen = [id for pair in zip_longest(*sides) for id in pair if id][:size]
    return sorted((by_id[id] for id in chosen), key=key_of)
