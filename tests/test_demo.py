import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx
from coexpose.demo.cohort import _METALS


def test_one_seed_gives_one_cohort():
    pd.testing.assert_frame_equal(cx.demo_cohort(), cx.demo_cohort())
    assert not cx.demo_cohort().equals(cx.demo_cohort(seed=2))


def test_the_truth_is_the_one_documented():
    cohort = cx.demo_cohort(40_000).dropna()
    z = {name: np.log(cohort[name] / mean) / np.log(sd) for name, (mean, sd) in _METALS.items()}
    terms = [special.expit(2 * z["lead"]), z["manganese"] ** 2, z["selenium"]]
    terms += [z["lead"] * z["selenium"], z["cadmium"], z["mercury"], z["arsenic"]]
    covariates = pd.get_dummies(cohort[["age", "bmi", "sex", "smoking"]], dtype=float)
    x = np.column_stack([*terms, covariates])
    estimates = np.linalg.lstsq(x, cohort["sbp"])[0][:7]
    errors = 8 * np.sqrt(np.diag(np.linalg.pinv(x.T @ x)))[:7]
    assert (np.abs(estimates - [14, 2.5, -2.5, -2, 0, 0, 0]) < 4 * errors).all()
