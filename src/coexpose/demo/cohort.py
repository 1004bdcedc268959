"""A generated cohort with a known truth, for the demonstration and the manual."""

import numpy as np
import pandas as pd
from scipy import special

from coexpose.errors import check_whole

# Geometric means and SDs of the order found in adults' blood and urine.
_METALS = {
    "lead": (1.1, 1.9),
    "cadmium": (0.33, 2.1),
    "mercury": (0.85, 2.5),
    "arsenic": (7.5, 2.4),
    "manganese": (9.4, 1.4),
    "selenium": (190.0, 1.15),
}
_CORRELATION = [
    [1.00, 0.50, 0.25, 0.20, 0.15, 0.00],
    [0.50, 1.00, 0.15, 0.15, 0.20, -0.10],
    [0.25, 0.15, 1.00, 0.65, 0.05, 0.30],
    [0.20, 0.15, 0.65, 1.00, 0.10, 0.25],
    [0.15, 0.20, 0.05, 0.10, 1.00, 0.10],
    [0.00, -0.10, 0.30, 0.25, 0.10, 1.00],
]
_BLANK_SHARE = {"bmi": 0.015, "mercury": 0.01, "sbp": 0.005}


def demo_cohort(n: int = 400, seed: int = 1) -> pd.DataFrame:
    """Six skewed, correlated metals and the systolic blood pressure (`sbp`) of `n` made-up adults.

    With each metal as a standard score of its logarithm, the true response in mmHg is

        14 * expit(2 * lead) + 2.5 * manganese**2 - 2.5 * selenium - 2 * lead * selenium

    so `cadmium`, `mercury` and `arsenic` do nothing. `age` and `smoking` confound; `sex` and `bmi`
    affect only the outcome. `hypertension` is 1 where `sbp` is 140 or more. A few cells are blank.

    Args:
        n: How many adults.
        seed: One seed gives one table.

    Returns:
        A frame with a row for each adult.

    Example:
        >>> people = cx.demo_cohort(n=200)
    """
    check_whole("n", n, 1)
    check_whole("seed", seed, 0)
    rng = np.random.default_rng(seed)
    age = rng.integers(25, 80, n)
    male = rng.random(n) < 0.48
    smoking = rng.choice(3, n, p=[0.55, 0.25, 0.2])
    bmi = 27 * np.exp(0.17 * rng.standard_normal(n))

    scores = rng.standard_normal((n, len(_METALS))) @ np.linalg.cholesky(_CORRELATION).T
    scores[:, 0] = 0.9 * scores[:, 0] + 0.025 * (age - 52) + 0.2 * (smoking - 0.65)
    scores[:, 1] = 0.85 * scores[:, 1] + 0.65 * (smoking - 0.65)
    lead, *_, manganese, selenium = scores.T
    response = 14 * special.expit(2 * lead) + 2.5 * manganese**2 - (2.5 + 2 * lead) * selenium
    adjustment = 0.35 * (age - 52) + 3 * male + 0.5 * (bmi - 27) + 2 * smoking
    sbp = (114 + response + adjustment + 8 * rng.standard_normal(n)).round()

    cohort = pd.DataFrame(
        {
            "id": np.arange(1, n + 1),
            "age": age,
            "sex": np.where(male, "male", "female"),
            "bmi": bmi.round(1),
            "smoking": np.array(["never", "former", "current"])[smoking],
            **{
                metal: (mean * spread**score).round(3)
                for (metal, (mean, spread)), score in zip(_METALS.items(), scores.T, strict=True)
            },
            "sbp": sbp,
        }
    )
    for column, share in _BLANK_SHARE.items():
        cohort[column] = cohort[column].mask(rng.random(n) < share)
    cohort["hypertension"] = (cohort["sbp"] >= 140).astype(float).mask(cohort["sbp"].isna())
    return cohort
