"""The size and power of the test of modification: python -m calibration.subgroups [n] [methods...].

The first two scenarios have 150 women and 150 men. The third is calibration.survey's design, in
which the sexes share clusters.
"""

import sys

import numpy as np
import pandas as pd

from calibration.survey import SHORT, SURVEY, fitted, sample, study_of

SLOPES = np.array([0.4, 0.2, 0.0, 0.0])
TEST = ["(any difference)", "(all exposures)"]


def cohort(rng, women):
    """Women's slopes are `women` times men's."""
    z, male = 0.6 * rng.normal(size=(300, 1)) + 0.8 * rng.normal(size=(300, 4)), np.arange(300) % 2
    age = rng.normal(size=300)
    y = np.where(male, 1, women) * (z @ SLOPES) + 0.3 * age + 0.5 * male + rng.normal(size=300)
    return pd.DataFrame(z).add_prefix("z").assign(y=y, age=age, male=male)


SCENARIOS = {
    "the same effect": lambda rng: study_of(cohort(rng, 1), "y", modifier="male"),
    "in men only": lambda rng: study_of(cohort(rng, 0), "y", modifier="male"),
    "the same, surveyed": lambda rng: study_of(sample(rng), "y", modifier="male", survey=SURVEY),
}


def main(samples=200, *methods):
    for method in methods or SHORT:
        for number, (scenario, draw) in enumerate(SCENARIOS.items()):
            count = int(samples) // (4 if scenario == "in men only" else 1)
            fits = (
                fitted(method, draw(np.random.default_rng([2, number, k])), k) for k in range(count)
            )
            rejected = np.mean(
                [fit.modification_test()["p_value"][TEST] < 0.05 for fit in fits], axis=0
            )
            print(
                f"{method}, {scenario}, {count} samples: the overall test rejects "
                f"{rejected[0]:.3f}, and that of the mixture's effect {rejected[1]:.3f}",
                flush=True,
            )


if __name__ == "__main__":
    main(*sys.argv[1:])
