import os
from pathlib import Path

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
        pytest.skip("set CASEFLIP_DATA to the folder that holds banking77/ and other-tools/")
    return Path(folder).resolve()
