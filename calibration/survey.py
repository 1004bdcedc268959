"""Coverage under a survey design: python -m calibration.survey [samples] [outcome] [methods...].

Each sample has 15 strata of 2 clusters of 10 people. Clusters differ in their exposures, outcomes
and slopes. People are oversampled if their outcome is high, and if they belong to an unrecorded
minority whose slopes are steeper, so an unweighted fit is both biased and too sure of itself.
"""

import sys
import warnings

import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx

SLOPES = np.array([0.2, 0.1, 0.1, 0.0])  # averaged over the population
STRATA, CLUSTER, TAKEN = 15, 200, 10
SURVEY = cx.Survey("weight", "stratum", "psu")
SHORT = {
    "linear": {},
    "qgcomp": {},
    "wqs": {"holdouts": 20, "bootstrap": 5},
    "plsi": {"bootstrap": 50},
    "npb": {"chains": 2, "draws": 200},
    "bkmr": {"chains": 2, "warmup": 50, "draws": 60, "ess": 60},
}


def population(rng, strata, size):
    """One cluster of `size` people in each of `strata`."""
    n, cluster = len(strata) * size, np.repeat(np.arange(len(strata)), size)
    shared = rng.normal(size=(len(strata), 3))[cluster]
    z = 0.4 * shared[:, :1] + 0.45 * rng.normal(size=(n, 1)) + 0.8 * rng.normal(size=(n, 4))
    age, minority = rng.normal(size=n), rng.random(n) < 0.25
    steepness = 1 + 1.6 * (minority - 0.25) + 0.3 * shared[:, 1]
    y = steepness * (z @ SLOPES) + 0.3 * age + 0.3 * shared[:, 2] + rng.normal(size=n)
    y += 0.2 * (strata[cluster] / (STRATA - 1) - 0.5)
    return (
        pd.DataFrame(z)
        .add_prefix("z")
        .assign(
            y=y,
            case=1 * (y > 0.3),
            age=age,
            male=rng.integers(2, size=n),
            stratum=strata[cluster],
            psu=cluster,
            size=(1 + 4 * minority) * (1 + special.expit(2 * y)),
        )
    )


def sample(rng):
    """Within each cluster, systematically with probability proportional to `size`."""
    people = population(rng, np.repeat(np.arange(STRATA), 2), CLUSTER)
    chance = TAKEN * people["size"] / people.groupby("psu")["size"].transform("sum")
    start = rng.random(2 * STRATA)[people["psu"]]
    reached = chance.groupby(people["psu"]).cumsum() + start
    return people.assign(weight=1 / chance)[np.floor(reached) > np.floor(reached - chance)]


def study_of(frame, outcome, **design):
    return cx.Study(frame, outcome, ["z*"], ["age"], **design)


def fitted(method, study, seed, **options):
    with warnings.catch_warnings(action="ignore"):  # the chains are short on purpose
        return getattr(cx, method)(study, seed=seed, jobs=1, **SHORT[method] | options)


def census(outcome):
    """The population's slopes, and its overall effects by quantile groups."""
    everyone = population(np.random.default_rng(0), np.arange(400_000) % STRATA, 1)
    study = study_of(everyone, outcome)
    slopes = cx.linear(study).coefficients()["estimate"][:4] / study.cohort.centre_and_scale[1]
    grouped = {"qgcomp": cx.qgcomp(study), "wqs": cx.wqs(study, holdouts=0, bootstrap=0)}
    return slopes.to_numpy(), {k: fit.overall()["estimate"][0.75] for k, fit in grouped.items()}


def main(samples=200, outcome="y", *methods):
    slopes, grouped = census(outcome)
    studies = []
    for k in range(int(samples)):
        frame = sample(np.random.default_rng([1, k]))
        studies.append([study_of(frame, outcome, survey=SURVEY), study_of(frame, outcome)])
    for method in methods or SHORT:
        for name, own in zip(["design", "unweighted"], zip(*studies, strict=True), strict=True):
            rows = []
            for seed, study in enumerate(own):
                middle, high = study.cohort.quantiles(np.array([0.5, 0.75]))
                truth = slopes @ ((high - middle) * study.cohort.centre_and_scale[1])
                truth = grouped.get(method, truth)
                rows.append([*fitted(method, study, seed).overall().loc[0.75], truth])
                if len(rows) % 50 == 0 or len(rows) == len(own):
                    show(f"{method}, {name}", rows)


def show(label, rows):
    estimate, se, lower, upper, truth = np.array(rows).T
    print(
        f"{label}, {len(rows)} samples: truth {truth.mean():.3f}, "
        f"bias {(estimate - truth).mean():.3f}, SD {(estimate - truth).std():.3f}, "
        f"se {se.mean():.3f}, coverage {((lower < truth) & (truth < upper)).mean():.3f}",
        flush=True,
    )


if __name__ == "__main__":
    main(*sys.argv[1:])
