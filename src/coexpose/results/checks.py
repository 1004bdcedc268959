"""The tests that a fit made of its own assumptions."""

from collections import Counter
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


def across(fits: Sequence[Sequence[Check]], kind: str) -> tuple[Check, ...]:
    """One check of each assumption, from those of several fits to the same rows.

    The p-value is the fits' median. `kind` is what they are, such as "imputed copies".
    """
    alike: dict[str, list[Check]] = {}
    for checks in fits:
        for check in checks:
            alike.setdefault(check.assumption, []).append(check)
    pooled = []
    for checks in alike.values():
        # An action may end, after a semicolon, with a finding that is one fit's own.
        actions = Counter(check.action.partition(";")[0] for check in checks)
        middle = sorted(checks, key=lambda check: check.p_value)[(len(checks) - 1) // 2]
        action = middle.action
        if len(actions) > 1:
            action = "; ".join(
                f"{what} in {k} of {len(fits)} {kind}" for what, k in actions.items()
            )
        test = f"{middle.test}, median of {len(fits)} {kind}"
        p_value = float(np.median([check.p_value for check in checks]))
        pooled.append(Check(middle.assumption, test, p_value, action))
    return tuple(pooled)


def checks_table(checks: Sequence[Check]) -> pd.DataFrame:
    columns = {
        "test": pd.array([check.test for check in checks], dtype="str"),
        "p_value": np.array([check.p_value for check in checks], dtype=float),
        "action": pd.array([check.action for check in checks], dtype="str"),
    }
    index = pd.Index([check.assumption for check in checks], name="assumption", dtype="str")
    return pd.DataFrame(columns, index=index)
