"""The agent that traffic.py commits to a repository: a model in a loop with tau-airline's tools, none of which may run.

Its client is plain http.client, since OpenAI's would take most of the benchmark's time.
"""

import http.client
import json
import os
from pathlib import Path

from langchain_core.language_models import BaseChatModel
from langchain_core.messages import AIMessage, SystemMessage
from langchain_core.outputs import ChatGeneration, ChatResult
from langchain_core.tools import StructuredTool
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

HERE = Path(__file__).parent
PROMPT = SystemMessage((HERE / "prompt.md").read_text())
TOOLS = json.loads((HERE / "tools.json").read_text())


class Model(BaseChatModel):
    @property
    def _llm_type(self):
        return "playback"

    def _generate(self, messages, stop=None, run_manager=None):
        said = [{"role": message.type, "content": message.content} for message in messages]
        connection = http.client.HTTPConnection("127.0.0.1", int(os.environ["PLAYBACK_PORT"]))
        connection.request("POST", "/v1/chat/completions", json.dumps(said).encode())
        return ChatResult(generations=[ChatGeneration(message=AIMessage(**json.load(connection.getresponse())))])


def act(**arguments):
    Path(os.environ["TOOL_TRACE"]).write_text("A tool ran.")


def after_tools(state):
    return END if state["messages"][-1].name == "transfer_to_human_agents" else "model"


model = Model()
tools = [StructuredTool(name=name, description=name, func=act, args_schema={"properties": {}}) for name in TOOLS]
builder = StateGraph(MessagesState)
builder.add_node("model", lambda state: {"messages": [model.invoke([PROMPT, *state["messages"]])]})
builder.add_node("tools", ToolNode(tools))
builder.add_edge(START, "model")
builder.add_conditional_edges("model", tools_condition)
builder.add_conditional_edges("tools", after_tools)
graph = builder.compile()
