import pytest
from pull_requests import Project, one_fork_server
from repositories import GIT_ALONE


@pytest.fixture(scope="package")
def sharing():
    with one_fork_server() as sharing:
        yield sharing


@pytest.fixture
def project(tmp_path, monkeypatch, sharing):
    """An empty working folder, from which investigations start quickly."""
    (root := tmp_path / "project").mkdir()
    monkeypatch.chdir(root)
    for name, value in GIT_ALONE.items():
        monkeypatch.setenv(name, value)
    with sharing():
        yield Project(root)
