import json
from pathlib import Path

import pandas as pd
import pytest
from hypothesis import settings

HERE = Path(__file__).parent

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=50)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def simulated():
    """A table from tests/data, by its name without `.csv`."""
    return lambda name: pd.read_csv(HERE / "data" / f"{name}.csv")


@pytest.fixture(scope="session")
def reference():
    """A peer's figures from tests/reference, by the file's name without `.json`."""
    return lambda name: json.loads((HERE / "reference" / f"{name}.json").read_text())
