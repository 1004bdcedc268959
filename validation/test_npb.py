"""NPB on data sets whose answers are known."""

import numpy as np
import pandas as pd
import pytest

import coexpose as cx


def test_niehs_workshop_data(real):
    """X1, X2 and X7 raise the outcome, X4 and X5 lower it, and X3 and X6 do nothing."""
    file = real / "niehs2015_dataset1.xls"
    fit = cx.npb(cx.Study(file, outcome="Y", exposures=["X?"], covariates=["Z"]), seed=1)
    table = fit.coefficients()
    assert fit.converged
    assert (table["lower"][["X1", "X7"]] > 0).all()
    assert (table["upper"][["X4", "X5"]] < 0).all()
    assert (table["pip"][["X3", "X6"]] < 0.5).all()


def test_the_furan_leads_among_pollutants_and_telomeres(real):
    """Published: a positive association for LBXF03LA, and no interactions."""
    categories = [cx.Category(name) for name in ("bmi_cat3", "edu_cat", "race_cat")]
    study = cx.Study(
        real / "studypop.csv",
        outcome="TELOMEAN",
        exposures=["*LA"],
        covariates=["age_cent", "age_sq", "male", "ln_lbxcot", "LBXWBCSI", "*PCT", *categories],
        log=["TELOMEAN", "*LA"],
    )
    fit = cx.npb(study, seed=1)
    assert fit.converged
    assert fit.importance()["pip"].idxmax() == "LBXF03LA"
    assert fit.coefficients()["estimate"]["LBXF03LA"] > 0
    assert not fit.products()["selected"].any()


@pytest.mark.filterwarnings("ignore::coexpose.errors.CoexposeWarning")
def test_mmpacks_tutorial_exposures_that_are_mostly_zero(real):
    rng, frame = np.random.default_rng(1), pd.read_csv(real / "mmpack_Xdat.csv")
    z = (frame - frame.mean()) / frame.std()
    a, b, c, d = (z[name] for name in ("NO2", "O3", "OP", "PM2.5"))
    h = 3 * a - 2 * b + 2.5 * c - 4 * d + 0.3 * a * b - 0.6 * c * d
    study = cx.Study(frame.assign(y=rng.normal(h)), outcome="y", exposures=list(frame))
    fit = cx.npb(study, seed=1)
    assert fit.converged
    assert set(fit.importance().query("selected").index) == {"NO2", "O3", "OP", "PM2.5"}
    assert np.sqrt(((fit.predict()["estimate"] - h.to_numpy()) ** 2).mean()) < 0.15
    assert "not estimable" in "".join(fit.single()["note"])
