"""Which method answers each of the four questions best, and which others are as good."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from coexpose.arrays import Array

# Each question's measure, and whether more of it is better.
QUESTIONS = {
    "Estimate the response": ("rmse", False),
    "Find the active exposures": ("tsr", True),
    "Leave out the inactive exposures": ("fsr", False),
    "Find the interactions": ("tsr_int - fsr_int", True),
}
MOST_FAILED = 0.1
_ERROR_RATE = 0.05


def recommend(scores: Mapping[str, pd.DataFrame]) -> pd.DataFrame:
    """A row for each question that some method answers. `scores` are (replicates, methods)."""
    worked = scores["rmse"].notna().mean() >= 1 - MOST_FAILED
    # Selecting everything finds every active exposure, and selecting nothing makes no mistake.
    margin = (scores["tsr"].mean() - scores["fsr"].mean())[worked]
    blind = margin.index[margin < margin.max() / 2] if margin.max() > 0 else []
    measures = {**scores, "tsr_int - fsr_int": scores["tsr_int"] - scores["fsr_int"]}
    rows = {}
    for question, (measure, more) in QUESTIONS.items():
        values = measures[measure].loc[:, worked]
        values = values.drop(columns=blind if measure in ("tsr", "fsr") else [])
        values = values.dropna(axis=1, how="all")
        if values.empty:
            continue
        gains = values if more else -values
        # Among equals, the one that tells active from inactive best.
        order = pd.DataFrame({"gain": gains.mean(), "margin": margin.reindex(gains.columns)})
        best, *others = order.sort_values(["gain", "margin"], ascending=False).index
        close = [
            method
            for method in others
            if _within_noise((gains[best] - gains[method]).dropna().to_numpy(), len(others))
        ]
        rows[question] = {
            "method": best,
            "measure": measure,
            "value": values[best].mean(),
            "se": values[best].sem(),
            "within_noise": ", ".join(close),
        }
    columns = ["method", "measure", "value", "se", "within_noise"]
    return pd.DataFrame(list(rows.values()), pd.Index(list(rows), name="question"), columns)


def _within_noise(leads: Array, rivals: int) -> bool:
    """A paired one-sided test, Bonferroni over the rivals: the truly best is kept 95% of times."""
    if len(leads) < 2:
        return True
    reach = special.stdtrit(len(leads) - 1, 1 - _ERROR_RATE / rivals)
    # Rates can differ by the same step in every data set: then only the signs are evidence.
    if np.ptp(leads) < 1e-12:
        return bool(leads[0] < 1e-12 or 0.5 ** len(leads) > _ERROR_RATE / rivals)
    return bool(leads.mean() <= reach * leads.std(ddof=1) / np.sqrt(len(leads)))
