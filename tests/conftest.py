"""Shared fixtures. No import of Jupyter or playwright up here: the old-langgraph environment has neither."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import HealthCheck, settings

settings.register_profile(
    "seeded", derandomize=True, database=None, deadline=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared_data():
    folder = os.environ.get("CASEFLIP_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("set CASEFLIP_DATA to the folder that holds banking77/, other-tools/ and tau-airline/")
    return Path(folder).resolve()


@pytest.fixture(scope="session")
def chromium():
    """The path of the browser."""
    path = shutil.which("chromium") or shutil.which("chromium-browser")
    if path is None:
        give_up = pytest.fail if os.environ.get("CASEFLIP_REQUIRE_BROWSER") else pytest.skip
        give_up("there is no chromium on PATH")
    return path


@pytest.fixture
def browser(chromium):
    """A playwright Browser. It lasts one test: while it is open, `asyncio.run` fails in this thread."""
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        launched = playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])
        yield launched
        launched.close()


@pytest.fixture
def open_page(browser):
    """`open_page(path, width=1280)`: a playwright Page that shows a local file.

    The test fails if the file asks for any other resource or opens a dialog.
    """
    offences = []

    def open_page(path, width=1280):
        address = Path(path).resolve().as_uri()

        def allow_only_the_file(route):
            if route.request.url == address:
                route.continue_()
            else:
                offences.append(f"asked for {route.request.url}")
                route.abort()

        page = browser.new_page(viewport={"width": width, "height": 900})
        page.route("**/*", allow_only_the_file)
        page.on("dialog", lambda dialog: (offences.append(f"opened {dialog.message!r}"), dialog.dismiss()))
        page.goto(address)
        return page

    yield open_page
    assert offences == []


@pytest.fixture(scope="session")
def jupyter_env(tmp_path_factory):
    """Environment variables that keep Jupyter away from the user's own settings, and them from Jupyter."""
    home = tmp_path_factory.mktemp("jupyter")
    folders = ["IPYTHONDIR", "JUPYTER_CONFIG_DIR", "JUPYTER_DATA_DIR", "JUPYTER_RUNTIME_DIR", "MPLCONFIGDIR"]
    inherited = {
        name: value
        for name, value in os.environ.items()
        if name == "CASEFLIP_DATA" or not name.startswith(("CASEFLIP_", "JPY_", "MPLBACKEND"))
    }
    return inherited | {name: str(home / name.lower()) for name in folders}


@pytest.fixture(scope="session")
def run_notebook(tmp_path_factory, jupyter_env):
    """`run_notebook(name, folder=None, env={}, to="notebook", check=True)` executes with the real nbconvert.

    `name` is a path within `folder`, such as "notebooks/01_same_score.ipynb", and the command is run from
    `folder`. Left out, that is a fresh folder made by `caseflip init`. The result has `folder`, `returncode`,
    `stderr`, and `output`: the path of the executed notebook or of nbconvert's own page.
    """

    def run_notebook(name, folder=None, *, env=None, to="notebook", check=True):
        if folder is None:
            folder = tmp_path_factory.mktemp("project")
            subprocess.run([sys.executable, "-m", "caseflip", "init", folder], check=True, capture_output=True)
        done = subprocess.run(
            [sys.executable, "-m", "nbconvert", "--execute", "--to", to, str(name)],
            cwd=folder,
            env=jupyter_env | {key: str(value) for key, value in (env or {}).items()},
            capture_output=True,
            encoding="utf-8",
            timeout=600,
        )
        assert done.returncode == 0 or not check, done.stderr
        output = Path(folder, name).with_suffix(".nbconvert.ipynb" if to == "notebook" else f".{to}")
        return SimpleNamespace(folder=folder, returncode=done.returncode, stderr=done.stderr, output=output)

    return run_notebook
