"""Planting a fault in one tool of the airline example, and asking for the lead.

The conversations are recorded, so the model does not react to the fault. Instead a conversation that calls the faulty
tool may count as failed, and any other keeps its recorded reward.
"""

import json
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
        self.misled = {}
        self.play, self._with_fault = cache(self._play), cache(self._with_fault)

    def lead(self, old_trial, new_trial, tool, fault, harm=1):
        """The first cause, or None if the fault broke no case. It fails the share `harm` of those that meet it."""
        new, harmed = self._with_fault(new_trial, tool, fault, harm)
        diff = cf.compare(self.play(old_trial), new)
        return diff.causes[0] if harmed.intersection(diff.newly_broken) else None

    def _with_fault(self, trial, tool, fault, harm):
        """Only the conversations that call the tool are played again."""
        healthy, struck = self.play(trial), self.calling(trial, tool)
        harmed = {case.id for case in struck if zlib.crc32(f"{tool}{case.id}".encode()) % 100 < 100 * harm}
        if not harmed:
            return healthy, harmed

        def rewarded(case, result):
            return airline.rewarded(case, result) and case.id not in harmed

        faulty = cf.rescore(self.play(trial, tool, fault), struck, [rewarded])
        results = {result.id: result for run in (healthy, faulty) for result in run.results}
        return cf.Run(inner(healthy).header, results.values()), harmed

    def calling(self, trial, tool):
        return [case for case in self.cases if tool in called(airline.records()[case.id, trial])]

    def _play(self, trial, tool=None, fault=None):
        def setup(case, repeat):
            playback = FaultyPlayback(airline.records()[case.id, trial], tool, fault)
            return {
                "config": {"configurable": {"playback": playback}},
                "user": playback.customer,
                "observe": lambda: {"reward": playback.reward},
            }

        cases = self.calling(trial, tool) if tool else self.cases
        return cf.evaluate(cf.Target(airline.agent, setup=setup), cases, [airline.rewarded])


class Misled(airline.Playback):
    """The model errs at each call of one unchanged tool. `mistake` rewrites the call and its result."""

    def __init__(self, record, tool, mistake):
        traj, lines = [], iter(record["traj"])
        for line in lines:
            is_hit = any(call["function"]["name"] == tool for call in line.get("tool_calls") or ())
            traj += mistake(line, next(lines)) if is_hit else [line]
        super().__init__(record | {"traj": traj, "reward": 0})


def _with_call(line, **function):
    return line | {"tool_calls": [call | {"function": call["function"] | function} for call in line["tool_calls"]]}


def _wrong_argument(reply):
    def mistake(line, result):
        arguments = json.loads(line["tool_calls"][0]["function"]["arguments"])
        name = min(arguments)
        return [_with_call(line, arguments=json.dumps(arguments | {name: f"#{arguments[name]}"})), result | reply]

    return mistake


def _wrong_tool(line, result):
    return [_with_call(line, name="list_all_airports"), result | {"content": "Error: unexpected arguments"}]


def _loops(line, result):
    again = [line | {"tool_calls": [line["tool_calls"][0] | {"id": f"again{number}"}]} for number in range(LIMIT)]
    return [message for call in again for message in (call, result)]


LIMIT = 60
# Each with the true lead's node, kind and keys.
MISTAKES = {
    "A wrong argument finds nothing": (
        _wrong_argument({"content": '{"found": false}'}),
        "model",
        "wrote",
        ["arguments"],
    ),
    "A wrong argument is refused": (_wrong_argument({"content": "Error: bad value"}), "model", "wrote", ["arguments"]),
    "The wrong tool is called": (_wrong_tool, "model", "ran", []),
    "The tool is skipped": (lambda line, result: [], "model", "ran", []),
    "The model loops": (_loops, "model", "error", []),
    "The tool node lacks the tool": (lambda line, result: [line], "tools", "error", []),
}


def leads_of_mistake(trials, old_trial, new_trial, tool, name):
    """For each case that the mistake broke: `right`, `unclear`, or the false lead."""
    mistake, node, kind, keys = MISTAKES[name]

    def setup(case, repeat):
        playback = Misled(airline.records()[case.id, new_trial], tool, mistake)
        config = {"configurable": {"playback": playback}, "recursion_limit": LIMIT}
        return {"config": config, "user": playback.customer, "observe": lambda: {"reward": 0}}

    def agent():
        tools = [one for one in trials.tools if one != tool or node == "model"]
        return airline.create_agent(airline.RecordedModel(), list(map(airline.recorded_tool, tools)))

    healthy, struck = trials.play(new_trial), trials.calling(new_trial, tool)
    if (new_trial, tool, name) not in trials.misled:
        runs = [cf.evaluate(cf.Target(agent, setup=setup), struck, [airline.rewarded])] if struck else []
        trials.misled[new_trial, tool, name] = {result.id: result for run in (healthy, *runs) for result in run.results}
    new = cf.Run(inner(healthy).header, trials.misled[new_trial, tool, name].values())
    tools = {"error": [tool if node == "tools" else None], "ran": [tool, "list_all_airports"]}.get(kind, [tool])
    for cause in cf.compare(trials.play(old_trial), new).causes:
        is_right = (cause.node, cause.kind, cause.keys) == (node, kind, keys) and cause.tool in tools
        judged = "right" if is_right else "unclear" if cause.kind == "unclear" else (cause.node, cause.kind, cause.tool)
        yield from [judged] * len({case.id for case in struck}.intersection(cause.ids))
