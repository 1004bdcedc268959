"""Profile regression on real exposures, whose clusters are far from clean."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx


@pytest.mark.filterwarnings("ignore::coexpose.ConvergenceWarning")
def test_triglycerides_are_highest_where_tocopherol_is(real):
    """Published: a-tocopherol has the largest weight, and trans-b-carotene a negative one."""
    frame = pd.read_csv(real / "nhanes_analysis.csv")
    exposures = list(frame.loc[:, "a_tocopherol":"trans_b_carotene"])
    study = cx.Study(frame, "y", exposures, ["age", "female", "black", "mexican"])
    fit = cx.profiles(study, draws=400, seed=1)  # the sizes of the clusters need ten times as many
    assert fit.diagnostics()["rhat"][["effect_mean", "effect_sd"]].max() < 1.05
    risks = fit.risks(smallest=20)
    means = fit.profiles(smallest=20).xs("mean", level="quantity")["estimate"]
    tocopherol = means["a_tocopherol"]
    assert risks["above_mean"].iloc[-1] > 0.99
    assert tocopherol.idxmax() == risks.index[-1]


def test_niehs_workshop_data(real):
    """X1 and X7 raise the outcome, and X5 lowers it."""
    study = cx.Study(real / "niehs2015_dataset1.xls", "Y", ["X?"], ["Z"], log=["X?"])
    fit = cx.profiles(study, seed=1)
    assert fit.converged
    effects = fit.single().xs(0.5, level="others_at")["estimate"]
    assert effects["X1"] > 0 > effects["X5"]
    assert effects["X7"] > 0


@pytest.mark.filterwarnings("ignore::coexpose.errors.CoexposeWarning")
def test_mmpacks_tutorial_exposures_that_are_mostly_zero(real):
    rng, frame = np.random.default_rng(1), pd.read_csv(real / "mmpack_Xdat.csv")[:400]
    frame = frame.loc[:, frame.std() > 0]
    h = 2.0 * (frame["NO2"] > frame["NO2"].median())
    study = cx.Study(frame.assign(y=rng.normal(h)), "y", list(frame))
    fit = cx.profiles(study, lognormal=True, seed=1)
    assert fit.converged
    assert np.corrcoef(fit.predict()["estimate"], h)[0, 1] > 0.6
