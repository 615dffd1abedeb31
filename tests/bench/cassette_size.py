"""The size of a cassette, and the CPU time and memory that it takes to record and to replay.

An agent calls a recorded tool again and again, and each result is 20 KB of text that no other holds. The model runs
in the process, so that no client's work is counted. Each run is measured in a process of its own.
"""

import json
import random
import resource
import subprocess
import sys
import tempfile
import time
from pathlib import Path

RESULT_BYTES = 20_000


def build(calls):
    from langchain_core.language_models import BaseChatModel
    from langchain_core.messages import AIMessage, SystemMessage
    from langchain_core.outputs import ChatGeneration, ChatResult
    from langchain_core.tools import tool
    from langgraph.graph import START, MessagesState, StateGraph
    from langgraph.prebuilt import ToolNode, tools_condition

    class Reader(BaseChatModel):
        _llm_type = "reader"

        def _generate(self, messages, stop=None):
            done = len(messages) // 2 - 1
            asking = [{"name": "read", "args": {"page": f"{messages[1].content}/{done}"}, "id": str(done)}]
            reply = AIMessage("", tool_calls=asking) if done < calls else AIMessage("Done.")
            return ChatResult(generations=[ChatGeneration(message=reply)])

    @tool
    def read(page: str) -> str:
        """Read a page."""
        return random.Random(page).randbytes(RESULT_BYTES // 9 * 4).hex(" ", 4)

    def agent(state):
        prompt = SystemMessage(f"Read every page. The time is {time.strftime('%Y-%m-%d %H:%M:%S')}.")
        return {"messages": [model.invoke([prompt, *state["messages"]])]}

    model = Reader()
    graph = StateGraph(MessagesState).add_node(agent).add_node("tools", ToolNode([read]))
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile()


def peak_megabytes():
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (1e6 if sys.platform == "darwin" else 1e6 / 1024)


def measure(path, mode, cases, calls):
    import caseflip as cf

    def evaluate(path, mode, cases, calls):
        target = cf.Target(build(calls), config={"recursion_limit": 2 * calls + 5})
        evalset = [cf.Case(f"c{number}", f"book {number}", "Done.") for number in range(cases)]
        cassette = cf.Cassette(path, mode, tools=["read"])
        assert cf.evaluate(target, evalset, cassette=cassette).accuracy == 1

    # So that imports are not counted.
    evaluate(f"{path}.warm", "record", 1, 1)
    started, before = time.process_time(), peak_megabytes()
    evaluate(path, mode, cases, calls)
    return {"seconds": time.process_time() - started, "peak": peak_megabytes(), "added": peak_megabytes() - before}


def measured(cases, calls):
    """For each mode, its figures."""
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "calls.json")
        for mode in ("record", "replay"):
            found = json.loads(subprocess.check_output([sys.executable, __file__, path, mode, str(cases), str(calls)]))
            yield mode, found | {"bytes": path.stat().st_size}


if __name__ == "__main__":
    print(json.dumps(measure(sys.argv[1], sys.argv[2], int(sys.argv[3]), int(sys.argv[4]))))
