"""The penalised-likelihood engine against mgcv."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from coexpose.numerics import families, splines
from coexpose.numerics.designs import Band, Banded
from coexpose.numerics.penalised import Penalty, fit
from coexpose.numerics.smoothing import criterion, select

METHODS = {"ML": "ml", "REML": "reml", "GCV.Cp": "gcv", "GCV": "gcv", "UBRE": "gcv"}
LINKS = [f"y_{basis}_{method}" for basis in ("cr", "ps") for method in ("ML", "REML", "GCV.Cp")]


@pytest.mark.parametrize("name", [*LINKS, "high_cr_REML", "high_ps_REML"])
def test_a_smooth_of_a_fixed_index(name, real, reference):
    data, whole = pd.read_csv(real / "nhanes_analysis.csv"), reference("link_fixed_index")
    known, (outcome, kind, method) = whole[name], name.split("_")
    u = data[list(whole["beta"])].to_numpy() @ list(whole["beta"].values())
    build = splines.p_spline if kind == "ps" else splines.cubic_regression_spline
    basis = build(u, 10).centred(u)
    design = np.c_[np.ones(len(u)), basis(u), data[list(known["gamma"])]]
    family = (families.Gaussian if outcome == "y" else families.Binomial)(data[outcome])
    best = select(design, family, [Penalty(1, basis.penalty)], METHODS[method])
    assert_allclose(best.coefficients[10:], list(known["gamma"].values()), atol=1e-4)
    if outcome == "high":
        # The best lambda is infinite. mgcv stops short of it, so the fits meet at mgcv's lambda.
        assert_allclose(best.edf.sum(), 8, atol=1e-4)
        assert criterion(best) <= known["criterion"]
        best = fit(design, family, best.penalties, [known["lambda"]])
    assert_allclose(criterion(best, METHODS[method]), known["criterion"], atol=1e-4)
    rows = np.c_[np.ones(11), basis(whole["u"])]
    se = np.sqrt(np.diag(rows @ best.covariance[:10, :10] @ rows.T))
    assert_allclose(rows @ best.coefficients[:10], known["fit"], atol=1e-4)
    assert_allclose(se, known["se"], atol=1e-4)
    assert_allclose(best.scale, known["scale"], atol=1e-4)


@pytest.mark.parametrize(
    "name", ["poisson_REML", "quasipoisson_REML", "quasipoisson_GCV", "poisson_UBRE", "negbin_REML"]
)
def test_two_smooths_of_chicago_deaths(name, real, reference):
    data = pd.read_csv(real / "chicago_nmmaps.csv").dropna(subset="pm10")
    known, (kind, method) = reference("ts_gam")[name], name.split("_")
    time, temp = (
        splines.p_spline(data[column], k).centred(data[column])
        for column, k in (("time", 100), ("temp", 10))
    )
    design = Banded(
        [
            np.c_[np.ones(len(data)), data["pm10"] / 10],
            Band(pd.factorize(data["dow"])[0], np.ones((len(data), 1)), np.eye(7)[:, 1:]),
            Band(*time.banded(data["time"]), time.transform),
            Band(*temp.banded(data["temp"]), temp.transform),
        ]
    )
    family = {
        "poisson": families.Poisson,
        "quasipoisson": families.QuasiPoisson,
        "negbin": families.NegativeBinomial,
    }[kind](data["death"])
    penalties = [Penalty(8, time.penalty), Penalty(107, temp.penalty)]
    best = select(design, family, penalties, METHODS[method])
    assert_allclose(criterion(best, METHODS[method]), known["criterion"], atol=1e-4)
    assert_allclose(best.coefficients[1], known["b"], rtol=1e-4)
    assert_allclose(np.sqrt(best.covariance[1, 1]), known["se"], rtol=1e-4)
    assert_allclose(np.sqrt(best.frequentist_covariance[1, 1]), known["se_frequentist"], rtol=1e-4)
    assert_allclose(best.edf.sum(), known["edf_total"], rtol=1e-4)
    assert_allclose(best.scale, known["scale"], rtol=1e-4)
    if kind == "negbin":
        assert_allclose(best.family.theta, known["theta"], rtol=1e-4)
