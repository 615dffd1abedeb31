"""A loopback server that speaks each vendor's protocol and keeps its own bill, and each way to call it by an SDK."""

import functools
import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from model_servers import KEY, _anthropic, _openai


class Vendor(ThreadingHTTPServer):
    """`billed` has the tokens read and written for each reply. `script` holds what to send before the usual replies.

    An item of the script is a status, a whole body, a list of events, or a function that gives a status and a body.
    """

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.lock = threading.Lock()
        self.reset()

    def reset(self):
        self.requests, self.billed, self.script = [], [], []
        # A stream waits for this after its first three events.
        self.go_on = threading.Event()
        self.go_on.set()
        return self

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()
        return self

    def __exit__(self, *_):
        self.shutdown()
        self.server_close()

    def handle_error(self, *_):
        """Some tests hang up on purpose."""

    @property
    def count(self):
        return len(self.billed), sum(read for read, _ in self.billed), sum(written for _, written in self.billed)

    @functools.cached_property
    def openai(self):
        import openai

        return openai.OpenAI(base_url=f"{self.url}/v1", api_key=KEY)

    @functools.cached_property
    def anthropic(self):
        import anthropic

        return anthropic.Anthropic(base_url=self.url, api_key=KEY)

    @functools.cached_property
    def gemini(self):
        from google import genai

        return genai.Client(api_key=KEY, http_options={"base_url": self.url})

    @functools.cached_property
    def ollama(self):
        import ollama

        return ollama.Client(self.url)

    def chat(self, question, **more):
        reply = self.openai.chat.completions.create(model="gpt-4.1", messages=asked(question), **more)
        return reply.choices[0].message.content

    def reply_to(self, path, body):
        number = len(self.requests)
        read, written = 100 + number, 0 if "embed" in path else number
        self.billed.append((read, written))
        speak = next(speak for ending, speak in _PROTOCOLS.items() if ending in path)
        whole, events = speak(body.get("model", "gemini-2.5-flash"), f"reply number {number}", [], read, written)
        if "embed" in path:
            texts = [body["input"]] if isinstance(body["input"], str) else body["input"]
            whole["data"] = [{"index": at, "embedding": [number, len(text)]} for at, text in enumerate(texts)]
        return events if body.get("stream") or "stream" in path else whole


class _Handler(BaseHTTPRequestHandler):
    def log_message(self, *_):
        pass

    def do_POST(self):
        body, server = json.loads(self.rfile.read(int(self.headers["Content-Length"]))), self.server
        with server.lock:
            server.requests.append(body)
            reply = server.script.pop(0) if server.script else server.reply_to(self.path, body)
        status, reply = reply(self) if callable(reply) else (reply, None) if isinstance(reply, int) else (200, reply)
        self.send_response(status)
        self.send_header("Content-Type", "text/event-stream" if isinstance(reply, list) else "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.end_headers()
        if not isinstance(reply, list):
            self.wfile.write(json.dumps(reply or {"error": {"message": "no"}}).encode())
            return
        for place, event in enumerate(reply):
            if place == 3:
                assert server.go_on.wait(60)
            name = f"event: {event['type']}\n" if "type" in event else ""
            line = f"{json.dumps(event)}\n" if "/api/" in self.path else f"{name}data: {json.dumps(event)}\n\n"
            self.wfile.write(line.encode())


def _responses(model, text, calls, read, written):
    message = {"type": "message", "id": "m", "role": "assistant", "content": [{"type": "output_text", "text": text}]}
    usage = {"input_tokens": read, "output_tokens": written, "input_tokens_details": {"cached_tokens": 0}}
    whole = {"id": "r", "model": model, "status": "completed", "output": [message], "usage": usage}
    events = [{"type": "response.created", "response": whole | {"usage": None}}]
    events += [{"type": "response.output_text.delta", "delta": text}, {"type": "response.completed", "response": whole}]
    return whole, events


def _gemini(model, text, calls, read, written):
    def reply(text, written, **more):
        usage = {"promptTokenCount": read, "candidatesTokenCount": written}
        candidate = {"content": {"role": "model", "parts": [{"text": text}]}, **more}
        return {"candidates": [candidate], "usageMetadata": usage, "modelVersion": model}

    end = {"finishReason": "STOP"}
    return reply(text, written, **end), [reply(text[:5], 0), reply(text[5:], written, **end)]


def _ollama(model, text, calls, read, written):
    def reply(text):
        return {"model": model, "message": {"role": "assistant", "content": text}}

    end = {"done": True, "done_reason": "stop", "prompt_eval_count": read, "eval_count": written}
    return reply(text) | end, [reply(text), reply("") | end]


def _embeddings(model, text, calls, read, written):
    return {"model": model, "usage": {"prompt_tokens": read, "total_tokens": read}}, []


_PROTOCOLS = {
    "/chat/completions": _openai,
    "/responses": _responses,
    "/messages": _anthropic,
    "enerateContent": _gemini,
    "/api/chat": _ollama,
    "/embeddings": _embeddings,
}


def asked(question):
    return [{"role": "user", "content": question}]


def chat_stream(client, question):
    options = {"stream": True, "stream_options": {"include_usage": True}}
    return client.chat.completions.create(model="gpt-4.1", messages=asked(question), **options)


def _piece(chunk):
    return "".join(choice.delta.content or "" for choice in chunk.choices)


def _claude(question):
    return {"model": "claude-sonnet-4-6", "max_tokens": 9, "messages": asked(question)}


def _claude_stream(vendor, question):
    with vendor.anthropic.messages.stream(**_claude(question)) as stream:
        return "".join(stream.text_stream)


async def _async_chat_stream(vendor, question):
    import openai

    async with openai.AsyncOpenAI(base_url=f"{vendor.url}/v1", api_key=KEY) as client:
        return "".join([_piece(chunk) async for chunk in await chat_stream(client, question)])


async def _async_claude(vendor, question):
    import anthropic

    async with anthropic.AsyncAnthropic(base_url=vendor.url, api_key=KEY) as client:
        return (await client.messages.create(**_claude(question))).content[0].text


async def _async_gemini(vendor, question):
    return (await vendor.gemini.aio.models.generate_content(model="gemini-2.5-flash", contents=question)).text


# Each takes the server and a question.
WAYS = {
    "chat": Vendor.chat,
    "chat stream": lambda v, q: "".join(map(_piece, chat_stream(v.openai, q))),
    "async chat stream": _async_chat_stream,
    "responses": lambda v, q: v.openai.responses.create(model="gpt-4.1", input=q).output_text,
    "responses stream": lambda v, q: "".join(
        getattr(event, "delta", "") for event in v.openai.responses.create(model="gpt-4.1", input=q, stream=True)
    ),
    "embeddings": lambda v, q: v.openai.embeddings.create(model="text-embedding-3-small", input=q).data[0].embedding,
    "messages": lambda v, q: v.anthropic.messages.create(**_claude(q)).content[0].text,
    "messages stream": _claude_stream,
    "async messages": _async_claude,
    "gemini": lambda v, q: v.gemini.models.generate_content(model="gemini-2.5-flash", contents=q).text,
    "gemini stream": lambda v, q: "".join(
        chunk.text for chunk in v.gemini.models.generate_content_stream(model="gemini-2.5-flash", contents=q)
    ),
    "async gemini": _async_gemini,
    "ollama": lambda v, q: v.ollama.chat("llama3", asked(q)).message.content,
    "ollama stream": lambda v, q: "".join(
        one.message.content for one in v.ollama.chat("llama3", asked(q), stream=True)
    ),
}


def count_of(run):
    """To set beside `Vendor.count`."""
    counters = ("model_calls", "input_tokens", "output_tokens")
    return tuple(sum(getattr(result, counter) for result in run.results) for counter in counters)
