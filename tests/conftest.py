import os
from pathlib import Path

import pytest
from hypothesis import settings

settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=50, database=None)
settings.load_profile("seeded")

DATA = Path(os.environ.get("WIDEMARGIN_DATA", Path(__file__).parents[2] / "shared" / "data"))


@pytest.fixture(scope="session")
def data_file():
    """Find a public data set by its path under WIDEMARGIN_DATA, or skip the test."""

    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"{name} is not in WIDEMARGIN_DATA")
        return DATA / name

    return find
