"""From a file to a frame."""

import os

import pandas as pd

from coexpose.data.cells import MISSING_MARKS


def read(path: str | os.PathLike[str]) -> pd.DataFrame:
    return pd.read_csv(path, na_values=MISSING_MARKS, keep_default_na=False)
