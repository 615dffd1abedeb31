import pytest

from caseflip import EvalSet


@pytest.fixture
def load(tmp_path):
    def load(name, content, **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return EvalSet.load(tmp_path / name, **options)

    return load
