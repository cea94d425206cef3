import os
from pathlib import Path

import pytest
from hypothesis import settings

from support.needs import lacking

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("RPPG_ENGINE_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("RPPG_ENGINE_DATA does not name the folder of real recordings")
    return Path(folder).resolve()
