"""Real data are other people's, so they are read in place and never kept in this repository."""

import json
import os
from pathlib import Path

import pytest

SHARED = Path(os.environ.get("COEXPOSE_SHARED", Path(__file__).parents[2] / "shared"))


@pytest.fixture(scope="session")
def real():
    """The folder of real data."""
    folder = SHARED / "data" / "real"
    assert folder.is_dir(), f"{folder} is missing: see docs/development.md"
    return folder


@pytest.fixture(scope="session")
def reference():
    """A peer's figures, by the file's name without `.json`."""
    return lambda name: json.loads((SHARED / "reference" / f"{name}.json").read_text())
