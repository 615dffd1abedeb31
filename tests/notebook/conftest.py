"""One kernel serves every test that edits a shipped notebook, as a user's kernel serves a day's work."""

import json
import secrets
import shutil
import subprocess
import sys
import time

import live_kernel
import pytest

from caseflip._cli import main


@pytest.fixture(scope="session")
def _kernel_in_a_project(tmp_path_factory, jupyter_env):
    folder = tmp_path_factory.mktemp("project")
    (folder / "notebooks").mkdir()
    with live_kernel.started(folder / "notebooks", jupyter_env) as kernel:
        kernel.project = folder
        yield kernel


@pytest.fixture
def desk(_kernel_in_a_project):
    """That kernel, with its `project` as `caseflip init` makes it."""
    project = _kernel_in_a_project.project
    for path in [*project.iterdir(), *project.glob("notebooks/*.ipynb")]:
        if path.is_file():
            path.unlink()
        elif path.name != "notebooks":
            shutil.rmtree(path)
    assert main(["init", str(project)]) == 0
    return _kernel_in_a_project


@pytest.fixture
def project(tmp_path):
    assert main(["init", str(tmp_path)]) == 0
    return tmp_path


@pytest.fixture
def lab(chromium, project, jupyter_env):
    """`lab(path)` is that file's address in a JupyterLab that serves `project` on loopback."""
    token, runtime = secrets.token_hex(), project / ".runtime"
    options = [
        "--no-browser",
        "--allow-root",
        "--ip=127.0.0.1",
        "--port=0",
        f"--IdentityProvider.token={token}",
        "--LabApp.expose_app_in_browser=True",
        # These would reach for the network.
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    environment = jupyter_env | {"JUPYTER_RUNTIME_DIR": str(runtime)}
    with subprocess.Popen([sys.executable, "-m", "jupyterlab", *options], cwd=project, env=environment) as server:
        try:
            # The server writes this page once its .json twin is whole.
            for _ in range(1200):
                if server.poll() is not None or list(runtime.glob("jpserver-*-open.html")):
                    break
                time.sleep(0.1)
            port = json.loads(next(runtime.glob("jpserver-*.json")).read_bytes())["port"]
            yield lambda path: f"http://127.0.0.1:{port}/lab/tree/{path}?token={token}"
        finally:
            server.terminate()
