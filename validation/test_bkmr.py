"""BKMR on data sets whose answers are known."""

import numpy as np
import pytest

import coexpose as cx
from validation.cohorts import metals_and_deaths, telomeres


def test_triglycerides_give_the_exact_posterior(real, reference):
    exact = reference("bkmr_nhanes_exact")
    study = cx.Study(real / "nhanes_analysis.csv", "y", exact["exposures"], exact["covariates"])
    fit = cx.bkmr(study, prior="bkmr", seed=1)
    overall, sd = fit.overall(), np.array(exact["overall"]["sd"])
    assert fit.converged
    np.testing.assert_allclose(fit.importance()["pip"], exact["pip"]["mean"], atol=0.07)
    assert (abs(overall["estimate"] - exact["overall"]["mean"]) <= 0.2 * sd).all()
    np.testing.assert_allclose(overall["se"], sd, rtol=0.1)


def test_the_published_model_finds_that_pollutants_lengthen_telomeres(real):
    fit = cx.bkmr(telomeres(real), "hierarchical", prior="bkmr", seed=1)
    assert fit.converged
    assert fit.importance()["pip"].idxmax() == "LBXF03LA"
    assert fit.overall().loc[0.75, "lower"] > 0


@pytest.mark.parametrize("selection", ["component", "hierarchical"])
def test_a_furan_lengthens_telomeres(real, selection):
    """Published: a positive association for LBXF03LA and overall, and no interactions."""
    fit = cx.bkmr(telomeres(real), selection, seed=1)
    changes = fit.interactions()
    assert fit.converged
    assert fit.importance()["pip"].idxmax() == "LBXF03LA"
    assert (fit.single().loc["LBXF03LA", "estimate"] > 0).all()
    assert ((changes["lower"] <= 0) & (changes["upper"] >= 0)).all()
    # Even a line's overall effect is only two errors from zero, and a curve's is less sure.
    ours, line = fit.overall().drop(0.5), cx.linear(telomeres(real)).overall().drop(0.5)
    assert ours.loc[0.75, "estimate"] > 0 > ours.loc[0.25, "estimate"]
    assert line["estimate"].between(ours["lower"], ours["upper"]).all()


def test_niehs_workshop_data(real):
    """X1, X2 and X7 raise the outcome, X4 and X5 lower it, and X3 and X6 do nothing."""
    fit = cx.bkmr(cx.Study(real / "niehs2015_dataset1.xls", "Y", "X?", ["Z"]), seed=1)
    effects = fit.single().xs(0.5, level="others_at")["estimate"]
    assert fit.converged
    assert set(fit.importance().query("selected").index) == {"X1", "X2", "X4", "X5", "X7"}
    assert (effects[["X1", "X2", "X7"]] > 0).all()
    assert (effects[["X4", "X5"]] < 0).all()


def test_deaths_on_blood_metals_agree_with_a_cox_model(real):
    study = metals_and_deaths(real)
    fit, line = cx.bkmr(study, seed=1), cx.linear(study).single().loc["LBXBCD", 0.5]
    cadmium = fit.single().loc["LBXBCD", 0.5]
    assert (fit.n, study.cohort.y.sum()) == (5_021, 529)
    assert fit.converged
    assert cadmium["lower"] > 0
    assert cadmium["estimate"] == pytest.approx(line["estimate"], abs=2 * cadmium["se"])
