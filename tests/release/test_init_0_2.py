"""The notebooks that `caseflip init` of 0.2 gave out are users' programs now, private imports and all.

init_0.2.zip holds what that command wrote on commit 23f39e7, without the examples that no notebook reads.
"""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.slow


@pytest.fixture
def project(tmp_path):
    shutil.unpack_archive(Path(__file__).with_name("init_0.2.zip"), tmp_path)
    return tmp_path


def broken(folder):
    return json.loads((folder / "eval_report.json").read_bytes())["newly_broken"]


def test_notebook_01(run_notebook, project):
    run_notebook("notebooks/01_same_score.ipynb", project)
    assert broken(project / "reports") == ["배송비 환불되나요"]
    assert "배송비 환불되나요" in (project / "reports/eval_report.html").read_text("utf-8")


def test_notebook_02(run_notebook, project):
    run_notebook("notebooks/02_your_graph.ipynb", project)
    assert len(broken(project / "reports/your_graph")) == 8
    assert "damaged-refund" in (project / "reports/your_graph/your_graph.html").read_text("utf-8")


def test_notebook_03(run_notebook, project):
    run_notebook("notebooks/03_research_assistant.ipynb", project)
    assert "7 of 10" in (project / "reports/research_assistant.html").read_text("utf-8")
