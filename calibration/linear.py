"""Coverage of `cx.linear`'s 95% intervals: `python -m calibration.linear [replicates]`."""

import sys

import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx

EXPOSURES = ["a", "b", "c", "d"]
SLOPES = np.array([0.5, -0.3, 0.0, 0.0])
REPEATED = {"subject": "id", "visit": "visit"}
SURVEY = cx.Survey("weight", strata="stratum", psu="psu")
# Each design's arguments to Study, and to linear.
DESIGNS = {
    "linear": ({"outcome": "y"}, {}),
    "linear, unequal variances, robust": ({"outcome": "fanned"}, {"robust": True}),
    "logistic": ({"outcome": "case"}, {}),
    "Poisson": ({"outcome": "count", "family": "poisson", "offset": "offset"}, {}),
    "negative binomial": ({"outcome": "spread", "family": "negbin", "offset": "offset"}, {}),
    "multinomial": ({"outcome": "kind", "family": "multinomial"}, {}),
    "Cox, ties and delayed entry": ({"outcome": cx.Survival("time", "event", "entry")}, {}),
    "median, unequal variances": ({"outcome": "fanned"}, {"quantile": 0.5}),
    "0.9 quantile, skewed errors": ({"outcome": "skewed"}, {"quantile": 0.9}),
    "random intercept": ({"outcome": "levels", **REPEATED}, {}),
    "random slope and AR(1)": (
        {"outcome": "trends", **REPEATED},
        {"random_slope": True, "ar1": True},
    ),
    "Poisson, clustered": ({"outcome": "bunched", "family": "poisson", **REPEATED}, {}),
    "survey": ({"outcome": "surveyed", "survey": SURVEY}, {}),
    "survey, design ignored": ({"outcome": "surveyed"}, {}),
}


def people(rng, subjects=75, visits=4):
    """300 rows with an outcome for each design. Every outcome's true slopes are `SLOPES`."""
    n = subjects * visits
    who, visit = np.divmod(np.arange(n), visits)
    z = 0.7 * rng.normal(size=(n, 4)) + 0.5 * rng.normal(size=(n, 1))
    z[:, :2] += 0.5 * rng.normal(size=(subjects, 2))[who]
    age, offset = rng.uniform(20, 80, n), rng.normal(1, 0.3, n)
    eta = z @ SLOPES + 0.01 * (age - 50)
    level, slope = rng.normal(size=(2, subjects))[:, who]
    lags = np.abs(np.arange(visits)[:, None] - np.arange(visits))
    serial = rng.multivariate_normal(np.zeros(visits), 0.5**lags, subjects).ravel()
    entry = rng.integers(0, 10, n)
    wait, limit = np.ceil(30 * rng.exponential(np.exp(-eta))), rng.integers(1, 100, n)

    # Half of the population has a steeper slope for a, and is three times as likely to be sampled.
    stratum, psu = np.divmod(np.arange(n) // 10, 2)
    steep = rng.random(n) < 0.75
    local = rng.normal(0, 0.2, (n // 10, 5))[np.arange(n) // 10]
    departure = np.where(steep, 0.3, -0.3) * z[:, 0] + local[:, 4] + (local[:, :4] * z).sum(axis=1)
    return pd.DataFrame(z, columns=EXPOSURES).assign(
        id=who,
        visit=visit,
        age=age,
        offset=offset,
        y=rng.normal(eta),
        fanned=rng.normal(eta, np.exp(0.4 * z[:, 0])),
        skewed=eta + rng.exponential(size=n),
        case=rng.binomial(1, special.expit(eta)),
        count=rng.poisson(np.exp(eta + offset)),
        spread=rng.poisson(np.exp(eta + offset) * rng.gamma(2, 0.5, n)),
        kind=np.argmax(np.c_[0 * eta, eta, eta] + rng.gumbel(size=(n, 3)), axis=1),
        entry=entry,
        time=entry + np.minimum(wait, limit),
        event=wait <= limit,
        levels=rng.normal(eta + level),
        trends=eta + level + 0.4 * slope * visit + serial,
        bunched=rng.poisson(np.exp(eta + 0.5 * level)),
        stratum=stratum,
        psu=psu,
        weight=np.where(steep, 1, 3),
        surveyed=rng.normal(eta + departure),
    )


def coverage(design, replicates):
    """The share of intervals that cover: for the four slopes, and for the overall effect."""
    (roles, options), slopes, overall = DESIGNS[design], [], []
    for seed in range(replicates):
        data = people(np.random.default_rng(seed))
        study = cx.Study(data, exposures=EXPOSURES, covariates=["age"], **roles)
        fit, cohort = cx.linear(study, **options), study.cohort
        truth = SLOPES * cohort.centre_and_scale[1]
        median, upper = cohort.quantiles(np.array([0.5, 0.75]))
        for part in range(len(fit.estimates)):
            ends = fit.estimates[part].interval(0.95)
            slopes.append((ends.lower[:4] < truth) & (truth < ends.upper[:4]))
            rise = fit.response(np.array([upper, median]), part=part).combine(np.array([[1, -1]]))
            ends = rise.interval(0.95)
            overall.append(ends.lower < (upper - median) @ truth < ends.upper)
    return np.mean(slopes), np.mean(overall)


def main(replicates=1000):
    print(f"{replicates} data sets each\n\n| Design | Slopes | Overall effect |\n|---|---|---|")
    for design in DESIGNS:
        slopes, overall = coverage(design, replicates)
        print(f"| {design} | {slopes:.1%} | {overall:.1%} |", flush=True)


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
