"""The sampler against exact posteriors, and the simulation studies."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats

import coexpose as cx
from coexpose.methods.gam.sampler import GamSampler, NormalPrior
from coexpose.numerics.families import NegativeBinomial
from coexpose.numerics.penalised import Penalty
from coexpose.numerics.smoothing import select
from coexpose.sampling.chains import run_chains
from coexpose.sampling.diagnostics import effective_size


@pytest.mark.slow
def test_a_skewed_posterior_against_quadrature():
    """Eight small counts: an intercept with a normal prior, one penalised slope, and theta."""
    x, y = np.repeat([-1.0, 1.0], 4), np.array([0, 0, 1, 0, 2, 0, 7, 3])
    a, b, spread = np.meshgrid(
        np.linspace(-4, 3.5, 50), np.arange(-3, 5, 0.04) + 0.02, np.arange(0.05, 4, 0.1),
        indexing="ij", sparse=True,
    )  # fmt: skip
    theta, density = spread**-2, stats.norm.pdf(a, 0.5, 1) * stats.halfnorm.pdf(spread)
    for value, count in zip(x, y, strict=True):
        density = density * stats.nbinom.pmf(count, theta, theta / (theta + np.exp(a + b * value)))
    sd = np.arange(0.01, 4, 0.02)
    cells = stats.norm.cdf(b.ravel()[:, None] + 0.02, 0, sd) - stats.norm.cdf(
        b.ravel()[:, None] - 0.02, 0, sd
    )
    joint = cells * stats.halfnorm.pdf(sd, scale=0.8)
    sd_given_b = (joint @ sd / joint.sum(axis=1))[None, :, None]
    density = density * joint.sum(axis=1)[None, :, None]

    peak = select(np.c_[np.ones(8), x], NegativeBinomial(y), [Penalty(1, np.eye(1))])
    normal = NormalPrior(np.array([[1.0, 0.0]]), np.array([0.5]))
    sampler = GamSampler(peak, cx.GamPrior(smooth_sd=0.8), normal, ["a", "b"], ["b"])
    draws = run_chains(sampler, draws=2500, seed=1, jobs=1).draws
    first, second = np.moveaxis(draws["coefficients"], 2, 0)
    for exact, trace in [
        (a, first),
        (a**2, first**2),
        (b, second),
        (b**2, second**2),
        (spread, draws["theta"] ** -0.5),
        (sd_given_b, draws["smooth_sd"][..., 0]),
    ]:
        error = trace.std() / np.sqrt(effective_size(trace))
        assert abs(trace.mean() - np.sum(density * exact) / density.sum()) < 3.5 * error


@pytest.mark.parametrize("lag", [None, 1])
def test_a_normal_prior_is_weighed_against_the_data(lag, city, series_of):
    def effect(fit):
        return fit.cumulative(10, lag).loc["pm25"]

    flat = effect(cx.gam(series_of(city), (0, 2), 6, "negbin"))
    prior = cx.GamPrior((-0.005, 0.002), per=10, lag=lag)
    ours = effect(cx.gam(series_of(city), (0, 2), 6, inference="bayes", prior=prior, seed=1))
    weights = np.array([flat["se"], 0.002]) ** -2
    assert (
        abs(ours["estimate"] - np.average([flat["estimate"], -0.005], weights=weights))
        < 0.2 * ours["se"]
    )
    assert_allclose(ours["se"], weights.sum() ** -0.5, rtol=0.1)


@pytest.mark.slow
@pytest.mark.parametrize("order", [1, 2])
def test_p_splines_converge_near_reml(order, city, series_of):
    series = series_of(city, cx.Smooth("temperature"), cx.Smooth("wind"))
    fit = cx.gam(series, 1, inference="bayes", prior=cx.GamPrior(random_walk=order), seed=1)
    reml = cx.gam(series, 1).lags().iloc[0]
    assert fit.converged
    assert {"theta", "smooth_sd[wind]"} <= set(fit.diagnostics().index)
    assert abs(fit.lags()["estimate"].item() - reml["estimate"]) < 0.3 * reml["se"]


def test_sparse_counts_converge(city, series_of):
    rare = np.random.default_rng(1).binomial(city["deaths"], 0.01)
    fit = cx.gam(series_of(city.assign(deaths=rare)), 1, inference="bayes", seed=1)
    assert fit.converged


@pytest.mark.filterwarnings("ignore::coexpose.errors.ConvergenceWarning")
def test_one_seed_one_result_and_resuming(city, series_of, tmp_path):
    series = series_of(city.assign(half=city.index // 365), site="half")

    def run(**options):
        return cx.gam(series, 1, inference="bayes", seed=3, draws=20, warmup=30, **options)

    fit = run(jobs=1, checkpoint=tmp_path / "chains")
    assert not fit.converged and "At 0: NOT CONVERGED" in fit.status
    assert len(np.unique(fit.parts[0].posterior.draws["theta"][:, -1])) == 4
    fit.save(tmp_path / "fit.nc")
    for again in (run(jobs=2), run(checkpoint=tmp_path / "chains"), cx.load(tmp_path / "fit.nc")):
        pd.testing.assert_frame_equal(again.sites(), fit.sites(), check_exact=True)


def test_the_bias_vanishes_as_the_trend_gains_freedom(series_of):
    study = cx.simulate_series(
        series_of(cx.demo_series()),
        trend_df=[1, 10],
        noise=0.5,
        effect=0.0049,
        replicates=400,
        seed=1,
    )
    stiff, free = (study.table().loc[df] for df in (1, 10))
    assert stiff["bias"] > 0.003 and stiff["coverage"] < 0.85
    assert abs(free["bias"]) < 3 * free["bias_se"] and 0.92 < free["coverage"] < 0.98
    assert_allclose(free["se"], free["sd"], rtol=0.1)


@pytest.mark.slow
def test_studies_of_the_prior_and_of_the_effect(city, series_of, tmp_path):
    common = {"replicates": 3, "lags": 1, "noise": 0.1, "seed": 1, "jobs": 1}
    priors = {"prior_mean": 0.05, "prior_sd": [1e-4, np.inf], "effect": 0}
    means = cx.simulate_series(series_of(city), "prior", **priors, **common).table()["mean"]
    assert_allclose(means, [0.05, 0], atol=0.004)
    effects = {"effect": [0, 0.05], "prior_sd": 1, "outcome": "lognormal"}
    study = cx.simulate_series(series_of(city), "effect", **effects, **common)
    assert_allclose(study.table()["mean"], [0, 0.05], atol=0.002)
    study.save(tmp_path / "study.nc")
    assert cx.load(tmp_path / "study.nc").summary() == study.summary()


def test_a_replicate_depends_only_on_its_number(city, series_of):
    few, more = (
        cx.simulate_series(series_of(city), trend_df=[4, 8], replicates=count, seed=1).results
        for count in (2, 3)
    )
    assert_array_equal(few, more[:2])
