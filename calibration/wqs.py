"""False positives, power and coverage of `cx.wqs`: python -m calibration.wqs [replicates]."""

import sys

import numpy as np
import pandas as pd

import coexpose as cx

N, EXPOSURES = 400, 10
SHARES = {"two": np.r_[0.6, 0.4, np.zeros(8)], "all": np.full(10, 0.1)}
# The outcome, the exposures' correlation, which of them act, and the mixture effect.
SCENARIOS = [
    ("gaussian", 0.5, "two", 0.0),
    ("gaussian", 0.0, "two", 0.0),
    ("binomial", 0.5, "two", 0.0),
    ("gaussian", 0.5, "two", 0.25),
    ("gaussian", 0.0, "two", 0.5),
    ("gaussian", 0.5, "all", 0.5),
    ("gaussian", 0.0, "all", 0.5),
]


def study_of(rng, family, correlation, acting, effect):
    common = rng.normal(size=(N, 1))
    z = np.sqrt(correlation) * common + np.sqrt(1 - correlation) * rng.normal(size=(N, EXPOSURES))
    frame = pd.DataFrame(z).add_prefix("z").assign(age=0.5 * common[:, 0] + rng.normal(size=N))
    scores = z.argsort(axis=0).argsort(axis=0) // (N // 4)
    signal = effect * (scores - 1.5) @ SHARES[acting]
    eta = signal + 0.5 * frame["age"]
    y = eta + rng.normal(size=N) if family == "gaussian" else 1 * (eta > rng.logistic(size=N))
    return cx.Study(frame.assign(y=y), outcome="y", exposures=["z*"], covariates=["age"]), signal


def index_effect(fit, signal):
    """The true slope of the index that was found, which is what WQS estimates."""
    index = fit.scores.of(fit.cohort.z) @ fit.mean_weights
    return np.linalg.lstsq(np.column_stack([index, fit.cohort.x, np.ones(N)]), signal)[0][0]


def main(replicates=200):
    for number, scenario in enumerate(SCENARIOS):
        rng, effect, rows = np.random.default_rng(number), scenario[-1], []
        for seed in range(replicates):
            study, signal = study_of(rng, *scenario)
            # Fewer splits than the default only add noise to the estimate.
            fit = cx.wqs(study, holdouts=20, seed=seed, jobs=1)
            row = fit.coefficients().loc["mixture"]
            unsplit = cx.wqs(study, holdouts=0, seed=seed, jobs=1).coefficients().loc["mixture"]
            covered = row["lower"] < index_effect(fit, signal) < row["upper"]
            rows.append({**row, "covered": covered, "unsplit": unsplit["lower"] > 0})
        table = pd.DataFrame(rows)
        print(
            f"{scenario}: mean {table.estimate.mean():.3f}, SD {table.estimate.std():.3f}, "
            f"se {table.se.mean():.3f}, coverage of the index's effect {table.covered.mean():.3f} "
            "and of the joint effect "
            f"{((table.lower < effect) & (effect < table.upper)).mean():.3f}, above zero "
            f"{(table.lower > 0).mean():.3f} ({table.unsplit.mean():.3f} with no split)",
            flush=True,
        )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
