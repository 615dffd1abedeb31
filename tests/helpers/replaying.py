"""What the tests of cassettes share."""

import importlib.util
import json
import threading
import urllib.request
import uuid
import zlib
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest
from langchain_core.language_models import BaseChatModel
from langchain_core.messages import SystemMessage
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition
from model_servers import KEY, target
from pydantic import BaseModel, Field, field_validator

QUIET = [pytest.mark.filterwarnings("ignore:The first . cases", "ignore:Pydantic serializer")]

VENDORS = ["openai", *(["anthropic"] if importlib.util.find_spec("langchain_anthropic") else [])]
PATIENCE = 60
# A test of a timeout takes the first that gives its healthy part time enough, however busy the machine is.
TIMEOUTS = (0.5, 4, 30)
needs_new_versions = pytest.mark.skipif(
    not hasattr(BaseChatModel, "_iter_v2_events"), reason="these ways of streaming came with later versions"
)


def text(message):
    content = message.content
    return content if isinstance(content, str) else "".join(block.get("text", "") for block in content)


def ways(model):
    async def ainvoke(question):
        return text(await model.ainvoke(question))

    async def astream(question):
        return "".join([text(chunk) async for chunk in model.astream(question)])

    return {
        "invoke": lambda question: text(model.invoke(question)),
        "stream": lambda question: "".join(map(text, model.stream(question))),
        "ainvoke": ainvoke,
        "astream": astream,
    }


def asking(model):
    return target(ways(model)["invoke"])


def answers(run):
    return [result.answer for result in run.results]


def stored(path):
    return {id: case["calls"] for id, case in json.loads(path.read_bytes())["cases"].items()}


class Link(BaseModel):
    url: str
    size: int = Field(alias="key")

    @field_validator("size")
    @classmethod
    def doubled(cls, size):
        return 2 * size


def with_tool(**tool):
    return {"tools": [tool]}


def agent(model, tools, prompt=lambda: "Help."):
    """A model in a loop with tools, on any version of LangGraph."""
    bound = model.bind_tools(tools)
    graph = StateGraph(MessagesState)
    graph.add_node("agent", lambda state: {"messages": [bound.invoke([SystemMessage(prompt()), *state["messages"]])]})
    graph.add_node("tools", ToolNode(tools, handle_tool_errors=True))
    graph.add_edge(START, "agent").add_edge("tools", "agent")
    return graph.add_conditional_edges("agent", tools_condition).compile()


def calling(*calls):
    """For `Provider.respond`: asks for these tools, and then repeats their results."""

    def respond(body, number):
        results = [str(message["content"]) for message in body["messages"] if message["role"] == "tool"]
        return " | ".join(results) if results else list(calls)

    return respond


def vector_of(text):
    """Texts that share words are near each other."""
    buckets = [zlib.crc32(word.strip(".?").lower().encode()) % 64 for word in text.split()]
    return [buckets.count(bucket) / 3 for bucket in range(64)]


class Service(ThreadingHTTPServer):
    """A loopback server for all that is no chat: embeddings, a search, or what `respond(path, body)` gives."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _ServiceHandler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.requests = []

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def respond(self, path, body):
        if not path.endswith("/embeddings"):
            return 200, {"found": f"news of {body['query']}", "request_id": str(uuid.uuid4())}, {}
        texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
        return 200, {"data": [{"index": at, "embedding": vector_of(text)} for at, text in enumerate(texts)]}, {}

    def embeddings(self, **settings):
        from langchain_openai import OpenAIEmbeddings

        # The check of a text's length would download a tokenizer.
        defaults = {"base_url": self.url, "api_key": KEY, "check_embedding_ctx_length": False, "max_retries": 0}
        return OpenAIEmbeddings(**defaults | settings)

    def search(self, query):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"{self.url}/search", json.dumps({"query": query}).encode()) as response:
            return json.load(response)


class _ServiceHandler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        shaping = {name.lower(): value for name, value in self.headers.items() if "beta" in name or "Bedrock" in name}
        self.server.requests.append((self.path, body, shaping))
        status, reply, headers = self.server.respond(self.path, body)
        content = json.dumps(reply).encode()
        self.send_response(status)
        for name, value in {"Content-Type": "application/json", "Content-Length": len(content), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(content)
