"""Recording in workers, and through a crash."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest
from model_servers import cases, target
from replaying import QUIET, answers, ways

import caseflip as cf

pytestmark = [pytest.mark.both_versions, *QUIET]


AGENT = """
import os, signal
from langchain_openai import ChatOpenAI
from model_servers import anything, target

def build():
    model = ChatOpenAI(model="gpt-test", api_key="unused", base_url=os.environ["URL"])

    def check(question):
        if question == os.environ.get("DIE_ON"):
            os.kill(os.getpid(), signal.SIGKILL)
        return model.invoke(f"Check {question}").content

    return target(ask=lambda question: model.invoke(question).content, check=check).graph
"""


@pytest.fixture
def command(server, tmp_path):
    (tmp_path / "agent.py").write_text(AGENT)
    cf.EvalSet(cases(3), version="1").save(tmp_path / "set.json")

    def command(*options, **variables):
        line = "run agent.py:build set.json --input question --answer said --scorers agent.py:anything"
        folders = [str(Path(__file__).parents[1] / "helpers"), os.environ.get("PYTHONPATH", "")]
        return subprocess.run(
            [sys.executable, "-m", "caseflip", *line.split(), "--cassette", "calls.json", *options],
            cwd=tmp_path,
            env=os.environ | {"URL": server.url, "PYTHONPATH": os.pathsep.join(folders)} | variables,
            capture_output=True,
        ).returncode

    return command


@pytest.mark.slow
def test_kill_9_loses_no_reply_and_workers_record_the_rest(command, run, server, path):
    assert command("-o", "run.jsonl", "--record", DIE_ON="question 1") == -signal.SIGKILL
    assert len(server.requests) == 3
    with open(f"{path}.partial", "ab") as journal:
        journal.write(b'\n{"case": "torn')
    ask = ways(server.openai())["invoke"]
    assert run(target(ask)).accuracy == 1
    assert command("-o", "run.jsonl", "--update", "--resume", "--workers", "2") == 0
    assert len(server.requests) == 6
    assert not Path(f"{path}.partial").exists()
    replayed = run(target(ask=ask, check=lambda question: ask(f"Check {question}")), evalset=cases(3))
    assert answers(replayed) == answers(cf.Run.load(path.with_name("run.jsonl")))
