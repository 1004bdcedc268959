"""`cx.linear` against R's lm, glm, glm.nb, multinom, rq, coxph and lme."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

import coexpose as cx

MODELS = {
    "linear": {"outcome": "y"},
    "linear_weighted": {"outcome": "y", "survey": cx.Survey("weight")},
    "logistic": {"outcome": "high"},
    "poisson": {"outcome": "count", "family": "poisson"},
    "negbin": {"outcome": "count_nb", "family": "negbin"},
    "cox": {"outcome": cx.Survival("time", "event")},
    "cox_tied_efron": {"outcome": cx.Survival("time_tied", "event")},
}
STATISTICS = {
    "loglik": "log-likelihood",
    "sigma": "residual SD",
    "theta": "theta",
    "sd_error": "residual SD",
    "sd_intercept": "random intercept SD",
    "ar1": "AR(1) correlation",
}


@pytest.fixture
def case(real, reference):
    """R's figures by name, and the study that they came from."""
    whole = reference("parametric")
    exposures = list(whole["linear"]["beta_normed"])
    covariates = [term for term in whole["cox"]["coef"] if term not in exposures]

    def build(name, extra=(), **roles):
        data = pd.read_csv(real / whole[name]["data"].split("/")[-1])
        study = cx.Study(data, exposures=exposures, covariates=[*covariates, *extra], **roles)
        return whole[name], study

    return build


def check(study, table, coef, se, tolerance):
    """R's exposures are in the file's units, and ours per SD."""
    units = np.ones(len(table))
    units[: len(study.cohort.names)] = study.cohort.centre_and_scale[1]
    assert set(table.index) == set(coef) - {"(Intercept)"}
    for column, known in (("estimate", coef), ("se", se)):
        expected = [known[term] for term in table.index]
        assert_allclose(table[column] / units, expected, atol=tolerance, rtol=0)


def check_statistics(fit, known, tolerance):
    ours = fit.statistics()["value"].rename(lambda name: name.removeprefix("restricted "))
    centre, scale = fit.cohort.centre_and_scale
    if "(Intercept)" in known["coef"]:
        shift = fit.coefficients()["estimate"].to_numpy()[: len(centre)] @ (centre / scale)
        assert abs(ours["intercept"] - shift - known["coef"]["(Intercept)"]) < tolerance
    if "restricted log-likelihood" in fit.statistics().index:
        ours["log-likelihood"] -= np.log(scale).sum()  # REML depends on the columns' units
    for theirs, name in STATISTICS.items():
        if known.get(theirs) is not None:
            assert abs(ours[name] - known[theirs]) < tolerance, name


@pytest.mark.parametrize("name", MODELS)
def test_likelihood_models(name, case):
    known, study = case(name, **MODELS[name])
    fit, se = cx.linear(study, variance="constant"), known["se"]
    if name == "linear_weighted":
        se = {term: value * (800 / 799) ** 0.5 for term, value in known["se_hc0"].items()}
    check(study, fit.coefficients(), known["coef"], se, 1e-6)
    check_statistics(fit, known, 1e-6)


def test_multinomial(case):
    known, study = case("multinomial", outcome="category", family="multinomial")
    fit = cx.linear(study)
    for category in ("1", "2"):
        table = fit.coefficients().loc[category]
        check(study, table, known["coef"][category], known["se"][category], 1e-6)
    assert abs(fit.statistics()["value"]["1", "log-likelihood"] - known["loglik"]) < 1e-6


@pytest.mark.parametrize("percent", [25, 50, 75])
def test_quantiles(percent, case):
    known, study = case(f"quantile_{percent}", outcome="y")
    fit = cx.linear(study, quantile=percent / 100)
    assert abs(fit.statistics()["value"]["total loss"] - known["total_loss"]) < 1e-6


@pytest.mark.parametrize("name", ["mixed_ML", "mixed_REML", "mixed_ar1_ML", "mixed_ar1_REML"])
def test_mixed_models(name, case):
    known, study = case(name, [cx.Numeric("visit")], outcome="y", subject="id", visit="visit")
    fit = cx.linear(study, ar1="ar1" in name, reml="REML" in name, variance="constant")
    check(study, fit.coefficients(), known["coef"], known["se"], 1e-4)
    check_statistics(fit, known, 1e-4)
