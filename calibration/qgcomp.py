"""Coverage of `cx.qgcomp`'s intervals: python -m calibration.qgcomp [replicates]."""

import sys

import numpy as np
import pandas as pd

import coexpose as cx

SLOPES = np.array([0.3, 0.15, -0.15, 0.0, 0.0])
OUTCOMES = {
    "gaussian": {"outcome": "y"},
    "binomial": {"outcome": "sick"},
    "negbin": {"outcome": "visits", "family": "negbin"},
    "cox": {"outcome": cx.Survival("time", "died")},
}


def study_of(rng, n, model):
    common = rng.normal(size=(n, 1))
    z = common + rng.normal(size=(n, len(SLOPES)))
    frame = pd.DataFrame(z).add_prefix("z").assign(age=0.5 * common[:, 0] + rng.normal(size=n))
    eta = (z.argsort(axis=0).argsort(axis=0) // (n // 4) - 1.5) @ SLOPES + 0.7 * frame["age"] - 0.5
    time, end = rng.exponential(np.exp(-eta)), rng.uniform(0.5, 2, n)
    frame = frame.assign(
        y=eta + rng.normal(size=n),
        sick=1 * (eta > rng.logistic(size=n)),
        visits=rng.poisson(np.exp(eta + 1) * rng.gamma(2, 0.5, n)),
        time=np.minimum(time, end),
        died=1 * (time < end),
    )
    return cx.Study(frame, exposures=["z*"], covariates=["age"], **OUTCOMES[model])


def mixture(study, **options):
    return cx.qgcomp(study, jobs=1, **options).coefficients().loc["mixture"]


def main(replicates=200):
    for number, model in enumerate(OUTCOMES):
        rng = np.random.default_rng(number)
        # The marginal effect has no closed form, so a very large sample stands in for it.
        large = mixture(study_of(rng, 100_000, model), bootstrap=20, seed=0)["estimate"]
        studies = [study_of(rng, 400, model) for _ in range(replicates)]
        for kind, truth, resamples in [("conditional", SLOPES.sum(), 0), ("marginal", large, 100)]:
            table = pd.DataFrame(
                mixture(study, bootstrap=resamples, seed=seed) for seed, study in enumerate(studies)
            )
            print(
                f"{model}, {kind}: truth {truth:.3f}, mean {table.estimate.mean():.3f}, "
                f"SD {table.estimate.std():.3f}, se {table.se.mean():.3f}, coverage "
                f"{((table.lower < truth) & (truth < table.upper)).mean():.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
