"""The tests that a fit made of its own assumptions."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from coexpose.storage.records import record


@record("Check")
class Check:
    """One row of `fit.checks()`."""

    assumption: str  # such as "constant variance"
    test: str
    p_value: float  # small where the data contradict the assumption
    action: str  # what the fit did about it


def checks_table(checks: Sequence[Check]) -> pd.DataFrame:
    columns = {
        "test": pd.array([check.test for check in checks], dtype="str"),
        "p_value": np.array([check.p_value for check in checks], dtype=float),
        "action": pd.array([check.action for check in checks], dtype="str"),
    }
    index = pd.Index([check.assumption for check in checks], name="assumption", dtype="str")
    return pd.DataFrame(columns, index=index)
