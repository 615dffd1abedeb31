"""200 real conversations of an airline's agent, played back through an unmodified `create_agent`.

No model is called. The model, the customer and the tools each say what they said when tau-bench recorded them.

    python examples/airline/airline.py

CASEFLIP_DATA names the folder that holds tau-airline/gpt-4o-airline.json.
"""

import json
import os
from functools import cache
from pathlib import Path
from typing import Any

from langchain.agents import create_agent
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, BaseMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.config import get_config

import caseflip as cf

TRIALS = 4
HANDOVER = "transfer_to_human_agents"

Record = dict[str, Any]


class Playback:
    """One recorded conversation. Each role takes its next line from it."""

    def __init__(self, record: Record) -> None:
        self.reward = record["reward"]
        # A customer's last message is a goodbye, which the agent never saw.
        heard = record["traj"][:-1] if record["traj"][-1]["role"] == "user" else record["traj"]
        self._lines = {
            role: iter([message for message in heard if message["role"] == role])
            for role in ("user", "assistant", "tool")
        }

    def customer(self, case: cf.Case, turns: list[Any]) -> str | None:
        line = next(self._lines["user"], None)
        return line["content"] if line else None

    def reply(self) -> AIMessage:
        # The benchmark cut three conversations off after a tool's result. An empty reply ends those.
        line = next(self._lines["assistant"], {"content": ""})
        calls = [
            {"id": call["id"], "name": call["function"]["name"], "args": json.loads(call["function"]["arguments"])}
            for call in line.get("tool_calls") or ()
        ]
        return AIMessage(line["content"] or "", tool_calls=calls)

    def tool_result(self) -> str:
        return next(self._lines["tool"])["content"]


def playing() -> Playback:
    return get_config()["configurable"]["playback"]


class RecordedModel(BaseChatModel):
    @property
    def _llm_type(self) -> str:
        return "recorded"

    def bind_tools(self, tools: Any, **options: Any) -> Any:
        return self.bind(tools=[{"name": tool.name, "description": tool.description} for tool in tools])

    def _generate(
        self, messages: list[BaseMessage], stop: Any = None, run_manager: Any = None, **options: Any
    ) -> ChatResult:
        return ChatResult(generations=[ChatGeneration(message=playing().reply())])


def recorded_tool(name: str) -> StructuredTool:
    return StructuredTool(
        name=name,
        description=name.replace("_", " "),
        func=lambda **arguments: playing().tool_result(),
        # The recordings do not hold the tools' schemas.
        args_schema={"type": "object", "properties": {}},
        return_direct=name == HANDOVER,
    )


def agent() -> Any:
    messages = [message for record in records().values() for message in record["traj"]]
    tools = sorted({message["name"] for message in messages if message["role"] == "tool"})
    return create_agent(RecordedModel(), list(map(recorded_tool, tools)), system_prompt=messages[0]["content"])


def target(first_trial: int = 0) -> cf.Target:
    """Each repeat of a case plays the next trial of its task."""

    def setup(case: cf.Case, repeat: int) -> dict[str, Any]:
        playback = Playback(records()[case.id, (first_trial + repeat) % TRIALS])
        return {
            "config": {"configurable": {"playback": playback}},
            "user": playback.customer,
            "observe": lambda: {"reward": playback.reward},
        }

    return cf.Target(agent, setup=setup)


def cases() -> cf.EvalSet:
    """The 50 tasks. A case's input is the brief that the customer was given."""
    briefs = {id: record["info"]["task"]["instruction"] for (id, _), record in records().items()}
    return cf.EvalSet([cf.Case(id, brief) for id, brief in briefs.items()], name="tau-bench airline")


def rewarded(case: cf.Case, result: cf.Result) -> bool:
    """The benchmark's own finding: the bookings ended as they should, and the customer was told the right facts."""
    return result.observed["reward"] == 1


@cache
def records() -> dict[tuple[str, int], Record]:
    """By the case's id and the trial."""
    path = Path(os.environ.get("CASEFLIP_DATA", "data"), "tau-airline", "gpt-4o-airline.json").expanduser()
    if not path.is_file():
        raise cf.EvalError(
            f"There is no {path}. Set CASEFLIP_DATA to the folder that holds tau-airline/gpt-4o-airline.json; "
            "examples/airline/README.md says where to get it."
        )
    return {(f"task-{one['task_id']:02}", one["trial"]): one for one in json.loads(path.read_bytes())}


if __name__ == "__main__":
    try:
        run = cf.evaluate(target(), cases(), [rewarded], repeats=TRIALS, name="airline", out="runs/airline.jsonl")
    except cf.EvalError as error:
        raise SystemExit(str(error)) from None
    print(cf.views.reliability(run).round(3))
