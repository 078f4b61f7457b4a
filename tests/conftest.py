import os
import signal

os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")  # the suite runs one process a core
os.environ.setdefault("MPLBACKEND", "Agg")

from pathlib import Path

import pytest
from hypothesis import settings

signal.signal(signal.SIGINT, signal.default_int_handler)  # a background job starts with Ctrl-C ignored
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=25, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """The receipts of the files that tests write stay out of the user's cache."""
    os.environ["XDG_CACHE_HOME"] = str(tmp_path_factory.mktemp("cache"))


@pytest.fixture(scope="session")
def real_data():
    """The folder of other people's published runs and curves, which is not part of the project."""
    if "BUDGETDOE_DATA" not in os.environ:
        pytest.skip("set BUDGETDOE_DATA to a folder of real runs")
    return Path(os.environ["BUDGETDOE_DATA"])
