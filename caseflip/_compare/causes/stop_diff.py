"""Where a model's reply is newly cut off, filtered or refused."""

from collections.abc import Iterator

from caseflip._compare.causes.difference import Difference, Signature
from caseflip._model.result_data import ResultData


def stop_differences(old: ResultData, new: ResultData) -> Iterator[Difference]:
    known = {(stop.node, stop.ended) for stop in old.stops}
    before = "unknown" if old.watched is None else "finished"
    for place, stop in enumerate(new.stops):
        if (stop.node, stop.ended) not in known:
            yield Difference(
                Signature(stop.node, "stopped", (stop.ended,)), "failure", before, str(stop), stop.turn, place
            )
