"""Nothing that finished is lost, whatever ends a run."""

import resource
import signal
import subprocess
import sys
import threading
import time

import pytest
from command_line import caseflip, wait_for, write_project
from hypothesis import given, settings
from hypothesis import strategies as st
from small_graphs import always, answering, cases_of, chain, run_passing

import caseflip as cf

CASES = cases_of(*"abcde")


def interrupted_at(stop, out):
    def reply(text):
        if text == stop:
            raise KeyboardInterrupt
        return "yes"

    with pytest.raises(KeyboardInterrupt):
        cf.evaluate(answering(reply), CASES, out=out)


def outcomes(run):
    """Without where each result came from: these tests resume with other code, so that they can count its calls."""
    return [(result.id, result.passed, result.state, result.steps) for result in run.results]


@pytest.mark.slow
@settings(max_examples=12)
@given(share=st.floats(0, 1))
def test_a_file_cut_anywhere_resumes_to_the_unbroken_run(share, tmp_path_factory):
    out = tmp_path_factory.mktemp("cut") / "run"
    whole = run_passing("abcde", CASES, out=out)
    header, _, rest = out.read_bytes().partition(b"\n")
    kept = rest[: int(len(rest) * share)]
    out.unlink()
    out.with_suffix(".partial").write_bytes(header + b"\n" + kept)
    asked = []
    resumed = cf.evaluate(answering(lambda text: asked.append(text) or "yes"), CASES, out=out, resume=True)
    assert resumed == cf.Run.load(out) and outcomes(resumed) == outcomes(whole)
    assert asked == list("abcde"[kept.count(b'"passed":true}\n') + kept.endswith(b'}},"passed":true}') :])
    assert [path.name for path in out.parent.iterdir()] == ["run"]


def test_a_leftover_is_not_overwritten_and_the_earlier_run_stays_whole(tmp_path):
    earlier = run_passing("", CASES, out=tmp_path / "run")
    interrupted_at("c", tmp_path / "run")
    left = (tmp_path / "run.partial").read_bytes()
    with pytest.raises(cf.EvalError, match="unfinished run.*resume.*delete"):
        run_passing("", CASES, out=tmp_path / "run")
    assert (tmp_path / "run.partial").read_bytes() == left
    assert cf.Run.load(tmp_path / "run") == earlier


@pytest.mark.slow
@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"evalset": cases_of(*"bcdez")}, 'changed or gone: "a"'),
        ({"evalset": cases_of(*"abcd")}, "with 5 cases"),
        ({"scorers": [always]}, 'scorers removed: "exact"'),
        ({"repeats": 2}, "repeats was 1"),
        ({"target": cf.Target(chain(other=always).compile(), input="text", answer="out")}, 'nodes added: "other"'),
        ({"target": cf.Target(answering(str).graph, input="text", answer="n")}, 'changed: "answer"'),
    ],
)
def test_resuming_something_else_is_refused_by_name(change, message, tmp_path):
    interrupted_at("c", tmp_path / "run")
    with pytest.raises(cf.EvalError, match=message):
        cf.evaluate(**{"target": answering(str), "evalset": CASES} | change, out=tmp_path / "run", resume=True)
    assert len(cf.Run.load(tmp_path / "run.partial").results) == 2


def test_a_node_that_changes_the_working_folder_does_not_lose_the_run(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = cf.evaluate(answering(lambda text: monkeypatch.chdir(tmp_path.parent)), CASES, out="run")
    assert cf.Run.load(tmp_path / "run") == run


def test_errors_run_again_only_on_request(tmp_path):
    cf.evaluate(answering(lambda text: {"a": "yes", "c": "no", "e": "yes"}[text]), CASES, out=tmp_path / "run")
    asked = []
    mended = answering(lambda text: asked.append(text) or "yes")
    cf.evaluate(mended, CASES, out=tmp_path / "run", resume=True)
    assert asked == []
    run = cf.evaluate(mended, CASES, out=tmp_path / "run", resume="errors")
    assert asked == ["b", "d"]
    assert run == cf.Run.load(tmp_path / "run") and outcomes(run) == outcomes(run_passing("abde", CASES))


@pytest.mark.parametrize(
    ("out", "message"), [("", "is a folder"), ("set.csv", "not a caseflip run"), ("set.csv/run", "not a folder")]
)
def test_a_bad_output_is_refused_before_any_case(out, message, tmp_path):
    (tmp_path / "set.csv").write_text("text\nprecious\n")
    asked = []
    with pytest.raises(cf.EvalError, match=message):
        cf.evaluate(answering(asked.append), CASES, out=tmp_path / out)
    assert (asked, (tmp_path / "set.csv").read_text()) == ([], "text\nprecious\n")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("how", "flags"), [(signal.SIGKILL, []), (signal.SIGINT, []), (signal.SIGINT, ["--concurrency", "3"])]
)
def test_a_killed_process_is_resumed_and_holds_its_file_until_then(how, flags, tmp_path):
    command = write_project(tmp_path, ["a", "b", "hang", "d"])
    process = subprocess.Popen(
        [sys.executable, "-m", "caseflip", *command, *flags],
        cwd=tmp_path,
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.default_int_handler),
    )
    try:
        lines = 4 if flags else 3
        partial = tmp_path / "run.jsonl.partial"
        wait_for(lambda: (tmp_path / "hanging").exists() and partial.read_text().count("\n") == lines)
        with pytest.raises(cf.EvalError, match="Another evaluation is writing"):
            run_passing("", CASES, out=tmp_path / "run.jsonl", resume=True)
        process.send_signal(how)
        if how == signal.SIGINT and not flags:
            # The first one leaves LangGraph waiting for the parallel branch that is still running.
            time.sleep(1)
            process.send_signal(how)
        said = process.communicate(timeout=60)[1]
    finally:
        process.kill()
    assert how == signal.SIGKILL or (process.returncode == 130 and "--resume" in said and "Traceback" not in said)
    assert "4 of 4 passed" in caseflip(tmp_path, *command, "--resume").stdout
    assert sorted((tmp_path / "asked").read_text().split()) == ["a", "b", "d", "hang", "hang"]


@pytest.mark.slow
def test_a_full_disk_keeps_what_fitted(tmp_path):
    command = write_project(tmp_path, [f"q{number}" for number in range(30)])
    full = caseflip(tmp_path, *command, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (4000, 4000)))
    assert full.returncode == 2 and "Cannot write" in full.stderr and "--resume" in full.stderr
    assert "30 of 30 passed" in caseflip(tmp_path, *command, "--resume").stdout
    assert len((tmp_path / "asked").read_text().split()) == 31


@pytest.mark.slow
def test_a_notebook_shows_progress_and_resumes_after_an_interrupt(tmp_path, jupyter_env):
    from jupyter_client.manager import start_new_kernel

    write_project(tmp_path, ["a", "hang", "c"])
    manager, client = start_new_kernel(cwd=str(tmp_path), env=jupyter_env)
    cell = """
import caseflip as cf, agent
target = cf.Target(agent.build, input="text", answer="out", use_async=True)
print(cf.evaluate(target, cf.EvalSet.load("set.csv"), out="run", resume=True).accuracy)
"""
    shown = []
    try:
        threading.Thread(target=lambda: (wait_for((tmp_path / "hanging").exists), manager.interrupt_kernel())).start()
        assert (
            client.execute_interactive(cell, timeout=120, output_hook=list)["content"]["ename"] == "KeyboardInterrupt"
        )
        client.execute_interactive(cell, timeout=120, output_hook=lambda message: shown.append(message["content"]))
    finally:
        client.stop_channels()
        manager.shutdown_kernel(now=True)
    bars = [content["data"]["text/html"] for content in shown if "data" in content]
    assert '<progress value="1" max="3">' in bars[0] and "run: finished running" in bars[-1]
    assert (
        "".join(content.get("text", "") for content in shown)
        == "Reused 1 result from run.partial; 2 to run.\nchatter\nchatter\n1.0\n"
    )
    assert (tmp_path / "asked").read_text().split() == ["a", "hang", "hang", "c"]
