"""Planting a fault in one tool of the airline example, and asking for the lead.

The conversations are recorded, so the model does not react to the fault. Instead a conversation that calls the faulty
tool may count as failed, and any other keeps its recorded reward.
"""

import re
import runpy
import zlib
from functools import cache
from pathlib import Path
from types import SimpleNamespace

import caseflip as cf
from caseflip._base.wrapping import inner

airline = SimpleNamespace(**runpy.run_path(str(Path(__file__).parents[2] / "examples/airline/airline.py")))


def raises(output):
    raise ConnectionError("the booking service did not answer")


def refuses(output):
    """As the benchmark's own tools report an error."""
    return "Error: the booking service did not answer"


def alters(output):
    """Each number grows by one. A result with no number becomes a list that is empty, or no longer empty."""
    altered = re.sub(r"(?<![\w:-])[1-9]\d*(?![\w:-])", lambda found: str(int(found[0]) + 1), output)
    return altered if altered != output else "[{}]" if output == "[]" else "[]"


def called(record):
    return [message["name"] for message in record["traj"] if message["role"] == "tool"]


class FaultyPlayback(airline.Playback):
    def __init__(self, record, tool, fault):
        super().__init__(record)
        self._faults = iter([fault if name == tool else str for name in called(record)])

    def tool_result(self):
        return next(self._faults)(super().tool_result())


class Trials:
    def __init__(self, tasks=slice(None)):
        self.cases = airline.cases().cases[tasks]
        self.tools = sorted({name for record in airline.records().values() for name in called(record)})
        self.play, self._with_fault = cache(self._play), cache(self._with_fault)

    def lead(self, old_trial, new_trial, tool, fault, harm=1):
        """The first cause, or None if the fault broke no case. It fails the share `harm` of those that meet it."""
        new, harmed = self._with_fault(new_trial, tool, fault, harm)
        diff = cf.compare(self.play(old_trial), new)
        return diff.causes[0] if harmed.intersection(diff.newly_broken) else None

    def _with_fault(self, trial, tool, fault, harm):
        """Only the conversations that call the tool are played again."""
        healthy, struck = self.play(trial), self._calling(trial, tool)
        harmed = {case.id for case in struck if zlib.crc32(f"{tool}{case.id}".encode()) % 100 < 100 * harm}
        if not harmed:
            return healthy, harmed

        def rewarded(case, result):
            return airline.rewarded(case, result) and case.id not in harmed

        faulty = cf.rescore(self.play(trial, tool, fault), struck, [rewarded])
        results = {result.id: result for run in (healthy, faulty) for result in run.results}
        return cf.Run(inner(healthy).header, results.values()), harmed

    def _calling(self, trial, tool):
        return [case for case in self.cases if tool in called(airline.records()[case.id, trial])]

    def _play(self, trial, tool=None, fault=None):
        def setup(case, repeat):
            playback = FaultyPlayback(airline.records()[case.id, trial], tool, fault)
            return {
                "config": {"configurable": {"playback": playback}},
                "user": playback.customer,
                "observe": lambda: {"reward": playback.reward},
            }

        cases = self._calling(trial, tool) if tool else self.cases
        return cf.evaluate(cf.Target(airline.agent, setup=setup), cases, [airline.rewarded])
