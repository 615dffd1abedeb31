"""`caseflip investigate` on a chat agent in a real repository."""

import json
import os
import subprocess
import sys
from collections import Counter

import pytest
from command_line import caseflip
from repositories import commit, git, snapshot, write
from shop_project import ARGUMENTS, REFUNDS, VAGUE, break_prompt, break_refunds, edit, make_shop

pytestmark = pytest.mark.slow


@pytest.fixture
def shop(tmp_path):
    make_shop(tmp_path / "shop")
    return tmp_path / "shop"


def investigate(shop, *more, **environment):
    environment = os.environ | {name: str(value) for name, value in environment.items()}
    return caseflip(shop, *ARGUMENTS, *map(str, more), env=environment, start_new_session=True)


def test_it_names_the_line_of_a_rewritten_prompt_through_noise(shop, tmp_path):
    break_prompt(shop)
    before = snapshot(shop)
    # The old version must not import today's package from PYTHONPATH.
    done = investigate(shop, "--out", tmp_path / "out", SLIP=0.1, SEED=1, PYTHONPATH=shop / "src")
    assert done.returncode == 1, done.stderr
    report = json.loads((tmp_path / "out/eval_report.json").read_text())
    assert report["newly_broken"] and set(report["newly_broken"]) <= set(VAGUE)
    patch = "-Ask for the order number first.\n+Be brief.\n"
    assert report["culprits"] == [
        {"file": "prompts/system.txt", "lines": [4, 4], "patch": patch, "ids": report["newly_broken"]}
    ]
    assert "prompts/system.txt:4\n    - Ask for the order number first.\n    + Be brief." in done.stdout
    assert "to confirm" in done.stdout and "tokens" in done.stdout
    assert "Under way: rerunning what flipped" in done.stderr
    assert snapshot(shop) == before

    stored = caseflip(tmp_path, "compare", "out/old.jsonl", "out/new.jsonl")
    # The next steps name the runs' files as each command was given them.
    assert (stored.returncode, stored.stdout.split("To see")[0]) == (1, done.stdout.split("To see")[0])
    commit(shop, {"baseline.jsonl": (tmp_path / "out/old.jsonl").read_bytes()})
    rerun = ["--case", report["newly_broken"][0], "--repeat", "2"]
    assert "main, repeat 2" in caseflip(shop, "show", "HEAD:baseline.jsonl", "../out/new.jsonl", *rerun).stdout


def test_two_faults_on_a_branch_that_main_has_moved_on_from(shop):
    git(shop, "checkout", "-q", "-b", "work")
    break_refunds(shop)
    commit(shop, {})
    git(shop, "checkout", "-q", "main")
    commit(shop, {"src/shop/graph.py": "raise SystemExit('main is not the merge base')"})
    git(shop, "checkout", "-q", "work")
    break_prompt(shop)
    done = investigate(shop, "--json", PYTHONPATH=shop / "src")
    found = [(one["file"], one["lines"], one["ids"]) for one in json.loads(done.stdout)["culprits"]]
    assert found == [("prompts/system.txt", [4, 4], VAGUE), ("src/shop/tools.py", [15, 15], REFUNDS)]


def test_noise_alone_passes(shop):
    done = investigate(shop, "--json", SLIP=0.25, SEED=1)
    report = json.loads(done.stdout)
    assert (done.returncode, report["newly_broken"], report["newly_fixed"]) == (0, [], [])
    assert report["flaky"] == report["investigation"]["dismissed"] != []


ON_A_SLOW_DISK = """
import os, runpy, time
from caseflip._investigate.saved_results import SavedResults

os.environ["PARENT"] = str(os.getpid())
add = SavedResults.add
SavedResults.add = lambda *arguments: time.sleep(0.05) or add(*arguments)
runpy.run_module("caseflip", run_name="__main__")
"""


def test_after_a_kill_nothing_is_paid_for_twice(shop, tmp_path):
    break_refunds(shop)
    (calls := tmp_path / "calls").touch()
    before = snapshot(shop)
    command = [sys.executable, "-B", "-c", ON_A_SLOW_DISK, *ARGUMENTS, "--out", tmp_path / "out", "--no-bisect"]
    environment = os.environ | {"CALLS": str(calls), "KILL": "19"}
    assert subprocess.run(command, cwd=shop, env=environment, start_new_session=True, timeout=120).returncode == -9
    assert snapshot(shop) == before
    done = investigate(shop, "--out", tmp_path / "out", "--no-bisect", "--json", CALLS=calls)
    assert json.loads(done.stdout)["newly_broken"] == REFUNDS
    assert "Going on from 19 results" in done.stderr
    assert set(Counter(calls.read_text().splitlines()).values()) == {1}


def test_a_replay_needs_no_rerun_and_no_provider(shop):
    recording = ["run", "langgraph.json", "evals/cases.json", *ARGUMENTS[5:], "-o", "../run.jsonl"]
    assert caseflip(shop, *recording, "--cassette", "calls.json", "--record").returncode == 0
    commit(shop, {})
    edit(
        shop,
        "src/shop/graph.py",
        'return {"messages": [Clerk',
        'assert "refund" not in str(state)\n    return {"messages": [Clerk',
    )
    report = json.loads(investigate(shop, "--cassette", "calls.json", "--json", OFFLINE=1).stdout)
    assert report["newly_broken"] == report["culprits"][0]["ids"] == REFUNDS
    assert report["investigation"]["spend"]["confirming"]["runs"] == 0


def test_an_ignored_file_serves_both_versions(shop):
    commit(shop, {"src/shop/__init__.py": "import os\n\nos.environ['SHOP_KEY']\n"})
    write(shop, {".env": "SHOP_KEY=1\n"})
    assert investigate(shop).returncode == 0


def test_an_old_version_that_does_not_load_is_refused_before_any_case_runs(shop, tmp_path):
    commit(shop, {"src/shop/__init__.py": "import a_package_that_was_dropped\n"})
    write(shop, {"src/shop/__init__.py": ""})
    (calls := tmp_path / "calls").touch()
    done = investigate(shop, CALLS=calls)
    assert (done.returncode, calls.read_text()) == (2, "")
    assert "a_package_that_was_dropped" in done.stderr and "Install what it needs" in done.stderr
    assert "Traceback" not in done.stderr
