"""The sampler against posteriors that are known without it."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest
from scipy import integrate, special, stats

import coexpose as cx
from coexpose.methods.bkmr.data import data_of
from coexpose.methods.bkmr.prior import PRESETS, density_of
from coexpose.methods.bkmr.sampler import BkmrSampler
from coexpose.sampling.chains import run_chains

N, SAMPLES, ESS = 10, 150_000, 500
PRIOR = cx.BkmrPrior(
    inclusion=(1, 1),
    slab="gamma",
    slab_gamma=(2, 4),
    kernel_variance=(3, 3),
    subject_variance=(3, 6),
    residual_precision=(4, 4),
    intercept=False,
    scale_outcome=False,
)
TABLE = pd.DataFrame(
    {
        "a": stats.zscore([-2, -1.2, -1, -0.4, 0, 0.1, 0.6, 1, 1.3, 2], ddof=1),
        "b": stats.zscore([0.5, -1, 1.5, 0, -2, 1, -0.5, 2, -1.4, 0.2], ddof=1),
        "level": [-1.9, -0.6, -1.4, 0.3, -0.2, 0.9, 0.1, 1.8, 0.7, 1.1],
        "ill": [0, 0, 0, 1, 0, 0, 1, 1, 1, 1],
        "count": [0, 1, 0, 0, 2, 1, 1, 4, 2, 3],
        "log_time": np.log([1, 2] * 5),
        "entry": [0, 0, 2.5, 0, 3.5, 0, 0, 0.5, 0, 0],
        "exit": [9, 10, 6, 8, 5, 7, 3, 1, 4, 2],
        "died": [0, 1, 1, 0, 1, 1, 1, 1, 0, 1],
        "id": [0, 1, 2, 3, 4, 4, 0, 1, 1, 3],
    }
)
OUTCOMES = {
    "gaussian": {"outcome": "level", "family": "gaussian"},
    "logit": {"outcome": "ill"},
    "probit": {"outcome": "ill"},
    "poisson": {"outcome": "count", "family": "poisson", "offset": "log_time"},
    "negbin": {"outcome": "count", "family": "negbin", "offset": "log_time"},
    "cox": {"outcome": cx.Survival("exit", "died", "entry")},
}


@cache
def from_the_prior():
    """Draws of the indicators, h, the subjects' intercepts, sigma and the dispersion."""
    rng, z = np.random.default_rng(0), TABLE[["a", "b"]].to_numpy()
    included = rng.random((SAMPLES, 2)) < rng.random((SAMPLES, 1))
    r = included * rng.gamma(2, 1 / 4, (SAMPLES, 2))
    kernels = np.exp(-np.tensordot(r, (z.T[:, None] - z.T[:, :, None]) ** 2, 1))
    roots = np.linalg.cholesky(kernels + 1e-9 * np.eye(N))
    h = np.einsum("sij,sj->si", roots, rng.normal(size=(SAMPLES, N)))
    h *= np.sqrt(rng.gamma(3, 1 / 3, (SAMPLES, 1)))
    intercepts = rng.normal(size=(SAMPLES, 5)) * np.sqrt(rng.gamma(3, 1 / 6, (SAMPLES, 1)))
    sigma, theta = rng.gamma(4, 1 / 4, (SAMPLES, 1)) ** -0.5, rng.exponential(1, (SAMPLES, 1)) ** -2
    return included, h, intercepts[:, TABLE["id"]], sigma, theta


def log_likelihood(family, eta, sigma, theta):
    t = {name: column.to_numpy() for name, column in TABLE.items()}
    if family == "cox":
        at_risk = (t["entry"] < t["exit"][:, None]) & (t["exit"][:, None] <= t["exit"])
        return (eta - np.log(np.exp(eta) @ at_risk.T)) @ t["died"]
    mean = np.exp(eta + t["log_time"])
    rows = {
        "gaussian": lambda: stats.norm.logpdf(t["level"], sigma * eta, sigma),
        "logit": lambda: special.log_expit((2 * t["ill"] - 1) * eta),
        "probit": lambda: special.log_ndtr((2 * t["ill"] - 1) * eta),
        "poisson": lambda: t["count"] * np.log(mean) - mean,
        "negbin": lambda: stats.nbinom.logpmf(t["count"], theta, theta / (theta + mean)),
    }
    return np.nan_to_num(rows[family]().sum(axis=1), nan=-np.inf)


@pytest.mark.slow
@pytest.mark.parametrize("subjects", [False, True])
@pytest.mark.parametrize("family", OUTCOMES)
def test_ten_rows_give_the_posterior_of_importance_sampling(family, subjects):
    included, h, intercepts, sigma, theta = from_the_prior()
    weights = special.softmax(log_likelihood(family, h + subjects * intercepts, sigma, theta))
    effects = (h[:, 1:] - h[:, :1]) * (sigma if family == "gaussian" else 1)
    pip, mean = weights @ included, weights @ effects
    sd = np.sqrt(weights @ (effects - mean) ** 2)
    error = np.sqrt(1 / ESS + weights @ weights)

    options = OUTCOMES[family] | {"subject": "id" if subjects else None}
    study = cx.Study(TABLE, exposures=["a", "b"], **options)
    fit = cx.bkmr(
        study,
        link="probit" if family == "probit" else None,
        prior=PRIOR,
        effects="selected",
        variance="constant",
        seed=1,
        ess=ESS,
    )
    found = fit.contrast(TABLE[["a", "b"]][1:], TABLE[["a", "b"]][:1])
    assert fit.converged
    assert (abs(fit.importance()["pip"] - pip) < 4 * error * np.sqrt(pip * (1 - pip))).all()
    assert (abs(found["estimate"] - mean) < 4 * error * sd).all()
    assert (abs(found["se"] - sd) < 4 * error * sd).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    ("groups", "block"), [([0, 1, 2], "component_wise"), ([0, 1, 1], "hierarchical_groups_1_2_2")]
)
def test_a_flat_likelihood_returns_the_prior(groups, block, reference):
    table = TABLE.assign(c=TABLE["a"] * TABLE["b"])
    cohort = cx.Study(table, "level", ["a", "b", "c"], family="gaussian").cohort
    prior = PRESETS["bkmr"]
    data = data_of(cohort, prior, None, probit=False)
    data = replace(data, working=data.working._replace(z=data.working.z * 1e-12))
    density = density_of(prior, np.array(groups), select=True, subjects=False)
    sampler = BkmrSampler(cohort, data, density, grouped=False, exact=False)
    r = run_chains(sampler, seed=1, ess=3_000).pooled("r")
    found = [(r == 0).all(axis=1).mean(), *(r[:, :2] > 0).mean(axis=0)]
    np.testing.assert_allclose(found, reference("audit_bkmr")[block]["prior"], atol=0.03)
    slab = 1 / r[r[:, 0] > 0, 0]
    np.testing.assert_allclose(np.quantile(slab, [0.1, 0.5, 0.9]), [10, 50, 90], atol=4)


@pytest.mark.parametrize(("family", "largest"), [("binomial", 10), ("gaussian", np.inf)])
def test_the_slab_stops_short_of_noise_for_a_binary_outcome(family, largest):
    bound = cx.BkmrPrior().largest_r_for(family)
    density = density_of(cx.BkmrPrior(), np.arange(1), select=True, subjects=False, largest_r=bound)
    assert density.highest == largest
    mass = integrate.quad(lambda r: r ** (density.power - 1), density.lowest, density.highest)[0]
    assert mass * np.exp(density.entry[0]) == pytest.approx(1)
    assert PRESETS["bkmr"].largest_r_for(family) == np.inf
