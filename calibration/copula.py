"""Simulation-based calibration of both samplers, and coverage under the default prior.

    python -m calibration.copula [gibbs] [metropolis] [coverage]

Calibration (Talts et al. 2018) draws the truth from the prior, so its rank among the posterior's
draws must be uniform. Each data set has 40 rows and three outcomes, with non-detects and blanks.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special, stats

import coexpose as cx

PRIOR = cx.CopulaPrior(coefficient_sd=0.5, variance_shape=5, variance_rate=3, standardised=False)
NAMES, PAIRS, KEPT = ["a", "b", "c"], np.triu_indices(3, 1), 39


def uniform_correlation(rng):
    """That of q + 2 independent normal rows is uniform."""
    return np.corrcoef(rng.standard_normal((3, 5)))


def from_prior(rng, normal, n=40):
    b, correlation = rng.normal(0, PRIOR.coefficient_sd, (3, 2)), uniform_correlation(rng)
    own = list(np.sqrt(PRIOR.variance_rate / rng.gamma(PRIOR.variance_shape, size=3)))
    x, z = rng.standard_normal(n), rng.multivariate_normal(np.zeros(3), correlation, n)
    eta, margins = np.c_[np.ones(n), x] @ b.T, "lognormal"
    y = np.exp(eta + z * own)
    if not normal:
        shape, df, cut = own[0] ** -2, 1 + rng.gamma(2, 10), rng.exponential()
        y[:, 0] = stats.gamma(shape, scale=np.exp(eta[:, 0]) / shape).ppf(special.ndtr(z[:, 0]))
        y[:, 1] = stats.t(df, eta[:, 1], own[1]).ppf(special.ndtr(z[:, 1]))
        y[:, 2] = np.digitize(eta[:, 2] + z[:, 2], [0, cut])
        own, margins = [shape, own[1], df, cut], {"a": "gamma", "b": "t", "c": "probit"}
    table = pd.DataFrame(y, columns=NAMES).mask(rng.random((n, 3)) < 0.1).assign(x=x)
    limits = {"a": 0.8, "b": 0.8, "c": 0.5} if normal else {"a": 0.5, "b": -0.3}
    return table, {"margins": margins, "limits": limits}, np.r_[b.ravel(), own, correlation[PAIRS]]


def calibrate(sampler, count, draws):
    ranks, rng = [], np.random.default_rng(1)
    while len(ranks) < count:
        table, options, truth = from_prior(rng, sampler == "gibbs")
        # Leaving data sets out for what is seen in them does not change any posterior.
        if table["c"].nunique() < 3:
            continue
        chain = {"chains": 1, "draws": draws, "seed": len(ranks), "progress": False}
        try:
            run = cx.copula(table, NAMES, "x", prior=PRIOR, **options, **chain).posterior
        except cx.InputError:
            continue
        kept = np.hstack([run.pooled(name, KEPT).reshape(KEPT, -1) for name in run.labels])
        ranks.append((kept < truth).sum(axis=0))
    bins = [np.bincount(column // 5, minlength=8) for column in np.transpose(ranks)]
    p_values = stats.chisquare(bins, axis=1).pvalue
    inside = 100 * np.mean((np.array(ranks) > 0) & (np.array(ranks) < KEPT), axis=0)
    print(
        f"{sampler}: {count} data sets; the smallest of {len(bins)} p-values for uniform ranks is "
        f"{p_values.min():.3f}; 95% intervals hold {inside.mean():.1f}% of the truths, "
        f"and by parameter {inside.round()}",
        flush=True,
    )


def coverage(count=200, n=300):
    """Half of the first outcome is below its limit, a third of the second, and a tenth is blank."""
    b, sigma = np.array([[0, 0.7], [0.2, 0.1], [0, -0.3]]), np.array([0.45, 0.5, 0.8])
    correlation = np.array([[1, 0.6, 0.2], [0.6, 1, 0.3], [0.2, 0.3, 1]])
    covariance, covered = correlation * np.outer(sigma, sigma), []
    errors = stats.multivariate_normal(cov=covariance[:2, :2], seed=1)
    above = errors.cdf([b[:2] @ [1, x] - 0.6 for x in (0, 1)]).mean()
    for number in range(count):
        rng, x = np.random.default_rng([2, number]), np.arange(n) % 2
        y = np.exp(np.c_[np.ones(n), x] @ b.T + rng.multivariate_normal(np.zeros(3), covariance, n))
        table = pd.DataFrame(y, columns=NAMES).assign(x=x)
        table["c"] = table["c"].mask(rng.random(n) < 0.1)
        options = {"limits": {"a": 1.4, "b": 1.0}, "seed": number, "jobs": 1, "progress": False}
        fit = cx.copula(table, NAMES, "x", log=NAMES, **options)
        both = fit.exceedance({"a": np.exp(0.6), "b": np.exp(0.6)}).loc[["all"]]
        tables = [fit.coefficients(), fit.margins(), fit.correlation(), both]
        truths = [b.ravel(), sigma, correlation[PAIRS], above]
        pairs = zip(tables, truths, strict=True)
        covered.append([((t["lower"] < true) & (true < t["upper"])).mean() for t, true in pairs])
    names = ["coefficients", "sigmas", "correlations", "joint exceedance"]
    print(
        f"coverage, {count} data sets:", pd.Series(100 * np.mean(covered, axis=0), names).round(1)
    )


def main():
    warnings.simplefilter("ignore", cx.ConvergenceWarning)  # one short chain for each data set
    jobs = {
        "gibbs": lambda: calibrate("gibbs", 500, 5 * KEPT),
        "metropolis": lambda: calibrate("metropolis", 300, 30 * KEPT),
        "coverage": coverage,
    }
    for name in sys.argv[1:] or jobs:
        jobs[name]()


if __name__ == "__main__":
    main()
