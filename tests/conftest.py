import os
from pathlib import Path

import pytest
from hypothesis import settings

from rppg_engine.engine.context import ONE_THREAD
from support.needs import lacking

os.environ.update(ONE_THREAD)

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=30, database=None)
settings.load_profile("seeded")

# Workers take a file at a time. These are long, and would leave one core idle at the end.
FIRST = ("test_cluster.py", "test_docs.py", "test_pressure_commands.py", "tests/training/", "tests/graphs/")


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: not any(part in item.nodeid for part in FIRST))


@pytest.fixture(scope="session")
def data():
    """The folder of real recordings."""
    folder = os.environ.get("RPPG_ENGINE_DATA")
    if not folder or not Path(folder).is_dir():
        lacking("RPPG_ENGINE_DATA does not name the folder of real recordings")
    return Path(folder).resolve()
