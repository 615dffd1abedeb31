"""A loopback server that sends one given reply whatever it is asked, and each provider's client pointed at it."""

import json
import os
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from unittest import mock

import pytest

KEY = "made-up"
# Otherwise these clients would look for the machine's own credentials.
OFFLINE = {"AWS_EC2_METADATA_DISABLED": "true", "NO_GCE_CHECK": "true", "NO_PROXY": "127.0.0.1"}
OFFLINE |= dict.fromkeys(["AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"], os.devnull)


class Canned(ThreadingHTTPServer):
    """`reply` is a status, a body and any headers. A body that is a list goes out as a stream of events."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.reply = 500, {}
        self._offline = mock.patch.dict(os.environ, OFFLINE)

    def __enter__(self):
        self._offline.start()
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self._offline.stop()
        self.shutdown()
        self.server_close()

    def openai(self, model="gpt-4o", **settings):
        from langchain_openai import ChatOpenAI

        return ChatOpenAI(model=model, api_key=KEY, base_url=self.url, max_retries=0, **settings)

    def responses(self, **settings):
        return self.openai(use_responses_api=True, **settings)

    def azure(self, deployment="prod"):
        from langchain_openai import AzureChatOpenAI

        where = {"azure_endpoint": self.url, "azure_deployment": deployment, "api_version": "2024-10-21"}
        return AzureChatOpenAI(api_key=KEY, max_retries=0, **where)

    def anthropic(self, model="claude-haiku-4-5", **settings):
        kind = pytest.importorskip("langchain_anthropic").ChatAnthropic
        return kind(model=model, api_key=KEY, base_url=self.url, max_retries=0, **settings)

    def gemini(self, model="gemini-2.5-flash", **settings):
        kind = pytest.importorskip("langchain_google_genai").ChatGoogleGenerativeAI
        return kind(model=model, api_key=KEY, base_url=self.url, max_retries=1, **settings)

    def ollama(self, model="deepseek-r1"):
        return pytest.importorskip("langchain_ollama").ChatOllama(model=model, base_url=self.url)

    def boto(self, service):
        import boto3
        from botocore.config import Config

        keys = {"aws_access_key_id": KEY, "aws_secret_access_key": KEY}
        once = Config(retries={"total_max_attempts": 1})
        return boto3.client(service, region_name="us-east-1", endpoint_url=self.url, config=once, **keys)

    def bedrock(self, model="us.amazon.nova-pro-v1:0"):
        kind = pytest.importorskip("langchain_aws").ChatBedrockConverse
        clients = {"client": self.boto("bedrock-runtime"), "bedrock_client": self.boto("bedrock")}
        return kind(model=model, region_name="us-east-1", **clients)


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        self.rfile.read(int(self.headers["Content-Length"]))
        status, body, *headers = self.server.reply
        kind = "text/event-stream" if isinstance(body, list) else "application/json"
        sent = ("".join(map(_event, body)) if isinstance(body, list) else json.dumps(body)).encode()
        self.send_response(status)
        for name, value in {"Content-Type": kind, "Content-Length": len(sent), **dict(*headers)}.items():
            self.send_header(name, value)
        self.end_headers()
        self.wfile.write(sent)


def _event(event):
    return (f"event: {event['type']}\n" if "type" in event else "") + f"data: {json.dumps(event)}\n\n"


def completion(model="gpt-4o", usage=(1000, 100), **more):
    choice = {"index": 0, "finish_reason": "stop", "message": {"role": "assistant", "content": "ok"}}
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    return {"id": "c", "object": "chat.completion", "model": model, "choices": [choice], "usage": counts} | more


def chunk(finish=None, **more):
    choice = {"index": 0, "finish_reason": finish, "delta": {"role": "assistant", "content": "o"}}
    return {"id": "c", "object": "chat.completion.chunk", "model": "gpt-4o", "choices": [choice]} | more


def response(*output, **more):
    usage = {"input_tokens": 1000, "output_tokens": 100, "total_tokens": 1100}
    head = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-4o", "status": "completed"}
    head |= {"parallel_tool_calls": True, "tool_choice": "auto", "tools": []}
    return head | {"output": list(output), "usage": usage} | more


def message(*content, model="claude-haiku-4-5", **usage):
    head = {"id": "m", "type": "message", "role": "assistant", "model": model, "stop_reason": "end_turn"}
    return head | {"content": list(content), "usage": {"input_tokens": 1000, "output_tokens": 100} | usage}


def reading(model, stream=False):
    """What a node calls with its question."""
    return lambda question: str(list(model.stream(question))[-1].content if stream else model.invoke(question).content)
