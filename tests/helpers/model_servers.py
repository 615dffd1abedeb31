"""A loopback server that speaks OpenAI's and Anthropic's protocols, and small graphs that call it."""

import inspect
import json
import operator
import threading
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Annotated, Any, TypedDict

from langgraph.graph import START, StateGraph

import caseflip as cf

KEY = "sk-live-4f9a7c1e0b2d48d6a3c5"


class Provider(ThreadingHTTPServer):
    """No two of its replies are alike, so a reply in the wrong place shows.

    `respond(body, number)` may return a text, a list of (tool, arguments), or (status, message). With status 200,
    a stream starts well and ends in that error. A dict is sent as the whole body.
    """

    request_queue_size = 64

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.requests = []
        self.envelope = ""
        self.respond = lambda body, number: f"reply number {number} to {last_text(body)}"
        self.lock = threading.Lock()
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Some tests hang up on purpose."""

    def openai(self, **settings):
        from langchain_openai import ChatOpenAI

        defaults = {"model": "gpt-test", "api_key": KEY, "max_retries": 0, "stream_usage": True}
        return settings.pop("kind", ChatOpenAI)(**{"base_url": f"{self.url}/v1"} | defaults | settings)

    def anthropic(self, **settings):
        from langchain_anthropic import ChatAnthropic

        defaults = {"model": "claude-test", "api_key": KEY, "max_retries": 0, "base_url": self.url}
        return ChatAnthropic(**defaults | settings)


def last_text(body):
    content = body["messages"][-1]["content"]
    return content if isinstance(content, str) else json.dumps([part.get("content") for part in content])


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        with self.server.lock:
            self.server.requests.append(body)
            self.server.envelope = f"{self.path} {self.headers}"
            number = len(self.server.requests)
        reply = self.server.respond(body, number)
        if isinstance(reply, dict):
            return self._send(200, json.dumps(reply))
        failure = None
        if isinstance(reply, tuple) and reply[0] == 200:
            failure, reply = {"type": "error", "error": {"type": "overloaded_error", "message": reply[1]}}, "So far"
        if isinstance(reply, tuple):
            return self._send(reply[0], json.dumps({"error": {"message": reply[1], "code": "refused"}}))
        text, calls = (reply, []) if isinstance(reply, str) else ("", reply)
        path = self.path.partition("?")[0]
        if path.endswith("/count_tokens"):
            return self._send(200, json.dumps({"input_tokens": 10 * len(body["messages"])}))
        speak = _anthropic if path.endswith("/messages") else _openai
        speak = _responses if path.endswith("/responses") else speak
        whole, events = speak(body["model"], text, calls, 100 + number, number)
        if not body.get("stream"):
            return self._send(200, json.dumps(whole))
        events = [*events[:3], failure] if failure else events
        lines = (
            (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"
            for event in events
        )
        return self._send(200, "".join(lines), "text/event-stream")

    def _send(self, status, text, kind="application/json"):
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(text.encode())))
        self.send_header("Set-Cookie", "session=cookie-of-the-provider")
        if status == 429:
            self.send_header("Retry-After", "7")
        self.end_headers()
        self.wfile.write(text.encode())


def _pieces(text):
    return [text[start : start + 5] for start in range(0, len(text), 5)]


def _openai(model, text, calls, read, written):
    usage = {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
    tools = [
        {
            "id": uuid.uuid4().hex,
            "type": "function",
            "function": {"name": name, "arguments": json.dumps(args)},
        }
        for name, args in calls
    ]
    finish = "tool_calls" if calls else "stop"
    head = {"id": uuid.uuid4().hex, "model": model, "created": 0}
    message = {"role": "assistant", "content": text} | ({"tool_calls": tools} if tools else {})
    whole = {"choices": [{"index": 0, "message": message, "finish_reason": finish}], "usage": usage}
    deltas = [{"role": "assistant", "content": ""}, *({"content": piece} for piece in _pieces(text))]
    deltas += [{"tool_calls": [tool | {"index": index}]} for index, tool in enumerate(tools)]
    events = [{"choices": [{"index": 0, "delta": delta}]} for delta in deltas]
    events += [
        {"choices": [{"index": 0, "delta": {}, "finish_reason": finish}]},
        {"choices": [], "usage": usage},
    ]
    return head | whole, [head | {"object": "chat.completion.chunk"} | event for event in events]


def _responses(model, text, calls, read, written):
    part = {"type": "output_text", "text": text, "annotations": []}
    message = {"type": "message", "id": uuid.uuid4().hex, "role": "assistant", "content": [part]}
    usage = {"input_tokens": read, "output_tokens": written, "total_tokens": read + written}
    return {
        "id": uuid.uuid4().hex,
        "model": model,
        "status": "completed",
        "output": [message],
        "usage": usage,
    }, []


def _anthropic(model, text, calls, read, written):
    blocks = [{"type": "text", "text": text}] if text else []
    blocks += [{"type": "tool_use", "id": uuid.uuid4().hex, "name": name, "input": args} for name, args in calls]
    usage = {"input_tokens": read, "output_tokens": written}
    stop = {"stop_reason": "tool_use" if calls else "end_turn", "stop_sequence": None}
    head = {"id": uuid.uuid4().hex, "type": "message", "role": "assistant", "model": model, "usage": usage}
    events = [{"type": "message_start", "message": head | {"content": []}}]
    for index, block in enumerate(blocks):
        if block["type"] == "text":
            empty, deltas = {"text": ""}, [{"type": "text_delta", "text": part} for part in _pieces(text)]
        else:
            parts = _pieces(json.dumps(block["input"]))
            empty, deltas = (
                {"input": {}},
                [{"type": "input_json_delta", "partial_json": part} for part in parts],
            )
        events.append({"type": "content_block_start", "index": index, "content_block": block | empty})
        events += [{"type": "content_block_delta", "index": index, "delta": delta} for delta in deltas]
        events.append({"type": "content_block_stop", "index": index})
    events += [{"type": "message_delta", "delta": stop, "usage": usage}, {"type": "message_stop"}]
    return head | stop | {"content": blocks}, events


class State(TypedDict, total=False):
    question: Any
    said: Annotated[list, operator.add]


def saying(function):
    """A node that adds `function(question)` to the answer."""

    async def later(state):
        return {"said": [await function(state["question"])]}

    return later if inspect.iscoroutinefunction(function) else lambda state: {"said": [function(state["question"])]}


def target(function=None, *, parallel=False, **functions):
    """One node called "ask", or the named nodes, in a row or side by side."""
    graph, last = StateGraph(State), START
    for name, each in (functions or {"ask": function}).items():
        graph.add_node(name, saying(each))
        graph.add_edge(last, name)
        last = START if parallel else name
    return cf.Target(graph.compile(), input="question", answer="said")


def cases(count=2):
    return [cf.Case(f"q{number}", f"question {number}") for number in range(count)]


def anything(case, result):
    return True
