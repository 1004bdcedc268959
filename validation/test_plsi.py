"""Single-index models against Wang et al. (2020), and against mgcv and qgam inside `optim`."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import coexpose as cx
from coexpose.methods.plsi.likelihood import Likelihood
from coexpose.methods.plsi.search import Search, fit_linear
from coexpose.numerics.families import SmoothQuantile

EXPOSURES = [
    *("a_tocopherol", "g_tocopherol", "retinyl_palmitate", "retinol"),
    *("pncb", "pcb194", "hxcdf", "trans_b_carotene"),
]
COVARIATES = ["age", "female", "black", "mexican", "other_race", "other_hispanic"]
REPEATED = {"outcome": "y", "subject": "id", "visit": "visit"}
CASES = {
    "gaussian": {"outcome": "y"},
    "gaussian_cr": {"outcome": "y"},
    "gaussian_ps": {"outcome": "y"},
    "gaussian_weighted": {"outcome": "y", "survey": cx.Survey("weight")},
    "gaussian_n8000_cr": {"outcome": "y"},
    "gaussian_n8000_tp": {"outcome": "y"},
    "logistic": {"outcome": "high"},
    "poisson": {"outcome": "count", "family": "poisson"},
    "negbin": {"outcome": "count_nb", "family": "negbin"},
    "cox": {"outcome": cx.Survival("time", "event")},
    "mixed": REPEATED,
    "mixed_ar1": REPEATED,
}


def study(path, **roles):
    return cx.Study(path, exposures=EXPOSURES, covariates=COVARIATES, **roles)


def test_the_papers_figures(real):
    weights = cx.plsi(study(real / "nhanes_analysis.csv", outcome="y"), seed=1).weights()
    assert_allclose(weights["estimate"].iloc[[0, 7]], [0.612, -0.383], atol=0.005)
    assert_allclose(weights.loc["a_tocopherol", ["lower", "upper"]], [0.517, 0.707], atol=0.025)
    assert_allclose(weights["contribution"].iloc[0], 0.374, atol=0.005)
    assert_allclose(weights["share"].iloc[[2, 5, 7]], [0.248, -0.034, 0.035], atol=0.002)
    weights = cx.plsi(study(real / "nhanes_analysis.csv", outcome="high"), seed=1).weights()
    assert_allclose(weights["estimate"].iloc[0], 0.584, atol=0.005)
    assert_allclose(weights.loc["a_tocopherol", ["lower", "upper"]], [0.433, 0.735], atol=0.025)


@pytest.mark.parametrize("name", CASES)
def test_the_peers_estimates(name, real, reference):
    known = reference(f"plsi_{name}")
    path = real / known["data"].split("/")[-1]
    fit = cx.plsi(
        study(path, **CASES[name]), bootstrap=0, ar1=name == "mixed_ar1", variance="constant"
    )
    table, se = fit.coefficients(), pd.Series(known["beta_se_linearised"])
    # The peer took the columns as they are, and repeated or resampled rows are not standardised.
    weights = table["estimate"][EXPOSURES] / fit.cohort.centre_and_scale[1]
    weights /= np.linalg.norm(weights)
    # Our basis and criterion are not the peer's.
    tolerance = 0.015 if "nhanes" in path.name else se / 4
    assert np.all((weights - pd.Series(known["beta"])).abs() < tolerance)
    errors = pd.Series(known["gamma_se_linearised"])
    assert np.all((table["estimate"] - pd.Series(known["gamma"]))[errors.index].abs() < errors / 4)
    if "weighted" not in name:  # the peer's errors ignore the design
        assert_allclose(table["se"][EXPOSURES], se, rtol=0.1)
    statistics = fit.statistics()["value"]
    spread = {"theta": "theta", "sd_intercept": "random intercept SD", "sd_error": "residual SD"}
    for theirs, ours in (spread | {"ar1": "AR(1) correlation"}).items():
        if theirs in known:
            assert_allclose(statistics[ours], known[theirs], rtol=0.03)


def test_the_peers_link(real, reference):
    known = reference("plsi_gaussian")["link"]
    link = cx.plsi(study(real / "nhanes_analysis.csv", outcome="y"), bootstrap=0).link(points=201)
    theirs = pd.DataFrame(known).set_index("u").loc[link.index[0] : link.index[-1]]
    ours = np.interp(theirs.index, link.index, link["estimate"])
    assert len(theirs) >= 5
    assert np.all(np.abs(ours - theirs["g_minus_g0"]) <= theirs["g_minus_g0_se"] / 4 + 1e-9)


@pytest.mark.parametrize("percent", [25, 50, 75])
def test_quantiles_at_the_peers_smoothing_constants(percent, real, reference):
    known = reference(f"plsi_quantile_{percent}")
    cohort = study(real / "nhanes_analysis.csv", outcome="y").cohort
    family = SmoothQuantile(cohort.y, known["tau"], known["lambda"], np.exp(known["log_sigma"]))
    covariates = np.c_[cohort.x, np.ones(cohort.n)]
    search = Search.of(cohort.z, covariates, family.weights)
    state = search.curved(fit_linear(np.c_[cohort.z, covariates], Likelihood(family)))
    weights = search.weights(state.point.direction)
    gaps = weights / np.linalg.norm(weights) - pd.Series(known["beta"])
    assert np.all(gaps.abs() < pd.Series(known["beta_se_linearised"]) / 4)


def test_quartiles_have_their_share_below_them(real):
    fit = cx.plsi(
        study(real / "nhanes_analysis.csv", outcome="y"), quantile=[0.25, 0.5, 0.75], bootstrap=0
    )
    fitted = fit.predict(covariates=True)["estimate"]
    assert_allclose(
        [np.mean(fit.cohort.y < fitted[tau]) for tau in fit.parts], fit.parts, atol=0.002
    )


def test_all_22_exposures(real):
    everything = cx.Study(
        real / "nhanes_raw.csv",
        outcome="triglyceride",
        exposures=["a[0-9]*"],
        covariates=["age", "sex", "race"],
        log=["triglyceride", "a[0-9]*"],
        trust="a5.Retinol",  # the paper kept one value that is a hundredth of the next
    )
    fit = cx.plsi(everything, seed=1)
    weights = fit.weights()
    assert fit.converged and len(weights) == 22
    assert fit.statistics()["value"]["failed refits"] == 0
    assert set(weights["p_value"].nsmallest(2).index) == {"a7.a.Tocopherol", "a6.g.tocopherol"}
