"""With LangSmith switched on in the environment, a loopback sink hears nothing unless asked."""

import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

pytestmark = [pytest.mark.both_versions, pytest.mark.slow]

SCRIPT = """
import os, sys, threading, caseflip as cf
from langchain_core.tracers.langchain import wait_for_all_tracers
from small_graphs import MeteredModel, answering, cases_of

def reply(text):
    raw = threading.Thread(target=MeteredModel().invoke, args=(text,))
    raw.start(), raw.join()
    return "yes"

def judge(case, result):
    return MeteredModel().invoke(case.input).content == "ok"

before = dict(os.environ)
cases = cases_of("private-words")
run = cf.evaluate(answering(reply), cases, [judge], concurrency=2, tracing=sys.argv[1] == "on")
assert run.accuracy == cf.rescore(run, cases, [judge]).accuracy == 1 and dict(os.environ) == before
MeteredModel().invoke("traced-afterwards")
wait_for_all_tracers()
"""


@pytest.mark.parametrize(("tracing", "legacy"), [("off", {}), ("off", {"LANGCHAIN_TRACING": "true"}), ("on", {})])
def test_cases_are_uploaded_only_on_request(tracing, legacy):
    heard = []

    class Sink(BaseHTTPRequestHandler):
        def do_POST(self):
            heard.append(self.rfile.read(int(self.headers.get("Content-Length", 0))))
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        do_GET = do_PATCH = do_POST

    with ThreadingHTTPServer(("127.0.0.1", 0), Sink) as sink:
        threading.Thread(target=sink.serve_forever, daemon=True).start()
        settings = {
            "LANGSMITH_TRACING": "true",
            "LANGSMITH_API_KEY": "placeholder",
            "LANGSMITH_ENDPOINT": f"http://127.0.0.1:{sink.server_port}",
            "LANGSMITH_DISABLE_RUN_COMPRESSION": "true",
        }
        command = [sys.executable, "-c", SCRIPT, tracing]
        subprocess.run(
            command,
            cwd=Path(__file__).parents[1] / "helpers",
            env=os.environ | settings | legacy,
            check=True,
            timeout=120,
        )
        sink.shutdown()
    assert b"traced-afterwards" in b"".join(heard)
    assert (b"private-words" in b"".join(heard)) == (tracing == "on")
