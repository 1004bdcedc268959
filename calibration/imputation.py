"""Effects from censored exposures, against those from the same data uncensored.

    python -m calibration.imputation [data sets] [scenario ...]

Each data set has 300 rows and four log-normal exposures that correlate at 0.6, with 30-60% of each
below its limit. Effects are contrasts of fixed profiles, so every analysis has the same truth.
"""

import sys
import warnings
from functools import cache

import numpy as np
import pandas as pd
from scipy import special

import coexpose as cx

N, NAMES = 300, ["a", "b", "c", "d"]
LIMITS = np.exp(special.ndtri([0.6, 0.5, 0.4, 0.3]))
QUARTILE, DECILE = special.ndtri([0.75, 0.9])
COPIES = 10
SHORT = {"chains": 1, "warmup": 40, "draws": 60, "ess": 50}


def straight(z):
    return z[:, :3] @ [0.4, 0.5, 0.3]


def curved(z):
    """A line, a J shape, a plateau and a product: only the first and last are polynomials."""
    a, b, c, _ = z.T
    return 0.4 * a + 0.9 * np.hypot(b + 0.6, 0.7) + 0.5 * np.tanh(c) + 0.25 * a * c


def effects():
    """Profiles of log exposure, and the weights that make each effect from them."""
    a, b, c, _ = np.eye(4)
    q, tenth = QUARTILE, DECILE
    sums = {
        "all, 25th to 75th": [(1, q * np.ones(4)), (-1, -q * np.ones(4))],
        "a, 25th to 75th": [(1, q * a), (-1, -q * a)],
        "b, 25th to 75th": [(1, q * b), (-1, -q * b)],
        "c, 25th to 75th": [(1, q * c), (-1, -q * c)],
        "bend in b": [(1, tenth * b), (-2, 0 * b), (1, -tenth * b)],
        "a by c": [(s * t, q * (s * a + t * c)) for s in (1, -1) for t in (1, -1)],
    }
    parts = [(name, *part) for name, terms in sums.items() for part in terms]
    weights = [[sign * (name == own) for own, sign, _ in parts] for name in sums]
    return list(sums), np.array([profile for *_, profile in parts]), np.array(weights, float)


EFFECTS, PROFILES, WEIGHTS = effects()
# By scenario: the response, and each method with the number of effects that it can show.
SCENARIOS = {
    "straight": (straight, {"linear": 4}),
    "curved": (curved, {"linear": 4, "bkmr": 6}),
}


def draw(rng, response, n):
    z = rng.multivariate_normal(np.zeros(4), 0.6 + 0.4 * np.eye(4), n)
    age = 0.3 * z[:, 0] + rng.standard_normal(n)
    y = response(z) + 0.3 * age + rng.standard_normal(n)
    return pd.DataFrame(np.exp(z), columns=NAMES).assign(age=age, y=y)


@cache
def truths(response, method):
    if method == "bkmr":
        return WEIGHTS @ response(PROFILES)
    # A linear model of a curved response estimates the best straight one.
    z = np.log(draw(np.random.default_rng(0), response, 1_000_000)[NAMES].to_numpy())
    return WEIGHTS @ PROFILES @ np.linalg.lstsq(np.c_[z, np.ones(len(z))], response(z))[0][:4]


def replicate(scenario, number):
    response, methods = SCENARIOS[scenario]
    table = draw(np.random.default_rng([7, number]), response, N)
    limits = dict(zip(NAMES, LIMITS, strict=True))

    def study(rows, **options):
        return cx.Study(rows, "y", NAMES, ["age"], log=NAMES, **options)

    studies = {
        "uncensored": study(table),
        "imputed": study(table, limits=limits),
        "substituted": study(table, limits=limits, nondetects="limit/sqrt2"),
        "dropped": study(table[(table[NAMES] >= LIMITS).all(axis=1)]),
    }
    copies = cx.impute(studies["imputed"], COPIES, seed=number, progress=False)
    for method, shown in methods.items():
        for analysis, one in studies.items():
            options = {"imputations": copies} if analysis == "imputed" else {}
            if method == "bkmr":
                options |= SHORT | ({"draws": 25} if options else {})
            fit = getattr(cx, method)(one, seed=number, jobs=1, progress=False, **options)
            found = fit.response(fit.cohort.standardise(np.exp(PROFILES))).combine(WEIGHTS)
            for effect, *interval in list(zip(EFFECTS, *found.interval(0.95), strict=True))[:shown]:
                yield scenario, method, effect, analysis, *interval


def summarise(rows):
    keys = ["scenario", "method", "effect", "analysis"]
    table = pd.DataFrame(rows, columns=[*keys, "estimate", "se", "lower", "upper"])
    for (scenario, method), part in table.groupby(keys[:2]):
        known = dict(zip(EFFECTS, truths(SCENARIOS[scenario][0], method), strict=True))
        table.loc[part.index, "truth"] = part["effect"].map(known)
    table["cover"] = 100 * table["truth"].between(table["lower"], table["upper"])
    means = table.groupby(keys, sort=False)[["truth", "estimate", "se", "cover"]].mean()
    reference = means.xs("uncensored", level="analysis")["estimate"]
    means["ratio"] = means["estimate"] / reference.reindex(means.index.droplevel(-1)).to_numpy()
    return means


def main():
    count = int(sys.argv[1]) if sys.argv[1:] else 200
    warnings.simplefilter("ignore", cx.CoexposeWarning)  # the chains are short on purpose
    for scenario in sys.argv[2:] or SCENARIOS:
        rows = []
        for done in range(1, count + 1):
            rows += replicate(scenario, done)
            if done % 25 == 0 or done == count:
                print(f"{done} data sets\n{summarise(rows).round(3).to_string()}", flush=True)


if __name__ == "__main__":
    main()
