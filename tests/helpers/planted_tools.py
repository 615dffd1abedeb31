"""Planting a fault in one tool of tau-bench's airline agent, and asking for the lead.

The recorded conversations are played through `create_agent`, so the model does not react to the fault. Instead a
conversation that calls the faulty tool counts as failed, and any other keeps its recorded reward.
"""

import json
import re
import zlib
from functools import cache

from langchain.agents import create_agent
from langchain.agents.middleware import wrap_tool_call
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, ToolMessage, convert_to_messages
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool

import caseflip as cf
from caseflip._model.active import active_case


def raises(output):
    raise ConnectionError("the booking service did not answer")


def alters(output):
    """Each number grows by one. A result with no number becomes a list that is empty, or no longer empty."""
    altered = re.sub(r"(?<![\w:-])[1-9]\d*(?![\w:-])", lambda found: str(int(found[0]) + 1), output)
    return altered if altered != output else "[{}]" if output == "[]" else "[]"


@wrap_tool_call
def carry_on(request, handler):
    try:
        return handler(request)
    except ConnectionError as error:
        return ToolMessage(repr(error), tool_call_id=request.tool_call["id"], status="error")


def recorded(role):
    """The next message that this role has in the running case's conversation, or None."""
    return next(active_case.get().scratch[role], None)


class RecordedModel(BaseChatModel):
    _llm_type = "recorded"

    def bind_tools(self, tools, **options):
        return self

    def _generate(self, messages, stop=None, run_manager=None, **options):
        reply = recorded("assistant")
        message = convert_to_messages([reply | {"content": reply["content"] or ""}])[0] if reply else AIMessage("")
        return ChatResult(generations=[ChatGeneration(message=message)])


def called(record):
    return {message["name"] for message in record["traj"] if message["role"] == "tool"}


def rewarded(case, result):
    return result.observed


class Airline:
    def __init__(self, data, tasks=range(50)):
        records = json.loads((data / "tau-airline" / "gpt-4o-airline.json").read_bytes())
        self.records = {(one["trial"], str(one["task_id"])): one for one in records if one["task_id"] in tasks}
        self.tools = sorted(set().union(*map(called, self.records.values())))
        self.play = cache(self._play)

    def lead(self, old_trial, new_trial, tool, fault, harm=1):
        """The first cause, or None if the fault broke no case. It fails the share `harm` of those that meet it."""
        healthy = self.play(new_trial)
        struck = {id for trial, id in self.records if trial == new_trial and tool in called(self.records[trial, id])}
        if not struck:
            return None
        faulty = self.play(new_trial, tool, fault, frozenset(struck))
        harmed = {id for id in struck if zlib.crc32(f"{tool}{id}".encode()) % 100 < 100 * harm}
        cases = [result.case for result in faulty.results]
        scored = cf.rescore(faulty, cases, {"rewarded": lambda case, result: result.observed and case.id not in harmed})
        results = {result.id: result for run in (healthy, scored) for result in run.results}
        diff = cf.compare(self.play(old_trial), cf.Run(healthy._header, list(results.values())))
        return diff.causes[0] if harmed.intersection(diff.newly_broken) else None

    def _play(self, trial, faulty=None, fault=None, ids=None):
        def tool(name):
            def answer(**arguments):
                output = recorded("tool")["content"]
                return fault(output) if name == faulty else output

            return StructuredTool(name=name, description=name, func=answer, args_schema={"properties": {}})

        def setup(case, repeat):
            return {"observe": lambda: self.records[trial, case.id]["reward"] == 1}

        def customer(case, turns):
            if not turns:
                messages = self.records[trial, case.id]["traj"]
                for role in ("user", "assistant", "tool"):
                    active_case.get().scratch[role] = iter([one for one in messages if one["role"] == role])
            said = recorded("user")
            return said["content"] if said and "###STOP###" not in said["content"] else None

        agent = create_agent(RecordedModel(), list(map(tool, self.tools)), middleware=[carry_on])
        cases = [cf.Case(id, id) for its, id in self.records if its == trial and (ids is None or id in ids)]
        return cf.evaluate(cf.Target(agent, user=customer, setup=setup), cases, [rewarded])
