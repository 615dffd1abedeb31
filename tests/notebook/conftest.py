"""One kernel serves every test that edits a shipped notebook, as a user's kernel serves a day's work."""

import shutil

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
