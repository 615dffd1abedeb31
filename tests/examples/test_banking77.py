"""The BANKING77 example: notebook 02, given parameters alone, against a plain `invoke` loop."""

import csv
import json
import math
import os
import runpy
import subprocess
import sys
from pathlib import Path

import pytest
from sklearn.metrics import precision_recall_fscore_support
from threadpoolctl import threadpool_limits

import caseflip as cf
from caseflip import views

pytestmark = pytest.mark.slow

ROUTER = Path(__file__).parents[2] / "examples/banking77/router.py"


def test_missing_data_is_explained(tmp_path):
    (tmp_path / "cases.csv").write_text("text,category\nhello,card_arrival\n")
    done = subprocess.run(
        [sys.executable, "-m", "caseflip", "run", f"{ROUTER}:v1", "cases.csv", "-o", "run.jsonl"],
        cwd=tmp_path,
        env=os.environ | {"CASEFLIP_DATA": str(tmp_path)},
        capture_output=True,
        text=True,
    )
    assert done.returncode == 2 and "Set CASEFLIP_DATA" in done.stderr and "Traceback" not in done.stderr


def test_the_lists_equal_those_of_a_plain_loop(shared_data, run_notebook, tmp_path, monkeypatch):
    # Every fifth row, for the time that fitting takes. That leaves all 77 labels.
    (data := tmp_path / "data/banking77").mkdir(parents=True)
    for name in ("train.csv", "test.csv"):
        with (shared_data / "banking77" / name).open(encoding="utf-8", newline="") as file:
            header, *whole = csv.reader(file)
        with (data / name).open("w", encoding="utf-8", newline="") as file:
            csv.writer(file).writerows([header, *whole[::5]])
    monkeypatch.setenv("CASEFLIP_DATA", str(data.parent))
    subprocess.run([sys.executable, "-m", "caseflip", "init", tmp_path], check=True, capture_output=True)
    env = {
        "CASEFLIP_DATA": "data",
        "CASEFLIP_OLD": "examples/banking77/router.py:v1",
        "CASEFLIP_NEW": "examples/banking77/router.py:v2",
        "CASEFLIP_SET": "data/banking77/test.csv",
        "CASEFLIP_INPUT": "text",
        "CASEFLIP_ANSWER": "label",
        "CASEFLIP_OUT": "out",
        # One thread here and below: sums in another order could move a confidence across the threshold.
        **dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"], 1),
    }
    run_notebook("notebooks/02_your_graph.ipynb", tmp_path, env=env)
    diff = cf.compare(*(cf.Run.load(tmp_path / f"out/runs/{side}.jsonl") for side in ("old", "new")))

    with (data / "test.csv").open(encoding="utf-8", newline="") as file:
        rows = list(csv.DictReader(file))
    router = runpy.run_path(str(ROUTER))
    with threadpool_limits(1):
        graphs = [router[version]() for version in ("v1", "v2")]
        old, new = ([graph.invoke({"text": row["text"]})["label"] for row in rows] for graph in graphs)
    assert [result.case.input.strip() for result in diff.new.results] == [row["text"].strip() for row in rows]
    seen = list(zip([r.id for r in diff.new.results], [row["category"] for row in rows], old, new, strict=True))

    report = json.loads((tmp_path / "out/eval_report.json").read_bytes())
    assert report["newly_broken"] == sorted(id for id, gold, was, now in seen if was == gold != now)
    assert report["newly_fixed"] == sorted(id for id, gold, was, now in seen if was != gold == now)
    assert report["still_failing"] == sorted(id for id, gold, was, now in seen if gold not in (was, now))
    assert report["path_changed"] == sorted(id for id, _, *both in seen if both.count("escalated") == 1)
    assert report["new_accuracy"] == pytest.approx(sum(gold == now for _, gold, _, now in seen) / 616)
    assert report["cost"] == {"old_calls": 1_232, "new_calls": 1_232, "delta": 0}
    assert views.by_node(diff).loc["escalate", "delta"] == new.count("escalated") - old.count("escalated") > 0
    table = views.by_label(diff)
    for side, given in {"old": old, "new": new}.items():
        truth = precision_recall_fscore_support(
            [row["category"] for row in rows], given, labels=list(table.index), zero_division=math.nan
        )
        for measure, values in zip(("precision", "recall", "f1"), truth, strict=False):
            assert list(table[f"{side}_{measure}"]) == pytest.approx(list(values), nan_ok=True)
